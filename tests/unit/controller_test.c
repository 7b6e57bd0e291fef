/* The keeping of an overhead limit, against a target whose load is a table. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/worker/budget/controller.h"
#include "daemon/worker/budget/cut_reason.h"

#define PERCENT 10000
#define TICK_NS (25 * NS_PER_MS)
#define TICKS_A_SECOND 40
#define HEAP ZONE_BIT(ZONE_HEAP)
#define SYSCALL ZONE_BIT(ZONE_SYSCALL)
#define WAIT_NS 2000.0
#define HIDDEN_WAIT_NS 100.0

/* A target that uses one CPU for itself. */
static struct {
	struct controller controller;
	struct controller_rules rules;
	struct usage usage;
	double whole[ZONE_COUNT]; /* what each zone adds in full, as a part of that CPU */
	double waits, long_waits; /* a second; the long ones are of 6 ms */
	double others;
} world;

static int set_up(void **state)
{
	memset(&world, 0, sizeof(world));
	world.rules = (struct controller_rules){.zones = ZONES_DEFAULT,
						.can_sample = ZONES_OF_WAITS | ZONES_IN_BURSTS,
						.can_shed = ZONES_UPROBE,
						.limit_ppm = 2 * PERCENT};
	world.usage.wall_ns = NS_PER_SEC;
	controller_update(&world.controller, &world.rules, &world.usage);
	return 0;
}

static double wait_cost_ns(void)
{
	const struct sampling *sampling = &world.controller.sampling;
	double waits = world.waits / TICKS_A_SECOND;

	world.usage.waits += (uint64_t)waits;
	if (!sampling->wait_rate)
		return waits * WAIT_NS;
	uint64_t chosen = (uint64_t)(waits / sampling->wait_rate);
	uint64_t long_waits =
		sampling->long_wait_ns < 6 * NS_PER_MS ? (uint64_t)(world.long_waits / TICKS_A_SECOND) : 0;

	world.usage.chosen_waits += chosen;
	world.usage.long_waits += long_waits;
	return waits * HIDDEN_WAIT_NS + (double)(chosen + long_waits) * WAIT_NS;
}

static void tick(void)
{
	const struct sampling *sampling = &world.controller.sampling;

	world.usage.wall_ns += TICK_NS;
	world.usage.cpu_ns += TICK_NS;
	if (!(sampling->sampled & SYSCALL))
		world.usage.others_ns += (uint64_t)(world.others * TICK_NS);
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		double added_ns = sampling->shed & ZONE_BIT(zone) ? 0 : world.whole[zone] * TICK_NS;

		if (sampling->sampled & ZONES_IN_BURSTS & ZONE_BIT(zone)) {
			added_ns = MIN(added_ns, world.controller.share_ppm / 1e6 * TICK_NS);
			controller_add_burst(&world.controller, zone, world.whole[zone]);
		}
		if (zone == ZONE_SCHED)
			added_ns = wait_cost_ns();
		world.usage.added_ns[zone] += (uint64_t)added_ns;
		world.usage.cpu_ns += (uint64_t)added_ns;
	}
	controller_update(&world.controller, &world.rules, &world.usage);
}

/* Returns the cost of that time. */
static uint32_t pass_ticks(unsigned count)
{
	struct usage from = world.usage;

	while (count-- > 0)
		tick();
	return budget_cost(&from, &world.usage).total_ppm;
}

static uint32_t pass_seconds(unsigned count)
{
	return pass_ticks(count * TICKS_A_SECOND);
}

static unsigned ticks_until_whole(void)
{
	unsigned count = 0;

	for (; world.controller.sampling.sampled || world.controller.sampling.shed; count++)
		tick();
	return count;
}

static void any_load_ends_within_the_limit_and_is_cut_only_if_it_was_over(void **state)
{
	static const double loads[] = {0, 0.001, 0.005, 0.012, 0.03, 0.3, 3, 60};

	for (size_t i = 0; i < ARRAY_SIZE(loads) * ARRAY_SIZE(loads) * ARRAY_SIZE(loads); i++) {
		double heap = loads[i % 8], syscall = loads[i / 8 % 8], waits = MIN(loads[i / 64], 0.1);

		set_up(state);
		world.whole[ZONE_HEAP] = heap;
		world.whole[ZONE_SYSCALL] = syscall;
		world.waits = waits * NS_PER_SEC / WAIT_NS;
		pass_seconds(5);
		assert_in_range(pass_seconds(5), 0, 2 * PERCENT);
		assert_int_equal(world.controller.sampling.sampled != 0, heap + syscall + waits > 0.02);
		assert_int_equal(world.controller.sampling.shed, 0);
		assert_false(world.controller.sampling.sampled & ZONE_BIT(ZONE_PTHREAD));
	}
}

