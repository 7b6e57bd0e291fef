/* For `make test-tsan`: keeps every thread of a worker busy in a daemon that is built with ThreadSanitizer. */
#include <sys/stat.h>

#include "tests/harness/live.h"

#define SPAWNING_LOOP "while :; do ls / >/dev/null; sleep 0.02; done"

static struct process *start_daemon(void)
{
	require_bpf();
	mkdir("state", 0755);
	/* ThreadSanitizer's fixed address ranges collide with the randomisation of some kernels. */
	struct process *daemon = spawn(ARGV("setarch", "-R", build_path("tsan/tracerd"), "--state-dir",
					    scratch_path("state"), "--config-dir", scratch_path("config")));

	WAIT_UNTIL(tracectl("status")->status == 0);
	return daemon;
}

/* The workers share the daemon's standard error. */
static void assert_no_report(struct process *daemon)
{
	int status = process_end(daemon, SIGTERM);

	assert_lacks(daemon->err, "ThreadSanitizer");
	assert_int_equal(status, 0);
}

static void start_on(const struct process *target, const char *const *settings)
{
	run_ok(argv_join(ARGV(TRACECTL, "start", fmt("%d", target->pid), "--name", "busy", "-o", "capture"), settings));
}

static void zones_change_while_children_come_and_go(void **state)
{
	struct process *daemon = start_daemon();

	start_on(spawn(ARGV("sh", "-c", SPAWNING_LOOP)), ARGV("--zones", "heap,syscall"));
	for (int i = 0; i < 3; i++) {
		tracectl_ok("set", "busy", "--zones", "pthread,sched,lockwait,profile");
		tracectl_ok("mark", "busy", "changed");
		pass_time(200);
		tracectl_ok("set", "busy", "--zones", "heap,syscall", "--count", "1000000");
		pass_time(200);
	}
	tracectl_ok("stop", "busy");
	assert_no_report(daemon);
	assert_true(summary_of("capture")->counts[EV_PROCESS_EXEC] > 0);
}

static void zones_are_sampled_and_come_back(void **state)
{
	struct process *daemon = start_daemon();

	start_on(spawn(ARGV("dd", "if=/dev/zero", "of=/dev/null", "bs=1")),
		 ARGV("--zones", "heap,syscall,sched", "--max-overhead", "1%"));
	for (int i = 0; i < 3; i++) {
		WAIT_UNTIL(strstr(tracectl_ok("status", "--json")->out, "\"sampled\""));
		pass_time(500);
		tracectl_ok("set", "busy", "--max-overhead", "none");
		tracectl_ok("set", "busy", "--max-overhead", "1%");
	}
	tracectl_ok("stop", "busy");
	assert_no_report(daemon);
}

static void snapshots_are_taken_while_recording(void **state)
{
	struct process *daemon = start_daemon(), *target = spawn(ARGV("sh", "-c", SPAWNING_LOOP));

	tracectl_ok("start", fmt("%d", target->pid), "--name", "busy", "--zones", "heap,syscall,sched", "--ring",
		    "500ms", "--dump-on", "syscall>5ms");
	for (int i = 0; i < 5; i++) {
		pass_time(150);
		tracectl_ok("snapshot", "busy", "-o", fmt("snapshot-%d", i));
	}
	tracectl_ok("stop", "busy");
	assert_no_report(daemon);
	assert_true(summary_of("snapshot-4")->counts[EV_SYSCALL_ENTRY] > 0);
}

static void launched_families_are_held(void **state)
{
	struct process *daemon = start_daemon();

	for (const char *const *way = ARGV("fork", "system", "threads", "thread-exec"); *way; way++) {
		record_launched(*way,
				ARGV("--zones", "heap,pthread,syscall,sched,lockwait,function", "--function", "main",
				     "--return-probes", "on"),
				ARGV(WORKLOAD("family"), *way));
		assert_true(summary_of(*way)->counts[EV_BEFORE_MALLOC] > 0);
	}
	assert_no_report(daemon);
}

static void a_probed_file_changes_and_the_daemon_ends_the_capture(void **state)
{
	struct process *daemon = start_daemon();

	shell_ok("cp \"$(ldd /bin/sh | awk '/libc.so/ { print $3 }')\" .");
	start_on(spawn(ARGV("env", fmt("LD_LIBRARY_PATH=%s", scratch_path("")), "sh", "-c", SPAWNING_LOOP)),
		 ARGV("--zones", "heap"));
	for (int i = 0; i < 3; i++) {
		pass_time(200);
		shell_ok("touch libc.so.*");
	}
	assert_no_report(daemon);
	assert_true(summary_of("capture")->complete);
}

LIVE_MAIN(LIVE_TEST(zones_change_while_children_come_and_go), LIVE_TEST(zones_are_sampled_and_come_back),
	  LIVE_TEST(snapshots_are_taken_while_recording), LIVE_TEST(launched_families_are_held),
	  LIVE_TEST(a_probed_file_changes_and_the_daemon_ends_the_capture))
