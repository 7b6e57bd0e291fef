/* The debug log of attach decisions. */
#include "tests/harness/puppet.h"

/* Fails unless one line has both parts. */
static void assert_logged(const char *log, const char *first, const char *second)
{
	for (const char *at = log; (at = strstr(at, first)); at++)
		if (memmem(at, strcspn(at, "\n"), second, strlen(second)))
			return;
	live_fail("no line has \"%s\" and \"%s\" in:\n%s", first, second, log);
}

static const char *log_of_a_capture(const char *const *daemon_arguments, struct process *puppet)
{
	struct process *daemon = daemon_start_with(daemon_arguments);

	attach("capture", ARGV("--zones", "heap,syscall"), puppet->pid);
	tracectl_ok("set", "capture", "--zones", "syscall");
	detach("capture");
	assert_int_equal(process_end(daemon, SIGTERM), 0);
	return daemon->err;
}

static void the_flag_logs_each_file_and_zone(void **state)
{
	struct process *puppet = puppet_start(NULL);
	const char *log = log_of_a_capture(ARGV("--debug"), puppet), *pid = fmt("tracerd: pid %d: ", puppet->pid);

	assert_contains(log, "tracerd: heap: attaching, because the settings ask for it\n");
	assert_logged(log, pid, "/puppet: heap: not probed: its plan has no probes");
	assert_logged(log, "libc.so.6: heap: site at offset 0x", ": entry (BEFORE_MALLOC)");
	assert_logged(log, "libc.so.6: heap: site at offset 0x", ": exit at a ret instruction");
	assert_logged(log, pid, "libc.so.6: heap: attached ");
	assert_logged(log, pid, "libc.so.6: heap: detached, because the settings no longer ask for it");
	assert_contains(log, "libbpf: ");
}

static void nothing_is_logged_unasked(void **state)
{
	const char *log = log_of_a_capture(NULL, puppet_start(NULL));

	assert_lacks(log, "libc.so.6");
	assert_lacks(log, "attaching");
	assert_lacks(log, "libbpf");
}

static const char *log_of_record(const char *program, const char *argument)
{
	require_bpf();
	return run_ok(ARGV("env", "TRACERD_DEBUG=1", TRACECTL, "record", "-o", "capture", "--zones", "heap", "--",
			   program, argument))
		->err;
}

static void a_private_daemon_logs_to_the_user_with_names_escaped(void **state)
{
	run_ok(ARGV("cp", "/bin/true", "evil\033[2J\rname"));
	const char *log = log_of_record("./evil\033[2J\rname", NULL);

	assert_logged(log, "tracerd: pid ", "the launcher holds it after exec");
	assert_logged(log, "/evil", "name: heap: not probed");
	assert_null(strpbrk(log, "\033\r"));
}

static void an_exec_that_loses_the_probes_is_logged(void **state)
{
	const char *log = log_of_record(WORKLOAD("family"), "thread-exec");

	assert_logged(log, "libc.so.6: heap: detached", "exec has given it a new first thread");
}

LIVE_MAIN(LIVE_TEST(the_flag_logs_each_file_and_zone), LIVE_TEST(nothing_is_logged_unasked),
	  LIVE_TEST(a_private_daemon_logs_to_the_user_with_names_escaped),
	  LIVE_TEST(an_exec_that_loses_the_probes_is_logged))
