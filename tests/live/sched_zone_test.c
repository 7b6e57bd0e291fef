/* The sched zone: switches, who or what woke a thread, and migrations. */
#include <sys/syscall.h>

#include "tests/harness/live.h"

#define ZONES ARGV("--zones", "sched,syscall")

/* What happened to the main thread between the workload's two markers. */
struct tally {
	unsigned blocked, wakeups, by_timer, by_other, to_second_cpu, to_first_cpu;
};

static void count_entry(struct tally *tally, const struct entry *entry, uint64_t other, uint64_t cpu,
			uint64_t second_cpu)
{
	if (entry->type == EV_SWITCH_OUT) {
		tally->blocked += entry->as.SWITCH_OUT.state != THREAD_RUNNABLE;
	} else if (entry->type == EV_WAKEUP) {
		tally->wakeups++;
		tally->by_timer += entry->as.WAKEUP.context == WAKE_TIMER && entry->as.WAKEUP.waker == 0;
		tally->by_other += entry->as.WAKEUP.context == WAKE_TASK && entry->as.WAKEUP.waker == other &&
				   entry->as.WAKEUP.waker_pid == entry->pid;
	} else if (entry->type == EV_MIGRATE) {
		tally->to_second_cpu += entry->as.MIGRATE.from_cpu == cpu && entry->as.MIGRATE.to_cpu == second_cpu;
		tally->to_first_cpu += entry->as.MIGRATE.from_cpu == second_cpu && entry->as.MIGRATE.to_cpu == cpu;
	}
}

static struct tally tally_of(const struct process *workload, uint64_t other)
{
	uint64_t pid = truth(workload, "pid"), cpu = truth(workload, "cpu"), second_cpu = truth(workload, "second_cpu");
	struct tally tally = {0};
	unsigned markers = 0;

	assert_lossless("capture");
	ENTRY_FOREACH(entry, capture_open("capture")) {
		markers += entry->type == EV_SYSCALL_ENTRY && entry->as.SYSCALL_ENTRY.number == SYS_getppid;
		if (markers == 1 && entry->tid == pid)
			count_entry(&tally, entry, other, cpu, second_cpu);
	}
	return tally;
}

static struct process *record_mode(const char *mode)
{
	return record_launched("capture", ZONES, ARGV(WORKLOAD("scheduling"), mode));
}

static void a_sleeper_is_woken_by_the_timer_not_the_spinner(void **state)
{
	struct process *workload = record_mode("sleep");
	struct tally tally = tally_of(workload, truth(workload, "other"));

	assert_int_equal(tally.by_other, 0);
	assert_int_equal(tally.by_timer, tally.wakeups);
	assert_in_range(tally.by_timer, truth(workload, "rounds") / 2, truth(workload, "rounds"));
	assert_int_equal(tally.blocked, truth(workload, "blocked"));
}

static void a_reader_is_woken_by_the_writer(void **state)
{
	struct process *workload = record_mode("pingpong");
	struct tally tally = tally_of(workload, truth(workload, "other"));

	assert_int_equal(tally.by_other, tally.wakeups);
	assert_true(tally.by_other >= truth(workload, "rounds") / 2);
	assert_int_equal(tally.blocked, truth(workload, "blocked"));
}

static void switches_alternate_on_the_right_cpu(void **state)
{
	struct process *workload = record_attached("capture", ZONES, ARGV(WORKLOAD("scheduling"), "sleep"));
	uint64_t spinner = truth(workload, "other"), cpu = truth(workload, "cpu");
	unsigned preempted = 0;
	bool running = false;

	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->tid != spinner || (entry->type != EV_SWITCH_IN && entry->type != EV_SWITCH_OUT))
			continue;
		assert_int_equal(entry->cpu, cpu);
		assert_int_equal(entry->type, running ? EV_SWITCH_OUT : EV_SWITCH_IN);
		preempted += running && entry->as.SWITCH_OUT.state == THREAD_RUNNABLE;
		running = !running;
	}
	assert_true(preempted > 0);
}

static void migrations_have_both_cpus(void **state)
{
	struct process *workload = record_mode("migrate");
	struct tally tally;

	if (streq(truth_text(workload, "second_cpu"), "-1"))
		live_skip("it needs two CPUs");
	tally = tally_of(workload, 0);
	assert_int_equal(tally.to_second_cpu, truth(workload, "rounds"));
	assert_int_equal(tally.to_first_cpu, truth(workload, "rounds"));
}

static void a_waker_outside_the_target_is_named(void **state)
{
	struct process *workload = workload_start(ARGV(WORKLOAD("getppid_loop")));
	unsigned found = 0;

	attach("capture", ZONES, workload->pid);
	WAIT_UNTIL(strstr(file_text(fmt("/proc/%d/status", workload->pid)), "(sleeping)"));
	workload_go(workload);
	process_wait_ok(workload);
	detach("capture");
	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type != EV_WAKEUP || entry->as.WAKEUP.waker != (uint64_t)getpid())
			continue;
		assert_int_equal(entry->as.WAKEUP.context, WAKE_TASK);
		assert_int_equal(entry->as.WAKEUP.waker_pid, getpid());
		assert_string_equal(entry_text(entry, 0), "sched_zone_test");
		found++;
	}
	assert_int_equal(found, 1);
}

LIVE_MAIN(LIVE_TEST(a_sleeper_is_woken_by_the_timer_not_the_spinner), LIVE_TEST(a_reader_is_woken_by_the_writer),
	  LIVE_TEST(switches_alternate_on_the_right_cpu), LIVE_TEST(migrations_have_both_cpus),
	  LIVE_TEST(a_waker_outside_the_target_is_named))
