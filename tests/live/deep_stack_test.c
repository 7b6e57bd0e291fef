/* A stack is right frame for frame, whatever their sizes and however many there are. */
#include "tests/harness/marked.h"

#define MOST_FRAMES 127

static void check_depth(unsigned depth)
{
	static const char *const shapes[] = {"small", "medium", "large", "variable"};
	const char *capture = fmt("capture%u", depth), *expected = "leaf";
	unsigned frames = 1, stacks = 0;

	for (; frames <= depth && frames < MOST_FRAMES; frames++)
		expected = fmt("%s < %s", expected, shapes[frames % 4]);
	record_launched(capture, ARGV("--zones", "heap"), ARGV(WORKLOAD("deep_stack"), fmt("%u", depth)));
	struct reader *reader = capture_open(capture);

	ENTRY_FOREACH(entry, reader) {
		if (entry->type != EV_AFTER_MALLOC || entry->as.AFTER_MALLOC.size != MARKED_SIZE)
			continue;
		const char *stack = entry_stack(reader, entry);
		bool is_cut = dictionary_stack(reader_dictionary(reader), entry->stack)->incomplete;

		check(starts_with(stack, is_cut ? expected : fmt("%s < main", expected)), "%s", stack);
		assert_int_equal(is_cut, depth >= MOST_FRAMES);
		stacks++;
	}
	assert_int_equal(stacks, 256);
}

static void a_deep_stack_is_whole(void **state)
{
	check_depth(110);
}

static void one_that_is_too_deep_is_marked(void **state)
{
	check_depth(200);
}

LIVE_MAIN(LIVE_TEST(a_deep_stack_is_whole), LIVE_TEST(one_that_is_too_deep_is_marked))
