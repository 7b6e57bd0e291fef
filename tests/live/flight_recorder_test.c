/* --ring, snapshots, and each --dump-on condition. */
#include <sys/syscall.h>

#include "tests/harness/puppet.h"

static struct process *record_ring(const char *const *settings)
{
	struct process *puppet = puppet_start(NULL);

	daemon_start();
	run_ok(argv_join(ARGV(TRACECTL, "start", pid_of(puppet), "--name", "ring"), settings));
	return puppet;
}

static const char *snapshot(void)
{
	return json_text_at(tracectl_json("snapshot", "ring"), "path");
}

static size_t snapshots_in_the_end(void)
{
	tracectl_ok("stop", "--all");
	return json_array_size(series_of("ring"));
}

static void nothing_is_written_until_a_snapshot(void **state)
{
	struct process *puppet = record_ring(ARGV("--zones", "syscall,heap", "--ring", "1h", "--keep", "2"));

	order(puppet, "getppid 100");
	order(puppet, "malloc 10 7001");
	assert_string_equal(shell_ok("find state -type f")->out, "");
	const char *first = snapshot();

	assert_lossless(first);
	assert_int_equal(count_syscalls(first, SYS_getppid), 100);
	assert_contains(tracectl_ok("report", "heap", "last")->out, "main");

	order(puppet, "getppid 11");
	const char *second = snapshot();

	assert_int_equal(count_syscalls(second, SYS_getppid), 111);
	assert_int_equal(count_mallocs(second, 7001), 10);
	tracectl_ok("snapshot", "ring", "-o", "elsewhere");
	assert_lossless("elsewhere");
	assert_int_equal(access(first, F_OK), 0);
	snapshot();
	assert_int_equal(access(first, F_OK), -1);
	assert_int_equal(snapshots_in_the_end(), 3);
}

static void old_history_goes_and_the_span_is_stated(void **state)
{
	struct process *puppet = record_ring(ARGV("--zones", "syscall", "--ring", "200ms"));
	const char *path;

	order(puppet, "getppid 100");
	WAIT_UNTIL((order(puppet, "nap 100"), count_syscalls(path = snapshot(), SYS_getppid) == 0));

	const struct trace_summary *summary = assert_lossless(path);

	assert_true(summary->from_ns > 0);
	assert_true(summary->to_ns - summary->from_ns >= 200 * NS_PER_MS);
	assert_true(summary->counts[EV_SYNC_PROCESS] > 0);
	assert_int_equal(json_int_at(tracectl_json("info", path), "from_ns"), summary->from_ns);
	ENTRY_FOREACH(entry, capture_open(path))
		assert_in_range(entry->time_ns, summary->from_ns, summary->to_ns);
}

static void memory_is_bounded_however_long_the_ring(void **state)
{
	require_full();
	struct process *puppet = record_ring(ARGV("--zones", "syscall", "--ring", "1h"));

	if (in_guest())
		live_skip("an emulated machine takes too long to fill the ring");
	order(puppet, "getppid 100");
	for (int i = 0; i < 40; i++)
		order(puppet, "noise 1000000");

	const struct trace_summary *summary = summary_of(snapshot());

	assert_true(summary->from_ns > 0);
	assert_in_range(summary->bytes, MIB, 256 * MIB);
}

static void lock_wait_fires_during_the_wait_and_not_for_a_condition(void **state)
{
	struct process *puppet = record_ring(ARGV("--zones", "sched", "--ring", "1h", "--dump-on", "lock-wait>50ms"));

	order(puppet, "idle");
	order(puppet, "nap 400");
	assert_int_equal(json_array_size(series_of("ring")), 0);
	order(puppet, "contend");
	const char *path = await_member("ring", 0);

	assert_int_equal(count_with_arg(path, LOCK_WAIT_BEGIN, object, truth(puppet, "lock")), 1);
	assert_int_equal(count_with_arg(path, LOCK_WAIT_END, object, truth(puppet, "lock")), 0);
	assert_contains(json_text_at(series_of("ring"), "0.end_reason"), "lock");
	order(puppet, "release");
	assert_true(is_in_state("ring", "recording"));
	assert_int_equal(snapshots_in_the_end(), 1);
}

static void deadlock_fires_and_a_long_wait_does_not(void **state)
{
	struct process *puppet = record_ring(ARGV("--zones", "lockwait", "--ring", "1h", "--dump-on", "deadlock"));

	order(puppet, "contend");
	order(puppet, "nap 400");
	order(puppet, "release");
	assert_int_equal(json_array_size(series_of("ring")), 0);
	order(puppet, "deadlock");
	assert_int_equal(tracectl("report", "deadlock", await_member("ring", 0))->status, 3);
}

static void deadlock_that_formed_unseen_fires(void **state)
{
	struct process *puppet = record_ring(ARGV("--zones", "lockwait", "--ring", "1h", "--dump-on", "deadlock"));

	tracectl_ok("set", "ring", "--level", "off");
	order(puppet, "deadlock");
	tracectl_ok("set", "ring", "--level", "timestamps");
	assert_int_equal(tracectl("report", "deadlock", await_member("ring", 0))->status, 3);
}

