/* The growth zone's pace, against a simulated target that keeps one CPU busy. */
#include "daemon/worker/budget/growth_pace.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TICK_NS (25 * NS_PER_MS)
#define TICKS 2400
#define LIMIT_PPM 20000
#define SAMPLE_NS 3000
#define TICKS_IN_EPOCH 10

struct load {
	enum growth_kind kind;
	double hook_share; /* while attached */
	double makes_a_tick;
	bool rises;
};

struct outcome {
	double cost_share, attached_share, weighted_share; /* of the time */
	double weight_of_samples;                          /* at the end */
	enum watch_state state;
};

static struct outcome simulate(struct load load)
{
	struct growth_pace pace = {};
	const struct paced_kind *paced = &pace.kinds[load.kind];
	struct outcome outcome = {};

	growth_pace_begin(&pace, LIMIT_PPM, 0);
	for (uint64_t tick = 1; tick <= TICKS; tick++) {
		struct growth_period period = {.now_ns = tick * TICK_NS,
					       .own_ns = TICK_NS,
					       .own_rate = 1,
					       .fixed_ppm = 12000,
					       .risen = load.rises ? GROWTH_BIT(load.kind) : 0,
					       .limit_ppm = LIMIT_PPM,
					       .random = (uint32_t)(tick * 2654435761)};
		double attached_ticks = MAX((double)TICKS_IN_EPOCH / paced->weight, MAX(paced->window_steps, 1));
		double samples = MIN(load.makes_a_tick, paced->quota / attached_ticks);

		if (paced->is_attached) {
			period.hook_ns[load.kind] = (uint64_t)(load.hook_share * TICK_NS);
			period.sample_ns[load.kind] = (uint64_t)(samples * SAMPLE_NS);
			outcome.attached_share += 1.0 / TICKS;
			outcome.weighted_share += (double)paced->weight / TICKS;
			outcome.weight_of_samples = load.makes_a_tick / samples;
		}
		outcome.cost_share +=
			(double)(period.hook_ns[load.kind] + period.sample_ns[load.kind]) / TICK_NS / TICKS;
		growth_pace_update(&pace, &period);
	}
	outcome.state = paced->state;
	return outcome;
}

static void what_is_rare_stays_exact(void **state)
{
	for (enum growth_kind kind = 0; kind < GROWTH_KIND_COUNT; kind++)
		for (int rises = 0; rises < 2; rises++) {
			struct outcome outcome = simulate(
				(struct load){.kind = kind, .hook_share = 1e-4, .makes_a_tick = 3, .rises = rises});

			assert_true(outcome.attached_share > 0.999);
			assert_true(outcome.weight_of_samples == 1);
		}
}

static void any_load_keeps_to_its_part(void **state)
{
	for (enum growth_kind kind = 0; kind < PACED_KINDS; kind++)
		for (unsigned ppm = 10; ppm < 100000; ppm *= 2) {
			struct load load = {.kind = kind, .hook_share = ppm / 1e6, .makes_a_tick = 5000};

			assert_true(simulate(load).cost_share < 0.0013);
			load.rises = true;
			assert_true(simulate(load).cost_share < 0.0045);
		}
}

static void weights_make_up_for_the_windows(void **state)
{
	struct outcome outcome = simulate(
		(struct load){.kind = GROWTH_DESCRIPTORS, .hook_share = 0.012, .makes_a_tick = 500, .rises = true});

	assert_int_equal(outcome.state, WATCH_INTERMITTENT);
	assert_true(outcome.attached_share > 0.15 && outcome.attached_share < 0.3);
	assert_true(outcome.weighted_share > 0.99 && outcome.weighted_share < 1.01);
}

static void mappings_are_never_intermittent(void **state)
{
	struct outcome outcome = simulate(
		(struct load){.kind = GROWTH_MAPPINGS, .hook_share = 0.05, .makes_a_tick = 500, .rises = true});

	assert_true(outcome.attached_share < 0.01);
	assert_true(outcome.weighted_share == outcome.attached_share);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_rare_stays_exact),
		cmocka_unit_test(any_load_keeps_to_its_part),
		cmocka_unit_test(weights_make_up_for_the_windows),
		cmocka_unit_test(mappings_are_never_intermittent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
