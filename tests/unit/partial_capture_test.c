/* What the reports, diff and the exports say of a steady load whose zones recorded only part of the capture. */
#include "tests/unit/command.h"

#define MS(count) ((count)*NS_PER_MS)
#define PID 100
#define MUTEX 0x5000
#define READ 0
#define LENGTH_MS 3000
#define RECORDED_MS 400
#define ZONES                                                                                               \
	(ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT) | ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_PROFILE) | \
	 ZONE_BIT(ZONE_HEAP) | ZONE_BIT(ZONE_FUNCTION))
#define ADD(time, ...) \
	synthetic_add(capture, &(struct entry){.time_ns = (time), .tid = PID, .stack = stack, ENTRY_OF(__VA_ARGS__)})

enum ending {
	NEVER,
	TURNED_OFF,
	SHED,
	PAUSED,
	ENDING_COUNT,
};

static void stop_recording(struct synthetic *capture, enum ending ending)
{
	const uint32_t stack = 0;

	if (ending == PAUSED)
		ADD(MS(RECORDED_MS), SETTINGS, .level = LEVEL_OFF, .rate = 1);
	for (enum zone zone = 0; zone < ZONE_COUNT && (ending == TURNED_OFF || ending == SHED); zone++)
		if (ZONES & ZONE_BIT(zone))
			ADD(MS(RECORDED_MS), ZONE_STATE, .zone = zone, .state = ending == SHED ? ZONE_SHED : ZONE_OFF);
}

/* In each 25 ms the thread runs for 21 and waits for a lock for 4. */
static struct synthetic *steady_load(enum ending ending)
{
	struct synthetic *capture = synthetic_new();
	const uint32_t stack = synthetic_stack(capture, "work<main");

	synthetic_zones(capture, ZONES);
	synthetic_process(capture, 0, PID, "app");
	for (uint64_t ms = 0; ms < (ending == NEVER ? LENGTH_MS : RECORDED_MS); ms += 25) {
		ADD(MS(ms + 1), SYSCALL_ENTRY, .number = READ);
		ADD(MS(ms + 2), SYSCALL_EXIT, .number = READ);
		ADD(MS(ms + 3), AFTER_MALLOC, .size = 100, .result = 0x1000 + ms);
		ADD(MS(ms + 4), CPU_SAMPLE, .period = MS(21));
		ADD(MS(ms + 5), FUNCTION_ENTRY, .frame = 0x9000);
		ADD(MS(ms + 6), FUNCTION_EXIT, .frame = 0x9000);
		ADD(MS(ms + 10), SWITCH_OUT, .state = THREAD_SLEEPING);
		ADD(MS(ms + 10), LOCK_WAIT_BEGIN, .object = MUTEX, .kind = LOCK_MUTEX);
		ADD(MS(ms + 14), WAKEUP, .context = WAKE_TIMER);
		ADD(MS(ms + 14), SWITCH_IN);
		ADD(MS(ms + 14), LOCK_WAIT_END, .object = MUTEX);
	}
	stop_recording(capture, ending);
	capture->end_ns = MS(LENGTH_MS);
	synthetic_finish(capture);
	return capture;
}

static json_t *json_of(const struct outcome *outcome)
{
	return json_array_get(json_lines_of(outcome), 0);
}

static void assert_lacks(const char *text, const char *part)
{
	if (strstr(text, part))
		fail_msg("\"%s\" is in:\n%s", part, text);
}

TEST(diff_of_one_steady_load_finds_no_change)
{
	static const char *const kinds[] = {"syscalls", "locks", "heap"};
	CAPTURE(whole, steady_load(NEVER));

	for (enum ending ending = TURNED_OFF; ending < ENDING_COUNT; ending++) {
		CAPTURE(part, steady_load(ending));

		for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
			assert_holds(
				output_of(TRACECTL("diff", kinds[i], whole->path, part->path)),
				"\nNothing changed. The rates after are from the 400 ms of 3.0 s that were recorded");
		json_t *diff = json_of(TRACECTL("diff", "heap", part->path, whole->path, "--json"));

		assert_int_equal(json_array_size(json_object_get(diff, "rows")), 0);
		assert_int_equal(json_integer_value(json_object_get(diff, "recorded_before_ns")), MS(RECORDED_MS));
		assert_holds(json_string_value(json_object_get(diff, "finding")), "LIVE cannot be scaled");
	}
}

static struct synthetic *allocations_in_many_places(uint64_t size)
{
	struct synthetic *capture = synthetic_new();

	synthetic_zones(capture, ZONES);
	synthetic_process(capture, 0, PID, "app");
	for (uint64_t i = 0; i < 50; i++) {
		_free_ char *frames = xasprintf("work%d<main", (int)i);
		const uint32_t stack = synthetic_stack(capture, frames);

		ADD(MS(i + 1), AFTER_MALLOC, .size = size, .result = 0x10000 * (i + 1));
	}
	capture->end_ns = MS(LENGTH_MS);
	synthetic_finish(capture);
	return capture;
}

