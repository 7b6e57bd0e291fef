/* The reports, on captures made by hand, whose right answers are known to the nanosecond. */
#include "cli/report/compare.h"
#include "tests/unit/report_fixture.h"

/* 101 holds the lock and sleeps while 102 and 103 wait; then 102 holds it and runs. */
static void convoy(struct synthetic *capture)
{
	block(capture, 0, PID, C, LOCK_CONDITION, 0);
	block(capture, MS(10), 102, A, LOCK_MUTEX, 101);
	block(capture, MS(20), 103, A, LOCK_MUTEX, 101);
	nap(capture, MS(20), MS(50), 101);
	unblock(capture, MS(50), 102, A, 101);
	unblock(capture, MS(75), 103, A, 102);
	capture->end_ns = MS(100);
}

static void locks_blames_each_holder_for_its_part(void **state)
{
	CAPTURE(USUAL_ZONES);

	(void)state;
	convoy(capture);
	ASK(locks, locks_report, WHOLE);
	assert_rows(locks, 1);
	assert_number(locks, "rows.0.wait_ns", MS(95));
	assert_number(locks, "rows.0.max_ns", MS(55));
	assert_number(locks, "rows.0.holders.0.tid", 101);
	assert_number(locks, "rows.0.holders.0.wait_ns", MS(70));
	assert_number(locks, "rows.0.holders.1.wait_ns", MS(25));
	assert_text(locks, "rows.0.holder_activity.0.reason", "nanosleep");
	assert_number(locks, "rows.0.holder_activity.0.wait_ns", MS(60));
	assert_number(locks, "rows.0.holder_activity.1.wait_ns", MS(35));
	assert_says(&locks, "lock_a accounts for 100% of lock waiting");
	assert_says(&locks, "worker/101 and 1 other, released in give < main");
	assert_says(&locks, "100 ms on conditions (--idle)");
	ASK(idle, locks_report, WHOLE, .idle = true);
	assert_text(idle, "rows.0.kind", "condition");
	ASK(part, locks_report, .filter = {MS(30), MS(60), .tids = {(uint32_t[]){103}, 1}});
	assert_number(part, "rows.0.wait_ns", MS(30));
	assert_number(part, "rows.0.holders.0.wait_ns", MS(20));
}

static void threads_add_up_and_critical_path_follows_wakers(void **state)
{
	CAPTURE(USUAL_ZONES);

	(void)state;
	convoy(capture);
	ASK(threads, threads_report, .filter = {0, UINT64_MAX, .tids = {(uint32_t[]){103}, 1}});
	assert_number(threads, "rows.0.lifetime_ns", MS(100));
	assert_number(threads, "rows.0.blocked_ns", MS(55));
	assert_number(threads, "rows.0.running_ns", MS(45));
	assert_text(threads, "rows.0.mostly_on", "mutex lock_a");
	assert_number(threads, "rows.0.woken_by.0.tid", 102);
	ASK(path, critical_path_report, .filter = {0, MS(75), .tids = {(uint32_t[]){103}, 1}});
	assert_number(path, "total_ns", MS(75));
	assert_number(path, "rows.0.tid", 101);
	assert_text(path, "rows.0.reason", "nanosleep");
	assert_number(path, "rows.0.time_ns", MS(30));
	assert_number(path, "rows.1.tid", 102);
	assert_number(path, "rows.1.time_ns", MS(25));
}

static void cycle(struct synthetic *capture)
{
	block(capture, MS(1), PID, C, LOCK_JOIN, 101);
	block(capture, MS(2), 101, B, LOCK_MUTEX, 102);
	block(capture, MS(3), 102, A, LOCK_MUTEX, 101);
	capture->end_ns = MS(500);
}

static void deadlock_at_the_end_has_its_cycle_and_those_behind(void **state)
{
	CAPTURE(USUAL_ZONES);

	(void)state;
	cycle(capture);
	ASK(answer, deadlock_report, WHOLE);
	assert_true(answer.deadlocked);
	assert_rows(answer, 1);
	assert_says(&answer,
		    "Deadlock: 2 threads, 2 mutexes.\n  worker/101 holds lock_a, waits for lock_b in take < main\n");
	assert_says(&answer, "Stuck behind it: app/100 (joining 101)");
	ASK(summary, summary_report, WHOLE);
	assert_text(summary, "rows.0.report", "deadlock");
}

