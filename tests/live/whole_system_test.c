/* -a, which traces every process on the machine and so is tested only in a guest. */
#include "tests/harness/live.h"
#include "tests/workloads/family.h"

static void whole_system_is_recorded_less_the_tracer(void **state)
{
	require_guest();
	struct process *daemon = daemon_start();
	pid_t worker, shell_pid;
	uint64_t of_shell = 0;

	tracectl_ok("start", "-a", "-o", "capture", "--max-overhead", "none");
	assert_int_equal(children_of(daemon->pid, &worker, 1), 1);
	shell_pid = truth(shell_ok("echo pid=$$"), "pid");
	tracectl_ok("stop", "--all");

	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type != EV_SYSCALL_ENTRY)
			continue;
		check(entry->pid != (uint32_t)worker && entry->pid != (uint32_t)daemon->pid,
		      "the tracer records itself");
		of_shell += entry->pid == (uint32_t)shell_pid;
	}
	assert_true(of_shell > 0);

	const struct trace_summary *summary = assert_lossless("capture");
	assert_true(summary->counts[EV_SWITCH_OUT] > 0);
	assert_int_equal(summary->zones[ZONE_HEAP], ZONE_OFF);
}

static void new_processes_are_probed_from_their_first_call(void **state)
{
	require_guest();
	daemon_start();
	tracectl_ok("start", "-a", "-o", "capture", "--zones", "pthread,heap");
	run_ok(ARGV(WORKLOAD("family"), "threads"));
	tracectl_ok("stop", "--all");

	assert_true(assert_lossless("capture")->counts[EV_BEFORE_PTHREAD_JOIN] >= CHILDREN);
	assert_int_equal(count_with_arg("capture", BEFORE_MALLOC, size, SIZE_AFTER_FORK), CHILDREN * CALLS);
	assert_int_equal(count_with_arg("capture", BEFORE_MALLOC, size, SIZE_AFTER_EXEC), CHILDREN * CALLS);
}

LIVE_MAIN(LIVE_TEST(whole_system_is_recorded_less_the_tracer),
	  LIVE_TEST(new_processes_are_probed_from_their_first_call))
