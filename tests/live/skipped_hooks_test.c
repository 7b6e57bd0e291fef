/* From Linux 7.0, a task that is preempted inside a hook makes the kernel skip that hook for all others on its CPU.
 * These tests bring that about where it can happen, and must pass all the same where it cannot. */
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "tests/harness/loaded_programs.h"

#define ON_ONE_CPU "taskset", "-c", "0"
#define PARENTS 8
#define CHILDREN 8
#define GROWN (PARENTS * CHILDREN)

/* A guest that is booted for it must skip, or the test has shown nothing. */
static void assert_kernel_skipped(const struct process *daemon, const char *programs)
{
	uint64_t skips = worker_program_counts(daemon, programs).skips;
	struct utsname system;

	uname(&system);
	printf("the kernel skipped %s* %lu times\n", programs, skips);
	if (in_guest() && strtol(system.release, NULL, 10) >= 7 && strstr(file_text("/proc/cmdline"), "preempt=full"))
		assert_true(skips > 0);
}

static struct process *start_stranger(void)
{
	return workload_start(ARGV(ON_ONE_CPU, WORKLOAD("stranger")));
}

static uint64_t count_with_text(enum event_type type, unsigned index, const char *part)
{
	uint64_t count = 0;

	ENTRY_FOREACH(entry, capture_open("capture"))
		count += entry->type == type && strstr(entry_text(entry, index), part);
	return count;
}

/* A hook that has something urgent wakes the worker's drain thread. Here that thread then takes the CPU at once, from
 * a process that is still inside the hook. */
static void let_the_drain_preempt(const struct process *daemon)
{
	pid_t worker;

	assert_int_equal(children_of(daemon->pid, &worker, 1), 1);
	shell_ok("for task in /proc/%d/task/*; do grep -q drain $task/comm || continue; "
		 "taskset -p 1 ${task##*/} && { chrt -f -p 1 ${task##*/} || true; }; done",
		 worker);
}

static void no_lifecycle_event_is_lost(void **state)
{
	struct process *daemon = daemon_start(), *idle = workload_start(ARGV(WORKLOAD("getppid_loop"), "1"));
	struct process *brood =
		workload_start(ARGV(ON_ONE_CPU, WORKLOAD("brood"), fmt("%d", PARENTS), fmt("%d", CHILDREN)));

	start_stranger();
	/* The idle process keeps the worker alive for the counts. */
	attach("capture", ARGV("--zones", "lockwait", fmt("%d", idle->pid)), brood->pid);
	let_the_drain_preempt(daemon);
	workload_go(brood);
	WAIT_UNTIL(count_lines(brood->out) == 1 + GROWN);
	WAIT_UNTIL(count_with_text(EV_IMAGE_LOAD, 0, "/libz.so") >= GROWN);
	WAIT_UNTIL(count_with_text(EV_THREAD_NAME, 0, "grown-up") >= GROWN);
	process_wait_ok(brood);
	assert_kernel_skipped(daemon, "process_");
	process_wait_ok(idle);
	WAIT_UNTIL(summary_of("capture")->complete);

	const struct trace_summary *summary = assert_lossless("capture");
	assert_int_equal(summary->counts[EV_PROGRAM_START], PARENTS + GROWN);
	assert_int_equal(count_with_text(EV_PROCESS_EXEC, 1, "/brood"), GROWN);
	assert_int_equal(count_with_text(EV_IMAGE_LOAD, 0, "/libz.so"), GROWN);
	assert_int_equal(count_with_text(EV_THREAD_NAME, 0, "grown-up"), GROWN);
	assert_int_equal(count_with_arg("capture", PROGRAM_EXIT, exit_code, 0), 2 + PARENTS + GROWN);
}

static void skips_of_a_stranger_are_not_the_targets(void **state)
{
	struct process *daemon = daemon_start(), *idle = workload_start(ARGV(WORKLOAD("getppid_loop"), "1"));

	start_stranger();
	start_stranger();
	attach("capture", ARGV("--zones", "syscall,vm,fault"), idle->pid);
	pass_time(1000 * time_scale());
	assert_kernel_skipped(daemon, "syscall_");
	detach("capture");
	assert_lossless("capture");
}

static void each_syscall_event_is_recorded_or_counted(void **state)
{
	const uint64_t calls = 200000 / time_scale(), others = 4; /* the end of its read, and its exit */
	struct process *daemon = daemon_start(), *idle = workload_start(ARGV(WORKLOAD("getppid_loop"), "1"));
	struct process *loop = workload_start(ARGV(ON_ONE_CPU, WORKLOAD("getppid_loop"), fmt("%lu", calls)));

	/* Each may be preempted inside the hook, or inside its spare. */
	for (int i = 0; i < 6; i++)
		workload_go(workload_start(ARGV(ON_ONE_CPU, WORKLOAD("getppid_loop"), "100000000000")));
	attach("capture", ARGV("--zones", "syscall,lockwait", "--buffer-size", "32M", fmt("%d", idle->pid)), loop->pid);
	workload_go(loop);
	process_wait_ok(loop);
	assert_kernel_skipped(daemon, "syscall_");
	detach("capture");

	const struct trace_summary *summary = summary_of("capture");
	uint64_t recorded = count_with_arg("capture", SYSCALL_ENTRY, number, SYS_getppid) +
			    count_with_arg("capture", SYSCALL_EXIT, number, SYS_getppid);

	printf("%lu events recorded and %lu lost\n", recorded, summary->lost);
	assert_in_range(recorded + summary->lost, 2 * calls, 2 * calls + others);
	assert_int_equal(summary->zones_with_gaps, summary->lost ? ZONE_BIT(ZONE_SYSCALL) : 0);
}

LIVE_MAIN(LIVE_TEST(no_lifecycle_event_is_lost), LIVE_TEST(skips_of_a_stranger_are_not_the_targets),
	  LIVE_TEST(each_syscall_event_is_recorded_or_counted))