static void cycle_is_a_deadlock_if_killed_but_not_if_timed_out(void **state)
{
	(void)state;
	for (uint64_t signal = 0; signal <= 9; signal += 9) {
		CAPTURE(USUAL_ZONES);

		cycle(capture);
		unblock(capture, MS(100), PID, C, 0);
		unblock(capture, MS(100), 101, B, 0);
		unblock(capture, MS(100), 102, A, 0);
		ADD(MS(101), PID, NAMED(PROGRAM_EXIT, .pid = PID, .signal = signal));
		ASK(answer, deadlock_report, WHOLE);
		assert_int_equal(answer.deadlocked, signal != 0);
		if (signal)
			assert_number(answer, "rows.0.stuck_behind.0.tid", PID);
	}
}

static void holder_that_has_released_closes_no_cycle(void **state)
{
	CAPTURE(USUAL_ZONES);

	(void)state;
	block(capture, MS(1), 103, A, LOCK_MUTEX, 101);
	block(capture, MS(2), 102, A, LOCK_MUTEX, 101);
	unblock(capture, MS(3), 103, A, 101);
	block(capture, MS(4), 101, B, LOCK_MUTEX, 102);
	ASK(answer, deadlock_report, WHOLE);
	assert_false(answer.deadlocked);
	assert_says(&answer, "whose holder is unknown");
}

/* 101 slipped in and out of lock_a between the wake-up of 103 and its run, and that takes no syscall. */
static void lock_that_is_changing_hands_closes_no_cycle(void **state)
{
	(void)state;
	for (int has_run = 0; has_run < 2; has_run++) {
		CAPTURE(USUAL_ZONES);

		block(capture, MS(1), 103, A, LOCK_MUTEX, 101);
		ADD(MS(2), 103, NAMED(LOCK_WAKE, .object = A, .releaser = 101));
		block(capture, MS(3), 102, A, LOCK_MUTEX, 101);
		block(capture, MS(4), 101, B, LOCK_MUTEX, 102);
		if (has_run)
			ADD(MS(5), 103, EV_LOCK_WAIT_END, ARGS(A));
		ASK(answer, deadlock_report, WHOLE);
		assert_rows(answer, 0);
	}
}

static void holder_that_exits_leaves_a_deadlock(void **state)
{
	CAPTURE(USUAL_ZONES);

	(void)state;
	block(capture, MS(1), 102, A, LOCK_MUTEX, 101);
	block(capture, MS(2), 103, A, LOCK_MUTEX, 101);
	ADD(MS(3), 101, EV_THREAD_EXIT);
	capture->end_ns = MS(500);
	ASK(answer, deadlock_report, WHOLE);
	assert_rows(answer, 1);
	assert_says(&answer, "thread 101 exited while holding lock_a, and 2 threads wait for it");
}

static void nest(struct synthetic *capture, uint32_t tid, const uint64_t *locks, size_t count, uint32_t innermost_type)
{
	for (size_t i = 0; i < count; i++)
		ADD(capture->end_ns + 1, tid, i + 1 < count ? EV_AFTER_PTHREAD_MUTEX_LOCK : innermost_type,
		    ARGS(locks[i], 0));
	while (count-- > 0)
		ADD(capture->end_ns + 1, tid, EV_BEFORE_PTHREAD_MUTEX_UNLOCK, ARGS(locks[count]));
}

static void inversion_needs_two_threads_that_can_meet(void **state)
{
	enum {
		PLAIN,
		GATED,
		TRIED,
		ONE_THREAD,
		RENEWED,
		CASES
	};

	(void)state;
	for (int variant = PLAIN; variant < CASES; variant++) {
		CAPTURE(USUAL_ZONES);
		bool skip = variant != GATED;

		nest(capture, 101, (uint64_t[]){C, A, B} + skip, 3 - skip, EV_AFTER_PTHREAD_MUTEX_LOCK);
		if (variant == RENEWED)
			ADD(capture->end_ns, 101, NAMED(AFTER_PTHREAD_MUTEX_DESTROY, .mutex = A, .result = 0));
		nest(capture, variant == ONE_THREAD ? 101 : 102, (uint64_t[]){C, B, A} + skip, 3 - skip,
		     variant == TRIED ? EV_AFTER_PTHREAD_MUTEX_TRYLOCK : EV_AFTER_PTHREAD_MUTEX_LOCK);
		ASK(answer, deadlock_report, WHOLE);
		assert_rows(answer, variant == PLAIN);
		assert_false(answer.deadlocked);
	}
}

