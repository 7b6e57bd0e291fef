/* A stack is right frame for frame, whatever their sizes and however many there are. */
#include "tests/harness/marked.h"

#define WALKED_FRAMES 2048
#define INNERMOST_FRAMES 100
#define OUTERMOST_FRAMES 20
/* Those of libc, main and leaf. */
#define OTHER_FRAMES 5

static const char *shapes_between(unsigned first, unsigned last)
{
	static const char *const shapes[] = {"small", "medium", "large", "variable"};
	const char *text = "";

	for (unsigned frame = first; frame <= last; frame++)
		text = fmt("%s < %s", text, shapes[frame % 4]);
	return text;
}

static void check_depth(unsigned depth)
{
	bool is_whole = depth + OTHER_FRAMES <= STACK_MAX_FRAMES, is_walked = depth + OTHER_FRAMES <= WALKED_FRAMES;
	const char *capture = fmt("capture%u", depth);
	const char *inner = fmt("leaf%s", shapes_between(1, is_whole ? depth : INNERMOST_FRAMES));
	const char *outer = fmt("%s < main", shapes_between(depth - OUTERMOST_FRAMES + 1, depth));
	unsigned stacks = 0;

	record_launched(capture, ARGV("--zones", "heap"), ARGV(WORKLOAD("deep_stack"), fmt("%u", depth)));
	struct reader *reader = capture_open(capture);

	ENTRY_FOREACH(entry, reader) {
		if (entry->type != EV_AFTER_MALLOC || entry->as.AFTER_MALLOC.size != MARKED_SIZE)
			continue;
		const char *stack = entry_stack(reader, entry);
		bool is_cut = dictionary_stack(reader_dictionary(reader), entry->stack)->incomplete;

		check(starts_with(stack, inner), "%s", stack);
		check(!is_walked || strstr(stack + strlen(inner) * !is_whole, outer), "%s", stack);
		assert_int_equal(strstr(stack, FRAME_LEFT_OUT) != NULL, !is_whole);
		assert_int_equal(is_cut, !is_walked);
		stacks++;
	}
	assert_int_equal(stacks, 256);
}

static void a_deep_stack_is_whole(void **state)
{
	check_depth(110);
}

/* Around the depths at which the capture, and then the kernel's record, have no more room. */
static void one_that_is_too_deep_keeps_both_ends(void **state)
{
	static const unsigned depths[] = {125, 201, 244, 245, 246, 602};

	for (size_t i = 0; i < ARRAY_SIZE(depths); i++)
		check_depth(depths[i]);
}

static void one_that_is_too_deep_to_walk_is_marked(void **state)
{
	check_depth(2100);
}

LIVE_MAIN(LIVE_TEST(a_deep_stack_is_whole), LIVE_TEST(one_that_is_too_deep_keeps_both_ends),
	  LIVE_TEST(one_that_is_too_deep_to_walk_is_marked))
