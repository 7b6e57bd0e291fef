/* The memory zone: --memory by uprobes, and --watch by hardware watchpoints. */
#include <inttypes.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "tests/harness/live.h"

#define ROUNDS 50
#define THREADS 3

/* Those that concern `size` bytes from the address, as "<W2+8 W2+8> ": before and after a store of 2 bytes, 8 bytes on.
 */
static const char *accesses_to(const char *capture, uint64_t address, uint64_t size)
{
	const char *list = "";

	ENTRY_FOREACH(entry, capture_open(capture)) {
		unsigned index = entry->type - EV_BEFORE_MEM_READ;

		if (entry->type >= EV_BEFORE_MEM_READ && entry->type <= EV_AFTER_ATOMIC_INST &&
		    entry->as.BEFORE_MEM_READ.address - address < size)
			list = fmt("%s%s%s%" PRIu64 "+%" PRIu64 "%s ", list, index % 2 ? "" : "<",
				   index < 2   ? "R"
				   : index < 4 ? "W"
					       : entry_text(entry, 0),
				   entry->as.BEFORE_MEM_READ.size, entry->as.BEFORE_MEM_READ.address - address,
				   index % 2 ? ">" : "");
	}
	return list;
}

static void each_access_has_its_address_size_and_kind(void **state)
{
	struct process *truths = record_attached(
		"capture", ARGV("--zones", "memory", "--memory", "touch_*", "--memory", "clear_by_string"),
		ARGV(WORKLOAD("accesses")));

	assert_contains(warnings_of(assert_lossless("capture")), "cannot be probed");
	assert_contains(tracectl_ok("dump", "capture", "--type", "NOTE")->out, "stosb at clear_by_string+");
	assert_string_equal(accesses_to("capture", truth(truths, "table"), 24),
			    "<W8+16 W8+16> <W2+8 W2+8> <R8+16 R8+16> <W8+0 W8+0> ");
	assert_string_equal(accesses_to("capture", truth(truths, "watched"), 4), "<R4+0 <W4+0 R4+0> W4+0> ");
	assert_string_equal(accesses_to("capture", truth(truths, "hits"), 8), "<xadd8+0 xadd8+0> <or8+0 or8+0> ");
	assert_string_equal(accesses_to("capture", truth(truths, "own"), 8), "<W8+0 W8+0> ");
}

/* Every thread's rounds of store_watched, load_watched and count_hit. Returns how many values there were. */
static unsigned assert_all_rounds(const char *capture, const struct process *truths)
{
	static const char *const functions[] = {"load_watched", "store_watched", "count_hit"};
	const struct trace_summary *summary = assert_lossless(capture);
	struct reader *reader = capture_open(capture);
	unsigned values = 0;

	for (unsigned type = EV_BEFORE_MEM_READ; type <= EV_AFTER_ATOMIC_INST; type++)
		assert_int_equal(summary->counts[type], THREADS * ROUNDS);
	ENTRY_FOREACH(entry, reader) {
		if (entry->type < EV_BEFORE_MEM_READ || entry->type > EV_AFTER_ATOMIC_INST)
			continue;
		const struct location *location = dictionary_location(reader_dictionary(reader), entry->location);

		assert_string_equal(location->symbol, functions[(entry->type - EV_BEFORE_MEM_READ) / 2]);
		assert_int_equal(location->symbol_offset, 0);
		assert_int_equal(entry->as.BEFORE_MEM_READ.address,
				 truth(truths, entry->type < EV_BEFORE_ATOMIC_INST ? "watched" : "hits"));
		if (entry->type == EV_AFTER_MEM_WRITE && entry->payload.size) {
			assert_int_equal(entry->payload.size, sizeof(int));
			assert_memory_equal(entry->payload.data, &(int){0x1234}, sizeof(int));
		}
		values += entry->payload.size > 0;
	}
	return values;
}

#define ROUNDS_COMMAND ARGV(WORKLOAD("accesses"), fmt("%d", ROUNDS))

static void probes_see_every_thread(void **state)
{
	assert_all_rounds("capture",
			  record_launched("capture",
					  ARGV("--zones", "memory", "--memory", "*_watched", "--memory", "count_hit"),
					  ROUNDS_COMMAND));
}

static void watchpoints_see_old_and_new_threads(void **state)
{
	struct process *truths = workload_start(ROUNDS_COMMAND);

	attach("capture",
	       ARGV("--zones", "memory", "--watch", "watched", "--watch", fmt("%s:8", truth_text(truths, "hits"))),
	       truths->pid);
	process_wait_ok(truths);
	detach("capture");
	assert_int_equal(assert_all_rounds("capture", truths), 0);
}