static void deadlock_outlasts_a_cooldown(void **state)
{
	struct process *puppet = record_ring(ARGV("--zones", "lockwait", "--ring", "1h", "--dump-on", "deadlock",
						  "--dump-on", "lock-wait>10ms", "--cooldown", "1500ms"));

	order(puppet, "deadlock");
	assert_contains(tracectl_ok("dump", await_member("ring", 1), "--type", "MARK")->out, "is in a deadlock");
}

static void slow_syscall_fires_and_an_idle_one_does_not(void **state)
{
	struct process *puppet =
		record_ring(ARGV("--zones", "sched", "--ring", "1h", "--dump-on", "syscall>300ms", "--cooldown", "0"));

	order(puppet, "idle");
	order(puppet, "nap 500");
	WAIT_UNTIL(strstr(tracectl_ok("list", "--json")->out, "in clock_nanosleep for over 300 ms"));
	assert_true(count_syscalls(await_member("ring", json_array_size(series_of("ring")) - 1), SYS_clock_nanosleep));
	tracectl_ok("stop", "ring");
	assert_lacks(tracectl_ok("list", "--json")->out, "futex");
}

static void signal_fires_after_a_while_and_then_cools_down(void **state)
{
	struct process *puppet =
		record_ring(ARGV("--zones", "syscall", "--ring", "1h", "--dump-on", "signal=SEGV", "--after", "300ms"));
	uint64_t signal_ns = 0;

	order(puppet, "catch %d", SIGUSR1);
	order(puppet, "nap 100");
	order(puppet, "catch %d", SIGSEGV);
	const char *path = await_member("ring", 0);

	ENTRY_FOREACH(entry, capture_open(path))
		if (entry->type == EV_SIGNAL_RECEIVED && entry->as.SIGNAL_RECEIVED.signal == SIGSEGV)
			signal_ns = entry->time_ns;
	assert_true(signal_ns > 0);
	assert_true(assert_lossless(path)->to_ns >= signal_ns + 300 * NS_PER_MS);
	order(puppet, "catch %d", SIGSEGV);
	assert_int_equal(snapshots_in_the_end(), 1);
}

static void condition_fires_again_after_its_cooldown(void **state)
{
	struct process *puppet = record_ring(
		ARGV("--zones", "process", "--ring", "1h", "--dump-on", "signal=USR1", "--cooldown", "1ms"));

	for (size_t i = 0; i < 2; i++) {
		order(puppet, "nap 2");
		order(puppet, "catch %d", SIGUSR1);
		assert_int_equal(summary_of(await_member("ring", i))->counts[EV_SIGNAL_RECEIVED], i + 1);
	}
}

static void crash_and_exit_are_saved_though_the_target_is_gone(void **state)
{
	struct process *puppet = record_ring(ARGV("--zones", "syscall", "--ring", "1h", "--dump-on", "exit"));

	start_capture(pid_of(puppet), "--name", "crash", "--zones", "syscall", "--ring", "1h", "--dump-on",
		      "signal=SEGV", "--after", "10min");
	order(puppet, "getppid 100");
	process_end(puppet, SIGSEGV);
	for (const char *const *name = ARGV("ring", "crash"); *name; name++) {
		assert_int_equal(count_syscalls(await_member(*name, 0), SYS_getppid), 100);
		assert_int_equal(count_with_arg(await_member(*name, 0), PROGRAM_EXIT, signal, SIGSEGV), 1);
	}
	WAIT_UNTIL(json_array_size(tracectl_json("status")) == 0);
}

static void record_saves_its_ring_at_the_end(void **state)
{
	record_launched("capture", ARGV("--zones", "syscall", "--ring", "1h"), ARGV(WORKLOAD("getppid_loop"), "100"));
	assert_lossless("capture");
	assert_int_equal(count_syscalls("capture", SYS_getppid), 100);
}

LIVE_MAIN(LIVE_TEST(nothing_is_written_until_a_snapshot), LIVE_TEST(old_history_goes_and_the_span_is_stated),
	  LIVE_TEST(memory_is_bounded_however_long_the_ring),
	  LIVE_TEST(lock_wait_fires_during_the_wait_and_not_for_a_condition),
	  LIVE_TEST(deadlock_fires_and_a_long_wait_does_not), LIVE_TEST(deadlock_that_formed_unseen_fires),
	  LIVE_TEST(deadlock_outlasts_a_cooldown), LIVE_TEST(slow_syscall_fires_and_an_idle_one_does_not),
	  LIVE_TEST(signal_fires_after_a_while_and_then_cools_down),
	  LIVE_TEST(condition_fires_again_after_its_cooldown),
	  LIVE_TEST(crash_and_exit_are_saved_though_the_target_is_gone), LIVE_TEST(record_saves_its_ring_at_the_end))
