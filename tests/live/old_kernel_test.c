/* Linux 5.10 lacks much of what recording needs, and is refused with the reason. */
#include <sys/utsname.h>

#include "tests/harness/live.h"

static void require_old_kernel(void)
{
	struct utsname system;

	uname(&system);
	if (!starts_with(system.release, "5.10."))
		live_skip("it needs the guest with Linux 5.10: make test-vm");
	require_bpf();
}

static void assert_blames_the_kernel(const char *message)
{
	assert_contains(message, "6.1");
	assert_contains(message, "kernel");
	assert_lacks(message, "Permission denied");
	assert_lacks(message, "bug in tracerd");
}

static void running_process_is_refused(void **state)
{
	require_old_kernel();
	pid_t target = spawn(ARGV("sleep", "1000"))->pid;
	struct process *record = tracectl("record", "-o", "capture", "-p", fmt("%d", target), "--for", "1s");

	assert_int_equal(record->status, 1);
	assert_blames_the_kernel(record->err);
	assert_int_equal(access("capture", F_OK), -1);
}

static void command_is_not_run(void **state)
{
	require_old_kernel();
	struct process *record = tracectl("record", "-o", "capture", "--", "touch", "ran");

	assert_int_equal(record->status, 125);
	assert_blames_the_kernel(record->err);
	assert_int_equal(access("ran", F_OK), -1);
}

static void doctor_and_the_demo_fail(void **state)
{
	require_old_kernel();
	struct process *doctor = tracectl("doctor");

	assert_int_equal(doctor->status, 1);
	assert_blames_the_kernel(doctor->out);
	assert_int_equal(run(ARGV(source_path("scripts/demo.sh"), build_path(".")))->status, 1);
}

LIVE_MAIN(LIVE_TEST(running_process_is_refused), LIVE_TEST(command_is_not_run), LIVE_TEST(doctor_and_the_demo_fail))
