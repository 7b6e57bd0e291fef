/* What goes wrong on a first day gets one line with the way out, starts no command, and leaves files as they were. */
#include "tests/harness/live.h"

#define TOUCH "--", "touch", "ran"

static void assert_nothing_happened(void)
{
	assert_int_equal(access("ran", F_OK), -1);
	assert_int_equal(access("capture", F_OK), -1);
}

static const char *idle_pid(void)
{
	return fmt("%d", workload_start(ARGV(WORKLOAD("getppid_loop")))->pid);
}

static void no_such_pid(void **state)
{
	/* Above the kernel's highest pid_max. */
	const char *pid = "4194305";

	assert_refused(tracectl("record", "-o", "capture", "-p", pid), 1, pid);
	daemon_start();
	assert_refused(tracectl("start", "-o", "capture", pid), 1, pid);
	assert_nothing_happened();
}

static void no_permission(void **state)
{
	const char *const *nobody =
		geteuid() == 0 ? ARGV("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups") : NULL;

	/* That user may not be able to reach the checkout. */
	run_ok(ARGV("cp", TRACECTL, TRACERD, "."));
	shell_ok("chmod 777 .");
	assert_refused(run(argv_join(nobody, ARGV("./tracectl", "record", "-o", "capture", TOUCH))), 125, "sudo");
	assert_nothing_happened();
}

static void no_btf(void **state)
{
	const char *const *without_btf =
		ARGV("unshare", "--mount", "sh", "-c", "mount -t tmpfs none /sys/kernel/btf && exec \"$@\"", "sh");
	struct process *doctor;

	require_bpf();
	assert_refused(run(argv_join(without_btf, ARGV(TRACECTL, "record", "-o", "capture", TOUCH))), 125,
		       "CONFIG_DEBUG_INFO_BTF");
	assert_nothing_happened();
	doctor = run(argv_join(without_btf, ARGV(TRACECTL, "doctor")));
	assert_int_equal(doctor->status, 1);
	assert_contains(doctor->out, "CONFIG_DEBUG_INFO_BTF");
}

static void no_daemon(void **state)
{
	const char *socket = scratch_path("control.sock");

	assert_refused(tracectl("start", "-o", "capture", idle_pid()), 1, socket);
	assert_refused(tracectl("status"), 1, socket);
	assert_refused(tracectl("stop", "--all"), 1, "tracerd");
	assert_nothing_happened();
}

static void unknown_zone(void **state)
{
	struct process *refused = tracectl("record", "-o", "capture", "--zones", "heap,locks", "-p", idle_pid());

	assert_refused(refused, 2, "locks");
	assert_contains(refused->err, "lockwait");
	assert_nothing_happened();
}

static void duration_without_a_unit(void **state)
{
	assert_refused(tracectl("record", "-o", "capture", "--for", "5", "-p", idle_pid()), 2, "5s");
	assert_nothing_happened();
}

static void output_directory_in_use(void **state)
{
	require_bpf();
	shell_ok("mkdir thesis");
	file_write("thesis/meta", "mine");
	assert_refused(tracectl("record", "-o", "thesis", TOUCH), 125, "thesis");
	daemon_start();
	assert_refused(tracectl("start", "-o", "thesis", idle_pid()), 1, "thesis");
	assert_string_equal(shell_ok("ls -A thesis")->out, "meta\n");
	assert_string_equal(file_text("thesis/meta"), "mine");
	assert_nothing_happened();
}

LIVE_MAIN(LIVE_TEST(no_such_pid), LIVE_TEST(no_permission), LIVE_TEST(no_btf), LIVE_TEST(no_daemon),
	  LIVE_TEST(unknown_zone), LIVE_TEST(duration_without_a_unit), LIVE_TEST(output_directory_in_use))
