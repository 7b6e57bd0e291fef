/* Resources in the model. */
#include "cli/model/model.h"
#include "tests/harness/synthetic.h"

#define ONE 100
#define OTHER 200
#define MS NS_PER_MS

static struct seen {
	struct coverage *coverage;
	struct model *model;
	VEC(struct interval) intervals;
	VEC(struct reply_wait) replies;
	VEC(struct lock_wait) waits;
	VEC(struct hold) holds;
} seen;

static void on_interval(void *context, const struct interval *interval)
{
	if (interval->reason.resource)
		vec_push(&seen.intervals, *interval);
}

static void on_reply(void *context, const struct reply_wait *wait)
{
	vec_push(&seen.replies, *wait);
}

static void on_wait(void *context, const struct lock_wait *wait)
{
	vec_push(&seen.waits, *wait);
}

static void on_hold(void *context, const struct hold *hold)
{
	vec_push(&seen.holds, *hold);
}

static void add(const struct entry *entry)
{
	coverage_add(seen.coverage, entry, false);
	model_add(seen.model, entry);
}

static void begin(uint64_t from_ns)
{
	static const struct observer observer = {
		.interval = on_interval, .reply_wait = on_reply, .lock_wait = on_wait, .hold = on_hold};

	seen = (struct seen){.coverage = coverage_new()};
	seen.model = model_new(seen.coverage, from_ns, UINT64_MAX);
	model_observe(seen.model, &observer, NULL);
	for (unsigned zone = 0; zone <= ZONE_PTHREAD; zone++)
		add(ENTRY(0, 0, NAMED(ZONE_STATE, .zone = zone, .state = ZONE_ON)));
	for (uint32_t pid = ONE; pid <= OTHER; pid += OTHER - ONE) {
		add(ENTRY(0, pid, NAMED(PROGRAM_START, .pid = pid), TEXT("app")));
		add(ENTRY(0, pid, NAMED(THREAD_START, .pid = pid), TEXT("app")));
	}
}

static int tear_down(void **state)
{
	model_free(seen.model);
	coverage_free(seen.coverage);
	vec_free(&seen.intervals);
	vec_free(&seen.replies);
	vec_free(&seen.waits);
	vec_free(&seen.holds);
	return 0;
}

static void define(uint64_t id, enum resource_kind kind, const char *name)
{
	add(ENTRY(model_now(seen.model), 0, NAMED(RESOURCE, .resource = id, .kind = kind), TEXT(name)));
}

static void ends_that_come_later_are_those_of_earlier_waits_and_stay(void **state)
{
	begin(0);
	define(7, RESOURCE_PIPE, "pipe:[1]");
	add(ENTRY(1 * MS, ONE, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING)));
	add(ENTRY(1 * MS, ONE, NAMED(WAIT_FOR, .resource = 7, .action = ACTION_READ, .fd = 3)));
	add(ENTRY(2 * MS, ONE, NAMED(WAKEUP)));
	add(ENTRY(3 * MS, 0, NAMED(OTHER_END, .resource = 7, .count = 1, .pid = 555), TEXT("old")));
	add(ENTRY(4 * MS, 0, NAMED(OTHER_END, .resource = 7, .count = 3, .pid = ONE), TEXT("app")));
	add(ENTRY(4 * MS, 0, NAMED(OTHER_END, .resource = 7, .index = 1, .count = 3, .pid = OTHER), TEXT("peer")));
	add(ENTRY(5 * MS, 0, NAMED(OTHER_END, .resource = 7)));
	model_finish(seen.model, 6 * MS);

	assert_int_equal(seen.intervals.count, 1);
	const struct interval *wait = seen.intervals.items;
	const struct other_end *end = wait_other_end(&wait->reason, wait->thread->process);

	assert_int_equal(wait->activity, ACTIVITY_BLOCKED);
	assert_int_equal(wait->reason.resource->ends.count, 2);
	assert_int_equal(wait->reason.resource->end_count, 3);
	assert_string_equal(end->name, "peer");
	assert_int_equal(model_end_process(seen.model, end)->pid, OTHER);
}

