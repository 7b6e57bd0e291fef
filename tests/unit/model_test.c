/* The streaming model, fed entries directly: what it pairs, and what it refuses to. */
#include "cli/model/model.h"

#include "cli/model/histogram.h"
#include "lib/text/out.h"
#include "tests/harness/synthetic.h"

#define PID 100
#define MUTEX 0x5000
#define READ 0
#define WRITE 1

struct seen_call {
	struct call call;
	uint64_t entry_tag, exit_tag; /* the second argument of each */
	uint32_t location;
};

struct seen {
	struct coverage *coverage;
	struct model *model;
	VEC(struct interval) intervals;
	VEC(struct seen_call) calls;
	VEC(struct lock_wait) waits;
	VEC(struct hold) holds;
	VEC(const struct thread *) ended;
	uint64_t bytes_by_fate[BLOCK_MISSED + 1], double_frees, older_frees;
};

static void on_interval(void *seen, const struct interval *interval)
{
	vec_push(&((struct seen *)seen)->intervals, *interval);
}

static void on_call(void *seen, const struct call *call)
{
	vec_push(&((struct seen *)seen)->calls,
		 (struct seen_call){*call, call->entry ? call->entry->as.SYSCALL_ENTRY.arg0 : 0,
				    call->exit ? call->exit->as.SYSCALL_EXIT.result : 0,
				    call->entry ? call->entry->location : 0});
}

static void on_wait(void *seen, const struct lock_wait *wait)
{
	vec_push(&((struct seen *)seen)->waits, *wait);
}

static void on_hold(void *seen, const struct hold *hold)
{
	vec_push(&((struct seen *)seen)->holds, *hold);
}

static void on_thread_end(void *seen, const struct thread *thread)
{
	vec_push(&((struct seen *)seen)->ended, thread);
}

static void on_block_end(void *seen, const struct block *block, enum block_fate fate, uint64_t time_ns)
{
	assert_true(time_ns >= block->time_ns);
	((struct seen *)seen)->bytes_by_fate[fate] += block->size;
}

static void on_stray(void *context, const struct stray_free *stray)
{
	struct seen *seen = context;

	++*(stray->twice ? &seen->double_frees : &seen->older_frees);
}

static void add(struct seen *seen, const struct entry *entry)
{
	coverage_add(seen->coverage, entry, false);
	model_add(seen->model, entry);
}

#define ADD(...) add(seen, ENTRY(__VA_ARGS__))
#define SEEN(from, to) _cleanup_(seen_freep) struct seen *seen = seen_new(from, to)
#define assert_span(span, begin, end, wanted_flags)                                      \
	(assert_int_equal((span).begin_ns, begin), assert_int_equal((span).end_ns, end), \
	 assert_int_equal((span).flags, wanted_flags))

/* Threads 100 to 103 of one process, all running. */
static struct seen *seen_new(uint64_t from_ns, uint64_t to_ns)
{
	static const struct observer observer = {
		.interval = on_interval,
		.syscall = on_call,
		.library_call = on_call,
		.function = on_call,
		.lock_wait = on_wait,
		.hold = on_hold,
		.thread_end = on_thread_end,
		.block_end = on_block_end,
		.stray_free = on_stray,
	};
	struct seen *seen = xcalloc(1, sizeof(*seen));

	seen->coverage = coverage_new();
	seen->model = model_new(seen->coverage, from_ns, to_ns);
	model_observe(seen->model, &observer, seen);
	ADD(0, 0, NAMED(ZONE_STATE, .zone = ZONE_SCHED, .state = ZONE_ON));
	ADD(0, PID, NAMED(SYNC_PROCESS, .pid = PID, .parent = 1, .ns_pid = PID, .start_time = 5), TEXT("app"));
	for (uint32_t tid = PID; tid < PID + 4; tid++)
		ADD(0, tid,
		    NAMED(SYNC_THREAD, .pid = PID, .ns_tid = tid, .start_time = 5, .state = THREAD_RUNNING,
			  .syscall = UINT64_MAX),
		    TEXT("app"));
	return seen;
}

static void seen_free(struct seen *seen)
{
	model_free(seen->model);
	coverage_free(seen->coverage);
	vec_free(&seen->intervals);
	vec_free(&seen->calls);
	vec_free(&seen->waits);
	vec_free(&seen->holds);
	vec_free(&seen->ended);
	free(seen);
}
DEFINE_CLEANUP(struct seen *, seen_free)

