/* The process zone: processes, threads, images, signals, names, and the resync at the head of each slice. */
#include "tests/harness/live.h"

#define LIBRARY "libz.so.1"
#define COMMAND ARGV(WORKLOAD("lifecycle"), LIBRARY)
#define ZONES ARGV("--zones", "pthread,heap")

/* The one entry of this type and thread, and with `text` in a string unless that is NULL. Its strings are not kept. */
static struct entry only_entry(enum event_type type, uint64_t tid, const char *text)
{
	struct entry found = {0};
	unsigned count = 0;

	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type != type || entry->tid != tid)
			continue;
		if (text && !strstr(entry_text(entry, 0), text) && !strstr(entry_text(entry, 1), text))
			continue;
		found = *entry;
		count++;
	}
	check(count == 1, "%u entries of type %u in thread %u with \"%s\"", count, type, (unsigned)tid,
	      text ? text : "");
	return found;
}

static unsigned mallocs_of(uint64_t pid, uint64_t size)
{
	unsigned count = 0;

	ENTRY_FOREACH(entry, capture_open("capture")) {
		count += entry->type == EV_AFTER_MALLOC && entry->pid == pid && entry->as.AFTER_MALLOC.size == size;
	}
	return count;
}

static void check_library(const struct process *workload)
{
	uint64_t pid = truth(workload, "pid");
	struct entry load = only_entry(EV_IMAGE_LOAD, pid, LIBRARY), unload = only_entry(EV_IMAGE_UNLOAD, pid, LIBRARY);

	assert_in_range(truth(workload, "symbol"), load.as.IMAGE_LOAD.low, load.as.IMAGE_LOAD.high);
	assert_int_equal(unload.as.IMAGE_UNLOAD.image, load.as.IMAGE_LOAD.image);
	assert_int_equal(unload.as.IMAGE_UNLOAD.low, load.as.IMAGE_LOAD.low);
	assert_true(load.time_ns < unload.time_ns);
}

static void check_thread(const struct process *workload)
{
	uint64_t pid = truth(workload, "pid"), tid = truth(workload, "thread");
	struct entry start = only_entry(EV_THREAD_START, tid, "lifecycle"),
		     name = only_entry(EV_THREAD_NAME, tid, "renamed");

	assert_int_equal(start.as.THREAD_START.parent, pid);
	assert_int_equal(start.pid, pid);
	assert_in_range(only_entry(EV_THREAD_MAIN, tid, NULL).time_ns, start.time_ns, name.time_ns);
	assert_true(name.time_ns < only_entry(EV_THREAD_EXIT, tid, NULL).time_ns);
}

static void check_children(const struct process *workload)
{
	uint64_t execs = truth(workload, "exec_child"), killed = truth(workload, "killed_child");

	assert_int_equal(only_entry(EV_PROGRAM_START, execs, NULL).as.PROGRAM_START.parent, truth(workload, "pid"));
	assert_int_equal(only_entry(EV_THREAD_START, execs, NULL).as.THREAD_START.parent, UINT64_MAX);
	assert_int_equal(only_entry(EV_PROCESS_EXEC, execs, WORKLOAD("lifecycle")).as.PROCESS_EXEC.pid, execs);
	assert_int_equal(only_entry(EV_PROGRAM_EXIT, execs, NULL).as.PROGRAM_EXIT.exit_code, 7);
	assert_int_equal(only_entry(EV_PROGRAM_EXIT, killed, NULL).as.PROGRAM_EXIT.signal, SIGTERM);
}

static void check_life(const struct process *workload)
{
	assert_lossless("capture");
	assert_int_equal(count_with_arg("capture", SIGNAL_RECEIVED, signal, SIGUSR1), 1);
	assert_int_equal(only_entry(EV_PROGRAM_EXIT, truth(workload, "pid"), NULL).as.PROGRAM_EXIT.exit_code, 0);
	check_thread(workload);
	check_children(workload);
	check_library(workload);
}