static void heap_counts_from_the_baseline_and_scales_samples(void **state)
{
	CAPTURE(USUAL_ZONES);

	(void)state;
	ADD(1, 101, NAMED(AFTER_MALLOC, .size = 5000, .result = 0x1000), STACK("setup<main"));
	ADD(2, 101, NAMED(AFTER_MALLOC, .size = 5000, .result = 0x2000), STACK("setup<main"));
	ADD(3, 0, EV_MARK, ARGS(1));
	ADD(4, 0, NAMED(SETTINGS, .level = LEVEL_TIMESTAMPS, .rate = 10));
	ADD(5, 101, EV_BEFORE_FREE, ARGS(0x1000));
	ADD(6, 101, NAMED(AFTER_MALLOC, .size = 30, .result = 0x3000), STACK("leak<main"));
	ADD(7, 101, NAMED(AFTER_MALLOC, .size = 70, .result = 0x4000), STACK("churn<main"));
	ADD(8, 101, EV_BEFORE_FREE, ARGS(0x4000));
	ASK(heap, heap_report, WHOLE);
	assert_rows(heap, 2);
	assert_text(heap, "rows.0.stack.0", "leak");
	assert_number(heap, "live_bytes", 300);
	assert_number(heap, "peak_bytes", 1000);
	assert_number(heap, "older_frees", 1);
	assert_number(heap, "rows.1.short_lived", 10);
	assert_says(&heap, "One call in 10");
	assert_says(&heap, "baseline");
}

static void summary_tells_growth_from_setting_up(void **state)
{
	(void)state;
	for (int leaks = 0; leaks < 2; leaks++) {
		CAPTURE(USUAL_ZONES);

		for (uint64_t i = 1; i <= 1000; i++) {
			ADD(MS(i), 101, NAMED(AFTER_MALLOC, .size = 1000, .result = i << 12), STACK("grow<main"));
			if (leaks ? i % 10 : i > 100)
				ADD(MS(i), 101, EV_BEFORE_FREE, ARGS(i << 12));
		}
		ASK(summary, summary_report, WHOLE);
		assert_says(&summary, leaks ? "keeps growing in grow < main: 100 KB" : "No problem found");
	}
}

static void replacing_older_blocks_is_no_growth(void **state)
{
	CAPTURE(USUAL_ZONES);

	(void)state;
	for (uint64_t i = 1; i <= 1000; i++) {
		ADD(MS(i), 101, EV_BEFORE_FREE, ARGS(i << 32));
		ADD(MS(i), 101, NAMED(AFTER_MALLOC, .size = 1000, .result = i << 12), STACK("refresh<main"));
	}
	ASK(heap, heap_report, WHOLE);
	assert_true(json_is_false(at(&heap, "stands_out")));
	assert_says(&heap, "1,000 frees of older or inherited blocks.\nThe live blocks may only have replaced those.");
}

static void many_locks_of_one_place_count_together(void **state)
{
	CAPTURE(USUAL_ZONES);

	(void)state;
	for (uint64_t i = 1; i <= 50; i++) {
		block(capture, MS(2 * i - 1), 102, C + 64 * i, LOCK_MUTEX, 101);
		unblock(capture, MS(2 * i), 102, C + 64 * i, 101);
	}
	ASK(summary, summary_report, WHOLE);
	assert_says(&summary, "waiting for 50 locks in one place.\n     waiting in  take < main\n");
	ASK(locks, locks_report, WHOLE);
	assert_says(&locks, "\n50 locks that are waited for in take < main account for 100% of lock waiting (50 ms");
}

