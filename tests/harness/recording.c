/* Workloads, the test's own daemon, and the two ways to record. */
#include <sys/stat.h>

#include "tests/harness/internal.h"

struct process *workload_start(const char *const *argv)
{
	struct process *workload = spawn(argv);

	process_expect(workload, "ready\n");
	return workload;
}

void workload_go(struct process *workload)
{
	process_send(workload, "\n");
}

const char *truth_text(const struct process *process, const char *key)
{
	const char *prefix = fmt("%s=", key), *value = NULL;

	for (const char *at = process->out; (at = strstr(at, prefix)); at++)
		if (at == process->out || at[-1] == '\n')
			value = at + strlen(prefix);
	check(value, "no line %s from %s in:\n%s", prefix, process->command, process->out);
	return fmt("%.*s", (int)strcspn(value, "\n"), value);
}

uint64_t truth(const struct process *process, const char *key)
{
	const char *text = truth_text(process, key);
	char *end;
	uint64_t value = strtoull(text, &end, 0);

	check(end != text && *end == '\0', "%s=%s is not a number", key, text);
	return value;
}

struct process *daemon_start_with(const char *const *more_arguments)
{
	const char *socket = scratch_path("control.sock");
	struct process *daemon;

	require_bpf();
	mkdir("state", 0755);
	mkdir("config", 0755);
	daemon = spawn(argv_join(ARGV(TRACERD, "--socket", socket, "--state-dir", scratch_path("state"), "--config-dir",
				      scratch_path("config")),
				 more_arguments));
	wait_for_socket(daemon, socket);
	return daemon;
}

struct process *daemon_start(void)
{
	return daemon_start_with(NULL);
}

struct process *record_launched(const char *dir, const char *const *settings, const char *const *command)
{
	require_bpf();
	return run_ok(
		argv_join(argv_join(ARGV(TRACECTL, "record", "-o", dir), settings), argv_join(ARGV("--"), command)));
}

void attach(const char *dir, const char *const *settings, pid_t pid)
{
	if (access(scratch_path("control.sock"), F_OK) < 0)
		daemon_start();
	run_ok(argv_join(argv_join(ARGV(TRACECTL, "start", "-o", dir, "--name", dir), settings), ARGV(fmt("%d", pid))));
}

static bool is_complete(const char *dir)
{
	_cleanup_(reader_freep) struct reader *reader = NULL;

	if (reader_open(dir, &reader, NULL) < 0)
		return false;
	while (reader_next(reader))
		continue;
	return reader_summary(reader)->complete;
}

void detach(const char *dir)
{
	/* A capture whose target has gone may have ended by itself. */
	if (tracectl("stop", dir)->status != 0)
		WAIT_UNTIL(is_complete(dir));
}

struct process *record_attached(const char *dir, const char *const *settings, const char *const *command)
{
	struct process *workload;

	require_bpf();
	workload = workload_start(command);
	attach(dir, settings, workload->pid);
	workload_go(workload);
	process_wait_ok(workload);
	detach(dir);
	return workload;
}
