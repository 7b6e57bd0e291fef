/* The shapes of series, each swept over its sizes, periods and phases, to see what grows and what does not. */
#include "cli/model/trend.h"

#include "tests/harness/synthetic.h"

#define STEP_NS (251 * NS_PER_MS)
#define BASE (500 * MIB)
#define LEAST (256 * KIB)

/* In bytes and seconds. All that is set is added up. */
struct curve {
	double seconds;
	double rate, begins_at, ends_at;
	double stair_period;         /* the rate comes in steps */
	double tooth, period, phase; /* a sawtooth */
	double cache, fill_time;     /* it fills ever more slowly: 1/fill_time of what is left each second */
	double noise, wander;        /* at random: anew at each reading, and adding up */
	double jump, jump_at;
	double spike, spike_at, spike_for; /* a buffer that comes and goes */
};

static double random_share(void)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005 + 1442695040888963407;
	return (double)(state >> 40) / (1 << 24);
}

static struct trend trend_of_curve(struct curve curve)
{
	trend_series series = {0};
	double cached = 0, wandered = 0;

	for (uint64_t ns = 0; (double)ns <= (curve.seconds ?: 5.1) * NS_PER_SEC; ns += STEP_NS) {
		double time = (double)ns / NS_PER_SEC;
		double grown = MAX(MIN(time, curve.ends_at ?: time) - curve.begins_at, 0);
		double value = BASE + cached + wandered + curve.noise * random_share();

		if (curve.stair_period > 0)
			grown = (double)(uint64_t)(grown / curve.stair_period + curve.phase) * curve.stair_period;
		if (curve.period > 0) {
			double teeth = time / curve.period + curve.phase;

			value += curve.tooth * (teeth - (double)(uint64_t)teeth);
		}
		value += curve.rate * grown + (time >= curve.jump_at ? curve.jump : 0);
		if (time >= curve.spike_at && time < curve.spike_at + curve.spike_for)
			value += curve.spike;
		vec_push(&series, (struct trend_point){.time_ns = ns, .value = (uint64_t)value});
		if (curve.cache > 0)
			cached += (curve.cache - cached) * STEP_NS / NS_PER_SEC / curve.fill_time;
		wandered += curve.wander * (random_share() - 0.5);
	}
	struct trend trend = trend_of(&series, LEAST);

	vec_free(&series);
	return trend;
}

#define TREND(...) trend_of_curve((struct curve){__VA_ARGS__})

static void assert_grows(struct trend trend, double rate, double error)
{
	assert_string_equal(trend_shape_name(trend.shape), "growing");
	assert_in_range(trend.per_second, rate * (1 - error), rate * (1 + error));
}

static void a_steady_rise_grows_if_it_is_large_and_long_enough(void **state)
{
	for (uint64_t rate = KIB; rate < 1024 * MIB; rate *= 2) {
		if (rate * 5 < LEAST)
			assert_int_equal(TREND(.rate = rate).shape, TREND_LEVEL);
		else
			assert_grows(TREND(.rate = rate), rate, 0.01);
	}
	for (int tenths = 3; tenths < 600; tenths++)
		assert_int_equal(TREND(.rate = 8 * MIB, .seconds = tenths / 10.0).shape,
				 tenths < 16 ? TREND_TOO_SHORT : TREND_GROWING);
	assert_int_equal(TREND(.rate = -1.0 * MIB).shape, TREND_FALLING);
	assert_int_equal(TREND(.rate = MIB, .seconds = 0.1).shape, TREND_LEVEL);
}

static void growth_in_steps_needs_several(void **state)
{
	for (int phase = 0; phase < 10; phase++) {
		for (int tenths = 1; tenths <= 11; tenths++)
			assert_grows(TREND(.rate = MIB, .stair_period = tenths / 10.0, .phase = phase / 10.0), MIB,
				     0.5);
		for (int tenths = 17; tenths <= 49; tenths++)
			assert_int_equal(TREND(.rate = MIB, .stair_period = tenths / 10.0, .phase = phase / 10.0).shape,
					 TREND_TOO_SHORT);
		assert_grows(TREND(.rate = MIB, .stair_period = 4, .phase = phase / 10.0, .seconds = 60), MIB, 0.15);
	}
}

