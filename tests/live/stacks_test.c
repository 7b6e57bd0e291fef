/* Stacks and their names: hard frames, generated code, C++, return probes, and which zones have stacks. */
#include "proto/events.h"
#include "tests/harness/answers.h"

#define LEAF "operator new(unsigned long) < shop::Cart<char>::add(unsigned long) < leaf < "

static void record_shapes(const char *capture, const char *const *settings)
{
	require_bpf();
	struct process *workload = workload_start(ARGV(WORKLOAD("stack_shapes")));

	attach(capture, settings, workload->pid);
	workload_go(workload);
	process_expect(workload, "done");
	detach(capture);
	process_wait_ok(workload);
	assert_lossless(capture);
}

static const char *stack_of_block(json_t *heap, int64_t size)
{
	for (size_t i = 0; i < row_count(heap); i++)
		if (json_int_at(heap, fmt("rows.%zu.allocated_bytes", i)) == size)
			return joined(json_at(heap, fmt("rows.%zu.stack", i)));
	live_fail("no block has %jd bytes", (intmax_t)size);
}

static void assert_whole(const char *stack, const char *start, const char *later)
{
	check(starts_with(stack, start), "%s does not begin with %s", stack, start);
	assert_contains(stack, later);
	assert_string_equal(strrchr(stack, '<'), "< _start");
}

static void hard_frames_are_walked_and_named(void **state)
{
	record_shapes("capture", ARGV("--zones", "sched,heap"));
	json_t *heap = tracectl_json("report", "heap", "capture", "--full");

	assert_whole(stack_of_block(heap, 1001), LEAF "main", "");
	assert_whole(stack_of_block(heap, 1002), LEAF "with_alloca < main", "");
	assert_whole(stack_of_block(heap, 1003), LEAF "realigned < main", "");
	assert_whole(stack_of_block(heap, 1004), LEAF "on_signal", "signalled < main");
	assert_whole(stack_of_block(heap, 1005), LEAF "compare", "qsort_r < main");
	assert_whole(stack_of_block(heap, 1006), LEAF "recurse < recurse", "recurse < main");
	assert_whole(stack_of_block(heap, 1007), LEAF "recurse < recurse", "recurse < " FRAME_LEFT_OUT " < recurse");
	assert_whole(stack_of_block(heap, 1008), LEAF "LazyCompile:*render page.js:7 < run_generated < main", "");
	assert_contains(stack_of_block(heap, 1009), LEAF "0x");
	assert_string_equal(strrchr(stack_of_block(heap, 1009), '<'), "< [incomplete]");

	assert_contains(tracectl_ok("report", "heap", "capture", "--top", "0")->out,
			"  shop::Cart<char>::add(unsigned long) < leaf < main\n");

	const char *sleeps = tracectl_ok("dump", "capture", "--type", "SWITCH_OUT", "--json")->out;

	assert_contains(sleeps, "\"LazyCompile:*render page.js:7\",\"run_generated\",\"main\"");
	assert_contains(sleeps, "\"jit\",\"native\",\"native\"");
	assert_contains(sleeps, "\"signalled\",\"main\"");
}

static void return_probes_leave_no_trace(void **state)
{
	record_shapes("bare", ARGV("--zones", "lockwait"));
	record_shapes("probed", ARGV("--zones", "sched,lockwait,pthread,heap", "--return-probes", "on"));
	json_t *bare = row_named(tracectl_json("report", "locks", "bare"), "shop::inventory_lock");
	json_t *probed = row_named(tracectl_json("report", "locks", "probed"), "shop::inventory_lock");

	assert_int_equal(json_int_at(probed, "hold_count"), 2);
	assert_contains(joined(json_at(probed, "waiters.0.stack")), "pthread_mutex_lock < shop::restock");
	assert_lacks(joined(json_at(probed, "waiters.0.stack")), "[incomplete]");
	assert_contains(tracectl_ok("report", "locks", "probed")->out, "  shop::restock()\n");
	assert_contains(tracectl_ok("report", "locks", "probed", "--full")->out,
			"shop::restock() < std::thread::_State_impl<");
	assert_true(json_equal(json_at(bare, "waiters.0.stack"), json_at(probed, "waiters.0.stack")));
	assert_true(json_equal(json_at(bare, "holders.0.stack"), json_at(probed, "holders.0.stack")));
}