static void blocked_interval_has_its_syscall_and_waker(void **state)
{
	SEEN(0, UINT64_MAX);

	(void)state;
	ADD(10, 101, EV_SYSCALL_ENTRY, ARGS(READ));
	ADD(20, 101, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING, .stack_used = 4096), .stack = 9);
	ADD(50, 101, NAMED(WAKEUP, .context = WAKE_TASK, .waker = 102, .waker_pid = PID));
	ADD(55, 101, EV_SWITCH_IN);
	ADD(60, 101, NAMED(SYSCALL_EXIT, .number = READ, .result = 1));
	const struct interval *blocked = &seen->intervals.items[1];

	assert_span(blocked->span, 20, 50, 0);
	assert_int_equal(blocked->activity, ACTIVITY_BLOCKED);
	assert_int_equal(blocked->syscall, READ);
	assert_int_equal(blocked->stack, 9);
	assert_int_equal(blocked->wake.thread->tid, 102);
	assert_int_equal(blocked->thread->stack_used, 4096);
	assert_int_equal(seen->calls.items[0].call.blocked_ns, 30);
	assert_int_equal(seen->calls.items[0].call.runnable_ns, 5);
}

#define SAMPLE_WAITS(time) \
	ADD(time, 0, NAMED(ZONE_STATE, .zone = ZONE_SCHED, .state = ZONE_SAMPLED, .long_wait = 100, .wait_rate = 50))

/* "ACTIVITY BEGIN-END*WEIGHT" for each of the thread's intervals, which the test frees. */
static char *intervals_of(const struct seen *seen, uint32_t tid)
{
	static const char letters[] = "?RQB";
	struct out text = OUT_TO_MEMORY;

	VEC_FOREACH(interval, &seen->intervals)
		if (interval->thread->tid == tid)
			out_printf(&text, "%c%ju-%ju*%u ", letters[interval->activity], interval->span.begin_ns,
				   interval->span.end_ns, interval->weight);
	return out_take(&text);
}

static void sampled_wait_has_its_weight_in_both_parts(void **state)
{
	static const struct {
		uint64_t woken_ns, resumed_ns, weight;
		const char *intervals;
	} cases[] = {
		{30, 40, 50, "R0-10*1 ?10-20*1 B20-30*50 Q30-40*50 ?40-500*1 "},
		{30, 200, 1, "R0-10*1 ?10-20*1 B20-30*1 Q30-200*1 ?200-500*1 "},
		{190, 200, 1, "R0-10*1 ?10-20*1 B20-190*1 Q190-200*1 ?200-500*1 "},
		{30, 0, 0, "R0-10*1 ?10-20*1 B20-30*1 Q30-500*1 "},
		{0, 40, 50, "R0-10*1 ?10-20*1 B20-40*50 ?40-500*1 "},
		{15, 40, 50, "R0-10*1 ?10-20*1 B20-20*50 Q20-40*50 ?40-500*1 "},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SEEN(0, UINT64_MAX);
		uint64_t woken_ns = cases[i].woken_ns;

		SAMPLE_WAITS(10);
		if (woken_ns && woken_ns < 20)
			ADD(woken_ns, 101, NAMED(WAKEUP, .context = WAKE_TIMER));
		ADD(20, 101, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING));
		if (woken_ns > 20)
			ADD(woken_ns, 101, NAMED(WAKEUP, .context = WAKE_TIMER));
		if (cases[i].resumed_ns)
			ADD(cases[i].resumed_ns, 101, NAMED(SWITCH_IN, .weight = cases[i].weight));
		model_finish(seen->model, 500);
		_free_ char *intervals = intervals_of(seen, 101);

		assert_string_equal(intervals, cases[i].intervals);
	}
}

static void wait_outlasts_a_change_of_mode_either_way(void **state)
{
	SEEN(0, UINT64_MAX);

	(void)state;
	ADD(5, 101, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING));
	SAMPLE_WAITS(10);
	ADD(20, 101, NAMED(SWITCH_IN, .weight = 1));
	ADD(30, 101, NAMED(SWITCH_OUT, .state = THREAD_RUNNABLE));
	ADD(40, 0, NAMED(ZONE_STATE, .zone = ZONE_SCHED, .state = ZONE_ON));
	ADD(50, 101, NAMED(SWITCH_IN, .weight = 50));
	ADD(60, 101, NAMED(SWITCH_OUT, .state = THREAD_RUNNABLE));
	ADD(70, 101, EV_SWITCH_IN);
	model_finish(seen->model, 80);
	_free_ char *intervals = intervals_of(seen, 101);

	assert_string_equal(intervals, "R0-5*1 B5-20*1 ?20-30*1 Q30-50*50 ?50-60*1 Q60-70*1 R70-80*1 ");
}

