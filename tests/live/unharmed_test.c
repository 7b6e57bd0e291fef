/* The target behaves as it does untraced: through cancellation and exceptions, and when the tracer is killed. */
#include <sys/wait.h>

#include "tests/harness/live.h"

#define COMMAND ARGV(WORKLOAD("unwinding"))
/* Even with return probes, which these calls must not get. */
#define RETURN_PROBES ARGV("--return-probes", "on")
#define ZONES argv_join(ARGV("--zones", "sched,lockwait,syscall,pthread,heap"), RETURN_PROBES)

static void assert_as_untraced(const struct process *traced)
{
	const struct process *untraced = run_ok(COMMAND);

	assert_contains(untraced->out, "destroyed in pthread_cond_wait\n");
	assert_contains(untraced->out, "the guard let go: 1\n");
	assert_contains(untraced->out, "caught from call_once\n");
	assert_string_equal(traced->out, untraced->out);
}

static void assert_waits_were_probed(void)
{
	const struct trace_summary *summary = summary_of("capture");

	assert_true(summary->counts[EV_BEFORE_PTHREAD_COND_WAIT] > 0);
	assert_true(summary->counts[EV_BEFORE_PTHREAD_JOIN] > 0);
	assert_true(summary->counts[EV_BEFORE_SEM_WAIT] > 0);
}

static void cancel_and_throw_launched(void **state)
{
	assert_as_untraced(record_launched("capture", NULL, COMMAND));
	assert_waits_were_probed();
	shell_ok("rm -r capture");
	assert_as_untraced(record_launched("capture", RETURN_PROBES, COMMAND));
	assert_waits_were_probed();
}

static void cancel_and_throw_attached(void **state)
{
	assert_as_untraced(record_attached("capture", ZONES, COMMAND));
	assert_waits_were_probed();
}

static void cancel_and_throw_with_jemalloc(void **state)
{
	assert_as_untraced(record_launched("capture", RETURN_PROBES,
					   argv_join(ARGV("env", "LD_PRELOAD=libjemalloc.so.2"), COMMAND)));
	assert_waits_were_probed();
}

static struct process *attach_and_run_halfway(void)
{
	struct process *workload = workload_start(COMMAND);

	attach("capture", ZONES, workload->pid);
	workload_go(workload);
	process_expect(workload, "halfway\n");
	return workload;
}

static void stopped_while_threads_are_in_probed_calls(void **state)
{
	struct process *workload = attach_and_run_halfway();

	detach("capture");
	assert_as_untraced(process_wait_ok(workload));
	assert_waits_were_probed();
}

/* Kills every descendant of `parent` but the one that is spared. */
static unsigned kill_tracers(pid_t parent, pid_t spared)
{
	pid_t children[16];
	size_t count = children_of(parent, children, ARRAY_SIZE(children));
	unsigned killed = 0;

	for (size_t i = 0; i < count && i < ARRAY_SIZE(children); i++) {
		if (children[i] == spared)
			continue;
		killed += 1 + kill_tracers(children[i], spared);
		kill(children[i], SIGKILL);
	}
	return killed;
}

static void daemon_and_worker_are_killed(void **state)
{
	struct process *workload = attach_and_run_halfway();

	assert_true(kill_tracers(getpid(), workload->pid) >= 2);
	assert_as_untraced(process_wait_ok(workload));
}

static void launcher_is_killed(void **state)
{
	struct process *recorder;
	pid_t pid;
	int status;

	require_bpf();
	recorder = workload_start(argv_join(ARGV(TRACECTL, "record", "-o", "capture", "--"), COMMAND));
	workload_go(recorder);
	process_expect(recorder, "halfway\n");
	assert_contains(recorder->err, "pid=");
	pid = strtol(strstr(recorder->err, "pid=") + strlen("pid="), NULL, 10);
	assert_true(kill_tracers(getpid(), pid) >= 2);
	assert_int_equal(process_wait(recorder), 128 + SIGKILL);

	/* The orphan is now this program's child, and still has the pipes. */
	process_expect(recorder, "finished\n");
	WAIT_UNTIL(waitpid(pid, &status, WNOHANG) == pid);
	assert_int_equal(status, 0);
	assert_as_untraced(recorder);
}

LIVE_MAIN(LIVE_TEST(cancel_and_throw_launched), LIVE_TEST(cancel_and_throw_attached),
	  LIVE_TEST(cancel_and_throw_with_jemalloc), LIVE_TEST(stopped_while_threads_are_in_probed_calls),
	  LIVE_TEST(daemon_and_worker_are_killed), LIVE_TEST(launcher_is_killed))