/* Each function begins with its access, which a real processor single-steps under the watchpoint. */
static void watchpoints_meet_the_probes_of_functions(void **state)
{
	struct process *truths = record_launched(
		"capture",
		ARGV("--zones", "function,memory", "--function", "*_watched", "--watch", "watched", "--watch", "hits"),
		ROUNDS_COMMAND);
	const struct trace_summary *summary = summary_of("capture");

	if (in_guest() && strstr(warnings_of(summary), "the processor is emulated")) {
		assert_contains(warnings_of(summary), "store_watched");
		assert_int_equal(summary->counts[EV_FUNCTION_ENTRY], THREADS * ROUNDS);
		return;
	}
	assert_all_rounds("capture", truths);
	assert_int_equal(summary->counts[EV_FUNCTION_ENTRY], 2 * THREADS * ROUNDS);
}

static void watchpoints_come_back_after_a_pause(void **state)
{
	struct process *truths = workload_start(ROUNDS_COMMAND);

	attach("capture", ARGV("--zones", "memory", "--watch", "watched", "--watch", "hits", "--watch", "table:8"),
	       truths->pid);
	tracectl_ok("set", "capture", "--level", "off");
	tracectl_ok("set", "capture", "--level", "timestamps");
	process_wait_ok(truths);
	detach("capture");
	assert_all_rounds("capture", truths);
}

static void watched_values_need_level_data(void **state)
{
	struct process *truths = record_launched(
		"capture", ARGV("--zones", "memory", "--watch", "watched", "--watch", "hits", "--level", "data"),
		ARGV("sh", "-c", fmt("%s %d; true", WORKLOAD("accesses"), ROUNDS)));

	assert_int_equal(assert_all_rounds("capture", truths), 3 * THREADS * ROUNDS);
}

static int count_accesses(volatile long *variable)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type = HW_BREAKPOINT_RW,
		.bp_addr = (uintptr_t)variable,
		.bp_len = sizeof(*variable),
		.exclude_kernel = true,
	};

	return (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
}

/* QEMU's software emulation reports a watchpoint's hit again with the next one's. */
static void require_distinct_watchpoints(void)
{
	static volatile long pair[2] __attribute__((aligned(16)));
	_close_ int first = count_accesses(&pair[0]), second = count_accesses(&pair[1]);
	uint64_t hits[2];

	for (int i = 0; i < 4; i++)
		pair[i % 2] = i;
	if (in_guest() && read(first, &hits[0], sizeof(*hits)) > 0 && read(second, &hits[1], sizeof(*hits)) > 0 &&
	    hits[0] + hits[1] > 4) {
		closep(&first);
		closep(&second);
		live_skip("the emulated processor reports %" PRIu64 " hits for 4 stores", hits[0] + hits[1]);
	}
}

static void parts_of_a_structure_are_watched_apart(void **state)
{
	require_distinct_watchpoints();
	struct process *target = record_attached(
		"capture",
		ARGV("--zones", "memory", "--watch", "table:8", "--watch", "table+8:2", "--watch", "table+16"),
		ARGV(WORKLOAD("accesses")));

	assert_string_equal(accesses_to("capture", truth(target, "table"), 24),
			    "<W8+16 W8+16> <W2+8 W2+8> <R8+16 R8+16> <W8+0 W8+0> ");
}

static void watches_that_cannot_be_are_refused(void **state)
{
	struct process *target = workload_start(ARGV(WORKLOAD("accesses")));
	const char *pid = fmt("%d", target->pid);

	daemon_start();
	assert_refused(
		tracectl("start", "--watch", "a", "--watch", "b", "--watch", "c", "--watch", "d", "--watch", "e", pid),
		2, "fifth");
	assert_refused(tracectl("start", "--watch", "0x1002:4", pid), 2, "multiple");
	assert_refused(tracectl("start", "--memory", "store_watched", "--watch", "watched", pid), 2, "together");
	assert_refused(tracectl("start", "--zones", "memory", "--watch", "wotched", pid), 1, "names no variable");
	assert_refused(tracectl("start", "--zones", "memory", "--watch", "table", pid), 1, "SYMBOL+OFFSET:LEN");
	attach("three", ARGV("--zones", "memory", "--watch", "table:8", "--watch", "table+8:2", "--watch", "table+16"),
	       target->pid);
	assert_refused(tracectl("start", "--zones", "memory", "--watch", "hits", "--watch", "watched", pid), 1,
		       "are taken");
	process_wait_ok(target);
	detach("three");
}

LIVE_MAIN(LIVE_TEST(each_access_has_its_address_size_and_kind), LIVE_TEST(probes_see_every_thread),
	  LIVE_TEST(watchpoints_see_old_and_new_threads), LIVE_TEST(watchpoints_meet_the_probes_of_functions),
	  LIVE_TEST(watchpoints_come_back_after_a_pause), LIVE_TEST(watched_values_need_level_data),
	  LIVE_TEST(parts_of_a_structure_are_watched_apart), LIVE_TEST(watches_that_cannot_be_are_refused))