/* ZONE_BIT of each zone that has an entry with a stack. */
static uint32_t zones_with_stacks(const char *capture)
{
	uint32_t zones = 0;

	ENTRY_FOREACH(entry, capture_open(capture)) {
		if (entry->stack && entry->type != EV_SYNC_THREAD)
			zones |= ZONE_BIT(event_table[entry->type].zone);
	}
	return zones;
}

static void stacks_are_where_they_were_asked_for(void **state)
{
	const char *const *zones = ARGV("--zones", "sched,lockwait,syscall,pthread,heap");

	record_shapes("usual", zones);
	record_shapes("chosen", argv_join(zones, ARGV("--stacks", "syscall,pthread")));
	record_shapes("none", argv_join(zones, ARGV("--stacks", "none")));
	assert_int_equal(zones_with_stacks("usual"),
			 ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT) | ZONE_BIT(ZONE_HEAP));
	assert_int_equal(zones_with_stacks("chosen"), ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_PTHREAD));
	assert_int_equal(zones_with_stacks("none"), 0);
	assert_contains(tracectl_ok("report", "syscalls", "chosen", "--json")->out, "\"shop::restock()\"");
	/* From glibc 2.41, open() makes its syscall through helpers, which have names only with debug symbols. */
	file_write("dump", tracectl_ok("dump", "chosen", "--type", "SYSCALL_ENTRY")->out);
	shell_ok("grep -F '.map\", O_WRONLY|O_CREAT|O_TRUNC|O_NOFOLLOW, 0600) at ' dump | "
		 "grep -E ' at ((libc.so.6[+]0x[0-9a-f]+|[a-z_]*syscall_cancel[a-z_]*) < )*open'");
	assert_contains(tracectl_ok("report", "heap", "none")->out, "operator new(unsigned long)\n");
}

static void stripped_program_is_named_afterwards(void **state)
{
	shell_ok("mkdir debug && objcopy --only-keep-debug %s debug/symbols && strip -o stripped %s",
		 WORKLOAD("planted_lock-lines"), WORKLOAD("planted_lock-lines"));
	record_launched("capture", ARGV("--zones", "lockwait"), ARGV("./stripped"));
	shell_ok("rm stripped");
	const char *named = tracectl_ok("report", "locks", "capture", "--debug-dir", "debug", "--lines")->out;

	assert_contains(tracectl_ok("report", "locks", "capture")->out, "\nThe lock at stripped+0x");
	assert_contains(named, "\nhot_lock accounts for");
	assert_contains(named, "serve_request (planted_lock.c:");
}

static void debug_link_names_frames_and_locks_at_once(void **state)
{
	shell_ok("objcopy --only-keep-debug %s linked.debug && objcopy --strip-all --add-gnu-debuglink=linked.debug %s "
		 "linked",
		 WORKLOAD("planted_lock"), WORKLOAD("planted_lock"));
	record_launched("capture", ARGV("--zones", "lockwait"), ARGV("./linked"));
	shell_ok("rm linked linked.debug");
	const char *text = tracectl_ok("report", "locks", "capture")->out;

	assert_contains(text, "\nhot_lock accounts for");
	assert_contains(text, "serve_request < waiter\n");
}

LIVE_MAIN(LIVE_TEST(hard_frames_are_walked_and_named), LIVE_TEST(return_probes_leave_no_trace),
	  LIVE_TEST(stacks_are_where_they_were_asked_for), LIVE_TEST(stripped_program_is_named_afterwards),
	  LIVE_TEST(debug_link_names_frames_and_locks_at_once))
