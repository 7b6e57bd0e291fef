/* When the poller looks at the layout of a process's memory, and what that may cost. */
#include "daemon/worker/counters/looks.h"

#include "tests/harness/synthetic.h"

#define ROUND_NS (250 * NS_PER_MS)

struct outcome {
	uint64_t looks, whole_looks, cost_ns;
};

/* Each process grows at that rate, and a whole look at it takes `need_ns`. */
static struct outcome watch_under(uint32_t limit_ppm, size_t processes, uint64_t seconds, uint64_t bytes_a_round,
				  uint64_t need_ns)
{
	_free_ struct look_state *states = xcalloc(processes, sizeof(*states));
	struct look_allowance allowance = {0};
	struct outcome outcome = {0};

	for (uint64_t round = 0; round <= seconds * 4; round++) {
		looks_begin_round(&allowance, 1000 * NS_PER_SEC + round * ROUND_NS, limit_ppm, round == seconds * 4);
		for (struct look_state *process = states; process < states + processes; process++) {
			looks_see(process, MIB + round * bytes_a_round);
			uint64_t limit_ns = looks_limit_ns(&allowance, process);

			if (limit_ns == 0)
				continue;
			looks_charge(&allowance, process, limit_ns, MIN(limit_ns, need_ns));
			outcome.looks++;
			outcome.whole_looks += need_ns < limit_ns;
			outcome.cost_ns += MIN(limit_ns, need_ns);
		}
	}
	return outcome;
}

#define watch(...) watch_under(20000, __VA_ARGS__)

static void a_level_process_gets_one_brief_look(void **state)
{
	for (uint64_t need_ns = 100 * NS_PER_US; need_ns < NS_PER_SEC; need_ns *= 2) {
		assert_int_equal(watch(1, 600, 0, need_ns).looks, 1);
		assert_in_range(watch(1, 600, 0, need_ns).cost_ns, 1, 4 * NS_PER_MS);
		assert_in_range(watch(500, 600, 0, need_ns).cost_ns, 1, 12 * NS_PER_MS);
	}
}

static void a_growing_process_gets_two_whole_looks_within_the_allowance(void **state)
{
	for (uint64_t need_ms = 1; need_ms < 100; need_ms++) {
		if (need_ms < 30)
			assert_in_range(watch(1, 5, MIB, need_ms * NS_PER_MS).whole_looks, 2, 7);
		assert_in_range(watch(1, 5, MIB, need_ms * NS_PER_MS).cost_ns, 1, 80 * NS_PER_MS);
		assert_in_range(watch(50, 600, MIB, need_ms * NS_PER_MS).cost_ns, 1, 1600 * NS_PER_MS);
	}
}

static void the_allowance_follows_a_lower_limit(void **state)
{
	uint64_t usual_ns = watch(50, 600, MIB, 20 * NS_PER_MS).cost_ns;

	assert_int_equal(watch_under(0, 50, 600, MIB, 20 * NS_PER_MS).cost_ns, usual_ns);
	assert_int_equal(watch_under(100000, 50, 600, MIB, 20 * NS_PER_MS).cost_ns, usual_ns);
	for (uint32_t ppm = 1000; ppm <= 20000; ppm += 1000) {
		uint64_t in_a_second_ns = ppm * NS_PER_US;

		assert_in_range(watch_under(ppm, 50, 600, MIB, 20 * NS_PER_MS).cost_ns, 600 * in_a_second_ns / 9,
				600 * in_a_second_ns / 7);
		assert_in_range(watch_under(ppm, 1, 5, MIB, NS_PER_SEC).cost_ns, 1, 4 * in_a_second_ns);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_level_process_gets_one_brief_look),
		cmocka_unit_test(a_growing_process_gets_two_whole_looks_within_the_allowance),
		cmocka_unit_test(the_allowance_follows_a_lower_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