TEST(growth_that_is_spread_over_many_rows_is_a_change)
{
	CAPTURE(before, allocations_in_many_places(1000));
	CAPTURE(alike, allocations_in_many_places(1020));
	CAPTURE(doubled, allocations_in_many_places(2000));

	assert_holds(output_of(TRACECTL("diff", "heap", before->path, alike->path)), "No change");
	assert_lacks(output_of(TRACECTL("diff", "heap", before->path, doubled->path)), "No change");
	assert_lacks(output_of(TRACECTL("diff", "heap", doubled->path, before->path)), "No change");
}

TEST(a_child_that_was_never_probed_has_no_answer)
{
	CAPTURE(capture, synthetic_new());
	const uint32_t stack = 0;

	synthetic_zones(capture, ZONES);
	synthetic_process(capture, 0, PID, "app");
	synthetic_process(capture, MS(100), PID + 1, "child");
	synthetic_add(capture, ENTRY(MS(102), PID + 1, NAMED(THREAD_EXIT)));
	ADD(MS(103), COVERAGE_GAP, .zone = ZONE_HEAP, .pid = PID + 1, .since = MS(100), .whole = 1);
	capture->end_ns = MS(LENGTH_MS);
	synthetic_finish(capture);
	assert_holds(TRACECTL("report", "heap", capture->path, "--pid", "101")->out,
		     "this time was not recorded, because the heap zone was not attached");
}

TEST(shares_of_a_thread_are_of_the_recorded_time)
{
	for (enum ending ending = TURNED_OFF; ending < ENDING_COUNT; ending++) {
		CAPTURE(part, steady_load(ending));
		json_t *rows = json_object_get(json_of(TRACECTL("report", "threads", part->path, "--json")), "rows");

		assert_int_equal(json_integer_value(json_object_get(json_array_get(rows, 0), "recorded_ns")),
				 MS(RECORDED_MS));
		assert_int_equal(json_integer_value(json_object_get(json_array_get(rows, 0), "lifetime_ns")),
				 MS(LENGTH_MS));
		assert_holds(output_of(TRACECTL("report", "threads", part->path)), "running for 84% of the 400 ms");
		assert_holds(output_of(TRACECTL("report", "critical-path", part->path, "--tid", "100")),
			     "84% of the 400 ms of app/100 went to itself, running");
	}
}

TEST(each_total_says_what_it_covers)
{
	static const char *const kinds[] = {"locks", "heap", "threads", "syscalls", "cpu", "functions"};
	CAPTURE(whole, steady_load(NEVER));
	CAPTURE(part, steady_load(SHED));
	json_t *summary = json_of(TRACECTL("report", "summary", part->path, "--json"));
	json_t *shares = json_object_get(json_object_get(summary, "capture"), "coverage");

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		assert_holds(json_string_value(json_object_get(json_object_get(summary, "facts"), kinds[i])),
			     ", in the 400 ms of 3.0 s that were recorded");
	assert_float_equal(json_number_value(json_object_get(shares, "heap")), 400.0 / 3000, 1e-4);
	assert_float_equal(json_number_value(json_object_get(shares, "process")), 1, 0);
	assert_lacks(output_of(TRACECTL("report", "summary", whole->path)), "recorded");
	assert_lacks(output_of(TRACECTL("report", "syscalls", part->path, "--to", "300ms")), "covers only");

	const char *page = output_of(TRACECTL("export", "html", part->path, "-o", "-"));

	assert_holds(page, "16 calls, 0 failed, in the 400 ms of 3.0 s that were recorded");
	assert_holds(page,
		     "by process and stack. This covers only the 400 ms of 3.0 s that were recorded (heap was shed");
	assert_holds(output_of(TRACECTL("export", "folded", part->path, "--profile", "alloc", "-o", "-")),
		     "[only 400 ms of 3.0 s recorded];");
}

TEST(an_unrecorded_window_is_not_an_empty_one)
{
	static const char *const kinds[] = {"summary",  "locks", "deadlock",      "heap",     "threads",
					    "syscalls", "cpu",   "critical-path", "functions"};

	for (enum ending ending = TURNED_OFF; ending < ENDING_COUNT; ending++) {
		CAPTURE(part, steady_load(ending));

		for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
			assert_holds(
				output_of(TRACECTL("report", kinds[i], part->path, "--from", "1s", "--tid", "100")),
				"\nNo answer: this time was not recorded");
		assert_true(json_is_false(json_object_get(
			json_of(TRACECTL("report", "heap", part->path, "--from", "1s", "--json")), "available")));
		assert_refusal(TRACECTL("diff", "heap", part->path, part->path, "--from", "1s"), 1, "not recorded");

		const char *page = output_of(TRACECTL("export", "html", part->path, "--from", "1s", "-o", "-"));

		assert_holds(page, "not recorded in this time (heap was ");
		assert_lacks(page, "0 B allocated");
		assert_lacks(page, "No syscall was seen");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(diff_of_one_steady_load_finds_no_change),
		cmocka_unit_test(growth_that_is_spread_over_many_rows_is_a_change),
		cmocka_unit_test(a_child_that_was_never_probed_has_no_answer),
		cmocka_unit_test(shares_of_a_thread_are_of_the_recorded_time),
		cmocka_unit_test(each_total_says_what_it_covers),
		cmocka_unit_test(an_unrecorded_window_is_not_an_empty_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
