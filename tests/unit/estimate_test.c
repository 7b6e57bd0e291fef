/* Estimates against simulated populations whose truth is known: no bias, and intervals that hold it 95 times in 100. */
#include "cli/report/estimate.h"

#include <math.h>

#include "tests/unit/command.h"
#include "tests/unit/random.h"

#define TRIALS 1000
#define PPM 1000000

struct score {
	unsigned trials, held;
	double sum, width;
};

static void judge(struct score *score, struct range range, double truth)
{
	score->trials++;
	score->held += range.low <= truth && truth <= range.high;
	score->sum += range.value / truth;
	score->width += (range.high - range.low) / truth;
}

static void assert_honest(const struct score *score, double widest)
{
	assert_in_range(score->held, score->trials * 93 / 100, score->trials);
	assert_float_equal(score->sum / score->trials, 1, 0.04);
	assert_true(score->width / score->trials < widest);
}

TEST(what_has_no_weight_is_exact)
{
	struct estimate part = {}, whole = ESTIMATE_EXACT(300);

	estimate_add(&part, 100, 1);
	estimate_merge(&whole, &part);
	assert_string_equal(range_text(estimate_part(&part, &whole, NULL), format_count).text, "100");
	assert_string_equal(range_percent(estimate_share(&part, &whole)).text, "25%");
	assert_true(estimate_is_firm(&part));
}

TEST(bursts_that_saw_no_call_set_no_upper_bound)
{
	struct coverage_view view = {.zone = ZONE_HEAP, .sampled_ns = NS_PER_SEC, .bursts = 9};
	struct estimate whole = ESTIMATE_EXACT(40), part = ESTIMATE_EXACT(10);

	assert_string_equal(range_text(estimate_total(&whole, &view), format_count).text, "at least 40");
	assert_string_equal(range_text(estimate_part(&part, &whole, &view), format_count).text, "at least 10");
	view.sampled_ns = 0;
	assert_string_equal(range_text(estimate_total(&whole, &view), format_count).text, "40");
}

TEST(independent_samples_hold_the_truth_however_few_they_are)
{
	uint64_t seed = 0;

	for (unsigned expected = 4; expected <= 256; expected *= 4) {
		struct score total = {}, share = {};
		const unsigned rate = 10, population = 4 * expected * rate;

		for (unsigned trial = 0; trial < TRIALS; trial++) {
			struct estimate part = {}, whole = {};

			for (unsigned i = 0; i < population; i++) {
				if (random_below(&seed, rate) != 0)
					continue;
				estimate_add(&whole, 1, rate);
				if (i % 4 == 0)
					estimate_add(&part, 1, rate);
			}
			judge(&total, estimate_part(&part, &whole, NULL), population / 4.0);
			judge(&share, estimate_share(&part, &whole), 0.25);
		}
		assert_honest(&total, 5 / sqrt(expected));
		assert_honest(&share, 5 / sqrt(expected));
	}
}

/* The program is in one of two phases, of which the second is three times as busy, and a burst sees only one. Taken
 * as independent, the calls would give an interval that is far too narrow. */
TEST(bursts_that_see_one_phase_each_hold_the_truth)
{
	uint64_t seed = 0;

	for (unsigned bursts = 10; bursts <= 90; bursts += 40) {
		struct score total = {}, share = {};

		for (unsigned trial = 0; trial < TRIALS; trial++) {
			struct estimate second = {}, whole = {};
			struct coverage_view view = {};

			for (unsigned i = 0; i < bursts; i++) {
				struct burst burst = {.low_ppm = PPM, .high_ppm = PPM, .group = i % BURST_GROUPS};
				bool is_second = random_below(&seed, 2);

				view.group_ns[burst.group] += NS_PER_MS;
				for (unsigned call = 0; call < (is_second ? 60 : 20); call++) {
					estimate_add_call(&whole, 1, 100, &burst, 1);
					if (is_second)
						estimate_add_call(&second, 1, 100, &burst, 1);
				}
			}
			judge(&total, estimate_total(&whole, &view), bursts * 40 * 100);
			judge(&share, estimate_share(&second, &whole), 0.75);
		}
		assert_honest(&total, 2.6 / sqrt(bursts));
		assert_honest(&share, 2.6 / sqrt(bursts));
	}
}

static void add_steady_calls(struct estimate *estimate, struct coverage_view *view, uint32_t tid)
{
	for (unsigned i = 0; i < 10000 * BURST_GROUPS; i++) {
		struct burst burst = {.low_ppm = 800000, .high_ppm = 1500000, .group = i % BURST_GROUPS};

		view->group_ns[burst.group] = NS_PER_MS;
		estimate_add_call(estimate, 1, 10, &burst, tid);
	}
}

