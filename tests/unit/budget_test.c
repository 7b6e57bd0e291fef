/* The estimate of a target's slowdown; and of a thread's progress in a burst. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/worker/budget/budget.h"
#include "daemon/worker/budget/burst_progress.h"

#define PERCENT 10000

static struct cost cost_of_a_second(uint64_t cpu_ms, uint64_t heap_ms)
{
	struct usage to = {NS_PER_SEC, cpu_ms * NS_PER_MS, {[ZONE_HEAP] = heap_ms * NS_PER_MS}};

	return budget_cost(&(struct usage){}, &to);
}

static void the_cost_is_held_against_the_targets_own_time(void **state)
{
	assert_int_equal(cost_of_a_second(2200, 200).total_ppm, 10 * PERCENT);
	assert_int_equal(cost_of_a_second(1000, 900).zone_ppm[ZONE_HEAP], 900 * PERCENT);
	assert_int_equal(cost_of_a_second(1000, 0).total_ppm, 0);
}

static void an_idle_target_has_time_to_spare(void **state)
{
	struct usage burst = {150 * NS_PER_MS, 2 * NS_PER_MS, {[ZONE_HEAP] = NS_PER_MS}};

	assert_in_range(cost_of_a_second(2, 1).total_ppm, PERCENT, 1.1 * PERCENT);
	assert_in_range(budget_cost(&(struct usage){}, &burst).total_ppm, PERCENT, 1.4 * PERCENT);
	assert_int_equal(cost_of_a_second(120, 20).total_ppm, 20 * PERCENT);
}

static void an_estimate_past_the_cpu_time_is_bounded(void **state)
{
	assert_int_equal(cost_of_a_second(1000, 1500).total_ppm, 1000 * PERCENT);
	assert_int_equal(budget_cost(&(struct usage){}, &(struct usage){}).total_ppm, 0);
}

static uint32_t ppm_with_hold(uint64_t wall_ms, uint64_t cpu_ms, uint64_t held_ms, uint64_t stopping_ms)
{
	struct usage to = {.wall_ns = wall_ms * NS_PER_MS,
			   .cpu_ns = cpu_ms * NS_PER_MS,
			   .held_ns = held_ms * NS_PER_MS,
			   .stopping_ns = stopping_ms * NS_PER_MS};

	return budget_cost(&(struct usage){}, &to).total_ppm;
}

static void a_hold_counts_against_the_time_that_the_command_would_take(void **state)
{
	/* Each would take 100 ms: on one CPU, on four, and asleep. */
	assert_int_equal(ppm_with_hold(2100, 150, 1950, 50), 2000 * PERCENT);
	assert_int_equal(ppm_with_hold(300, 400, 800, 0), 200 * PERCENT);
	assert_int_equal(ppm_with_hold(110, 1, 10, 0), 10 * PERCENT);
}

static uint32_t ppm_beside_worker(uint64_t worker_ms, uint64_t run_delay_ms)
{
	struct usage to = {.wall_ns = 100 * NS_PER_MS,
			   .cpu_ns = 100 * NS_PER_MS,
			   .worker_ns = worker_ms * NS_PER_MS,
			   .run_delay_ns = run_delay_ms * NS_PER_MS};

	return budget_cost(&(struct usage){}, &to).total_ppm;
}

static void the_worker_counts_as_far_as_the_command_waited_for_a_cpu(void **state)
{
	assert_int_equal(ppm_beside_worker(50, 0), 0);
	assert_int_equal(ppm_beside_worker(50, 20), 20 * PERCENT);
	assert_int_equal(ppm_beside_worker(50, 900), 50 * PERCENT);
}

static struct progress progress_in_1000(struct burst_thread account, uint64_t worker_ns)
{
	return burst_progress(&account,
			      (struct burst_times){.length_ns = 1000, .worker_ns = worker_ns, .sleep_ns = 50});
}

static void progress_is_the_length_less_the_delay(void **state)
{
	struct progress untouched = progress_in_1000((struct burst_thread){}, 0);
	struct progress timed = progress_in_1000((struct burst_thread){.program_ns = 500}, 0);
	struct progress trapped = progress_in_1000((struct burst_thread){.trap_ns = 500}, 0);

	assert_true(untouched.ns == 1000 && untouched.least_ns == 1000 && untouched.most_ns == 1000);
	assert_true(timed.ns == 500 && timed.least_ns == 100 && timed.most_ns == 500);
	assert_true(trapped.ns == 425 && trapped.least_ns == 250 / (1 + 0.8 * 0.5) && trapped.most_ns == 575);
}