static void launched(void **state)
{
	struct process *workload = record_launched("capture", ZONES, COMMAND);
	uint64_t pid = truth(workload, "pid");

	check_life(workload);
	assert_true(only_entry(EV_PROGRAM_START, pid, NULL).time_ns <=
		    only_entry(EV_IMAGE_LOAD, pid, "/lifecycle").time_ns);
	assert_true(only_entry(EV_IMAGE_LOAD, pid, "/libc.so.6").time_ns < only_entry(EV_MAIN, pid, NULL).time_ns);
}

static void attached(void **state)
{
	struct process *workload = record_attached("capture", ZONES, COMMAND);

	check_life(workload);
	only_entry(EV_SYNC_PROCESS, workload->pid, "lifecycle");
	only_entry(EV_SYNC_THREAD, workload->pid, "lifecycle");
	only_entry(EV_SYNC_IMAGE, workload->pid, "/libc.so.6");
}

static void launched_children_are_probed_from_their_first_call(void **state)
{
	struct process *workload = record_launched("capture", ZONES, COMMAND);

	assert_int_equal(mallocs_of(truth(workload, "exec_child"), 4321), 100);
	assert_int_equal(mallocs_of(truth(workload, "exec_child"), 5432), 100);
	assert_int_equal(mallocs_of(truth(workload, "killed_child"), 4321), 100);
	assert_int_equal(summary_of("capture")->counts[EV_COVERAGE_GAP], 0);
}

static void children_of_a_running_target_have_their_calls_or_a_gap(void **state)
{
	struct process *workload = record_attached("capture", ZONES, COMMAND);
	uint64_t child = truth(workload, "exec_child");

	if (mallocs_of(child, 4321) + mallocs_of(child, 5432) == 200)
		return;
	assert_true(count_with_arg("capture", COVERAGE_GAP, pid, child) > 0);
	assert_true(count_with_arg("capture", COVERAGE_GAP, whole, 1) > 0);
	assert_true(summary_of("capture")->zones_with_gaps & ZONE_BIT(ZONE_HEAP));
}

static void children_none_leaves_them_out(void **state)
{
	struct process *workload = record_launched("capture", ARGV("--children", "none"), COMMAND);
	uint64_t pid = truth(workload, "pid");

	assert_int_equal(mallocs_of(truth(workload, "exec_child"), 4321), 0);
	ENTRY_FOREACH(entry, capture_open("capture")) {
		assert_true(entry->tid == 0 || entry->pid == pid);
	}
}

/* Read alone, a slice must know the process of every thread in it and the images that its calls come from. */
static void check_slice_alone(const char *path, uint64_t pid)
{
	struct reader *reader = capture_open(path);
	bool synced = false;

	ENTRY_FOREACH(entry, reader) {
		check(synced || entry->flags & ENTRY_RESYNC, "%s: type %u before SYNC_END", path, entry->type);
		synced |= entry->type == EV_SYNC_END;
		if (entry->tid != 0)
			assert_int_equal(entry->pid, pid);
		if (entry->type == EV_AFTER_PTHREAD_MUTEX_LOCK)
			assert_non_null(dictionary_location(reader_dictionary(reader), entry->location));
	}
	assert_true(synced);
}

static void each_slice_begins_with_a_resync(void **state)
{
	const char *const *command = ARGV(WORKLOAD("churn"), "2", "20000");
	uint64_t pid = truth(record_launched("capture", ARGV("--slice-size", "64K"), command), "pid");
	uint32_t slices = assert_lossless("capture")->slices;

	assert_true(slices >= 2);
	for (uint32_t i = 1; i <= slices; i++)
		check_slice_alone(fmt("capture/slice-%06u.pb.zst", i), pid);
}

LIVE_MAIN(LIVE_TEST(launched), LIVE_TEST(attached), LIVE_TEST(launched_children_are_probed_from_their_first_call),
	  LIVE_TEST(children_of_a_running_target_have_their_calls_or_a_gap), LIVE_TEST(children_none_leaves_them_out),
	  LIVE_TEST(each_slice_begins_with_a_resync))
