/* A launched command starts, is signalled, stops and ends as it does untraced. */
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/harness/live.h"
#include "tests/workloads/family.h"

#define RECORD TRACECTL, "record", "-o", "capture"
#define NOBODY 65534

static const char *status_of(pid_t pid)
{
	return file_text(fmt("/proc/%d/status", pid));
}

static bool is_ptraced(pid_t pid)
{
	return !strstr(status_of(pid), "TracerPid:\t0\n");
}

static bool is_stopped(pid_t pid)
{
	return strstr(status_of(pid), "stop");
}

static void status_is_the_commands(void **state)
{
	require_bpf();
	struct process *record = run(ARGV(RECORD, "--", "sh", "-c", "echo out; exit 7"));

	assert_int_equal(record->status, 7);
	assert_string_equal(record->out, "out\n");
	assert_contains(record->err, "lost");
	assert_int_equal(tracectl("record", "-o", "killed", "--", "sh", "-c", "kill -KILL $$")->status, 128 + SIGKILL);
}

static void command_that_cannot_run_is_refused_as_by_a_shell(void **state)
{
	file_write("plain", "echo from a script\n");
	assert_refused(run(ARGV(RECORD, "--", "no-such-program")), 127, "no-such-program: command not found");
	assert_refused(run(ARGV(RECORD, "--", "./plain")), 126, "Permission denied");
	assert_refused(run(ARGV(RECORD, "--", "/usr")), 126, "Is a directory");
	assert_int_equal(access("capture", F_OK), -1);

	chmod("plain", 0755);
	assert_string_equal(record_launched("script", NULL, ARGV("./plain"))->out, "from a script\n");
	file_write("plain", "#!/no/such/shell\n");

	struct process *record = run(ARGV(RECORD, "--", "./plain"));
	assert_int_equal(record->status, 127);
	assert_contains(record->err, "interpreter");
}

static void own_failure_is_125_and_runs_nothing(void **state)
{
	shell_ok("mkdir capture && echo mine >capture/notes");
	assert_refused(run(ARGV(RECORD, "--", "touch", "ran")), 125, "capture");
	assert_int_equal(access("ran", F_OK), -1);
	assert_string_equal(file_text("capture/notes"), "mine\n");
}

static void first_syscall_is_the_one_execve(void **state)
{
	const struct entry *entry;

	record_launched("capture", NULL, ARGV("true"));
	struct reader *reader = capture_open("capture");
	while ((entry = reader_next(reader)) && entry->type != EV_SYSCALL_ENTRY)
		continue;
	check(entry && entry->as.SYSCALL_ENTRY.number == SYS_execve, "the first syscall is not execve");
	assert_int_equal(count_with_arg("capture", SYSCALL_ENTRY, number, SYS_execve), 1);
}

static void command_inherits_what_tracectl_was_given(void **state)
{
	const char *const *odd = ARGV("sh", "-c", "ulimit -S -n 99; umask 27; exec 7</dev/null <&-; exec \"$@\"", "sh",
				      "env", "--ignore-signal=CHLD,PIPE,INT", "--block-signal=USR1,TERM");
	const char *const *const commands[] = {
		ARGV("grep", "-hE", "^(Sig[BI]|Umask|Cap|NoNew|Max)", "/proc/self/status", "/proc/self/limits"),
		ARGV("ls", "/proc/self/fd"),
		ARGV("env"),
	};

	require_bpf();
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		const char *const *record = ARGV(TRACECTL, "record", "-o", fmt("capture-%zu", i), "--");

		assert_string_equal(run_ok(argv_join(odd, argv_join(record, commands[i])))->out,
				    run_ok(argv_join(odd, commands[i]))->out);
	}
}

