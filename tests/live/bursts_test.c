/* Bursts: probes that go in and out thousands of times harm nothing, and leave nothing behind. */
#include <sys/syscall.h>

#include "proto/events.h"
#include "tests/harness/busy_loop.h"
#include "tests/harness/footprint.h"
#include "tests/harness/puppet.h"

#define ALL_CALLS "--zones", "syscall,pthread,heap"
/* A burst's links take a moment to close, each with a thread and a pipe. */
#define CLOSING_THREADS 32
#define CLOSING_DESCRIPTORS (3 * CLOSING_THREADS)
#define MEMORY_SLACK_KIB 4096

static void require_uprobe_bursts(void)
{
	if (!kernel_has("uprobe_multi"))
		live_skip("this kernel has no uprobe_multi links, so zones of uprobes are shed");
}

static void require_many_bursts(void)
{
	if (in_guest())
		live_skip("an emulated machine can afford only a few bursts a minute");
}

static void await_bursts(const char *path, uint64_t count)
{
	for (uint64_t seen = 0; seen < count; seen = summary_of(path)->counts[EV_BURST]) {
		pass_time((unsigned)MIN(count - seen, 5000));
		WAIT_UNTIL((pass_time(100 * time_scale()), summary_of(path)->counts[EV_BURST] > seen));
	}
}

static void many_bursts_leak_nothing_and_change_no_result(void **state)
{
	require_many_bursts();
	uint64_t count = in_full_run() ? 10000 : 1000;
	struct process *workload = workload_start(ARGV(WORKLOAD("checksummer")));
	const char *untraced = checksum_of_libc(workload->pid);

	attach("capture", ARGV(ALL_CALLS, "--max-overhead", "60%"), workload->pid);
	pid_t worker = json_int_at(listed("capture"), "worker_pid");

	await_bursts("capture", count / 2);
	struct footprint worker_before = footprint_of(worker), target_before = footprint_of(workload->pid);

	await_bursts("capture", count);
	struct footprint worker_after = footprint_of(worker), target_after = footprint_of(workload->pid);

	assert_in_range(worker_after.descriptors, 0, worker_before.descriptors + CLOSING_DESCRIPTORS);
	assert_in_range(worker_after.threads, 0, worker_before.threads + CLOSING_THREADS);
	assert_in_range(worker_after.memory_kib, 0, worker_before.memory_kib + MEMORY_SLACK_KIB);
	assert_in_range(target_after.memory_kib, 0, target_before.memory_kib + 256);
	detach("capture");
	wait_gone(worker);
	assert_string_equal(checksum_of_libc(workload->pid), untraced);
	process_wait_ok(workload);
	assert_true(truth(workload, "rounds") > 0);
	assert_int_equal(truth(workload, "wrong"), 0);
	assert_int_equal(truth(workload, "steps_missing"), 0);
}

/* Each zone has a burst as soon as it is sampled. */
static void first_bursts_change_no_result(void **state)
{
	struct process *workload = workload_start(ARGV(WORKLOAD("checksummer")));
	const char *untraced = checksum_of_libc(workload->pid);

	attach("capture", ARGV(ALL_CALLS, "--max-overhead", "2%"), workload->pid);
	pid_t worker = json_int_at(listed("capture"), "worker_pid");

	await_bursts("capture", kernel_has("uprobe_multi") ? 3 : 1);
	detach("capture");
	wait_gone(worker);
	assert_string_equal(checksum_of_libc(workload->pid), untraced);
	process_wait_ok(workload);
	assert_int_equal(truth(workload, "wrong"), 0);
	assert_int_equal(truth(workload, "steps_missing"), 0);
}

