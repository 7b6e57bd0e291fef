/* What the reports, diff and the exports make of sampled zones. The captures are cut from loads whose truth is known.
 */
#include "proto/events.h"
#include "tests/unit/command.h"
#include "tests/unit/random.h"

#define US(count) ((count)*NS_PER_US)
#define MS(count) ((count)*NS_PER_MS)
#define PID 100
#define READ 0
#define FDATASYNC 75
#define LENGTH_NS MS(5000)
#define PERIOD_NS MS(50)
#define BURST_NS MS(2)
#define WEIGHT (PERIOD_NS / BURST_NS)
#define FRAME 0x9000

/* Stands between a load and its capture, and lets through of one zone only what its bursts would see. */
struct sampler {
	struct synthetic *capture;
	enum zone zone;
	uint64_t seed, period, from_ns, next_ns;
	bool is_in_call;
};

#define PUT(time, ...) put(sampler, (struct entry){.time_ns = (time), .tid = PID, __VA_ARGS__})
#define ADD(time, ...) synthetic_add(capture, &(struct entry){.time_ns = (time), .tid = PID, __VA_ARGS__})

static void plan_burst(struct sampler *sampler)
{
	sampler->next_ns = sampler->period++ * PERIOD_NS + random_below(&sampler->seed, PERIOD_NS - BURST_NS);
}

static void set_state(struct synthetic *capture, uint64_t time_ns, enum zone zone, enum zone_state state)
{
	synthetic_add(capture, ENTRY(time_ns, 0, NAMED(ZONE_STATE, .zone = zone, .state = state)));
}

static struct synthetic *capture_of(uint32_t zones)
{
	struct synthetic *capture = synthetic_new();

	synthetic_zones(capture, zones);
	synthetic_process(capture, 0, PID, "app");
	capture->end_ns = LENGTH_NS;
	return capture;
}

static struct sampler sampler_of(struct synthetic *capture, enum zone zone, uint64_t from_ns, uint64_t seed)
{
	struct sampler sampler = {.capture = capture, .zone = zone, .seed = seed << 32, .period = from_ns / PERIOD_NS};

	set_state(capture, from_ns, zone, ZONE_SAMPLED);
	plan_burst(&sampler);
	return sampler;
}

static void put(struct sampler *sampler, struct entry entry)
{
	const struct event *event = &event_table[entry.type];

	for (; sampler->next_ns <= entry.time_ns; plan_burst(sampler)) {
		sampler->from_ns = sampler->next_ns;
		sampler->is_in_call = false;
		synthetic_add(sampler->capture,
			      ENTRY(sampler->from_ns, 0,
				    NAMED(BURST, .zone = sampler->zone, .length = BURST_NS, .stands_for = PERIOD_NS)));
	}
	if (event->zone == sampler->zone) {
		if (!sampler->from_ns || entry.time_ns >= sampler->from_ns + BURST_NS)
			return;
		entry.flags =
			ENTRY_IN_BURST | (entry.type == EV_SYSCALL_EXIT && !sampler->is_in_call ? ENTRY_UNPAIRED : 0);
		entry.weight = WEIGHT;
		sampler->is_in_call = event->phase == PHASE_BEGIN;
	}
	synthetic_add(sampler->capture, &entry);
}

static json_t *json_of(const struct outcome *outcome)
{
	return json_array_get(json_lines_of(outcome), 0);
}

static json_t *report_of(const char *kind, struct synthetic *capture)
{
	return json_of(TRACECTL("report", kind, synthetic_finish(capture), "--json"));
}

static json_t *row_of(const json_t *report, size_t index)
{
	return json_array_get(json_object_get(report, "rows"), index);
}

