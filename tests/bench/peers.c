/* bpftrace, strace, uftrace and heaptrack as contenders, each writing every event to a file. */
#include "tests/bench/bench.h"

static uint64_t number_from(const struct process *process)
{
	return strtoull(process->out, NULL, 10);
}

static struct contender peer(const char *program, struct contender contender)
{
	if (shell("command -v %s", program)->status != 0)
		contender.skipped = "it is not installed";
	contender.may_lose = true;
	return contender;
}

static const char *bpftrace_script(const struct job *job, pid_t pid)
{
	const char *script = "interval:ms:50 /!@told/ { @told = 1; system(\"touch turn.ready\"); }";
	const char *action = fmt("/pid == %d/ { printf(\"event %%llu %%d %%llx\\n\", nsecs, tid,", pid);

	if (!job->probes[0].function)
		return fmt("tracepoint:raw_syscalls:sys_enter %s args->id); } tracepoint:raw_syscalls:sys_exit %s "
			   "args->ret); } %s",
			   action, action, script);
	for (const struct probe *probe = job->probes; probe->function; probe++) {
		script = fmt("uprobe:%s:%s %s arg0); } %s", libc_path(), probe->function, action, script);
		if (probe->has_return)
			script = fmt("uretprobe:%s:%s %s retval); } %s", libc_path(), probe->function, action, script);
	}
	return script;
}

static void bpftrace_begin(struct turn *turn)
{
	mount_tracefs();
	turn->tracer = spawn(ARGV("env", "BPFTRACE_PERF_RB_PAGES=4096", "bpftrace", "--unsafe", "-o", "turn.txt", "-p",
				  fmt("%d", turn->work->pid), "-e", bpftrace_script(turn->job, turn->work->pid)));
	/* Its output is buffered, so it tells in another way that its probes are in. */
	WAIT_UNTIL(!process_is_running(turn->tracer) || access("turn.ready", F_OK) == 0);
	check(process_is_running(turn->tracer), "bpftrace failed:\n%s", turn->tracer->err);
}

static double bpftrace_end(struct turn *turn)
{
	process_end(turn->tracer, SIGINT);
	return (double)number_from(shell("grep -c '^event' turn.txt")) / (turn->operations * job_hits(turn->job));
}

struct contender with_bpftrace(const struct job *job)
{
	struct contender contender =
		peer("bpftrace", (struct contender){.name = "bpftrace", .begin = bpftrace_begin, .end = bpftrace_end});

	/* Version 0.17 gives the kernel no process id, whatever -p says. */
	if (job->probes[0].function && !in_guest())
		contender.skipped = "its uprobes would hit every process, so only in a guest";
	return contender;
}

static void strace_begin(struct turn *turn)
{
	turn->tracer = spawn(ARGV("strace", "-f", "-o", "turn.txt", "-p", fmt("%d", turn->work->pid)));
	process_expect(turn->tracer, "attached");
}

static double strace_end(struct turn *turn)
{
	process_end(turn->tracer, SIGINT);
	return (double)number_from(shell("grep -c 'getppid(' turn.txt")) / turn->operations;
}

struct contender with_strace(void)
{
	return peer("strace", (struct contender){.name = "strace", .begin = strace_begin, .end = strace_end});
}

static const char *const *uftrace_wrap(const struct job *job)
{
	(void)job;
	return argv_join(ARGV("uftrace", "record", "--force", "--no-event", "-d", "turn.uftrace"), NULL);
}

static double uftrace_end(struct turn *turn)
{
	const char *function = turn->job->probes[0].function;

	process_wait_ok(turn->work);
	return (double)number_from(
		       shell_ok("uftrace report -d turn.uftrace -f call | awk '$2 == \"%s\" { print $1 }'", function)) /
	       turn->operations;
}

struct contender with_uftrace(void)
{
	return peer("uftrace",
		    (struct contender){.name = "uftrace (in the process)", .wrap = uftrace_wrap, .end = uftrace_end});
}

/* Without --raw the program waits while symbols are read, for longer than a turn lasts. */
static const char *const *heaptrack_wrap(const struct job *job)
{
	(void)job;
	return argv_join(ARGV("heaptrack", "--raw", "-o", scratch_path("turn.heaptrack")), NULL);
}

static double heaptrack_end(struct turn *turn)
{
	process_wait_ok(turn->work);
	return (double)number_from(shell("zstd -dc turn.heaptrack.* | grep -c '^+'")) / turn->operations;
}

struct contender with_heaptrack(void)
{
	return peer("heaptrack", (struct contender){.name = "heaptrack (in the process, with stacks)",
						    .wrap = heaptrack_wrap,
						    .end = heaptrack_end});
}
