/* A capture that runs for days lets go of the processes that have ended, and of the files that nobody maps. */
#include <bpf/bpf.h>

#include "tests/harness/footprint.h"

/* What the history of 10 s, the rings' pages and the allocator's spare memory can vary by. */
#define WORKER_SLACK_KIB (6 * 1024)
#define TOP_SLACK_KIB (4 * 1024)

#define ZLIB "/usr/lib/x86_64-linux-gnu/libz.so.1"

struct long_capture {
	struct process *workload, *top;
	pid_t worker;
	unsigned binaries, made;
};

static pid_t worker_pid(void)
{
	json_t *status = tracectl_json("status");

	return json_array_size(status) ? (pid_t)json_int_at(status, "0.worker_pid") : 0;
}

/* By the worker, or by its child that reads DWARF. */
static uint64_t open_programs(pid_t worker, const char *pattern)
{
	return truth(shell_ok("echo count=$(for pid in %d $(pgrep -P %d); do ls -l /proc/$pid/fd; cat /proc/$pid/maps; "
			      "done 2>/dev/null | grep -c '%s')",
			      worker, worker, pattern),
		     "count");
}

/* Of the worker's BPF map of that name. */
static size_t map_entries(pid_t worker, const char *name)
{
	char *ids = shell_ok("cat /proc/%d/fdinfo/* 2>/dev/null | sed -n 's/^map_id:\\s*//p'", worker)->out;

	for (uint32_t id; (id = strtoul(ids, &ids, 10));) {
		_close_ int fd = bpf_map_get_fd_by_id(id);
		struct bpf_map_info info = {0};
		uint32_t size = sizeof(info);
		size_t count = 0;
		uint64_t key;

		if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) < 0 || !streq(info.name, name))
			continue;
		while (bpf_map_get_next_key(fd, count ? &key : NULL, &key) == 0)
			count++;
		return count;
	}
	live_fail("the worker has no map %s", name);
}

static struct long_capture top_on_turnover(unsigned binaries, unsigned runs)
{
	daemon_start();
	struct long_capture capture = {
		.workload = workload_start(ARGV(WORKLOAD("turnover"), fmt("%u", binaries), fmt("%u", runs))),
		.binaries = binaries};

	capture.top = spawn(ARGV(TRACECTL, "top", fmt("%d", capture.workload->pid)));
	process_expect(capture.top, "SERVICE");
	capture.worker = worker_pid();
	return capture;
}

static void turn_over(struct long_capture *capture)
{
	workload_go(capture->workload);
	capture->made += capture->binaries;
	process_expect(capture->workload, fmt("made %u programs.", capture->made));
}

static void files_that_nobody_maps_are_closed(void **state)
{
	struct long_capture capture = top_on_turnover(20, 2);
	size_t rules = map_entries(capture.worker, "rules");

	/* The test means nothing unless the worker has had some open, which a loaded machine may take rounds for. */
	do
		turn_over(&capture);
	while (open_programs(capture.worker, "/programs/") == 0 && capture.made < 1000);
	assert_true(capture.made < 1000);
	WAIT_UNTIL(open_programs(capture.worker, "/programs/") == 0);
	WAIT_UNTIL(map_entries(capture.worker, "rules") <= rules);
	WAIT_UNTIL(map_entries(capture.worker, "spaces") == 1);
	assert_true(open_programs(capture.worker, "/turnover$") > 0);
	assert_int_equal(process_end(capture.top, SIGTERM), 0);
}

/* Of the calls in the capture so far, those since the plugin was last loaded, if that was the `loads`th time. */
static uint64_t calls_after_load(unsigned loads)
{
	uint64_t calls = 0;
	uint32_t latest = 0;

	ENTRY_FOREACH(entry, capture_open("capture")) {
		bool is_plugin = (entry->type == EV_IMAGE_LOAD || entry->type == EV_SYNC_IMAGE) &&
				 strstr(entry_text(entry, 0), "plugin.so");

		if (is_plugin && TAKE(latest, entry->as.IMAGE_LOAD.image) != entry->as.IMAGE_LOAD.image)
			loads--;
		calls += loads == 0 && entry->type == EV_FUNCTION_ENTRY;
	}
	return calls;
}

static void unloaded_library_is_closed_and_its_successor_probed(void **state)
{
	require_bpf();
	run_ok(ARGV("cp", ZLIB, "plugin.so"));
	struct process *host = workload_start(ARGV(WORKLOAD("plugin_host")));

	attach("capture", ARGV("--zones", "function", "--function", "adler32_z"), host->pid);
	pid_t worker = worker_pid();

	/* While it is mapped it stays, deleted or not. */
	unlink("plugin.so");
	uint64_t calls = calls_after_load(1);

	WAIT_UNTIL(calls_after_load(1) > calls + 50);
	assert_true(open_programs(worker, "/plugin.so") > 0);
	workload_go(host);
	process_expect(host, "unloaded");
	WAIT_UNTIL(open_programs(worker, "/plugin.so") == 0);
	assert_int_equal(map_entries(worker, "described_sites"), 0);

	run_ok(ARGV("cp", ZLIB, "plugin.so"));
	workload_go(host);
	WAIT_UNTIL(calls_after_load(2) > 0);
	detach("capture");
}

/* Once its history holds nothing of the round. */
static void await_calm(struct long_capture *capture)
{
	WAIT_UNTIL(open_programs(capture->worker, "/programs/") == 0);
	pass_time(12000);
	uint64_t line = count_lines(capture->top->out);

	WAIT_UNTIL(count_lines(capture->top->out) > line);
}

static void memory_and_descriptors_stay_level(void **state)
{
	enum {
		WARM_ROUNDS = 2,
		ROUNDS = 10
	};

	require_full();
	struct long_capture capture = top_on_turnover(100 / time_scale(), 10);
	struct footprint worker = {0}, top = {0};
	uint64_t most_open = 0;

	for (unsigned round = 0; round < WARM_ROUNDS + ROUNDS; round++) {
		if (round == WARM_ROUNDS) {
			await_calm(&capture);
			worker = footprint_of(capture.worker);
			top = footprint_of(capture.top->pid);
		}
		turn_over(&capture);
		most_open = MAX(most_open, open_programs(capture.worker, "/programs/"));
		/* So that the history is as full in the rounds that warm up as in the others. */
		pass_time(5000);
	}
	await_calm(&capture);
	struct footprint worker_after = footprint_of(capture.worker), top_after = footprint_of(capture.top->pid);

	print_message("worker: %ju to %ju KiB, %ju to %ju descriptors, at most %ju of programs; top: %ju to %ju KiB\n",
		      worker.memory_kib, worker_after.memory_kib, worker.descriptors, worker_after.descriptors,
		      most_open, top.memory_kib, top_after.memory_kib);
	WAIT_UNTIL(footprint_of(capture.worker).descriptors <= worker.descriptors);
	assert_in_range(worker_after.memory_kib, 1, worker.memory_kib + WORKER_SLACK_KIB);
	assert_in_range(top_after.memory_kib, 1, top.memory_kib + TOP_SLACK_KIB);
	assert_in_range(top_after.descriptors, 1, top.descriptors + 2);
}

LIVE_MAIN(LIVE_TEST(files_that_nobody_maps_are_closed), LIVE_TEST(unloaded_library_is_closed_and_its_successor_probed),
	  LIVE_TEST(memory_and_descriptors_stay_level))