static double number(const json_t *object, const char *key)
{
	assert_true(json_is_number(json_object_get(object, key)));
	return json_number_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void assert_estimates(const json_t *object, const char *key, double truth)
{
	_free_ char *name = xasprintf("%s_interval", key);
	const json_t *interval = json_object_get(object, name);

	assert_int_equal(json_array_size(interval), 2);
	assert_float_equal(number(object, key) / truth, 1, 0.1);
	assert_true(json_number_value(json_array_get(interval, 0)) <= truth);
	assert_true(json_number_value(json_array_get(interval, 1)) >= truth);
}

/* Each read runs for 600 us of 700, so most bursts cut two of them. One in four fails. */
static struct synthetic *reads(uint64_t step_ns, uint64_t seed)
{
	struct synthetic *capture = capture_of(ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_SCHED));
	struct sampler *sampler = &(struct sampler){};

	*sampler = sampler_of(capture, ZONE_SYSCALL, 0, seed);
	for (uint64_t at = 0, i = 0; at + step_ns < LENGTH_NS; at += step_ns, i++) {
		PUT(at, ENTRY_OF(SYSCALL_ENTRY, .number = READ));
		PUT(at + step_ns / 7 * 6, ENTRY_OF(SYSCALL_EXIT, .number = READ, .result = i % 4 ? 0 : -EAGAIN));
	}
	synthetic_finish(capture);
	return capture;
}

TEST(a_call_that_a_burst_cuts_is_counted_once)
{
	CAPTURE(capture, reads(US(700), 1));
	const json_t *report = report_of("syscalls", capture), *row = row_of(report, 0);

	assert_estimates(row, "count", LENGTH_NS / 700e3);
	assert_estimates(row, "errors", LENGTH_NS / 700e3 / 4);
	assert_estimates(row, "total_ns", LENGTH_NS * 6.0 / 7);
	assert_int_equal(number(row, "unfinished"), 0);
	assert_int_equal(number(report, "unpaired"), 0);
	assert_int_equal(number(row, "max_ns"), US(600));
	assert_int_equal(number(report, "recorded_ns"), LENGTH_NS);
}

TEST(the_trust_line_and_info_say_what_was_sampled)
{
	CAPTURE(capture, reads(US(700), 1));
	const json_t *info = json_of(TRACECTL("info", capture->path, "--json"));

	assert_string_equal(text(json_object_get(info, "zones"), "syscall"), "sampled");
	assert_float_equal(number(json_object_get(info, "coverage"), "syscall"), 0.04, 1e-6);
	assert_int_equal(number(json_object_get(json_object_get(info, "sampling"), "syscall"), "bursts"), 100);
	assert_int_equal(json_array_size(json_object_get(info, "warnings")), 0);
	assert_holds(output_of(TRACECTL("report", "syscalls", capture->path)), "| syscalls sampled (4.0%)\n");
}

/* The zone is whole, then sampled, then whole again, and each change falls within a call. */
TEST(long_blocked_calls_have_their_exact_time_once)
{
	for (uint64_t seed = 1; seed <= 3; seed++) {
		CAPTURE(capture, capture_of(ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_SCHED)));
		struct sampler *sampler = &(struct sampler){.capture = capture, .next_ns = UINT64_MAX};
		uint64_t calls = 0;

		for (uint64_t at = MS(1); at + MS(21) < LENGTH_NS; at += MS(21), calls++) {
			PUT(at, ENTRY_OF(SYSCALL_ENTRY, .number = FDATASYNC));
			PUT(at, ENTRY_OF(SWITCH_OUT, .state = THREAD_UNINTERRUPTIBLE, .syscall = FDATASYNC));
			if (at <= MS(500) && MS(500) < at + MS(21))
				*sampler = sampler_of(capture, ZONE_SYSCALL, MS(500), seed);
			if (calls == 200) {
				set_state(capture, at, ZONE_SYSCALL, ZONE_ON);
				*sampler = (struct sampler){.capture = capture, .next_ns = UINT64_MAX};
			}
			PUT(at + MS(19), ENTRY_OF(WAKEUP, .context = WAKE_TIMER));
			PUT(at + MS(20), ENTRY_OF(SWITCH_IN));
			PUT(at + MS(20), ENTRY_OF(SYSCALL_EXIT, .number = FDATASYNC));
		}
		const json_t *row = row_of(report_of("syscalls", capture), 0);

		assert_int_equal(number(row, "total_ns"), calls * MS(20));
		assert_int_equal(number(row, "blocked_ns"), calls * MS(19));
		assert_int_equal(number(row, "runnable_ns"), calls * MS(1));
		assert_int_equal(number(row, "unfinished"), 0);
	}
}