static void interrupted_thread_is_no_waker(void **state)
{
	SEEN(0, UINT64_MAX);

	(void)state;
	ADD(20, 101, EV_SWITCH_OUT, ARGS(THREAD_SLEEPING));
	ADD(50, 101, NAMED(WAKEUP, .context = WAKE_TIMER, .waker = 102, .waker_pid = PID));
	assert_true(seen->intervals.items[1].wake.seen);
	assert_null(seen->intervals.items[1].wake.thread);
}

static void wake_up_may_overtake_its_switch(void **state)
{
	SEEN(0, UINT64_MAX);

	(void)state;
	ADD(19, 101, NAMED(WAKEUP, .context = WAKE_TASK, .waker = 102, .waker_pid = PID));
	ADD(19, 101, NAMED(LOCK_WAKE, .object = MUTEX, .releaser = 102));
	ADD(20, 101, EV_SWITCH_OUT, ARGS(THREAD_SLEEPING));
	ADD(20, 101, NAMED(LOCK_WAIT_BEGIN, .object = MUTEX, .kind = LOCK_MUTEX, .holder = 102));
	ADD(30, 101, EV_SWITCH_IN);
	ADD(30, 101, EV_LOCK_WAIT_END, ARGS(MUTEX));
	assert_int_equal(seen->intervals.items[2].activity, ACTIVITY_RUNNABLE);
	assert_span(seen->intervals.items[2].span, 20, 30, 0);
	assert_int_equal(seen->waits.items[0].releaser->tid, 102);
	assert_int_equal(seen->waits.items[0].woken_ns, 20);
}

static void unreported_switch_does_not_lengthen_a_wait(void **state)
{
	SEEN(0, UINT64_MAX);

	(void)state;
	ADD(20, 101, NAMED(LOCK_WAIT_BEGIN, .object = MUTEX, .kind = LOCK_MUTEX, .holder = 102));
	ADD(30, 101, NAMED(LOCK_WAKE, .object = MUTEX, .releaser = 102));
	model_finish(seen->model, NS_PER_SEC);
	assert_span(seen->waits.items[0].span, 20, 30, SPAN_UNFINISHED | SPAN_BROKEN);
}

static void return_from_a_syscall_ends_its_block(void **state)
{
	SEEN(0, UINT64_MAX);

	(void)state;
	ADD(10, 101, EV_SYSCALL_ENTRY, ARGS(READ));
	ADD(20, 101, EV_SWITCH_OUT, ARGS(THREAD_SLEEPING));
	ADD(50, 101, NAMED(SYSCALL_EXIT, .number = READ, .result = 1));
	ADD(90, 101, EV_SWITCH_OUT, ARGS(THREAD_RUNNABLE));
	ADD(95, 101, EV_SYSCALL_ENTRY, ARGS(READ));
	assert_int_equal(seen->intervals.items[1].activity, ACTIVITY_BLOCKED);
	assert_int_equal(seen->intervals.items[2].activity, ACTIVITY_RUNNING);
	assert_span(seen->intervals.items[2].span, 50, 90, 0);
	assert_int_equal(seen->intervals.items[3].activity, ACTIVITY_UNKNOWN);
	assert_int_equal(seen->calls.items[0].call.blocked_ns, 30);
}

static void later_resync_repeats_nothing(void **state)
{
	SEEN(0, UINT64_MAX);

	(void)state;
	ADD(20, 101, NAMED(LOCK_WAIT_BEGIN, .object = MUTEX, .kind = LOCK_MUTEX, .holder = 102));
	ADD(30, PID, NAMED(SYNC_PROCESS, .pid = PID, .parent = 1, .ns_pid = PID, .start_time = 5),
	    .flags = ENTRY_RESYNC);
	ADD(30, 101,
	    NAMED(SYNC_THREAD, .pid = PID, .ns_tid = 101, .start_time = 5, .state = THREAD_SLEEPING, .syscall = 202),
	    .flags = ENTRY_RESYNC);
	ADD(30, 101, NAMED(SYNC_WAIT, .object = MUTEX, .kind = LOCK_MUTEX, .holder = 102, .since = 20),
	    .flags = ENTRY_RESYNC);
	ADD(40, 101, EV_LOCK_WAIT_END, ARGS(MUTEX));
	model_finish(seen->model, 50);
	assert_int_equal(seen->waits.count, 1);
	assert_span(seen->waits.items[0].span, 20, 40, 0);
	assert_int_equal(seen->ended.count, 4);
}

