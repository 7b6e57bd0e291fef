/* The harness itself: a fault here would hide faults everywhere else. */
#include "tests/harness/live.h"

static pid_t orphan;

static void run_gives_both_streams_and_the_status(void **state)
{
	struct process *process = shell("head -c 3000000 /dev/zero; echo trouble >&2; exit 7");

	assert_int_equal(process->out_size, 3000000);
	assert_refused(process, 7, "trouble");
	assert_int_equal(process_end(spawn(ARGV("sleep", "100")), SIGTERM), 128 + SIGTERM);
}

static void workload_waits_for_go(void **state)
{
	struct process *workload =
		workload_start(ARGV("sh", "-c", "echo xn=1; echo n=2; echo ready; read -r x; echo n=0x10"));

	assert_int_equal(truth(workload, "n"), 2);
	workload_go(workload);
	assert_int_equal(truth(process_wait_ok(workload), "n"), 16);
}

static void orphan_is_left_behind(void **state)
{
	orphan = truth(shell_ok("setsid sleep 100 & echo pid=$!"), "pid");
	assert_int_equal(kill(orphan, 0), 0);
}

static void orphan_is_gone_in_the_next_test(void **state)
{
	if (!orphan)
		live_skip("it follows orphan_is_left_behind");
	assert_int_equal(kill(orphan, 0), -1);
}

static void servers_answer_and_stop(void **state)
{
	struct server *memcached = memcached_start(NULL), *redis = redis_start(NULL);

	memcached_exercise(memcached, 20);
	redis_exercise(redis, 20);
	assert_int_equal(server_stop(redis), 0);
	assert_int_equal(server_stop(memcached), 0);
}

/* The next test runs this one with a name that no program has. */
static void program_is_required(void **state)
{
	const char *name = getenv("TRACERD_TEST_REQUIRED") ?: "sh";

	require_program(name);
	run_ok(ARGV(name, "-c", "true"));
}

static void missing_program_skips_but_not_in_ci(void **state)
{
	const char *const *test = ARGV("TRACERD_TEST_REQUIRED=no-such-program",
				       build_path("tests/harness/harness_test"), "program_is_required");

	assert_contains(run_ok(argv_join(ARGV("env", "CI="), test))->err, "skipped: no-such-program is not installed");

	struct process *in_ci = run(argv_join(ARGV("env", "CI=true"), test));

	assert_int_equal(in_ci->status, 1);
	assert_contains(in_ci->err, "failed: no-such-program is not installed");
}

LIVE_MAIN(LIVE_TEST(program_is_required), LIVE_TEST(missing_program_skips_but_not_in_ci),
	  LIVE_TEST(run_gives_both_streams_and_the_status), LIVE_TEST(workload_waits_for_go),
	  LIVE_TEST(orphan_is_left_behind), LIVE_TEST(orphan_is_gone_in_the_next_test),
	  LIVE_TEST(servers_answer_and_stop))