/* Of four allocations, three are small. None is kept. */
static void allocate_in_bursts(struct synthetic *capture, uint64_t from_ns, uint64_t to_ns)
{
	uint32_t small = synthetic_stack(capture, "parse<main"), large = synthetic_stack(capture, "reply<main");
	struct sampler *sampler = &(struct sampler){};

	*sampler = sampler_of(capture, ZONE_HEAP, from_ns, 1);
	for (uint64_t at = from_ns, i = 0; at < to_ns; at += US(100), i++) {
		if (i % 4)
			PUT(at, ENTRY_OF(BEFORE_MALLOC, .size = 100), .stack = small);
		else
			PUT(at, ENTRY_OF(BEFORE_CALLOC, .count = 7, .size = 100), .stack = large);
		PUT(at + 1, ENTRY_OF(BEFORE_FREE, .pointer = 0x1000));
		PUT(at + 1, ENTRY_OF(AFTER_FREE, .pointer = 0x1000));
	}
}

static void keep_blocks(struct synthetic *capture, uint64_t from_ns, uint64_t to_ns)
{
	for (uint64_t at = from_ns; at < to_ns; at += MS(10))
		ADD(at, ENTRY_OF(AFTER_MALLOC, .size = 1000, .result = 0x1000 + at),
		    .stack = synthetic_stack(capture, "keep<main"));
}

TEST(a_sampled_heap_has_rates_and_shares_but_no_live_blocks)
{
	CAPTURE(capture, capture_of(ZONE_BIT(ZONE_HEAP)));

	allocate_in_bursts(capture, 0, LENGTH_NS);
	const json_t *report = report_of("heap", capture);

	assert_estimates(report, "per_second_count", 10000);
	assert_estimates(report, "per_second_bytes", 2500000);
	assert_estimates(row_of(report, 0), "bytes_share", 0.7);
	assert_estimates(row_of(report, 1), "count_share", 0.75);
	assert_true(json_is_null(json_object_get(report, "live_bytes")));
	assert_true(json_is_false(json_object_get(report, "exact")));
	assert_int_equal(json_array_size(json_object_get(report, "double_frees")), 0);
	assert_holds(text(report, "finding"), "of the bytes are allocated in reply < main.");
	assert_holds(output_of(TRACECTL("report", "heap", capture->path)), "cannot be told from bursts");
}

TEST(a_block_whose_free_could_not_be_seen_is_no_leak)
{
	for (int is_shed = 0; is_shed <= 1; is_shed++) {
		CAPTURE(capture, capture_of(ZONE_BIT(ZONE_HEAP)));

		keep_blocks(capture, 0, MS(4000));
		if (is_shed)
			set_state(capture, MS(4000), ZONE_HEAP, ZONE_SHED);
		else
			allocate_in_bursts(capture, MS(4000), MS(4500));
		set_state(capture, MS(4500), ZONE_HEAP, ZONE_ON);
		keep_blocks(capture, MS(4900), MS(5000));
		const json_t *report = report_of("heap", capture);

		assert_true(json_is_false(json_object_get(report, "stands_out")));
		assert_int_equal(number(report, "live_bytes"), 10 * 1000);
		assert_int_equal(number(report, "unwatched_bytes"), 400 * 1000);
	}
}

TEST(growth_after_the_sampling_has_ended_is_found)
{
	CAPTURE(capture, capture_of(ZONE_BIT(ZONE_HEAP)));

	allocate_in_bursts(capture, 0, MS(1000));
	set_state(capture, MS(1000), ZONE_HEAP, ZONE_ON);
	keep_blocks(capture, MS(1000), LENGTH_NS);
	assert_holds(output_of(TRACECTL("report", "heap", synthetic_finish(capture))),
		     "keeps growing in keep < main: 400 KB");
	assert_holds(output_of(TRACECTL("report", "heap", capture->path)), "cover only the 4.0 s of 5.0 s");
}

