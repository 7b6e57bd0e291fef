/* What a capture says of how it slows its target, where no limit stops that. */
#include "tests/harness/puppet.h"

#define WAY_OUT "--max-overhead"

static void start_says_so_if_it_is_slow_already(void **state)
{
	struct process *daemon = daemon_start(), *puppet = puppet_start(NULL);

	order(puppet, "spin-locks");
	struct process *start = tracectl_ok("start", pid_of(puppet), "--zones", "pthread", "--name", "slow");

	assert_contains(start->err, "slow is slowing its target by");
	assert_contains(start->err, WAY_OUT);
	assert_contains(tracectl_ok("status")->out, "slow is slowing its target by");
	assert_true(json_is_true(json_at(listed("slow"), "slows_target")));
	process_expect(daemon, "slow is slowing its target by");
	tracectl_ok("set", "slow", WAY_OUT, "2%");
	assert_lacks(tracectl_ok("status")->out, "slowing");
}

static void record_says_so_when_the_load_comes(void **state)
{
	require_bpf();
	struct process *puppet = puppet_start(NULL);
	struct process *record =
		spawn(ARGV(TRACECTL, "record", "-o", "capture", "-p", pid_of(puppet), "--zones", "pthread"));

	process_expect(record, "on    pthread");
	pass_time(500);
	assert_lacks(record->err, "slowing");
	order(puppet, "spin-locks");
	process_expect(record, "is slowing its target by");
	assert_true(process_is_running(record));
	assert_int_equal(process_end(record, SIGINT), 0);
}

static void a_limit_or_a_command_is_not_warned_of(void **state)
{
	struct process *puppet = puppet_start(NULL);

	require_bpf();
	order(puppet, "spin-locks");
	assert_lacks(tracectl_ok("record", "-o", "limited", "-p", pid_of(puppet), "--for", "400ms")->err, "is slowing");
	order(puppet, "rest");
	assert_lacks(record_launched("launched", ARGV("--zones", "heap"), ARGV(WORKLOAD("churn"), "1", "5000"))->err,
		     "is slowing");
}

/* Launches a shell that starts a child when it is told to, and keeps either its worker or the shell itself stopped for
 * `ms` meanwhile. Returns the capture's cost, as the time that it claims to have added. */
static uint64_t claimed_ns(const char *name, bool stops_worker, unsigned ms)
{
	struct process *record = spawn(ARGV(TRACECTL, "record", "-o", name, "--name", name, "--zones", "heap", "--",
					    "sh", "-c", "echo pid=$$; echo ready; read x; /bin/true; echo done"));

	process_expect(record, "ready");
	pid_t stopped =
		(pid_t)(stops_worker ? (uint64_t)json_int_at(listed(name), "worker_pid") : truth(record, "pid"));

	kill(stopped, SIGSTOP);
	WAIT_UNTIL(shell("grep -q '^State:.[Tt]' /proc/%d/status", stopped)->status == 0);
	process_send(record, "\n");
	pass_time(ms);
	kill(stopped, SIGCONT);
	kill(record->pid, SIGCONT);
	process_wait_ok(record);

	const struct trace_summary *summary = summary_of(name);

	return (uint64_t)((double)summary->to_ns * summary->cost_ppm / (1e6 + summary->cost_ppm));
}

static void the_cost_has_the_time_that_a_command_was_held(void **state)
{
	unsigned ms = 1500 * time_scale();

	daemon_start();
	assert_true(claimed_ns("held", true, ms) >= ms * NS_PER_MS * 8 / 10);
	assert_true(claimed_ns("suspended", false, ms) < ms * NS_PER_MS * 8 / 10);
}

LIVE_MAIN(LIVE_TEST(the_cost_has_the_time_that_a_command_was_held), LIVE_TEST(start_says_so_if_it_is_slow_already),
	  LIVE_TEST(record_says_so_when_the_load_comes), LIVE_TEST(a_limit_or_a_command_is_not_warned_of))