static void entries_of_a_sampled_zone_lie_within_its_bursts(void **state)
{
	struct args_of_BURST burst = {};
	uint64_t began_ns = 0, last_gap_ns = 0, uneven_gaps = 0;
	uint32_t sampled = 0, seen = 0;

	require_many_bursts();
	attach("capture", ARGV(ALL_CALLS, "--max-overhead", "10%"), workload_start(ARGV(WORKLOAD("checksummer")))->pid);
	await_bursts("capture", 60);
	detach("capture");
	ENTRY_FOREACH(entry, capture_open("capture")) {
		enum zone zone = event_table[entry->type].zone;

		if (entry->type == EV_ZONE_STATE) {
			sampled &= ~ZONE_BIT(entry->as.ZONE_STATE.zone);
			sampled |= entry->as.ZONE_STATE.state == ZONE_SAMPLED ? ZONE_BIT(entry->as.ZONE_STATE.zone) : 0;
		} else if (entry->type == EV_BURST) {
			uint64_t gap_ns = entry->time_ns - TAKE(began_ns, entry->time_ns);

			assert_true(gap_ns >= TAKE(burst, entry->as.BURST).length);
			uneven_gaps += gap_ns > TAKE(last_gap_ns, gap_ns) * 5 / 4;
		} else if (sampled & ZONE_BIT(zone)) {
			assert_true((entry->flags & ENTRY_IN_BURST) && entry->weight >= 1 && zone == burst.zone);
			assert_in_range(entry->time_ns, began_ns, began_ns + burst.length);
			seen |= ZONE_BIT(zone);
		} else {
			assert_false((entry->flags & ENTRY_IN_BURST) || entry->weight);
		}
	}
	assert_true(seen & ZONE_BIT(ZONE_SYSCALL));
	assert_int_equal(!!(seen & ZONE_BIT(ZONE_HEAP)), kernel_has("uprobe_multi"));
	assert_true(uneven_gaps >= 5);
}

static void no_breakpoint_is_in_between_bursts_nor_after_a_kill(void **state)
{
	struct process *workload = workload_start(ARGV(WORKLOAD("checksummer")));
	const char *untraced = checksum_of_libc(workload->pid);

	require_uprobe_bursts();
	attach("capture", ARGV("--zones", "pthread,heap", "--max-overhead", "60%"), workload->pid);
	pid_t worker = json_int_at(listed("capture"), "worker_pid");

	await_bursts("capture", 10);
	WAIT_UNTIL(streq(checksum_of_libc(workload->pid), untraced));
	assert_string_equal(json_text_at(listed("capture"), "zones.heap"), "sampled");
	/* Stopped with a burst's probes in, it can only be killed there. */
	WAIT_UNTIL((kill(worker, SIGCONT), pass_time(5), kill(worker, SIGSTOP),
		    !streq(checksum_of_libc(workload->pid), untraced)));
	kill(worker, SIGKILL);
	WAIT_UNTIL(streq(checksum_of_libc(workload->pid), untraced));
	process_wait_ok(workload);
	assert_int_equal(truth(workload, "wrong"), 0);
}

static void code_that_is_patched_between_bursts_is_left_alone(void **state)
{
	require_uprobe_bursts();
	struct process *workload = workload_start(ARGV(WORKLOAD("fragile_code"), "patched-later"));

	attach("capture", ARGV("--zones", "function", "--function", "hooked", "--max-overhead", "10%"), workload->pid);
	await_bursts("capture", 5);
	workload_go(workload);
	WAIT_UNTIL(strstr(warnings_of(summary_of("capture")), "it has patched the code of"));
	process_wait_ok(workload);
	assert_int_equal(truth(workload, "wrong"), 0);
	assert_true(summary_of("capture")->counts[EV_FUNCTION_EXIT] > 0);
}

static bool begins_with_a_napper(pid_t pid, unsigned attempt)
{
	const char *name = fmt("capture%u", attempt);

	attach(name, NULL, pid);
	detach(name);
	return count_with_arg(name, SYNC_THREAD, syscall, SYS_clock_nanosleep) > 0;
}

/* Each trial burst sees this thread switch. A capture lacks its first state only if it switches just as that begins. */
static void trial_bursts_hide_no_first_state(void **state)
{
	struct process *loop = busy_loop_start();
	unsigned attempt = 0;

	workload_go(loop);
	order(loop, "pace %u", 3000 * time_scale());
	while (!begins_with_a_napper(loop->pid, attempt))
		assert_in_range(++attempt, 1, 8);
}

LIVE_MAIN(LIVE_TEST(trial_bursts_hide_no_first_state), LIVE_TEST(first_bursts_change_no_result),
	  LIVE_TEST(many_bursts_leak_nothing_and_change_no_result),
	  LIVE_TEST(entries_of_a_sampled_zone_lie_within_its_bursts),
	  LIVE_TEST(no_breakpoint_is_in_between_bursts_nor_after_a_kill),
	  LIVE_TEST(code_that_is_patched_between_bursts_is_left_alone))
