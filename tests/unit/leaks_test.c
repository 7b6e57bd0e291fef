/* The verdicts on stacks, from followed blocks and from every call. */
#include "cli/model/leaks.h"
#include "tests/unit/report_fixture.h"

#define GROWTH 1000000
#define BLOCKS 40

struct habit {
	const char *stack;
	uint64_t size, per_second; /* in bytes */
	unsigned freed, modified;  /* of its blocks */
	bool is_old, is_young, resizes;
};

static void follow(struct synthetic *capture, const struct habit *habits, size_t count)
{
	for (size_t site = 0; site < count; site++) {
		const struct habit *habit = &habits[site];

		ADD(MS(1), 0,
		    NAMED(FOLLOWED_SITE, .pid = PID, .site = site, .calls = habit->per_second / habit->size,
			  .length = NS_PER_SEC, .growth = GROWTH, .resizes = habit->resizes));
		for (unsigned i = 0; i < BLOCKS; i++)
			ADD(MS(1), 0,
			    NAMED(FOLLOWED_BLOCK, .pid = PID, .site = site, .block = site * BLOCKS + i,
				  .size = habit->size, .is_new = !habit->is_old),
			    STACK(habit->stack));
	}
	for (size_t block = 0; block < count * BLOCKS; block++) {
		const struct habit *habit = &habits[block / BLOCKS];
		enum block_state state = block % BLOCKS < habit->modified ? BLOCK_IS_MODIFIED : BLOCK_IS_INTACT;

		ADD(MS(2000), 0,
		    NAMED(BLOCK_CHECK, .pid = PID, .block = block,
			  .state = block % BLOCKS < habit->freed ? BLOCK_IS_REUSED : state,
			  .age = habit->is_young ? MS(500) : MS(1999)));
	}
}

static void add_to_list(void *list, const struct leak *leak)
{
	vec_push((leak_list *)list, *leak);
}

/* "stack:verdict:doubt" for each stack, worst first. */
static void assert_verdicts(struct synthetic *capture, const char *expected)
{
	struct reader *reader = synthetic_read(capture);
	_cleanup_(model_freep) struct model *model = model_new(reader_coverage(reader), 0, UINT64_MAX);
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	struct leaks *leaks = leaks_new(model);
	leak_list all = {0};

	for (const struct entry *entry; (entry = reader_next(reader));)
		model_add(model, entry);
	model_finish(model, capture->end_ns);
	leaks_visit(leaks, add_to_list, &all);
	vec_sort(&all, leak_worst_first);
	VEC_FOREACH(leak, &all) {
		const struct dictionary *dictionary = reader_dictionary(reader);
		const struct stack *stack = dictionary_stack(dictionary, leak->stack);

		out_printf(&text, "%s:%s:%s ", dictionary_location(dictionary, stack->frames[0])->symbol,
			   leak_verdict_name(leak->verdict), leak_doubt_name(leak->doubt) ?: "");
	}
	vec_free(&all);
	leaks_free(leaks);
	assert_string_equal(out_string(&text), expected);
}

static void assert_habits(const char *expected, const struct habit *habits, size_t count)
{
	CAPTURE(ZONE_BIT(ZONE_HEAP));

	follow(capture, habits, count);
	assert_verdicts(capture, expected);
}

#define JUDGE(expected, ...) \
	assert_habits(expected, (struct habit[]){__VA_ARGS__}, ARRAY_SIZE(((struct habit[]){__VA_ARGS__})))

static void each_sign_is_needed(void **state)
{
	JUDGE("a:confirmed: ", {"a", 100, GROWTH});
	JUDGE("a:suspect:frees ", {"a", 100, GROWTH, .freed = 4});
	JUDGE("a:undecided:frees ", {"a", 100, GROWTH, .freed = BLOCKS});
	JUDGE("a:suspect:changing ", {"a", 100, GROWTH, .modified = 30});
	JUDGE("a:undecided:too few ", {"a", 100, GROWTH, .is_young = true});
	JUDGE("a:undecided:old memory ", {"a", 100, GROWTH, .is_old = true});
	JUDGE("a:suspect:too fast ", {"a", 100, 5UL * GROWTH});
	JUDGE("a:undecided:too fast ", {"a", 100, 300UL * GROWTH});
}

static void only_a_leak_that_explains_the_growth_clears_others(void **state)
{
	JUDGE("a:confirmed: b:cleared:frees c:cleared:too fast ", {"a", 100, GROWTH},
	      {"b", 100, 300UL * GROWTH, .freed = BLOCKS - 2}, {"c", 100, 300UL * GROWTH});
	JUDGE("a:confirmed: b:undecided:frees ", {"a", 40, GROWTH / 10}, {"b", 4000, 8UL * GROWTH, .freed = 35});
}

