/* A flight recorder's conditions under load, and what it says when they could miss something. */
#include "tests/harness/busy_loop.h"

#define RING "--ring", "2s", "--cooldown", "100ms"
#define STALLS 3

/* The test's own machine may hold a thread up too, so only the snapshots that show this function count. */
static size_t snapshots_of(const char *condition, const char *function)
{
	json_t *members = series_of("ring");
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(members); i++) {
		json_t *member = json_array_get(members, i);

		count += strstr(json_text_at(member, "end_reason"), condition) &&
			 strstr(tracectl_ok("dump", json_text_at(member, "path"), "--zones", "sched,lockwait,profile")
					->out,
				function);
	}
	return count;
}

static struct process *schedule_recorder(const char *condition)
{
	struct process *loop = busy_loop_start();

	tracectl_ok("schedule", "add", "ring", "-p", pid_of(loop), RING, "--dump-on", condition);
	status_of("ring");
	workload_go(loop);
	await_zone("ring", "sched", "sampled");
	return loop;
}

static json_t *recorder_run(void)
{
	return json_at(tracectl_json("schedule", "list", "ring"), "0.runs.0");
}

static void assert_not_degraded(void)
{
	assert_true(json_is_null(json_at(status_of("ring"), "degraded")));
	assert_string_equal(json_text_at(recorder_run(), "outcome"), "running");
	assert_lacks(tracectl_ok("status")->out, "degraded");
}

static void assert_degraded(const char *reason)
{
	WAIT_UNTIL(json_is_string(json_at(status_of("ring"), "degraded")));
	assert_contains(json_text_at(status_of("ring"), "degraded"), reason);
	assert_contains(tracectl_ok("status")->out, reason);
	assert_string_equal(json_text_at(recorder_run(), "outcome"), "degraded");
	assert_contains(tracectl_ok("schedule", "list")->out, reason);
}

static void assert_each_is_saved(struct process *loop, const char *job, const char *condition, const char *function)
{
	size_t before = snapshots_of(condition, function);

	for (size_t i = 1; i <= STALLS; i++) {
		pass_time(600);
		order(loop, "%s", job);
		WAIT_UNTIL(snapshots_of(condition, function) >= before + i);
	}
}

static void lock_waits_are_saved_after_a_burst_and_after_a_scheduled_run(void **state)
{
	struct process *loop = schedule_recorder("lock-wait>50ms");

	pass_time(500);
	assert_not_degraded();
	order(loop, "pace 5000");
	assert_each_is_saved(loop, "lock 100", "waited for a lock", "wait_for_lock");

	order(loop, "pace 0");
	tracectl_ok("schedule", "add", "nightly", "-p", pid_of(loop), "--every", "1d", "--for", "1s");
	tracectl_ok("schedule", "run", "nightly");
	order(loop, "lock 100");
	await_member("nightly", 0);
	WAIT_UNTIL(snapshots_of("waited for a lock", "wait_for_lock") == STALLS + 1);
	assert_each_is_saved(loop, "lock 100", "waited for a lock", "wait_for_lock");
	assert_not_degraded();
}

/* Its cost counts against the recorder's limit, and is far above it. */
static void lock_waits_are_saved_beside_a_capture_without_a_limit(void **state)
{
	struct process *loop = schedule_recorder("lock-wait>50ms");

	start_capture(pid_of(loop), "--name", "greedy", "--zones", "sched,lockwait,syscall", "--ring", "100ms");
	assert_each_is_saved(loop, "lock 100", "waited for a lock", "wait_for_lock");
	assert_not_degraded();
}

static void deadlock_fires_under_load(void **state)
{
	struct process *loop = schedule_recorder("deadlock");

	order(loop, "deadlock 1");
	assert_int_equal(tracectl("report", "deadlock", await_member("ring", 0))->status, 3);
}

static void blocked_syscall_fires_under_load_and_the_rest_is_degraded(void **state)
{
	struct process *loop = schedule_recorder("syscall>200ms");

	await_zone("ring", "syscall", "sampled");
	assert_degraded("the syscall condition sees only calls that block");
	assert_each_is_saved(loop, "sleep 250", "in clock_nanosleep", "sleep_in_request");
	order(loop, "pace 100000");
	/* What other processes pay for the zone counts too, and the test has no say in that. */
	tracectl_ok("set", "ring", "--max-overhead", "50%");
	await_zone("ring", "syscall", "on");
	assert_not_degraded();
}

static void a_condition_below_the_threshold_and_a_pause_are_degraded(void **state)
{
	schedule_recorder("lock-wait>10us");
	assert_degraded("may miss waits of less than");
	tracectl_ok("set", "ring", "--level", "off");
	assert_degraded("it is paused");
	tracectl_ok("set", "ring", "--level", "timestamps", "--zones", "lockwait", "--max-overhead", "none");
	WAIT_UNTIL(json_is_null(json_at(status_of("ring"), "degraded")));
}

static void stalls_fire_while_waits_are_sampled(void **state)
{
	struct process *loop = schedule_recorder("stall>100ms");

	pass_time(1000);
	assert_int_equal(json_array_size(series_of("ring")), 0);
	assert_each_is_saved(loop, "spin 250", "stalled", "compute_in_request");
	assert_each_is_saved(loop, "sleep 150", "stalled", "sleep_in_request");
}

static void stalls_fire_in_a_loop_that_never_blocks(void **state)
{
	struct process *loop = schedule_recorder("stall>100ms");

	order(loop, "poll 1");
	pass_time(1500);
	order(loop, "spin 30");
	pass_time(500);
	assert_int_equal(snapshots_of("stalled", "compute_in_request"), 0);
	assert_each_is_saved(loop, "spin 250", "stalled", "compute_in_request");
}

static void a_long_wait_for_work_is_no_stall(void **state)
{
	struct process *loop = busy_loop_start();

	start_capture(pid_of(loop), "--name", "ring", "--zones", "process", RING, "--dump-on", "stall>100ms");
	workload_go(loop);
	order(loop, "pace 2000");
	pass_time(500);
	order(loop, "pace 400000");
	pass_time(1500);
	assert_int_equal(json_array_size(series_of("ring")), 0);
	order(loop, "sleep 150");
	WAIT_UNTIL(snapshots_of("stalled", "sleep_in_request") == 1);
}

LIVE_MAIN(LIVE_TEST(lock_waits_are_saved_after_a_burst_and_after_a_scheduled_run),
	  LIVE_TEST(lock_waits_are_saved_beside_a_capture_without_a_limit), LIVE_TEST(deadlock_fires_under_load),
	  LIVE_TEST(blocked_syscall_fires_under_load_and_the_rest_is_degraded),
	  LIVE_TEST(a_condition_below_the_threshold_and_a_pause_are_degraded),
	  LIVE_TEST(stalls_fire_while_waits_are_sampled), LIVE_TEST(stalls_fire_in_a_loop_that_never_blocks),
	  LIVE_TEST(a_long_wait_for_work_is_no_stall))