static void reused_id_is_another_thread(void **state)
{
	SEEN(0, UINT64_MAX);

	(void)state;
	ADD(10, 101, EV_SYSCALL_ENTRY, ARGS(READ));
	ADD(20, 101, EV_THREAD_EXIT);
	ADD(21, 101, EV_SWITCH_OUT, ARGS(THREAD_DEAD));
	assert_null(model_thread(seen->model, 101));
	ADD(30, 101, NAMED(THREAD_START, .parent = PID, .pid = PID, .ns_tid = 101, .start_time = 30), TEXT("second"));
	ADD(40, 101, EV_SYSCALL_EXIT, ARGS(READ));
	assert_span(seen->calls.items[0].call.span, 10, 20, SPAN_UNFINISHED);
	assert_span(seen->calls.items[1].call.span, 40, 40, SPAN_NO_BEGIN);
	assert_string_equal(seen->calls.items[0].call.thread->name, "app");
	assert_string_equal(seen->calls.items[1].call.thread->name, "second");
}

static void exec_by_another_thread_keeps_its_syscall_and_drops_the_heap(void **state)
{
	SEEN(0, UINT64_MAX);

	(void)state;
	ADD(5, 102, NAMED(AFTER_MALLOC, .size = 64, .result = 0x1000), .flags = ENTRY_UNPAIRED);
	ADD(10, 101, EV_SYSCALL_ENTRY, ARGS(59));
	ADD(20, PID, NAMED(PROCESS_EXEC, .pid = PID, .old_tid = 101, .generation = 1), TEXT("next"));
	ADD(30, PID, NAMED(SYSCALL_EXIT, .number = 59, .result = 0));
	assert_span(seen->calls.items[1].call.span, 10, 30, 0);
	assert_string_equal(seen->calls.items[1].call.thread->name, "next");
	assert_int_equal(seen->ended.count, 4);
	assert_int_equal(seen->bytes_by_fate[BLOCK_EXECED], 64);
}

static void spans_are_cut_to_the_window(void **state)
{
	SEEN(15, 45);

	(void)state;
	ADD(1, 101, EV_SYSCALL_ENTRY, ARGS(READ));
	ADD(2, 101, EV_SYSCALL_EXIT, ARGS(READ));
	ADD(10, 101, EV_SYSCALL_ENTRY, ARGS(READ));
	ADD(20, 101, EV_SYSCALL_EXIT, ARGS(READ));
	ADD(40, 101, EV_SYSCALL_ENTRY, ARGS(READ));
	ADD(50, 101, EV_SYSCALL_EXIT, ARGS(READ));
	model_finish(seen->model, 60);
	assert_int_equal(seen->calls.count, 2);
	assert_span(seen->calls.items[0].call.span, 15, 20, SPAN_CLIPPED);
	assert_span(seen->calls.items[1].call.span, 40, 45, SPAN_CLIPPED | SPAN_UNFINISHED);
}

static void condition_wait_and_recursion_shape_a_hold(void **state)
{
	SEEN(0, UINT64_MAX);

	(void)state;
	ADD(10, 101, NAMED(AFTER_PTHREAD_MUTEX_LOCK, .mutex = MUTEX, .result = 0));
	ADD(11, 101, NAMED(AFTER_PTHREAD_MUTEX_LOCK, .mutex = MUTEX, .result = 0));
	ADD(12, 101, EV_BEFORE_PTHREAD_MUTEX_UNLOCK, ARGS(MUTEX));
	ADD(13, 102, NAMED(AFTER_PTHREAD_MUTEX_TRYLOCK, .mutex = MUTEX, .result = EBUSY));
	ADD(20, 101, NAMED(BEFORE_PTHREAD_COND_TIMEDWAIT, .cond = 0x6000, .mutex = MUTEX));
	ADD(90, 101, NAMED(AFTER_PTHREAD_COND_TIMEDWAIT, .cond = 0x6000, .mutex = MUTEX, .result = ETIMEDOUT));
	ADD(95, 101, EV_BEFORE_PTHREAD_MUTEX_UNLOCK, ARGS(MUTEX));
	model_finish(seen->model, 100);
	assert_int_equal(seen->holds.count, 2);
	assert_span(seen->holds.items[0].span, 10, 20, 0);
	assert_span(seen->holds.items[1].span, 90, 95, 0);
}

