/* Allocators under other names than malloc: each call is recorded once, or the capture says that it cannot be. */
#include "tests/harness/marked.h"

#define HEAP_ZONE ARGV("--zones", "heap")

/* The blocks that the program frees are those that it has allocated, so no free may find its block gone. */
static void assert_each_call_once(const char *const *command, const char *allocator)
{
	static unsigned serial;
	const char *capture = fmt("capture-%u", ++serial);

	record_launched(capture, HEAP_ZONE, command);
	const struct trace_summary *summary = assert_marked_blocks(capture, MARKED_ROUNDS);

	assert_contains(summary->allocator, allocator);
	assert_int_equal(count_with_arg(capture, AFTER_REALLOC, size, MARKED_SIZE + 1), MARKED_ROUNDS);
	assert_int_equal(count_with_arg(capture, AFTER_MALLOC, size, MARKED_SIZE + 1), 0);
	/* Libraries free a few blocks of their own. */
	assert_in_range(summary->counts[EV_BEFORE_FREE], 2 * MARKED_ROUNDS, 2 * MARKED_ROUNDS + 20);
}

static void jemalloc_with_a_prefix(void **state)
{
	assert_each_call_once(ARGV(WORKLOAD("prefixed_calls-je_")), "jemalloc");
	assert_each_call_once(ARGV(WORKLOAD("prefixed_calls-_rjem_")), "jemalloc");
}

static void tcmalloc_by_its_own_names(void **state)
{
	assert_each_call_once(ARGV(WORKLOAD("prefixed_calls-tc_")), "tcmalloc");
}

static void mimalloc_whose_frees_jump_to_each_other(void **state)
{
	assert_each_call_once(ARGV(WORKLOAD("prefixed_calls")), "mimalloc");
}

static void global_allocator_of_rust(void **state)
{
	assert_each_call_once(ARGV(WORKLOAD("rust_calls"), "pool"), "Rust");
	assert_each_call_once(ARGV(WORKLOAD("rust_calls-mangled"), "malloc"), "Rust");
}

static void stripped_allocator_is_said_to_be_unseen(void **state)
{
	run_ok(ARGV("strip", "-o", "stripped", WORKLOAD("prefixed_calls-_rjem_")));
	record_launched("capture", HEAP_ZONE, ARGV("./stripped"));
	assert_contains(warnings_of(assert_marked_blocks("capture", 0)), "has jemalloc linked in and is stripped");

	run_ok(ARGV("strip", "-o", "plain", WORKLOAD("getppid_loop")));
	record_launched("other", HEAP_ZONE, ARGV("./plain", "1"));
	assert_lacks(warnings_of(summary_of("other")), "linked in");
}

LIVE_MAIN(LIVE_TEST(jemalloc_with_a_prefix), LIVE_TEST(tcmalloc_by_its_own_names),
	  LIVE_TEST(mimalloc_whose_frees_jump_to_each_other), LIVE_TEST(global_allocator_of_rust),
	  LIVE_TEST(stripped_allocator_is_said_to_be_unseen))
