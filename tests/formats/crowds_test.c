/* Past ROW_STORE_FEW locks or stacks, reports pack their rows. The totals stay exact, and a row that leads only in the
 * end is found. */
#include <inttypes.h>

#include "cli/model/row_store.h"
#include "tests/harness/crowds.h"
#include "tests/harness/live.h"

#define SIZE (ROW_STORE_FEW + 8000)
#define LEADER 6
#define LEADER_LOCK fmt("0x%" PRIx64, CROWD_FIRST_LOCK + LEADER * CROWD_LOCK_BYTES)

static void free_capture(void *capture)
{
	synthetic_free(capture);
}

static void free_json(void *json)
{
	json_decref(json);
}

static const char *written(struct crowd *crowd, enum crowd_kind kind)
{
	*crowd = (struct crowd){.kind = kind, .size = SIZE, .leader = LEADER};
	return ((struct synthetic *)at_test_end(free_capture, crowd_write(crowd)))->path;
}

static json_t *report_of(const char *kind, const char *capture)
{
	return at_test_end(free_json,
			   json_loads(tracectl_ok("report", kind, capture, "--json", "--top", "3")->out, 0, NULL));
}

static uint64_t number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static json_t *first_of(const json_t *object, const char *key)
{
	return json_array_get(json_object_get(object, key), 0);
}

static void locks_are_all_counted(void **state)
{
	struct crowd crowd;
	const char *capture = written(&crowd, CROWD_OF_HELD_LOCKS);
	json_t *locks = report_of("locks", capture), *row = first_of(locks, "rows");

	assert_int_equal(number(locks, "row_count"), SIZE);
	assert_int_equal(number(locks, "wait_ns"), crowd.total);
	assert_string_equal(json_string_value(json_object_get(row, "name")), LEADER_LOCK);
	assert_int_equal(number(row, "wait_ns"), crowd.leader_total);
	assert_int_equal(number(row, "hold_count"), 2 * number(row, "count"));
	assert_int_equal(number(first_of(row, "holders"), "tid"), 100 + LEADER + 1);

	json_t *summary = report_of("summary", capture);

	assert_contains(json_string_value(json_array_get(json_object_get(summary, "notes"),
							 json_array_size(json_object_get(summary, "notes")) - 1)),
			"totals are exact");
}

/* The page's tree is pruned, and still has all the time. */
static void waiting_stacks_are_all_counted(void **state)
{
	struct crowd crowd;
	const char *capture = written(&crowd, CROWD_OF_WAITERS);
	json_t *waits = report_of("waits", capture);

	assert_int_equal(number(waits, "wait_ns"), crowd.total);
	tracectl_ok("export", "html", capture, "-o", "page.html");
	assert_contains(file_text("page.html"), "[narrow stacks]");
	assert_contains(file_text("page.html"), fmt("\"nodes\":[0,0,%" PRIu64 ",", crowd.total));
}

static void allocating_stacks_are_all_counted(void **state)
{
	struct crowd crowd;
	const char *capture = written(&crowd, CROWD_OF_ALLOCATIONS);
	json_t *heap = report_of("heap", capture), *row = first_of(heap, "rows");

	assert_int_equal(number(heap, "row_count"), SIZE);
	assert_int_equal(number(heap, "allocated_bytes"), crowd.total);
	assert_int_equal(number(row, "live_bytes"), crowd.leader_total);
	assert_string_equal(json_string_value(first_of(row, "stack")), CROWD_LEADER_FUNCTION);
	assert_contains(tracectl_ok("diff", "heap", capture, capture)->out, "Nothing changed.");
	assert_string_equal(
		shell_ok("%s export folded %s --profile alloc -o - | awk '{ sum += $2 } END { print NR, sum }'",
			 TRACECTL, capture)
			->out,
		fmt("%d %" PRIu64 "\n", SIZE, crowd.total));
}

LIVE_MAIN(LIVE_TEST(locks_are_all_counted), LIVE_TEST(waiting_stacks_are_all_counted),
	  LIVE_TEST(allocating_stacks_are_all_counted))