static void realloc_gives_up_its_block_at_the_call(void **state)
{
	SEEN(0, UINT64_MAX);

	(void)state;
	ADD(1, 101, NAMED(AFTER_MALLOC, .size = 1, .result = 0x1000));
	ADD(2, 101, NAMED(BEFORE_REALLOC, .pointer = 0x1000, .size = 20));
	ADD(3, 102, NAMED(AFTER_MALLOC, .size = 300, .result = 0x1000));
	ADD(4, 101, NAMED(AFTER_REALLOC, .pointer = 0x1000, .size = 20, .result = 0x2000));
	ADD(5, 101, NAMED(BEFORE_REALLOC, .pointer = 0x2000, .size = 1ULL << 60));
	ADD(6, 101, NAMED(AFTER_REALLOC, .pointer = 0x2000, .size = 1ULL << 60, .result = 0));
	ADD(7, 101, NAMED(AFTER_CALLOC, .count = 4, .size = 1000, .result = 0x3000));
	ADD(8, 101, NAMED(BEFORE_REALLOC, .pointer = 0x3000));
	ADD(9, 101, NAMED(AFTER_REALLOC, .pointer = 0x3000, .result = 0));
	model_finish(seen->model, 10);
	assert_int_equal(seen->bytes_by_fate[BLOCK_LIVE], 320);
	assert_int_equal(seen->bytes_by_fate[BLOCK_FREED], 4001);
	assert_int_equal(seen->bytes_by_fate[BLOCK_MISSED], 0);
}

static void double_free_is_not_claimed_across_a_loss(void **state)
{
	SEEN(0, UINT64_MAX);

	(void)state;
	ADD(1, 101, NAMED(AFTER_MALLOC, .size = 8, .result = 0x1000));
	ADD(2, 101, EV_BEFORE_FREE, ARGS(0x1000));
	ADD(3, 101, EV_BEFORE_FREE, ARGS(0x1000));
	ADD(3, 101, EV_BEFORE_FREE, ARGS(0));
	assert_int_equal(seen->double_frees, 1);
	ADD(4, 0, EV_DATA_LOSS, ARGS(1, LOSS_RING_FULL, 5));
	ADD(6, 101, EV_BEFORE_FREE, ARGS(0x1000));
	assert_int_equal(seen->double_frees, 1);
	assert_int_equal(seen->older_frees, 1);
}

static void functions_survive_longjmp_and_inlining(void **state)
{
	SEEN(0, UINT64_MAX);

	(void)state;
	ADD(10, 101, EV_FUNCTION_ENTRY, ARGS(900), .location = 1);
	ADD(20, 101, EV_FUNCTION_ENTRY, ARGS(900), .location = 2);
	ADD(25, 101, EV_FUNCTION_EXIT, ARGS(900), .location = 2);
	ADD(30, 101, EV_FUNCTION_ENTRY, ARGS(800), .location = 3);
	ADD(50, 101, EV_FUNCTION_EXIT, ARGS(900), .location = 1);
	assert_int_equal(seen->calls.count, 3);
	assert_span(seen->calls.items[0].call.span, 20, 25, 0);
	assert_span(seen->calls.items[1].call.span, 30, 50, SPAN_UNFINISHED);
	assert_span(seen->calls.items[2].call.span, 10, 50, 0);
	assert_int_equal(seen->calls.items[2].location, 1);
	assert_int_equal(seen->calls.items[2].call.child_ns, 25);
}

static uint64_t next_random(uint64_t *seed)
{
	return hash_mix(0, ++*seed);
}

/* Each thread alternates a syscall's or a calloc's entry and exit, both tagged with the call's number, and blocks in
 * between. Stretches are dropped, announced as a loss or as a zone that is shed. Returns how many calls had no part in
 * one. */
