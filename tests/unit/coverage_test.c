/* The coverage timeline, fed entries directly. */
#include "lib/trace/coverage.h"

#include "lib/base/map.h"
#include "tests/harness/synthetic.h"

#define END_NS 200
#define PID 100
#define COVERAGE _cleanup_(coverage_freep) struct coverage *coverage = coverage_new()
#define ADD(time, ...) coverage_add(coverage, &(struct entry){.time_ns = (time), ENTRY_OF(__VA_ARGS__)}, false)

/* The truth is a weight for each nanosecond, 0 where the heap zone did not record. */
static void play_randomly(struct coverage *coverage, uint64_t seed, uint32_t weights[END_NS], bool lossy[END_NS])
{
	uint64_t state = ZONE_ON, level = LEVEL_TIMESTAMPS, rate = 1;

	ADD(0, ZONE_STATE, .zone = ZONE_HEAP, .state = state);
	ADD(0, SYNC_PROCESS, .pid = PID);
	ADD(0, SYNC_END);
	for (uint64_t now = 0; now < END_NS; now++) {
		uint64_t random = hash_mix(seed, now), value = random >> 16, since = now - MIN(now, value % 9);

		switch (random % 32) {
		case 0:
		case 1:
			state = value % 8 > ZONE_UNAVAILABLE ? ZONE_ON : value % 8;
			ADD(now, ZONE_STATE, .zone = ZONE_HEAP, .state = state);
			break;
		case 2:
			level = value % 3;
			rate = 1 + value / 3 % 3;
			ADD(now, SETTINGS, .level = level, .rate = rate);
			break;
		case 3:
			ADD(now, COVERAGE_GAP, .zone = ZONE_HEAP, .pid = PID, .since = since, .whole = 1);
			memset(weights + since, 0, (now - since) * sizeof(*weights));
			break;
		case 4:
			ADD(since, DATA_LOSS, .count = 1, .until = now);
			memset(lossy + since, true, now - since);
			break;
		case 5:
			ADD(now, COVERAGE_GAP, .zone = ZONE_PTHREAD, .pid = PID, .since = since, .whole = 1);
			break;
		case 6:
			ADD(now, COVERAGE_GAP, .zone = ZONE_HEAP, .pid = PID, .since = since, .whole = 0);
			break;
		default:
			break;
		}
		weights[now] = state == ZONE_ON && level != LEVEL_OFF ? rate : 0;
	}
	coverage_finish(coverage, 0, END_NS, false);
}

static void every_window_has_its_recorded_time(void **state)
{
	for (uint64_t seed = 1; seed <= 20; seed++) {
		COVERAGE;
		uint32_t weights[END_NS];
		bool lossy[END_NS] = {0};

		play_randomly(coverage, seed, weights, lossy);
		for (uint64_t from = 0; from < END_NS; from++) {
			uint64_t recorded_ns = 0, lossy_ns = 0, max_weight = 1;

			for (uint64_t to = from + 1; to <= END_NS; to++) {
				struct coverage_view view = coverage_view(coverage, ZONE_HEAP, from, to, 0);

				recorded_ns += weights[to - 1] > 0;
				lossy_ns += lossy[to - 1];
				max_weight = MAX(max_weight, weights[to - 1]);
				assert_int_equal(view.recorded_ns, recorded_ns);
				assert_int_equal(view.lossy_ns, lossy_ns);
				assert_int_equal(view.is_recorded, recorded_ns > 0);
				assert_true(view.max_weight >= max_weight);
			}
		}
	}
}

static void a_gap_takes_time_only_from_its_process(void **state)
{
	COVERAGE;

	ADD(0, ZONE_STATE, .zone = ZONE_HEAP, .state = ZONE_ON);
	ADD(0, SYNC_PROCESS, .pid = PID);
	ADD(50, PROGRAM_START, .pid = PID + 1);
	ADD(80, COVERAGE_GAP, .zone = ZONE_HEAP, .pid = PID + 1, .since = 50, .whole = 1);
	coverage_finish(coverage, 0, END_NS, false);
	struct coverage_view all = coverage_view(coverage, ZONE_HEAP, 0, END_NS, 0);
	struct coverage_view parent = coverage_view(coverage, ZONE_HEAP, 0, END_NS, PID);
	struct coverage_view child = coverage_view(coverage, ZONE_HEAP, 0, END_NS, PID + 1);

	assert_true(all.recorded_ns == END_NS && all.has_gaps);
	assert_true(coverage_is_whole(&parent));
	assert_int_equal(child.recorded_ns, END_NS - 30);
	assert_int_equal(child.missing, HOLE_GAP);
}