static void two_that_could_trade_places_are_both_suspects(void **state)
{
	JUDGE("a:suspect:rival b:suspect:old memory ", {"a", 100, GROWTH}, {"b", 110, GROWTH, .is_old = true});
	JUDGE("a:confirmed: b:cleared:old memory ", {"a", 100, GROWTH}, {"b", 400, GROWTH, .is_old = true});
	JUDGE("a:confirmed: b:confirmed: ", {"a", 100, GROWTH / 2}, {"b", 100, GROWTH / 2});
}

static void realloc_is_the_leak_only_if_no_other_stack_is(void **state)
{
	JUDGE("a:confirmed: ", {"a", 4000, 4UL * GROWTH, .freed = 30, .resizes = true});
	JUDGE("a:undecided:frees ", {"a", 4000, 4UL * GROWTH, .freed = 30, .resizes = true, .is_old = true});
	JUDGE("b:confirmed: a:cleared:frees ", {"a", 4000, 4UL * GROWTH, .freed = 30, .resizes = true},
	      {"b", 100, GROWTH});
}

static void enlarge(struct synthetic *capture, bool is_exact, uint64_t shrink_at)
{
	for (uint64_t i = 1; i <= 20; i++) {
		uint64_t size = i == shrink_at ? 1 : i * GROWTH / 10;

		if (is_exact) {
			ADD(MS(100 * i), PID, NAMED(BEFORE_REALLOC, .pointer = A, .size = size));
			ADD(MS(100 * i) + 5, PID, NAMED(AFTER_REALLOC, .pointer = A, .size = size, .result = A),
			    STACK("a"));
			continue;
		}
		ADD(MS(100 * i), 0,
		    NAMED(FOLLOWED_SITE, .pid = PID, .calls = 1, .length = MS(100), .growth = GROWTH, .resizes = true));
		ADD(MS(100 * i), 0, NAMED(FOLLOWED_BLOCK, .pid = PID, .block = i, .size = size), STACK("a"));
		ADD(MS(100 * i), 0, NAMED(BLOCK_CHECK, .pid = PID, .block = i, .state = BLOCK_IS_REUSED));
	}
}

static void one_block_that_keeps_growing_is_a_leak(void **state)
{
	static const char *const expected[2][2] = {{"a:confirmed: ", "a:undecided:frees "},
						   {"a:confirmed: ", "a:suspect:too few "}};

	for (size_t is_exact = 0; is_exact < 2; is_exact++) {
		for (size_t shrinks = 0; shrinks < 2; shrinks++) {
			CAPTURE(ZONE_BIT(ZONE_HEAP));

			enlarge(capture, is_exact, 10 * shrinks);
			assert_verdicts(capture, expected[is_exact][shrinks]);
		}
	}
}

static void every_call_tells_a_leak_from_a_cache_and_from_set_up(void **state)
{
	CAPTURE(ZONE_BIT(ZONE_HEAP));

	for (uint64_t i = 0; i < 100; i++)
		ADD(MS(1), PID, NAMED(AFTER_MALLOC, .size = 500, .result = 0x100000 + i * 512), STACK("set_up"));
	for (uint64_t i = 1; i <= 100; i++) {
		ADD(MS(i), PID, NAMED(AFTER_MALLOC, .size = 500, .result = A), STACK("parse"));
		ADD(MS(i), PID, NAMED(BEFORE_FREE, .pointer = A));
		ADD(MS(i), PID, NAMED(BEFORE_FREE, .pointer = 0x200000 + i * 512));
		ADD(MS(i), PID, NAMED(AFTER_MALLOC, .size = 500, .result = 0x200000 + i * 512), STACK("cache"));
		ADD(MS(i), PID, NAMED(AFTER_MALLOC, .size = 500, .result = 0x300000 + i * 512), STACK("leak"));
	}
	assert_verdicts(capture,
			"leak:confirmed: set_up:suspect:not steady cache:undecided:old memory parse:cleared:frees ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_sign_is_needed),
		cmocka_unit_test(only_a_leak_that_explains_the_growth_clears_others),
		cmocka_unit_test(two_that_could_trade_places_are_both_suspects),
		cmocka_unit_test(realloc_is_the_leak_only_if_no_other_stack_is),
		cmocka_unit_test(one_block_that_keeps_growing_is_a_leak),
		cmocka_unit_test(every_call_tells_a_leak_from_a_cache_and_from_set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
