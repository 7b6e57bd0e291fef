/* The rules for goroutines, each from harmless to harmful, on captures that are made by hand. */
#include "tests/harness/answers.h"
#include "tests/harness/synthetic.h"

#define PID 100
#define PERIOD_NS (100 * NS_PER_MS)
#define MUTEX 0x5000

static struct synthetic *capture;
static uint64_t now_ns;

static void begin(void)
{
	capture = at_test_end((void (*)(void *))synthetic_free, synthetic_new());
	now_ns = 0;
	synthetic_zones(capture, ZONE_BIT(ZONE_LOCKWAIT));
	synthetic_process(capture, 0, PID, "app");
}

static void snapshot(void)
{
	now_ns += PERIOD_NS;
	synthetic_add(capture, ENTRY(now_ns, 0, NAMED(GOROUTINE_SNAPSHOT, .pid = PID, .stands_for = PERIOD_NS)));
}

static void add(const char *function, const char *state, struct args_of_GOROUTINES args)
{
	uint32_t stack = synthetic_stack(capture, fmt("runtime.gopark<%s<runtime.goexit", function));
	struct entry entry = *ENTRY(now_ns, 0, NAMED(GOROUTINES, .pid = PID), TEXT(state), .stack = stack);

	args.pid = PID;
	args.seen = args.seen ?: args.count;
	entry.as.GOROUTINES = args;
	if (args.count > 0)
		synthetic_add(capture, &entry);
}
#define ADD(function, state, ...) add(function, state, (struct args_of_GOROUTINES){__VA_ARGS__})

/* The only finding, or NULL. */
static json_t *finding(void)
{
	json_t *summary = tracectl_json("report", "summary", synthetic_finish(capture));

	assert_in_range(row_count(summary), 0, 1);
	return json_find(summary, "rows.0");
}

static void waiters_must_be_there_often(void **state)
{
	/* So many waiters, in so many of 40 snapshots. */
	static const struct {
		unsigned waiters, snapshots;
		bool is_found;
	} cases[] = {{1, 0, false},   {1, 15, false},  {1, 17, true}, {1, 40, true},
		     {500, 1, false}, {500, 7, false}, {500, 9, true}};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		begin();
		for (unsigned k = 0; k < 40; k++) {
			unsigned waiters = k < cases[i].snapshots ? cases[i].waiters : 0;

			snapshot();
			ADD("main.lookup", "sync.Mutex.Lock", .count = waiters, .mutex = MUTEX);
			ADD("main.lookup", "select", .count = 1000 - waiters);
			ADD("main.refresh", "IO wait", .count = 1, .holds = waiters ? MUTEX : 0);
		}
		json_t *row = finding();

		check(!row == !cases[i].is_found, "case %zu is judged wrongly", i);
		if (!row)
			continue;
		assert_string_equal(json_text_at(row, "cause"), "lock");
		assert_string_equal(json_text_at(row, "function"), "main.lookup");
		assert_string_equal(json_text_at(row, "other_end.doing"), "waiting (IO wait) in main.refresh");
	}
}

static void mutexes_of_one_place_are_one_finding(void **state)
{
	begin();
	for (unsigned k = 0; k < 40; k++) {
		snapshot();
		ADD("main.shard", "sync.Mutex.Lock", .count = 2, .mutex = MUTEX + 64 * (k % 20));
	}
	json_t *row = finding();

	assert_contains(json_text_at(row, "finding"), "20 mutexes in one place");
	assert_true(json_is_null(json_at(row, "other_end")));
}

enum shape {
	LEVEL,
	LEAK,
	SLOW_LEAK,
	TRICKLE,
	WARM_UP,
	WAVES,
	MOVING,
	FEW_READ,
	SHAPE_COUNT
};

static unsigned count_at(enum shape shape, unsigned step)
{
	switch (shape) {
	case LEVEL:
		return 5000;
	case SLOW_LEAK:
		return 1 + step / 4;
	case TRICKLE:
		return 1 + step / 10;
	case WARM_UP:
		return 100 * MIN(step + 1, 10);
	case WAVES:
		return 100 * (1 + step % 10);
	case FEW_READ:
		return 512 * (1 + step / 10);
	default:
		return 100 * (step + 1);
	}
}

static void only_a_steady_rise_is_a_pile_up(void **state)
{
	for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
		begin();
		for (unsigned k = 0; k < 50; k++) {
			unsigned count = count_at(shape, k);

			snapshot();
			ADD("main.await", "chan receive", .count = count, .seen = shape == FEW_READ ? count / 512 : 0);
			ADD("main.pool", "chan receive", .count = 6000 - (shape == MOVING ? count : 0));
		}
		json_t *row = finding();

		check(!row == (shape != LEAK && shape != SLOW_LEAK), "shape %d is judged wrongly", shape);
		if (row)
			assert_string_equal(json_text_at(row, "function"), "main.await");
	}
}

/* Its counts are thinned out as they come. */
static void long_capture_keeps_its_rate(void **state)
{
	begin();
	for (unsigned k = 0; k < 3001; k++) {
		snapshot();
		ADD("main.await", "chan send", .count = k);
	}
	json_t *row = json_at(tracectl_json("report", "goroutines", synthetic_finish(capture)), "rows.0");

	assert_int_equal(json_int_at(row, "first"), 0);
	assert_int_equal(json_int_at(row, "last"), 3000);
	assert_float_equal(json_number_value(json_at(row, "mean")), 1500, 0.01);
	assert_float_equal(json_number_value(json_at(row, "per_second")), 10, 0.1);
}

LIVE_MAIN(LIVE_TEST(waiters_must_be_there_often), LIVE_TEST(mutexes_of_one_place_are_one_finding),
	  LIVE_TEST(only_a_steady_rise_is_a_pile_up), LIVE_TEST(long_capture_keeps_its_rate))