static void a_throttled_thread_is_not_preempted_by_whoever_runs(void **state)
{
	begin(0);
	define(1, RESOURCE_QUOTA, "/shop");
	define(2, RESOURCE_CPU, "a CPU");
	add(ENTRY(1 * MS, ONE, NAMED(SWITCH_OUT, .state = THREAD_RUNNABLE)));
	add(ENTRY(1 * MS, ONE, NAMED(WAIT_FOR, .resource = 1, .action = ACTION_RUN)));
	add(ENTRY(9 * MS, ONE, NAMED(WAIT_FOR, .resource = 2, .action = ACTION_RUN, .holder_pid = 555)));
	add(ENTRY(9 * MS, ONE, NAMED(SWITCH_IN)));
	/* Neither is of a wait in progress, or of a resource that is known. */
	add(ENTRY(10 * MS, ONE, NAMED(WAIT_FOR, .resource = 2, .action = ACTION_RUN)));
	add(ENTRY(11 * MS, ONE, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING)));
	add(ENTRY(11 * MS, ONE, NAMED(WAIT_FOR, .resource = 99)));
	model_finish(seen.model, 12 * MS);

	assert_int_equal(seen.intervals.count, 1);
	assert_int_equal(seen.intervals.items->reason.resource->kind, RESOURCE_QUOTA);
	assert_false(seen.intervals.items->preempted);
}

static void a_request_is_handed_over_once_and_cut_to_the_window(void **state)
{
	begin(100 * MS);
	define(1, RESOURCE_TCP, "TCP to 10.0.0.7:80");
	add(ENTRY(150 * MS, ONE, NAMED(REPLY_WAIT, .request = 1, .resource = 1, .age = 100 * MS, .length = 100 * MS)));
	add(ENTRY(160 * MS, ONE, NAMED(REPLY_WAIT, .request = 2, .resource = 1, .age = 900 * MS, .length = 900 * MS)));
	add(ENTRY(260 * MS, ONE,
		  NAMED(REPLY_WAIT, .request = 1, .resource = 1, .state = REPLY_RECEIVED, .age = 210 * MS,
			.length = 200 * MS, .stands_for = 200 * MS)));
	model_finish(seen.model, 300 * MS);

	assert_int_equal(seen.replies.count, 2);
	const struct reply_wait *answered = &seen.replies.items[0], *pending = &seen.replies.items[1];

	assert_int_equal(answered->span.begin_ns, 100 * MS);
	assert_int_equal(answered->span.end_ns, 250 * MS);
	assert_int_equal(answered->length_ns, 200 * MS);
	assert_int_equal(answered->stands_for_ns, 150 * MS);
	assert_int_equal(pending->span.flags, SPAN_NO_BEGIN | SPAN_UNFINISHED | SPAN_CLIPPED);
}

static void wait_for_shared(uint64_t time_ns, uint32_t tid, uint64_t address)
{
	add(ENTRY(time_ns, tid, NAMED(LOCK_WAIT_BEGIN, .object = address, .kind = LOCK_MUTEX)));
	add(ENTRY(time_ns, tid, NAMED(SHARED_FUTEX, .address = address, .resource = 1)));
	add(ENTRY(time_ns + MS, tid, NAMED(LOCK_WAIT_END, .object = address)));
}

static void a_shared_lock_is_one_object_at_two_addresses(void **state)
{
	begin(0);
	define(1, RESOURCE_SHARED_FUTEX, "/dev/shm/table+0x40");
	wait_for_shared(1 * MS, ONE, 0x1040);
	wait_for_shared(3 * MS, OTHER, 0x9040);
	add(ENTRY(5 * MS, OTHER, NAMED(AFTER_PTHREAD_MUTEX_LOCK, .mutex = 0x9040)));
	add(ENTRY(6 * MS, OTHER, NAMED(BEFORE_PTHREAD_MUTEX_UNLOCK, .mutex = 0x9040)));
	add(ENTRY(6 * MS, OTHER, NAMED(AFTER_PTHREAD_MUTEX_UNLOCK, .mutex = 0x9040)));
	model_finish(seen.model, 9 * MS);

	assert_int_equal(seen.waits.count, 2);
	assert_int_equal(seen.waits.items[0].span.flags | seen.waits.items[1].span.flags, 0);
	assert_ptr_equal(seen.waits.items[0].object, seen.waits.items[1].object);
	assert_string_equal(object_name(seen.waits.items[0].object), "/dev/shm/table+0x40");
	assert_int_equal(seen.holds.count, 1);
	assert_ptr_equal(seen.holds.items->object, seen.waits.items[0].object);
	assert_int_equal(seen.holds.items->span.end_ns, 6 * MS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(ends_that_come_later_are_those_of_earlier_waits_and_stay, tear_down),
		cmocka_unit_test_teardown(a_throttled_thread_is_not_preempted_by_whoever_runs, tear_down),
		cmocka_unit_test_teardown(a_request_is_handed_over_once_and_cut_to_the_window, tear_down),
		cmocka_unit_test_teardown(a_shared_lock_is_one_object_at_two_addresses, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