static void syscalls_keep_errors_apart_from_restarts(void **state)
{
	static const int64_t results[] = {3, -ENOENT, -ENOENT, -512};
	CAPTURE(USUAL_ZONES);

	(void)state;
	for (uint64_t i = 0; i < ARRAY_SIZE(results); i++) {
		ADD(100 * i, 101, EV_SYSCALL_ENTRY, ARGS(OPENAT, -100, 0, 0, 0), TEXT(i == 1 ? "slow.db" : "other"));
		ADD(100 * i + (i == 1 ? 50 : 10), 101, NAMED(SYSCALL_EXIT, .number = OPENAT, .result = results[i]));
	}
	ASK(answer, syscalls_report, WHOLE);
	assert_number(answer, "rows.0.count", 4);
	assert_number(answer, "rows.0.errors", 2);
	assert_number(answer, "rows.0.errors_by_name.ENOENT", 2);
	assert_number(answer, "rows.0.interrupted", 1);
	assert_number(answer, "rows.0.cpu_ns", 80);
	assert_number(answer, "rows.0.slowest.0.duration_ns", 50);
}

static void recursion_counts_once_in_totals(void **state)
{
	CAPTURE(ZONE_BIT(ZONE_FUNCTION) | ZONE_BIT(ZONE_PROFILE));
	const uint32_t outer = synthetic_location(capture, "outer"), fib = synthetic_location(capture, "fib");

	(void)state;
	ADD(100, 101, NAMED(FUNCTION_ENTRY, .frame = 900, .cost = 2), .location = outer);
	ADD(110, 101, NAMED(FUNCTION_ENTRY, .frame = 800, .cost = 2), .location = fib);
	ADD(130, 101, NAMED(FUNCTION_ENTRY, .frame = 700, .cost = 2), .location = fib);
	ADD(140, 101, EV_CPU_SAMPLE, ARGS(1000), STACK("fib<fib<outer"));
	ADD(160, 101, NAMED(FUNCTION_EXIT, .frame = 700, .cost = 7), .location = fib);
	ADD(190, 101, NAMED(FUNCTION_EXIT, .frame = 800, .cost = 7), .location = fib);
	ADD(200, 101, NAMED(FUNCTION_EXIT, .frame = 900, .cost = 7), .location = outer);
	ASK(flat, functions_report, WHOLE);
	assert_text(flat, "rows.0.name", "fib");
	assert_number(flat, "rows.0.count", 2);
	assert_number(flat, "rows.0.total_ns", 80);
	assert_number(flat, "rows.1.self_ns", 20);
	assert_number(flat, "rows.1.probe_ns", 3 * 2 + 2 * 7);
	assert_number(flat, "rows.1.self_probe_ns", 2 + 7);
	ASK(tree, functions_report, WHOLE, .tree = true);
	assert_text(tree, "rows.0.name", "outer");
	assert_number(tree, "rows.2.depth", 2);
	assert_number(tree, "rows.2.total_ns", 30);
	ASK(cpu, cpu_report, WHOLE);
	assert_number(cpu, "rows.0.total_ns", 1000);
	assert_number(cpu, "rows.1.self_ns", 0);
}

static void missing_zone_is_no_clean_bill(void **state)
{
	CAPTURE(0);

	(void)state;
	ADD(0, 0, NAMED(ZONE_STATE, .zone = ZONE_HEAP, .state = ZONE_SHED));
	for (const struct report_kind *const *kind = report_kinds(); *kind; kind++) {
		ASK(answer, **kind, WHOLE);
		assert_rows(answer, 0);
		assert_says(&answer, *kind == &heap_report ? "No answer: the heap zone was shed" : "No answer");
	}
}

static void untimed_capture_shows_no_duration(void **state)
{
	_cleanup_(synthetic_freep) struct synthetic *capture =
		populate(synthetic_new_with(&(struct trace_info){.uid = 1, .source = "maple", .untimed = true}), 0);

	(void)state;
	nest(capture, 101, (uint64_t[]){A}, 1, EV_AFTER_PTHREAD_MUTEX_LOCK);
	ASK(locks, locks_report, WHOLE);
	assert_number(locks, "rows.0.hold_count", 1);
	assert_true(json_is_null(at(&locks, "rows.0.hold_ns")));
	assert_null(strstr(locks.text, " ns"));
	assert_says(&locks, "no duration is shown");
}

