/* Locks that have one address in turn make no inversion, and one lock in the same place still does. */
#include "tests/harness/live.h"

static size_t inversions(const char *place, const char *objects)
{
	struct process *workload = record_launched(objects, ARGV("--zones", "lockwait,pthread,heap"),
						   ARGV(WORKLOAD("reused_locks"), place, objects));

	if (streq(objects, "two"))
		assert_int_equal(truth(workload, "first"), truth(workload, "second"));
	return json_array_size(json_at(tracectl_json("report", "deadlock", objects), "rows"));
}

static void tell_one_lock_from_two(const char *place)
{
	assert_int_equal(inversions(place, "one"), 1);
	assert_int_equal(inversions(place, "two"), 0);
}

static void on_the_heap(void **state)
{
	tell_one_lock_from_two("heap");
}

static void on_the_main_stack(void **state)
{
	tell_one_lock_from_two("stack");
}

static void on_the_stack_of_a_thread(void **state)
{
	tell_one_lock_from_two("thread-stack");
}

LIVE_MAIN(LIVE_TEST(on_the_heap), LIVE_TEST(on_the_main_stack), LIVE_TEST(on_the_stack_of_a_thread))