static uint64_t play_with_losses(struct seen *seen, uint64_t seed, uint64_t end_ns)
{
	struct {
		unsigned step;
		uint64_t tag, begin_ns;
	} threads[4] = {0};
	uint64_t lossy_until = 0, tags = 0, clean = 0;
	bool shed = false;

	for (uint64_t now = 1; now < end_ns; now++) {
		unsigned at = next_random(&seed) % 4, tid = PID + at;
		bool heap = at % 2;

		if (shed && now == lossy_until) {
			for (uint64_t zone = ZONE_SCHED; zone <= ZONE_HEAP; zone++)
				ADD(now, 0, NAMED(ZONE_STATE, .zone = zone, .state = ZONE_ON));
		} else if (now > lossy_until && next_random(&seed) % 200 == 0) {
			lossy_until = now + 1 + next_random(&seed) % 60;
			shed = next_random(&seed) % 2;
			for (uint64_t zone = ZONE_SCHED; shed && zone <= ZONE_HEAP; zone++)
				ADD(now, 0, NAMED(ZONE_STATE, .zone = zone, .state = ZONE_SHED));
			if (!shed)
				ADD(now, 0, EV_DATA_LOSS, ARGS(1, LOSS_RING_FULL, lossy_until));
		}
		unsigned step = threads[at].step++ % 5;

		if (step == 0) {
			threads[at].tag = ++tags;
			threads[at].begin_ns = now;
		}
		clean += step == 4 && threads[at].begin_ns >= lossy_until;
		if (now < lossy_until && (shed || next_random(&seed) % 2))
			continue;
		const uint32_t types[] = {heap ? EV_BEFORE_CALLOC : EV_SYSCALL_ENTRY, EV_SWITCH_OUT, EV_WAKEUP,
					  EV_SWITCH_IN, heap ? EV_AFTER_CALLOC : EV_SYSCALL_EXIT};

		ADD(now, tid, types[step], ARGS(step == 1 ? THREAD_SLEEPING : WRITE, threads[at].tag));
	}
	model_finish(seen->model, end_ns);
	return clean;
}

static void losses_never_cause_a_wrong_pair_or_a_hole(void **state)
{
	const uint64_t end_ns = 5000;

	(void)state;
	for (uint64_t seed = 1; seed <= 50; seed++) {
		SEEN(0, UINT64_MAX);
		uint64_t clean = play_with_losses(seen, seed << 32, end_ns), paired = 0, broken = 0,
			 covered_ns[4] = {0};

		VEC_FOREACH(call, &seen->calls) {
			broken += !!(call->call.span.flags & SPAN_BROKEN);
			if (call->call.span.flags)
				continue;
			assert_int_equal(call->entry_tag, call->exit_tag);
			paired++;
		}
		assert_int_equal(paired, clean);
		assert_true(broken > 0);
		VEC_FOREACH(interval, &seen->intervals) {
			assert_int_equal(interval->span.begin_ns, covered_ns[interval->thread->tid - PID]);
			covered_ns[interval->thread->tid - PID] = interval->span.end_ns;
		}
		for (size_t i = 0; i < ARRAY_SIZE(covered_ns); i++)
			assert_int_equal(covered_ns[i], end_ns);
	}
}

static void percentiles_are_within_one_percent(void **state)
{
	_cleanup_(histogram_free) struct histogram histogram = {0};

	(void)state;
	assert_int_equal(histogram_percentile(&histogram, 50), 0);
	histogram_add(&histogram, 997);
	assert_int_equal(histogram_percentile(&histogram, 50), 997);
	for (uint64_t i = 2; i <= 100000; i++)
		histogram_add(&histogram, i * 997);
	for (uint64_t percent = 1; percent < 100; percent++)
		assert_in_range(histogram_percentile(&histogram, (double)percent), percent * 997 * 990,
				percent * 997 * 1010);
	assert_int_equal(histogram_percentile(&histogram, 100), 99700000);
	assert_true(histogram.buckets.count < 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(blocked_interval_has_its_syscall_and_waker),
		cmocka_unit_test(sampled_wait_has_its_weight_in_both_parts),
		cmocka_unit_test(wait_outlasts_a_change_of_mode_either_way),
		cmocka_unit_test(interrupted_thread_is_no_waker),
		cmocka_unit_test(wake_up_may_overtake_its_switch),
		cmocka_unit_test(unreported_switch_does_not_lengthen_a_wait),
		cmocka_unit_test(return_from_a_syscall_ends_its_block),
		cmocka_unit_test(later_resync_repeats_nothing),
		cmocka_unit_test(reused_id_is_another_thread),
		cmocka_unit_test(exec_by_another_thread_keeps_its_syscall_and_drops_the_heap),
		cmocka_unit_test(spans_are_cut_to_the_window),
		cmocka_unit_test(condition_wait_and_recursion_shape_a_hold),
		cmocka_unit_test(realloc_gives_up_its_block_at_the_call),
		cmocka_unit_test(double_free_is_not_claimed_across_a_loss),
		cmocka_unit_test(functions_survive_longjmp_and_inlining),
		cmocka_unit_test(losses_never_cause_a_wrong_pair_or_a_hole),
		cmocka_unit_test(percentiles_are_within_one_percent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