static struct synthetic *rated_blocks(uint64_t count)
{
	struct synthetic *capture = capture_of(ZONE_BIT(ZONE_HEAP));

	ADD(0, ENTRY_OF(SETTINGS, .level = LEVEL_TIMESTAMPS, .rate = 1000));
	for (uint64_t i = 0; i < count; i++)
		keep_blocks(capture, i * MS(100), i * MS(100) + 1);
	synthetic_finish(capture);
	return capture;
}

TEST(a_handful_of_samples_names_no_stack)
{
	CAPTURE(none, rated_blocks(0));

	for (uint64_t count = 3; count <= 27; count += 8) {
		CAPTURE(capture, rated_blocks(count));

		assert_int_equal(json_is_true(json_object_get(report_of("heap", capture), "stands_out")), count >= 20);
		assert_holds(output_of(TRACECTL("diff", "heap", none->path, capture->path)),
			     count >= 20 ? "The largest change is in keep"
					 : "No change is larger than the error of sampling.");
	}
}

TEST(diff_tells_a_change_from_the_error_of_sampling)
{
	CAPTURE(before, reads(US(700), 1));
	CAPTURE(same, reads(US(700), 2));
	CAPTURE(faster, reads(US(350), 3));

	assert_holds(output_of(TRACECTL("diff", "syscalls", before->path, same->path)),
		     "No change is larger than the error of sampling.");
	assert_holds(output_of(TRACECTL("diff", "syscalls", before->path, faster->path)),
		     "The largest change is in read: CALLS");
}

/* outer runs for 600 us of 700, and 400 of those in inner. */
TEST(functions_that_bursts_cut_keep_their_count_and_self_time)
{
	CAPTURE(capture, capture_of(ZONE_BIT(ZONE_FUNCTION)));
	struct sampler *sampler = &(struct sampler){};
	uint32_t outer = synthetic_location(capture, "outer"), inner = synthetic_location(capture, "inner");

	*sampler = sampler_of(capture, ZONE_FUNCTION, 0, 1);
	for (uint64_t at = 0; at + US(700) < LENGTH_NS; at += US(700)) {
		PUT(at, ENTRY_OF(FUNCTION_ENTRY, .frame = FRAME), .location = outer);
		PUT(at + US(100), ENTRY_OF(FUNCTION_ENTRY, .frame = FRAME - 64), .location = inner);
		PUT(at + US(500), ENTRY_OF(FUNCTION_EXIT, .frame = FRAME - 64), .location = inner);
		PUT(at + US(600), ENTRY_OF(FUNCTION_EXIT, .frame = FRAME), .location = outer);
	}
	const json_t *report = report_of("functions", capture);

	assert_string_equal(text(row_of(report, 0), "name"), "inner");
	for (size_t i = 0; i < 2; i++) {
		assert_estimates(row_of(report, i), "count", LENGTH_NS / 700e3);
		assert_estimates(row_of(report, i), "self_ns", LENGTH_NS / 7.0 * (i == 0 ? 4 : 2));
	}
	assert_null(strstr(output_of(TRACECTL("report", "functions", capture->path)), "not seen to return"));
}

/* No unlock is in the capture, so holds, if they were made, would nest in both orders. */
TEST(lock_calls_in_bursts_are_counted_and_give_no_holds_or_orders)
{
	CAPTURE(capture, capture_of(ZONE_BIT(ZONE_PTHREAD) | ZONE_BIT(ZONE_LOCKWAIT)));
	struct sampler *sampler = &(struct sampler){};

	*sampler = sampler_of(capture, ZONE_PTHREAD, 0, 1);
	for (uint64_t at = 0, i = 0; at < LENGTH_NS; at += US(100), i++) {
		uint64_t mutex = i % 4 ? 0x1000 : 0x2000;

		PUT(at, ENTRY_OF(BEFORE_PTHREAD_MUTEX_LOCK, .mutex = mutex));
		PUT(at + 1, ENTRY_OF(AFTER_PTHREAD_MUTEX_LOCK, .mutex = mutex));
	}
	const json_t *report = report_of("locks", capture);

	assert_estimates(report, "call_count", 50000);
	assert_estimates(row_of(report, 0), "call_count", 37500);
	assert_string_equal(text(row_of(report, 0), "kind"), "mutex");
	assert_null(json_object_get(row_of(report, 0), "hold_count"));
	assert_null(row_of(report_of("deadlock", capture), 0));
	assert_holds(output_of(TRACECTL("report", "deadlock", capture->path)), "Not checked: lock orders");
}

