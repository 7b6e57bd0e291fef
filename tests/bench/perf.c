/* perf as a contender, always with -p. Its probes are definitions in tracefs, which fire only for the process that
 * `perf record` follows; they are removed when the part ends. */
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "tests/bench/bench.h"

#define TRACEFS "/sys/kernel/tracing"
#define DATA "turn.data"
/* What `perf sched record` takes. That command itself records the whole machine. */
static const char sched_events[] =
	"sched:sched_switch,sched:sched_stat_runtime,sched:sched_process_fork,sched:sched_wakeup_new,"
	"sched:sched_migrate_task,sched:sched_waking";

void mount_tracefs(void)
{
	static bool mounted;

	require_bpf();
	if (mounted)
		return;
	check(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0,
	      "no mount namespace: %m");
	check(access(TRACEFS "/events", F_OK) == 0 || mount("tracefs", TRACEFS, "tracefs", 0, NULL) == 0,
	      "no tracefs: %m");
	/* Debian 12's bpftrace looks only at the old place. */
	if (mount("tmpfs", "/sys/kernel/debug", "tmpfs", 0, NULL) == 0)
		check(symlink(TRACEFS, "/sys/kernel/debug/tracing") == 0, "/sys/kernel/debug/tracing: %m");
	mounted = true;
}

struct process *perf_start(const char *pids, const char *file, const char *const *options)
{
	struct process *perf;

	mount_tracefs();
	perf = spawn(argv_join(ARGV("perf", "record", "-p", pids, "-o", file, "-m", "16M", "--no-bpf-event",
				    "--no-buildid", "--no-buildid-cache", "--delay=-1", "--control=fd:0,1"),
			       options));
	process_send(perf, "enable\n");
	process_expect(perf, "ack\n");
	return perf;
}

void perf_stop(struct process *perf)
{
	process_send(perf, "stop\n");
	/* It fails if its control pipe closes first. */
	WAIT_UNTIL(!process_is_running(perf));
	process_wait_ok(perf);
}

uint64_t perf_samples(const char *file, const char *prefix)
{
	char *rest = run_ok(ARGV("perf", "report", "--stats", "-i", file))->out;
	uint64_t samples = 0;
	bool chosen = false;

	for (const char *line, *count; (line = strsep(&rest, "\n"));) {
		if (strstr(line, " stats:"))
			chosen = starts_with(line, prefix);
		else if (chosen && (count = strstr(line, "SAMPLE events:")))
			samples += strtoull(count + strlen("SAMPLE events:"), NULL, 10);
	}
	return samples;
}

static bool append_definition(const char *line)
{
	_close_ int fd = open(TRACEFS "/uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);

	return fd >= 0 && write_all(fd, line, strlen(line)) == 0;
}

static void remove_group(void *group)
{
	_free_ char *line = xasprintf("-:%s/\n", (char *)group);

	if (!append_definition(line) && errno != ENOENT)
		fprintf(stderr, "cannot remove the probes %s: %m\n", (char *)group);
}

static void define_by_symbol(const char *group, const struct probe *probe)
{
	const char *const *command =
		ARGV("perf", "--buildid-dir", scratch_path("buildid"), "probe", "-x", libc_path(), "--add");

	run_ok(argv_join(command, ARGV(fmt("%s:%s=%s first=%%di", group, probe->function, probe->function))));
	if (probe->has_return)
		run_ok(argv_join(command,
				 ARGV(fmt("%s:%s=%s%%return result=%%ax", group, probe->function, probe->function))));
}

static void define_at_our_site(const char *group, const struct probe *probe)
{
	const char *site = fmt("%s:0x%" PRIx64, libc_path(), libc_site(probe->function));

	check(append_definition(fmt("p:%s/%s %s first=%%di\n", group, probe->function, site)), "%s: %m", site);
	if (probe->has_return)
		check(append_definition(fmt("r:%s/%s__return %s result=%%ax\n", group, probe->function, site)),
		      "%s: %m", site);
}

static void begin_with_probes(struct turn *turn, const char *kind, void (*define)(const char *, const struct probe *))
{
	char *group = fmt("tracerd_bench_%d_%s", getpid(), kind);

	mount_tracefs();
	if (access(fmt(TRACEFS "/events/%s", group), F_OK) < 0) {
		at_test_end(remove_group, group);
		for (const struct probe *probe = turn->job->probes; probe->function; probe++)
			define(group, probe);
	}
	turn->state = group;
	turn->tracer = perf_start(pid_of(turn->work), DATA, ARGV("-e", fmt("%s:*", group)));
}

static void begin(struct turn *turn)
{
	const char *const *stacks = turn->contender->stacks ? ARGV("--call-graph", "dwarf") : NULL;

	if (turn->job->probes[0].function) {
		begin_with_probes(turn, "symbols", define_by_symbol);
	} else if (job_is_switches(turn->job)) {
		turn->state = "sched:sched_switch";
		turn->tracer = perf_start(pid_of(turn->work), DATA,
					  argv_join(ARGV("-R", "-c", "1", "-e", sched_events), stacks));
	} else {
		turn->state = "raw_syscalls:";
		turn->tracer = perf_start(pid_of(turn->work), DATA, ARGV(PERF_SYSCALLS));
	}
}

static void begin_at_our_sites(struct turn *turn)
{
	begin_with_probes(turn, "sites", define_at_our_site);
}

static double end(struct turn *turn)
{
	uint64_t expected = job_is_switches(turn->job) ? turn->switches : turn->operations * job_hits(turn->job),
		 samples;

	perf_stop(turn->tracer);
	samples = perf_samples(DATA, turn->state);
	/* More would mean that it was given more to do than we were. */
	assert_in_range(samples, 0, expected + 200);
	return (double)samples / expected;
}

struct contender with_perf(const char *name)
{
	require_program("perf");
	return (struct contender){.name = name, .begin = begin, .end = end, .may_lose = true};
}

struct contender with_perf_at_our_sites(const char *name)
{
	struct contender contender = with_perf(name);

	contender.begin = begin_at_our_sites;
	return contender;
}