static void one_jump_is_no_growth_and_hides_none(void **state)
{
	for (int tenths = 1; tenths < 50; tenths++) {
		assert_int_not_equal(TREND(.jump = 64 * MIB, .jump_at = tenths / 10.0).shape, TREND_GROWING);
		assert_int_not_equal(TREND(.jump = 64 * MIB, .jump_at = tenths / 10.0, .rate = 8 * KIB).shape,
				     TREND_GROWING);
		assert_grows(TREND(.jump = 64 * MIB, .jump_at = tenths / 10.0, .rate = MIB), MIB, 0.05);
	}
}

static void a_temporary_buffer_is_no_growth_and_hides_none(void **state)
{
	for (uint64_t size = 2 * MIB; size <= 512 * MIB; size *= 4) {
		for (int tenths = 1; tenths <= 39; tenths++) {
			for (int length = 3; length <= 9; length += 3) {
				struct curve curve = {
					.spike = size, .spike_at = tenths / 10.0, .spike_for = length / 10.0};

				assert_int_equal(trend_of_curve(curve).shape, TREND_LEVEL);
				curve.rate = MIB;
				assert_grows(trend_of_curve(curve), MIB, 0.2);
				curve.ends_at = 3;
				assert_int_not_equal(trend_of_curve(curve).shape, TREND_GROWING);
				curve.rate = 0;
				curve.cache = 5 * MIB;
				for (curve.fill_time = 0.5; curve.fill_time <= 3; curve.fill_time += 0.5)
					assert_int_not_equal(trend_of_curve(curve).shape, TREND_GROWING);
			}
		}
	}
}

static void a_warm_up_levels_off(void **state)
{
	for (int tenths = 4; tenths <= 45; tenths++)
		assert_int_equal(TREND(.cache = 100 * MIB, .fill_time = tenths / 10.0).shape, TREND_LEVELLING_OFF);
	for (int tenths = 10; tenths <= 40; tenths++)
		assert_int_equal(TREND(.rate = 10 * MIB, .ends_at = tenths / 10.0).shape, TREND_LEVELLING_OFF);
	assert_grows(TREND(.cache = 100 * MIB, .fill_time = 0.3, .rate = 2 * MIB), 2 * MIB, 0.1);
}

static void growth_that_begins_late_needs_time(void **state)
{
	for (int tenths = 0; tenths < 45; tenths++) {
		struct trend trend = TREND(.rate = 10 * MIB, .begins_at = tenths / 10.0);

		if (tenths <= 24)
			assert_grows(trend, 10 * MIB, 0.1);
		if (tenths >= 28)
			assert_int_equal(trend.shape, TREND_TOO_SHORT);
	}
	assert_grows(TREND(.rate = MIB, .begins_at = 280, .seconds = 300), MIB, 0.05);
}

static void a_sawtooth_grows_only_if_its_low_points_rise(void **state)
{
	for (int hundredths = 30; hundredths <= 480; hundredths++) {
		for (int phase = 0; phase < 20; phase++) {
			struct curve curve = {.tooth = 50 * MIB, .period = hundredths / 100.0, .phase = phase / 20.0};

			assert_int_not_equal(trend_of_curve(curve).shape, TREND_GROWING);
			curve.seconds = 60;
			assert_int_not_equal(trend_of_curve(curve).shape, TREND_GROWING);
			curve.rate = 3 * MIB;
			assert_grows(trend_of_curve(curve), 3 * MIB, 0.4);
		}
	}
}

static void noise_is_no_growth_and_hides_little(void **state)
{
	unsigned wanderers = 0;

	for (int trial = 0; trial < 1000; trial++) {
		assert_int_not_equal(TREND(.noise = 10 * MIB).shape, TREND_GROWING);
		assert_grows(TREND(.noise = MIB, .rate = 2 * MIB), 2 * MIB, 0.2);
		wanderers += TREND(.wander = 10 * MIB).shape == TREND_GROWING;
	}
	/* A walk at random does rise steadily now and then, which is why a finding needs more than a trend. */
	assert_in_range(wanderers, 0, 50);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_steady_rise_grows_if_it_is_large_and_long_enough),
		cmocka_unit_test(growth_in_steps_needs_several),
		cmocka_unit_test(one_jump_is_no_growth_and_hides_none),
		cmocka_unit_test(a_temporary_buffer_is_no_growth_and_hides_none),
		cmocka_unit_test(a_warm_up_levels_off),
		cmocka_unit_test(growth_that_begins_late_needs_time),
		cmocka_unit_test(a_sawtooth_grows_only_if_its_low_points_rise),
		cmocka_unit_test(noise_is_no_growth_and_hides_little),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
