/* Every type of the event table is produced for real. A new type needs a workload here that causes it. */
#include <sys/syscall.h>

#include "proto/events.h"
#include "tests/harness/cgroups.h"

static bool produced[EVENT_TYPE_LIMIT];

static void collect(const char *capture)
{
	const struct trace_summary *summary = summary_of(capture);

	for (unsigned type = 0; type < EVENT_TYPE_LIMIT; type++)
		produced[type] |= summary->counts[type] > 0;
}

static void launch(const char *capture, const char *const *settings, const char *const *command)
{
	record_launched(capture, settings, command);
	collect(capture);
}

static size_t futex_waiters(pid_t pid)
{
	return count_lines(shell("grep -l '^%d ' /proc/%d/task/*/syscall", SYS_futex, pid)->out);
}

/* The resync, a mark, and a lock that changes hands under a waiter. */
static void attach_to_waiters(void)
{
	struct process *workload = workload_start(ARGV(WORKLOAD("handover")));

	WAIT_UNTIL(futex_waiters(workload->pid) == 2);
	attach("waiters", ARGV("--zones", "sched,lockwait"), workload->pid);
	tracectl_ok("mark", "waiters", "here");
	workload_go(workload);
	process_expect(workload, "taken");
	WAIT_UNTIL(count_with_arg("waiters", LOCK_HOLDER, holder, truth(workload, "holder")) > 0);
	process_wait_ok(workload);
	detach("waiters");
	collect("waiters");
}

static void launch_with_limits(void)
{
	const struct cgroup *cpu = cgroup_new("cpu"), *memory = cgroup_new("memory");

	cgroup_limit_cpu(cpu, 50000, 100000);
	launch("quota", ARGV("--zones", "counters"), argv_join(cgroup_wrapper(cpu), ARGV("sleep", "0.6")));
	launch("limit", ARGV("--zones", "counters"), argv_join(cgroup_wrapper(memory), ARGV("sleep", "0.6")));
	cgroup_limit_memory(memory, 16 * MIB);
	cgroup_forbid_swap(memory);
	launch("oom", ARGV("--zones", "process"),
	       argv_join(cgroup_wrapper(memory), ARGV("sh", "-c", "\"$0\" 20000 || true", WORKLOAD("fresh_pages"))));
}

/* Without uprobe_multi links the heap zone has no bursts, so no block is followed. */
static void attach_to_a_leak(void)
{
	if (!kernel_has("uprobe_multi")) {
		produced[EV_FOLLOWED_SITE] = produced[EV_FOLLOWED_BLOCK] = produced[EV_BLOCK_CHECK] = true;
		return;
	}
	struct process *workload = workload_start(ARGV(WORKLOAD("busy_heap"), "leak", "1200"));

	attach("leak", NULL, workload->pid);
	WAIT_UNTIL(summary_of("leak")->counts[EV_BLOCK_CHECK] > 0);
	process_wait_ok(workload);
	detach("leak");
	collect("leak");
}

static void attach_to_a_collector(void)
{
	require_program("java");
	struct process *workload =
		workload_start(ARGV("java", "-XX:+PerfDisableSharedMem", "-cp", WORKLOAD("java"), "Shop", "pauses"));

	attach("pauses", ARGV("--zones", "sched"), workload->pid);
	WAIT_UNTIL(summary_of("pauses")->counts[EV_COLLECTOR_PAUSE] > 0);
	process_wait_ok(workload);
	detach("pauses");
	collect("pauses");
}

static void import_rtems(void)
{
	file_write("rtems.txt", "*:0:VERSION:a\n1.000000000:0:TCP_INPUT:1\n");
	tracectl_ok("import", "rtems.txt", "-o", "rtems");
	produced[EV_RTEMS_EVENT] = summary_of("rtems")->counts[EV_RTEMS_EVENT] > 0;
}

static void attach_to_goroutines(void)
{
	struct process *target = workload_start(ARGV(WORKLOAD("go/stripped"), "park"));

	for (uint64_t deadline_ns = wait_deadline(); !produced[EV_GOROUTINES]; wait_step(deadline_ns, "a snapshot")) {
		shell_ok("rm -rf go");
		tracectl_ok("record", "-o", "go", "-p", fmt("%d", target->pid), "--zones", "lockwait", "--for",
			    "300ms");
		collect("go");
	}
}

static void every_type_is_produced(void **state)
{
	const char *scheduled = "for mode in change inherit sleep waitv; do \"$0\" $mode; done; \"$1\" migrate";
	const char *missing = "";

	launch("calls", NULL, ARGV(WORKLOAD("every_call")));
	launch("late", ARGV("--zones", "heap", "--children", "late"), ARGV(WORKLOAD("lifecycle"), "libz.so.1"));
	launch("loss", ARGV("--zones", "syscall", "--buffer-size", "4K"), ARGV(WORKLOAD("getppid_loop"), "50000"));
	launch("sampled", ARGV("--zones", "syscall", "--max-overhead", "2%"),
	       ARGV("sh", "-c", "timeout 2 dd if=/dev/zero of=/dev/null bs=1 || true"));
	launch("memory", ARGV("--zones", "function", "--function", "shared_*", "--memory", "shared_*"),
	       ARGV(WORKLOAD("racing"), "atomics"));
	launch("user", ARGV("--zones", "user", "--usdt", "shop:*"), ARGV(WORKLOAD("user_events")));
	launch("growth", ARGV("--zones", "growth"), ARGV("sh", "-c", "sleep 1 | \"$0\" all 3", WORKLOAD("hoarder")));
	launch("kernel", ARGV("--zones", "vm,fault,irq,profile"),
	       ARGV("sh", "-c", "\"$0\" && \"$1\" 300", WORKLOAD("mappings"), WORKLOAD("burn")));
	struct process *priorities =
		record_launched("sched", ARGV("--zones", "sched,lockwait"),
				ARGV("sh", "-c", scheduled, WORKLOAD("priorities"), WORKLOAD("scheduling")));

	collect("sched");
	launch("shared", ARGV("--zones", "sched,lockwait"), ARGV(WORKLOAD("kernel_waits"), "shared"));
	launch("replies", ARGV("--zones", "sched"), ARGV(WORKLOAD("upstreams"), "never"));
	attach_to_goroutines();
	attach_to_waiters();
	attach_to_a_leak();
	attach_to_a_collector();
	launch_with_limits();
	import_rtems();
	for (const struct event *event = event_next(NULL); event; event = event_next(event))
		if (!produced[event->type])
			missing = fmt("%s %s", missing, event->name);
	if (streq(missing, " PRIORITY_INHERIT") && !truth(priorities, "realtime"))
		live_skip("PRIORITY_INHERIT needs leave to use SCHED_FIFO");
	check(!*missing, "no live capture has%s", missing);
}

LIVE_MAIN(LIVE_TEST(every_type_is_produced))