/* A capture may last only seconds. The waits cost something even when sampled, which shows only after the cut. */
static void the_aim_is_met_soon_after_a_flood_is_cut(void **state)
{
	world.whole[ZONE_HEAP] = 3;
	world.whole[ZONE_SYSCALL] = 0.3;
	world.waits = 70000;
	pass_ticks(12);
	assert_in_range(pass_ticks(12), 0, 1.3 * PERCENT);
}

static void a_zone_that_is_a_little_too_expensive_is_cut_soon_after_a_flood(void **state)
{
	for (unsigned load_ppm = 1000; load_ppm <= 30000; load_ppm += 1000) {
		set_up(state);
		world.whole[ZONE_HEAP] = 3;
		world.whole[ZONE_PTHREAD] = load_ppm / 1e6;
		pass_ticks(TICKS_A_SECOND / 3);
		assert_in_range(pass_ticks(TICKS_A_SECOND / 4), 0, 3 * PERCENT / 2);
		if (load_ppm < PERCENT)
			assert_false(world.controller.sampling.sampled & ZONE_BIT(ZONE_PTHREAD));
	}
}

static void a_short_spell_cuts_nothing_and_a_flood_is_cut_at_once(void **state)
{
	world.whole[ZONE_HEAP] = 0.15;
	pass_ticks(1);
	world.whole[ZONE_HEAP] = 0;
	pass_seconds(1);
	assert_int_equal(world.controller.sampling.sampled, 0);
	world.whole[ZONE_HEAP] = 50;
	world.whole[ZONE_SYSCALL] = 0.001;
	pass_ticks(1);
	assert_int_equal(world.controller.sampling.sampled, HEAP);
}

static void a_short_spell_cuts_nothing_although_other_costs_pass_the_limit(void **state)
{
	for (unsigned at = 0; at < TICKS_A_SECOND; at++) {
		set_up(state);
		world.whole[ZONE_PTHREAD] = 1;
		world.whole[ZONE_PROFILE] = 0.04;
		pass_ticks(TICKS_A_SECOND + at);
		world.whole[ZONE_HEAP] = 0.15;
		pass_ticks(1);
		world.whole[ZONE_HEAP] = 0;
		pass_ticks(10);
		assert_int_equal(world.controller.sampling.sampled, ZONE_BIT(ZONE_PTHREAD));
	}
}

static void zones_that_see_nothing_leave_their_share_to_the_others(void **state)
{
	world.whole[ZONE_HEAP] = 1;
	pass_seconds(2);
	uint32_t alone_ppm = world.controller.share_ppm;

	assert_in_range(alone_ppm, 0.7 * PERCENT, 0.9 * PERCENT);
	world.whole[ZONE_SYSCALL] = 0.3;
	pass_seconds(2);
	assert_in_range(world.controller.share_ppm, alone_ppm / 2 - 1, alone_ppm / 2 + 1);
}

static void a_zone_is_whole_again_when_the_load_falls_and_later_if_it_keeps_returning(void **state)
{
	unsigned took = 0;

	for (int round = 0; round < 4; round++) {
		world.whole[ZONE_HEAP] = 1;
		pass_ticks(2);
		assert_int_equal(world.controller.sampling.sampled, HEAP);
		world.whole[ZONE_HEAP] = 0.001;
		unsigned before = TAKE(took, ticks_until_whole());

		assert_in_range(took, before + 1, MAX(3 * before, 2 * TICKS_A_SECOND));
	}
}

static void a_zone_that_cannot_be_sampled_is_shed_and_tried_again_with_a_growing_pause(void **state)
{
	unsigned took = 0;

	world.rules.can_sample &= ~ZONES_UPROBE;
	world.whole[ZONE_HEAP] = 1;
	for (int round = 0; round < 4; round++) {
		pass_ticks(1);
		assert_int_equal(world.controller.sampling.shed, HEAP);
		unsigned before = TAKE(took, ticks_until_whole());

		assert_in_range(took, MAX(3 * before / 2, 5 * TICKS_A_SECOND), MAX(3 * before, 15 * TICKS_A_SECOND));
	}
}

static void a_sampled_zone_is_shed_when_bursts_become_impossible(void **state)
{
	world.whole[ZONE_HEAP] = 1;
	pass_ticks(1);
	world.rules.can_sample &= ~ZONES_UPROBE;
	pass_ticks(1);
	assert_int_equal(world.controller.sampling.sampled, 0);
	assert_int_equal(world.controller.sampling.shed, HEAP);
}