static void a_snapshot_counts_its_own_span_without_what_was_not_saved(void **state)
{
	COVERAGE;

	ADD(1010, ZONE_STATE, .zone = ZONE_HEAP, .state = ZONE_ON);
	ADD(1100, SYNC_END);
	coverage_add(coverage, &(struct entry){.time_ns = 1300, ENTRY_OF(SYNC_END)}, true);
	assert_true(coverage_interrupts(coverage, ZONE_HEAP));
	ADD(1400, SYNC_END);
	assert_false(coverage_interrupts(coverage, ZONE_HEAP));
	ADD(1450, DATA_LOSS, .count = 9, .cause = LOSS_DISK_STALL, .until = 1450);
	ADD(1900, SYNC_END);
	coverage_finish(coverage, 1000, 2000, true);
	struct coverage_view view = coverage_view(coverage, ZONE_HEAP, 0, UINT64_MAX, 0);

	assert_int_equal(view.window_ns, 1000);
	assert_int_equal(view.recorded_ns, 1000 - 200 - 50 - 100);
}

static void a_zone_includes_one_that_stops_with_it_but_not_one_that_goes_on(void **state)
{
	COVERAGE;

	ADD(0, ZONE_STATE, .zone = ZONE_SCHED, .state = ZONE_ON);
	ADD(0, ZONE_STATE, .zone = ZONE_SYSCALL, .state = ZONE_ON);
	ADD(0, ZONE_STATE, .zone = ZONE_HEAP, .state = ZONE_ON);
	ADD(NS_PER_SEC, ZONE_STATE, .zone = ZONE_SCHED, .state = ZONE_OFF);
	ADD(NS_PER_SEC + 2000, ZONE_STATE, .zone = ZONE_SYSCALL, .state = ZONE_OFF);
	coverage_finish(coverage, 0, 3 * NS_PER_SEC, false);
	assert_true(coverage_includes(coverage, ZONE_SCHED, ZONE_SYSCALL, 0, 3 * NS_PER_SEC));
	assert_false(coverage_includes(coverage, ZONE_SCHED, ZONE_HEAP, 0, 3 * NS_PER_SEC));
	assert_true(coverage_includes(coverage, ZONE_SCHED, ZONE_HEAP, 0, NS_PER_SEC));
}

static void more_bursts_than_are_kept_keep_their_sum(void **state)
{
	const uint64_t bursts = 5 * COVERAGE_ITEMS_MAX;
	COVERAGE;

	for (uint64_t i = 0; i < bursts; i++) {
		ADD(100 * i, ZONE_STATE, .zone = ZONE_HEAP, .state = ZONE_ON);
		ADD(100 * i + 4, ZONE_STATE, .zone = ZONE_HEAP, .state = ZONE_SHED);
		ADD(100 * i + 5, DATA_LOSS, .count = 1, .until = 100 * i + 6);
	}
	coverage_finish(coverage, 0, 100 * bursts, false);
	assert_int_equal(coverage_view(coverage, ZONE_HEAP, 0, UINT64_MAX, 0).recorded_ns, 4 * bursts);
	assert_in_range(coverage_view(coverage, ZONE_HEAP, 0, 50 * bursts, 0).recorded_ns, 2 * bursts * 99 / 100,
			2 * bursts * 101 / 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_window_has_its_recorded_time),
		cmocka_unit_test(a_gap_takes_time_only_from_its_process),
		cmocka_unit_test(a_snapshot_counts_its_own_span_without_what_was_not_saved),
		cmocka_unit_test(a_zone_includes_one_that_stops_with_it_but_not_one_that_goes_on),
		cmocka_unit_test(more_bursts_than_are_kept_keep_their_sum),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