TEST(exports_carry_the_weights_and_say_so)
{
	CAPTURE(capture, capture_of(ZONE_BIT(ZONE_HEAP)));
	_free_ char *maple = xasprintf("%s/maple", capture->scratch), *ctf = xasprintf("%s/ctf", capture->scratch);

	allocate_in_bursts(capture, 0, LENGTH_NS);
	const char *path = synthetic_finish(capture);

	assert_holds(output_of(TRACECTL("export", "folded", path, "-o", "-", "--profile", "alloc")),
		     "[estimated from samples];app;main;reply 8750000\n");
	assert_refusal(TRACECTL("export", "folded", path, "-o", "-", "--profile", "heap"), 1,
		       "bursts cannot tell which blocks are live");
	assert_holds(output_of(TRACECTL("export", "csv", path, "-o", "-")), "in-burst,\"parse < main\",25\n");
	assert_holds(output_of(TRACECTL("export", "html", path, "-o", "-")), "estimated from samples");
	assert_holds(output_of(TRACECTL("dump", path)), "[in-burst] weight=25 at parse");
	assert_holds(output_of(TRACECTL("dump", path, "--json")), "\"weight\":25");
	assert_holds(TRACECTL("export", "maple", path, "-o", maple)->err, "the heap zone was sampled, in 100 bursts");
	output_of(TRACECTL("export", "ctf", path, "-o", ctf));
	assert_holds(output_of(RUN("grep", "-rh", "-e", "entry_weight", "-e", "was sampled", ctf)), "entry_weight");
}

TEST(a_zone_that_is_shed_again_and_again_is_summed_up)
{
	CAPTURE(capture, capture_of(ZONE_BIT(ZONE_HEAP)));

	for (uint64_t at = 0; at < LENGTH_NS; at += MS(100)) {
		set_state(capture, at + MS(10), ZONE_HEAP, ZONE_SHED);
		set_state(capture, at + MS(100), ZONE_HEAP, ZONE_ON);
	}
	const struct trace_summary *summary = read_to_end(synthetic_read(capture));

	assert_int_equal(summary->warnings.count, 3);
	assert_warning(summary, "zone heap was shed 50 times, and recorded for 0.500 s of 5.000 s");
}

TEST(a_sampled_time_without_a_burst_has_no_answer)
{
	CAPTURE(capture, capture_of(ZONE_BIT(ZONE_SYSCALL)));

	set_state(capture, 0, ZONE_SYSCALL, ZONE_SAMPLED);
	assert_holds(TRACECTL("report", "syscalls", synthetic_finish(capture))->out, "was sampled, and had no burst");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_call_that_a_burst_cuts_is_counted_once),
		cmocka_unit_test(the_trust_line_and_info_say_what_was_sampled),
		cmocka_unit_test(long_blocked_calls_have_their_exact_time_once),
		cmocka_unit_test(a_sampled_heap_has_rates_and_shares_but_no_live_blocks),
		cmocka_unit_test(a_block_whose_free_could_not_be_seen_is_no_leak),
		cmocka_unit_test(growth_after_the_sampling_has_ended_is_found),
		cmocka_unit_test(a_handful_of_samples_names_no_stack),
		cmocka_unit_test(diff_tells_a_change_from_the_error_of_sampling),
		cmocka_unit_test(functions_that_bursts_cut_keep_their_count_and_self_time),
		cmocka_unit_test(lock_calls_in_bursts_are_counted_and_give_no_holds_or_orders),
		cmocka_unit_test(exports_carry_the_weights_and_say_so),
		cmocka_unit_test(a_zone_that_is_shed_again_and_again_is_summed_up),
		cmocka_unit_test(a_sampled_time_without_a_burst_has_no_answer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