static void a_late_start_and_the_worker_only_widen_the_bounds(void **state)
{
	struct progress late = progress_in_1000((struct burst_thread){.late_ns = 300}, 0);
	struct progress idle = progress_in_1000((struct burst_thread){.late_ns = 900}, 0);
	struct progress displaced = progress_in_1000((struct burst_thread){.late_ns = 900}, 700);
	struct progress beside = progress_in_1000((struct burst_thread){.late_ns = 10}, 5000);

	assert_true(late.ns == 1000 && late.least_ns == 700 && late.most_ns == 1000);
	assert_true(idle.ns == 1000 && idle.least_ns == 600 && idle.most_ns == 1000);
	assert_true(displaced.ns == 1000 && displaced.least_ns == 300 && displaced.most_ns == 1000);
	assert_true(beside.least_ns == 990);
	assert_true(progress_in_1000((struct burst_thread){.late_ns = 999}, 5000).least_ns == 250);
}

static void a_thread_that_has_blocked_may_have_caught_up(void **state)
{
	struct progress within =
		progress_in_1000((struct burst_thread){.program_ns = 400, .blocked_at_ns = 400, .blocks = true}, 0);
	struct progress earlier = progress_in_1000((struct burst_thread){.program_ns = 400, .blocks = true}, 0);

	assert_true(within.least_ns == 280 && within.ns == 800 && within.most_ns == 1000);
	assert_true(earlier.least_ns == 280 && earlier.ns == 600 && earlier.most_ns == 1000);
}

static void threads_on_one_cpu_share_their_delay(void **state)
{
	static const uint64_t shared_ns[] = {1 + 2 + 4 + 8, 1 + 2 + 4 + 8, 4 + 8, 4 + 8, 16, 32, 64};
	struct open_burst burst = {.thread_count = ARRAY_SIZE(shared_ns),
				   .threads = {{.cpu = 1, .program_ns = 1, .late_ns = 700},
					       {.cpu = 1, .trap_ns = 2, .late_ns = 10},
					       {.cpu = 1, .program_ns = 4, .late_ns = 30, .blocks = true},
					       {.cpu = 1, .program_ns = 8, .late_ns = 20, .blocks = true},
					       {.cpu = 2, .program_ns = 16},
					       {.cpu = BURST_SEVERAL_CPUS, .program_ns = 32},
					       {.cpu = BURST_SEVERAL_CPUS, .program_ns = 64}}};

	for (size_t i = 0; i < ARRAY_SIZE(shared_ns); i++) {
		struct burst_thread shared = burst_shared_account(&burst, &burst.threads[i]);

		assert_int_equal(burst_delay_ns(&shared), shared_ns[i]);
	}
	assert_int_equal(burst_shared_account(&burst, &burst.threads[0]).late_ns, 10);
	assert_int_equal(burst_shared_account(&burst, &burst.threads[2]).late_ns, 20);
}

static void progress_is_positive_and_within_its_bounds(void **state)
{
	for (uint64_t i = 0; i < 13UL * 13 * 5; i++) {
		struct burst_thread thread = {.program_ns = i % 13 * 100, .trap_ns = i / 13 % 13 * 100};

		thread.blocked_at_ns = burst_delay_ns(&thread) * (i / 169) / 4;
		thread.blocks = thread.blocked_at_ns > 0;
		struct progress progress = progress_in_1000(thread, i % 3 * 600);

		assert_true(0 < progress.least_ns && progress.least_ns <= progress.ns);
		assert_true(progress.ns <= progress.most_ns && progress.most_ns <= 1000);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_cost_is_held_against_the_targets_own_time),
		cmocka_unit_test(an_idle_target_has_time_to_spare),
		cmocka_unit_test(an_estimate_past_the_cpu_time_is_bounded),
		cmocka_unit_test(a_hold_counts_against_the_time_that_the_command_would_take),
		cmocka_unit_test(the_worker_counts_as_far_as_the_command_waited_for_a_cpu),
		cmocka_unit_test(progress_is_the_length_less_the_delay),
		cmocka_unit_test(a_late_start_and_the_worker_only_widen_the_bounds),
		cmocka_unit_test(a_thread_that_has_blocked_may_have_caught_up),
		cmocka_unit_test(threads_on_one_cpu_share_their_delay),
		cmocka_unit_test(progress_is_positive_and_within_its_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