TEST(an_error_of_the_weights_widens_a_total_and_a_share_between_threads)
{
	for (uint32_t other_tid = 1; other_tid <= 2; other_tid++) {
		struct estimate part = {}, whole = {};
		struct coverage_view view = {};

		add_steady_calls(&part, &view, 1);
		add_steady_calls(&whole, &view, other_tid);
		estimate_merge(&whole, &part);
		struct range total = estimate_total(&part, &view), share = estimate_share(&part, &whole);

		assert_float_equal(total.low / total.value, 0.8, 0.01);
		assert_float_equal(total.high / total.value, 1.5, 0.01);
		assert_float_equal(share.low, other_tid == 1 ? 0.5 : 0.8 / 2.3, 0.01);
		assert_float_equal(share.high, other_tid == 1 ? 0.5 : 1.5 / 2.3, 0.01);
	}
}

TEST(a_finding_needs_twenty_samples_from_four_bursts_and_no_giant)
{
	for (unsigned samples = 1; samples <= 40; samples++) {
		struct estimate rated = {}, ticks = estimate_of_ticks(samples * NS_PER_MS, samples);

		for (unsigned i = 0; i < samples; i++)
			estimate_add(&rated, 64, 1000);
		assert_int_equal(estimate_is_firm(&rated), samples >= 20);
		assert_int_equal(estimate_is_firm(&ticks), samples >= 20);
		estimate_add(&rated, 1 << 20, 1000);
		assert_false(estimate_is_firm(&rated));
	}
	for (unsigned bursts = 1; bursts <= BURST_GROUPS; bursts++) {
		struct estimate calls = {};

		for (unsigned i = 0; i < 1000; i++)
			estimate_add_call(&calls, 1, 50, &(struct burst){.group = i % bursts}, 1);
		assert_int_equal(estimate_is_firm(&calls), bursts >= 4);
	}
}

TEST(fewer_than_four_bursts_that_agree_make_no_total_precise)
{
	for (unsigned bursts = 1; bursts <= BURST_GROUPS; bursts++) {
		struct estimate calls = {};
		struct coverage_view view = {};

		for (unsigned i = 0; i < 1000 * bursts; i++) {
			struct burst burst = {.low_ppm = PPM, .high_ppm = PPM, .group = i % bursts};

			view.group_ns[burst.group] = NS_PER_MS;
			estimate_add_call(&calls, 1, 50, &burst, 1);
		}
		struct range total = estimate_total(&calls, &view);

		assert_true(bursts < 4 ? total.high > 2.5 * total.value : total.high < 1.05 * total.value);
	}
}

TEST(one_heavy_burst_makes_no_share_precise)
{
	struct estimate part = {}, whole = {};

	for (unsigned i = 0; i < 600; i++) {
		struct burst burst = {.low_ppm = PPM, .high_ppm = PPM, .group = i % 6};

		estimate_add_call(burst.group == 0 ? &whole : &part, 1, burst.group == 0 ? 1e6 : 10, &burst, 1);
	}
	estimate_merge(&whole, &part);
	assert_true(estimate_share(&part, &whole).high > 0.5);
	assert_false(estimate_is_firm(&whole));
}

TEST(bursts_that_stand_for_more_than_the_sampled_time_are_scaled_to_it)
{
	struct estimate calls = ESTIMATE_EXACT(7);
	struct coverage_view view = {.sampled_ns = NS_PER_SEC, .group_ns = {NS_PER_SEC, 3 * NS_PER_SEC}};

	estimate_add_call(&calls, 1, 100, &(struct burst){.group = 0}, 1);
	estimate_add_call(&calls, 1, 300, &(struct burst){.group = 1}, 1);
	assert_float_equal(estimate_total(&calls, &view).value, 107, 1e-6);
	estimate_settle(&calls, &view);
	assert_int_equal(estimate_value(&calls), 107);
	assert_float_equal(estimate_total(&calls, &view).value, 107, 1e-6);
}

TEST(a_part_without_a_sample_is_not_known_to_be_nothing)
{
	struct estimate part = {}, whole = {};

	estimate_add(&whole, 1, 1000);
	assert_string_equal(range_text(estimate_part(&part, &whole, NULL), format_count).text, "at most 3,840");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_has_no_weight_is_exact),
		cmocka_unit_test(bursts_that_saw_no_call_set_no_upper_bound),
		cmocka_unit_test(independent_samples_hold_the_truth_however_few_they_are),
		cmocka_unit_test(bursts_that_see_one_phase_each_hold_the_truth),
		cmocka_unit_test(an_error_of_the_weights_widens_a_total_and_a_share_between_threads),
		cmocka_unit_test(a_finding_needs_twenty_samples_from_four_bursts_and_no_giant),
		cmocka_unit_test(fewer_than_four_bursts_that_agree_make_no_total_precise),
		cmocka_unit_test(one_heavy_burst_makes_no_share_precise),
		cmocka_unit_test(bursts_that_stand_for_more_than_the_sampled_time_are_scaled_to_it),
		cmocka_unit_test(a_part_without_a_sample_is_not_known_to_be_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