static void under_sudo_the_command_and_capture_are_the_callers(void **state)
{
	struct stat meta;

	require_bpf();
	shell_ok("chmod 777 .");
	struct process *record =
		run_ok(ARGV("env", "SUDO_UID=65534", "SUDO_GID=65534", RECORD, "--", "sh", "-c",
			    "id -u; id -G; echo $HOME $USER $SUDO_UID; grep CapEff /proc/self/status"));
	assert_string_equal(record->out, "65534\n65534\n/nonexistent nobody\nCapEff:\t0000000000000000\n");
	assert_int_equal(stat("capture/meta", &meta), 0);
	assert_int_equal(meta.st_uid, NOBODY);
}

static void under_sudo_a_setuid_child_keeps_its_privileges(void **state)
{
	require_bpf();
	shell_ok("chmod 777 . && install -m 4755 -o 1 /usr/bin/id id");
	const char *untraced = shell_ok("setpriv --reuid 65534 ./id -u")->out;

	assert_string_equal(
		run_ok(ARGV("env", "SUDO_UID=65534", "SUDO_GID=65534", RECORD, "--", "sh", "-c", "./id -u; true"))->out,
		untraced);
}

static struct process *record_signal_count(const char *const *settings, const char *traps)
{
	require_bpf();
	struct process *record =
		spawn(argv_join(argv_join(ARGV(RECORD), settings), ARGV("--", WORKLOAD("signal_count"), traps)));

	process_expect(record, "ready\n");
	return record;
}

static void each_signal_arrives_once(void **state)
{
	struct process *record = record_signal_count(NULL, "100");

	process_expect(record, "traps=100\n");
	kill(-record->pid, SIGINT);
	process_expect(record, "interrupted\n");
	pass_time(200 * time_scale());
	kill(record->pid, SIGINT);
	process_expect(record, "interrupted\ninterrupted\n");
	assert_int_equal(process_end(record, SIGTERM), 5);
	assert_int_equal(truth(record, "interrupts"), 2);
	assert_lossless("capture");
}

static void stop_by_id_holds_until_continue_by_id(void **state)
{
	struct process *record = record_signal_count(NULL, "0");
	pid_t pid = truth(record, "pid");

	kill(pid, SIGSTOP);
	WAIT_UNTIL(is_stopped(pid));
	kill(pid, SIGTERM);
	pass_time(200);
	assert_lacks(record->out, "interrupts=");
	kill(pid, SIGCONT);
	assert_int_equal(process_wait(record), 5);
}

static void killing_tracectl_loses_no_signal(void **state)
{
	struct process *record = record_signal_count(ARGV("--zones", "heap"), "50000");
	pid_t pid = truth(record, "pid");

	assert_true(is_ptraced(pid));
	kill(record->pid, SIGKILL);
	process_expect(record, "traps=");
	assert_int_equal(truth(record, "traps"), 50000);
	WAIT_UNTIL(!is_ptraced(pid));
	WAIT_UNTIL(summary_of("capture")->complete);
}

static void killing_the_daemon_lets_the_command_run_on(void **state)
{
	require_bpf();
	struct process *daemon = daemon_start(), *record = record_signal_count(NULL, "0");
	pid_t pid = truth(record, "pid");

	process_end(daemon, SIGKILL);
	process_expect(record, "runs on untraced");
	assert_false(is_ptraced(pid));
	assert_int_equal(process_end(record, SIGTERM), 125);
	assert_int_equal(truth(record, "interrupts"), 0);
}

static void command_outlives_its_capture(void **state)
{
	require_bpf();
	struct process *record = spawn(
		ARGV(RECORD, "--for", "200ms", "--", "sh", "-c", "read x; grep TracerPid /proc/$$/status; exit 4"));

	process_expect(record, "runs on untraced");
	assert_true(summary_of("capture")->complete);
	assert_int_equal(process_wait(record), 4);
	assert_string_equal(record->out, "TracerPid:\t0\n");
}

static void child_that_outlives_the_command_is_let_go(void **state)
{
	pid_t pid =
		truth(record_launched("capture", NULL, ARGV("sh", "-c", "sleep 100 >&- 2>&- & echo pid=$!")), "pid");

	assert_false(is_ptraced(pid));
	assert_false(is_stopped(pid));
}