static void diff_is_per_second_and_matches_by_stack(void **state)
{
	_cleanup_(synthetic_freep) struct synthetic *first = populate(synthetic_new(), USUAL_ZONES);
	CAPTURE(USUAL_ZONES);
	const struct report_options options = {WHOLE};
	_cleanup_(report_run_free) struct report_run before = {0}, after = {0};
	_cleanup_(out_free) struct out json = OUT_TO_MEMORY, text = OUT_TO_MEMORY;

	(void)state;
	synthetic_add(first, ENTRY(1, 101, NAMED(AFTER_MALLOC, .size = 100, .result = 0x1000),
				   .stack = synthetic_stack(first, "grow<main")));
	first->end_ns = NS_PER_SEC;
	ADD(1, 101, NAMED(AFTER_MALLOC, .size = 10, .result = 0x9000), STACK("other<main"));
	ADD(2, 101, NAMED(AFTER_MALLOC, .size = 1000, .result = 0x8000), STACK("grow<main"));
	capture->end_ns = 2 * NS_PER_SEC;
	run_on(&before, first, &heap_report, &options);
	run_on(&after, capture, &heap_report, &options);
	_cleanup_(comparison_freep) struct comparison *comparison = comparison_new();

	comparison_add(comparison, &before);
	comparison_add(comparison, &after);
	comparison_write(comparison, &JSON_TO(&json));
	comparison_print(comparison, &text);
	_cleanup_(answer_free) struct answer diff = {json_loads(out_string(&json), 0, NULL), out_take(&text)};

	assert_rows(diff, 2);
	assert_number(diff, "rows.0.change_per_second.live_bytes", 400);
	assert_says(&diff, "grow < main: LIVE went from 100 B to 500 B per second");
}

/* Entries of every type with small random arguments, so that ids and addresses meet, and names that would clear a
 * terminal. */
static void any_sequence_of_entries_gives_a_report(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 30; seed++) {
		CAPTURE(USUAL_ZONES);
		uint64_t counter = seed << 32;

		while (capture->end_ns < MS(3000)) {
			uint64_t random = hash_mix(0, counter++);
			const struct event *event = event_by_type(random % EVENT_TYPE_LIMIT);

			if (!event || (event->zone == ZONE_PROCESS && (random >> 20) % 8))
				continue;
			struct entry entry =
				*ENTRY(capture->end_ns + MS(1), PID + (random >> 10) % 4, event->type,
				       STACK("\033[2J<main"), TEXT("\033[2J"), .arg_count = event->arg_count);

			if ((random >> 30) % 50 == 0)
				entry.time_ns /= 2, entry.flags = ENTRY_LATE;
			for (unsigned i = 0; i < entry.arg_count; i++)
				entry.arg[i] = hash_mix(0, counter++) % 4 + (event->args[i].kind == ARG_ID ? PID : 0);
			synthetic_add(capture, &entry);
		}
		for (const struct report_kind *const *kind = report_kinds(); *kind; kind++) {
			ASK(answer, **kind,
			    .filter = {seed % 2 * MS(500), UINT64_MAX, .tids = {(uint32_t[]){101}, (*kind)->needs_tid}},
			    .tree = true);
			assert_null(strchr(answer.text, '\033'));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(locks_blames_each_holder_for_its_part),
		cmocka_unit_test(threads_add_up_and_critical_path_follows_wakers),
		cmocka_unit_test(deadlock_at_the_end_has_its_cycle_and_those_behind),
		cmocka_unit_test(cycle_is_a_deadlock_if_killed_but_not_if_timed_out),
		cmocka_unit_test(holder_that_has_released_closes_no_cycle),
		cmocka_unit_test(lock_that_is_changing_hands_closes_no_cycle),
		cmocka_unit_test(holder_that_exits_leaves_a_deadlock),
		cmocka_unit_test(inversion_needs_two_threads_that_can_meet),
		cmocka_unit_test(heap_counts_from_the_baseline_and_scales_samples),
		cmocka_unit_test(summary_tells_growth_from_setting_up),
		cmocka_unit_test(replacing_older_blocks_is_no_growth),
		cmocka_unit_test(many_locks_of_one_place_count_together),
		cmocka_unit_test(syscalls_keep_errors_apart_from_restarts),
		cmocka_unit_test(recursion_counts_once_in_totals),
		cmocka_unit_test(missing_zone_is_no_clean_bill),
		cmocka_unit_test(untimed_capture_shows_no_duration),
		cmocka_unit_test(diff_is_per_second_and_matches_by_stack),
		cmocka_unit_test(any_sequence_of_entries_gives_a_report),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
