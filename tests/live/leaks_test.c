/* A slow leak in a hot allocator is confirmed under the default overhead limit, and nothing else is. */
#include "proto/events.h"
#include "tests/harness/live.h"

#define GLIBC "LD_PRELOAD="
#define JEMALLOC "LD_PRELOAD=libjemalloc.so.2"
#define COMMON_SIZE "168"
#define OWN_SIZE "1200"

static struct process *record_server(const char *allocator, const char *mode, const char *size, const char *threads)
{
	if (!kernel_has("uprobe_multi"))
		live_skip("this kernel has no uprobe_multi links, so the heap zone is shed");
	struct process *server = workload_start(ARGV("env", allocator, WORKLOAD("busy_heap"), mode, size, threads));

	attach("capture", NULL, server->pid);
	return server;
}

static bool is_in(json_t *row, const char *function)
{
	return strstr(at_test_end(free, json_dumps(json_at(row, "stack"), 0)), fmt("\"%s", function));
}

/* The function's row, or NULL. Fails if any function but `journal` is confirmed. */
static json_t *row_of(const char *function)
{
	json_t *rows = json_find(tracectl_json("report", "heap", "capture", "--top", "0"), "followed"), *row,
	       *found = NULL;
	size_t i;

	json_array_foreach(rows, i, row)
	{
		check(!streq(json_text_at(row, "verdict"), "confirmed") || is_in(row, "journal"),
		      "wrongly confirmed: %s", json_dumps(row, 0));
		if (!found && is_in(row, function))
			found = row;
	}
	return found;
}

static bool comes_to(const char *function, const char *key, const char *value)
{
	pass_time(200);
	json_t *row = row_of(function);

	return row && streq(json_string_value(json_at(row, key)) ?: "", value);
}

static void check_leak(const char *allocator, const char *mode, const char *size, const char *threads)
{
	struct process *server = record_server(allocator, mode, size, threads);

	WAIT_UNTIL(comes_to("journal", "verdict", "confirmed"));
	assert_contains(tracectl_ok("report", "heap", "capture")->out, "The heap keeps growing in");
	detach("capture");
	assert_true(summary_of("capture")->counts[EV_BURST] > 0);
	process_wait_ok(server);
}

static void a_leak_of_the_size_of_the_churn(void **state)
{
	check_leak(GLIBC, "leak", COMMON_SIZE, "1");
	assert_true(json_int_at(row_of("journal"), "stayed_blocks") >= 8);
}

static void a_leak_of_the_size_of_the_churn_in_jemalloc(void **state)
{
	check_leak(JEMALLOC, "leak", COMMON_SIZE, "1");
}

static void a_leak_through_wrappers_in_two_threads(void **state)
{
	check_leak(GLIBC, "wrapped", OWN_SIZE, "2");
	assert_true(is_in(row_of("journal"), "try_allocate"));
}

/* The blocks of `borrow` are as rare as the leak's, look the same, and end up leaked. */
static void the_last_owner_of_a_leaked_address_is_not_accused(void **state)
{
	record_server(JEMALLOC, "handoff", OWN_SIZE, "1");
	WAIT_UNTIL(comes_to("journal", "verdict", "confirmed") && comes_to("borrow", "verdict", "cleared"));
}

/* The blocks of `archive` outlive the capture, and come at just the rate of the growth. */
static void a_full_queue_beside_other_growth_is_not_accused(void **state)
{
	record_server(GLIBC, "pool", COMMON_SIZE, "1");
	WAIT_UNTIL(comes_to("archive", "doubt", "old memory"));
	assert_string_equal(json_text_at(row_of("archive"), "verdict"), "undecided");
}

static void nothing_is_followed_while_memory_is_level(void **state)
{
	record_server(GLIBC, "level", COMMON_SIZE, "1");
	/* Growth is looked for ten times a second, however rare a busy machine makes the bursts. */
	WAIT_UNTIL(count_with_arg("capture", BURST, zone, ZONE_HEAP) > 0);
	pass_time(8000);
	detach("capture");
	assert_int_equal(summary_of("capture")->counts[EV_FOLLOWED_SITE], 0);
}

LIVE_MAIN(LIVE_TEST(a_leak_of_the_size_of_the_churn), LIVE_TEST(a_leak_of_the_size_of_the_churn_in_jemalloc),
	  LIVE_TEST(a_leak_through_wrappers_in_two_threads),
	  LIVE_TEST(the_last_owner_of_a_leaked_address_is_not_accused),
	  LIVE_TEST(a_full_queue_beside_other_growth_is_not_accused),
	  LIVE_TEST(nothing_is_followed_while_memory_is_level))