static void interrupt_ends_the_capture_of_a_running_target(void **state)
{
	require_bpf();
	struct process *target = spawn(ARGV("sleep", "1000")),
		       *record = spawn(ARGV(RECORD, "-p", fmt("%d", target->pid)));

	process_expect(record, "recording");
	assert_false(is_ptraced(target->pid));
	assert_int_equal(process_end(record, SIGINT), 0);
	assert_lossless("capture");
	assert_true(process_is_running(target));
}

#define BASH "bash --norc --noediting +o history -i"

static struct process *terminal_start(const char *command)
{
	require_bpf();
	require_program("script");
	struct process *terminal = spawn(ARGV("env", "SHELL=/bin/sh", "script", "-qefc", command, "/dev/null"));

	/* What is typed is echoed, so each expected text is one that only the shell can work out. */
	process_send(terminal, "echo up$((1+1))\n");
	process_expect(terminal, "up2");
	return terminal;
}

/* Starts a job, suspends it, brings it back and interrupts it. */
static void play_job_control(struct process *terminal, const char *wrapper)
{
	process_send(terminal, fmt("%s sh -c 'echo job$((1+1)); read x; echo got$x; exec sleep 1000'\n", wrapper));
	process_expect(terminal, "job2");
	process_send(terminal, "\x1a");
	process_expect(terminal, "Stopped");
	process_send(terminal, "echo status=$?; fg\nback\n");
	process_expect(terminal, "status=148");
	process_expect(terminal, "gotback");
	pass_time(500 * time_scale());
	process_send(terminal, "\x03");
	process_send(terminal, "echo status=$?; exit 3\n");
	process_expect(terminal, "status=130");
	assert_int_equal(process_wait(terminal), 3);
}

static void recorded_shell_keeps_job_control_and_exact_counts(void **state)
{
	struct process *terminal = terminal_start(fmt("exec '%s' record -o capture --zones heap -- " BASH, TRACECTL));

	process_send(terminal, fmt("'%s' fork | cat; echo done$?\n", WORKLOAD("family")));
	process_expect(terminal, "done0");
	assert_lacks(terminal->out, "Stopped");
	play_job_control(terminal, "");
	assert_lossless("capture");
	assert_int_equal(count_with_arg("capture", BEFORE_MALLOC, size, SIZE_AFTER_FORK), CHILDREN * CALLS);
	assert_int_equal(count_with_arg("capture", BEFORE_MALLOC, size, SIZE_AFTER_EXEC), CHILDREN * CALLS);
}

static void record_is_suspended_and_interrupted_with_its_command(void **state)
{
	play_job_control(terminal_start("exec " BASH), fmt("'%s' record -o capture --", TRACECTL));
	assert_lossless("capture");
}

LIVE_MAIN(LIVE_TEST(status_is_the_commands), LIVE_TEST(command_that_cannot_run_is_refused_as_by_a_shell),
	  LIVE_TEST(own_failure_is_125_and_runs_nothing), LIVE_TEST(first_syscall_is_the_one_execve),
	  LIVE_TEST(command_inherits_what_tracectl_was_given),
	  LIVE_TEST(under_sudo_the_command_and_capture_are_the_callers),
	  LIVE_TEST(under_sudo_a_setuid_child_keeps_its_privileges), LIVE_TEST(each_signal_arrives_once),
	  LIVE_TEST(stop_by_id_holds_until_continue_by_id), LIVE_TEST(killing_tracectl_loses_no_signal),
	  LIVE_TEST(killing_the_daemon_lets_the_command_run_on), LIVE_TEST(command_outlives_its_capture),
	  LIVE_TEST(child_that_outlives_the_command_is_let_go),
	  LIVE_TEST(interrupt_ends_the_capture_of_a_running_target),
	  LIVE_TEST(recorded_shell_keeps_job_control_and_exact_counts),
	  LIVE_TEST(record_is_suspended_and_interrupted_with_its_command))