static void the_threshold_of_long_waits_adapts_and_never_passes_10_ms(void **state)
{
	const struct sampling *sampling = &world.controller.sampling;

	world.waits = 50000;
	pass_seconds(5);
	assert_int_equal(sampling->sampled, ZONES_OF_WAITS);
	assert_in_range(sampling->long_wait_ns, 1, NS_PER_MS);
	assert_in_range(world.waits / sampling->wait_rate, 200, 1000);
	world.long_waits = 20000;
	for (int i = 0; i < 10 * TICKS_A_SECOND; i++) {
		tick();
		assert_in_range(sampling->long_wait_ns, 1, 10 * NS_PER_MS);
	}
	assert_in_range(pass_seconds(20), 0, 2 * PERCENT);
	world.waits = world.long_waits = 0;
	assert_in_range(ticks_until_whole(), 1, 3 * TICKS_A_SECOND);
	assert_int_equal(sampling->wait_rate, 0);
}

static void other_captures_leave_a_part_of_the_limit_and_switch_nothing_off(void **state)
{
	world.rules.shared_ppm = 500 * PERCENT;
	world.whole[ZONE_HEAP] = 0.01;
	world.waits = 5000;
	pass_seconds(5);
	assert_int_equal(world.controller.sampling.sampled, HEAP | ZONES_OF_WAITS);
	assert_true(world.controller.share_ppm > 0);
	_free_ char *reason = cut_reason(&world.controller.sampling, ZONE_HEAP, world.rules.limit_ppm);

	assert_non_null(strstr(reason, "in full it cost about 1.0%"));
	assert_non_null(strstr(reason, "beside about 500% for other captures"));
	world.rules.shared_ppm = 0;
	world.waits = 0;
	world.whole[ZONE_HEAP] = 0.005;
	assert_in_range(ticks_until_whole(), 1, 3 * TICKS_A_SECOND);
}

static void what_other_processes_pay_for_syscall_hooks_counts(void **state)
{
	world.others = 0.05;
	pass_ticks(TICKS_A_SECOND / 2);
	assert_int_equal(world.controller.sampling.sampled, SYSCALL);
}

static void the_figures_of_a_reason_add_up_to_more_than_the_limit(void **state)
{
	for (unsigned permille = 1; permille < 100; permille++) {
		set_up(state);
		world.whole[ZONE_HEAP] = permille / 1e3;
		world.whole[ZONE_SYSCALL] = 0.0205;
		while (!world.controller.sampling.sampled)
			tick();
		assert_true(world.controller.sampling.total_ppm > world.rules.limit_ppm);
	}
}

static void a_reason_within_the_limit_names_the_margin(void **state)
{
	const struct sampling *sampling = &world.controller.sampling;

	for (unsigned load_ppm = 1000; load_ppm <= 30000; load_ppm += 1000) {
		set_up(state);
		controller_add_trial(&world.controller, &world.rules, ZONE_HEAP, 0.03, NS_PER_SEC);
		world.controller.zones[ZONE_HEAP] = (struct controlled_zone){.retry_ns = UINT64_MAX};
		world.whole[ZONE_SYSCALL] = load_ppm / 1e6;
		pass_seconds(10);
		assert_int_equal(!(sampling->sampled & SYSCALL), load_ppm <= 15000);
		if (!(sampling->sampled & SYSCALL))
			continue;
		_free_ char *reason = cut_reason(sampling, ZONE_SYSCALL, world.rules.limit_ppm);

		assert_int_equal(strstr(reason, "the limit is 2%, less a margin of 0.5%") != NULL, load_ppm <= 20000);
	}
}

static void a_trial_samples_only_what_cannot_fit(void **state)
{
	controller_add_trial(&world.controller, &world.rules, ZONE_PTHREAD, 0.02, NS_PER_SEC);
	controller_add_trial(&world.controller, &world.rules, ZONE_HEAP, 0.021, NS_PER_SEC);
	assert_int_equal(world.controller.sampling.sampled, HEAP);
}

#define TEST(function) cmocka_unit_test_setup(function, set_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(any_load_ends_within_the_limit_and_is_cut_only_if_it_was_over),
		TEST(the_aim_is_met_soon_after_a_flood_is_cut),
		TEST(a_zone_that_is_a_little_too_expensive_is_cut_soon_after_a_flood),
		TEST(a_short_spell_cuts_nothing_although_other_costs_pass_the_limit),
		TEST(a_short_spell_cuts_nothing_and_a_flood_is_cut_at_once),
		TEST(zones_that_see_nothing_leave_their_share_to_the_others),
		TEST(a_zone_is_whole_again_when_the_load_falls_and_later_if_it_keeps_returning),
		TEST(a_zone_that_cannot_be_sampled_is_shed_and_tried_again_with_a_growing_pause),
		TEST(a_sampled_zone_is_shed_when_bursts_become_impossible),
		TEST(the_threshold_of_long_waits_adapts_and_never_passes_10_ms),
		TEST(other_captures_leave_a_part_of_the_limit_and_switch_nothing_off),
		TEST(what_other_processes_pay_for_syscall_hooks_counts),
		TEST(the_figures_of_a_reason_add_up_to_more_than_the_limit),
		TEST(a_reason_within_the_limit_names_the_margin),
		TEST(a_trial_samples_only_what_cannot_fit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
