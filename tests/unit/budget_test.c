/* The estimate of a target's slowdown, and the choice of zones to shed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/worker/budget/budget.h"

#define PERCENT 10000
#define ALL (~0U)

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

static void the_costliest_go_first_and_no_more_than_needed(void **state)
{
	const struct cost cost = {
		{[ZONE_SCHED] = 2 * PERCENT, [ZONE_SYSCALL] = 4 * PERCENT, [ZONE_HEAP] = 90 * PERCENT}};

	assert_int_equal(budget_excess(&cost, ALL, 0, 96 * PERCENT), 0);
	assert_int_equal(budget_excess(&cost, ALL, 0, 6 * PERCENT), ZONE_BIT(ZONE_HEAP));
	assert_int_equal(budget_excess(&cost, ALL, 0, 5 * PERCENT), ZONE_BIT(ZONE_HEAP) | ZONE_BIT(ZONE_SYSCALL));
	assert_int_equal(budget_excess(&cost, ~ZONE_BIT(ZONE_HEAP), 0, 6 * PERCENT), 0);
}

static void a_zone_that_swamps_the_target_goes_alone(void **state)
{
	const struct cost cost = {{[ZONE_SCHED] = 9 * PERCENT, [ZONE_PTHREAD] = 9000 * PERCENT}};

	assert_int_equal(budget_excess(&cost, ALL, 0, 5 * PERCENT), ZONE_BIT(ZONE_PTHREAD));
}

static void other_captures_and_other_processes_count(void **state)
{
	struct cost cost = {{[ZONE_SCHED] = 2 * PERCENT, [ZONE_SYSCALL] = PERCENT}};

	assert_int_equal(budget_excess(&cost, ALL, 3 * PERCENT, 5 * PERCENT), ZONE_BIT(ZONE_SCHED));
	cost.others_ppm = 3 * PERCENT;
	assert_int_equal(budget_excess(&cost, ALL, 0, 5 * PERCENT), ZONE_BIT(ZONE_SYSCALL));
}

static void the_process_zone_and_free_zones_stay(void **state)
{
	const struct cost cost = {{[ZONE_PROCESS] = 9 * PERCENT, [ZONE_LOCKWAIT] = 1}};

	assert_int_equal(budget_excess(&cost, ALL, 50 * PERCENT, 5 * PERCENT), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_cost_is_held_against_the_targets_own_time),
		cmocka_unit_test(an_idle_target_has_time_to_spare),
		cmocka_unit_test(an_estimate_past_the_cpu_time_is_bounded),
		cmocka_unit_test(the_costliest_go_first_and_no_more_than_needed),
		cmocka_unit_test(a_zone_that_swamps_the_target_goes_alone),
		cmocka_unit_test(other_captures_and_other_processes_count),
		cmocka_unit_test(the_process_zone_and_free_zones_stay),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
