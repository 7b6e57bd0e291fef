/* Cutting JSON to a budget must leave JSON, and nothing that could end a script element. */
#include <jansson.h>

#include "cli/export/html/shrink.h"
#include "tests/harness/synthetic.h"

static char *shrunk(const char *value, size_t budget_bytes)
{
	struct out out = OUT_TO_MEMORY;

	json_shrunk(&JSON_TO(&out), NULL, value, budget_bytes);
	out.used--; /* the newline */
	return out_take(&out);
}

static void what_fits_is_kept_whole(void **state)
{
	_free_ char *text = shrunk("{\"a<\":[1,-2.5e3,{},[],null],\"b\":\"</script>\\\"\\\\\\u001b é\"}\n", 100);

	(void)state;
	assert_string_equal(text, "{\"a\\u003c\":[1,-2.5e3,{},[],null],\"b\":\"\\u003c/script>\\\"\\\\\\u001b é\"}");
}

static void every_budget_gives_json_within_it(void **state)
{
	_cleanup_(out_free) struct out value = OUT_TO_MEMORY;

	(void)state;
	out_text(&value, "{\"rows\":[");
	for (int row = 0; row < 300; row++) {
		out_text(&value, row ? ",[\"" : "[\"");
		for (int i = 0; i < 100 + row; i++)
			out_text(&value, "é\\n\\u0001<");
		out_text(&value, "\",7]");
	}
	out_text(&value, "],\"last\":true}");

	for (size_t budget = 1000; budget < 2 * value.used; budget *= 2) {
		_free_ char *text = shrunk(out_string(&value), budget);
		json_t *parsed = json_loads(text, 0, NULL), *rows = json_object_get(parsed, "rows");

		assert_in_range(strlen(text), 1, budget);
		assert_null(strchr(text, '<'));
		assert_true(json_is_true(json_object_get(parsed, "last")));
		assert_string_equal(json_string_value(json_array_get(rows, json_array_size(rows) - 1)), "...");
		json_decref(parsed);
	}

	_free_ char *nothing = shrunk(out_string(&value), 10);

	assert_string_equal(nothing, "null");
}

static void a_short_string_ends_between_characters(void **state)
{
	_cleanup_(out_free) struct out out = OUT_TO_MEMORY;

	(void)state;
	json_short_string(&JSON_TO(&out), NULL, "ab€", 5);
	json_short_string(&JSON_TO(&out), NULL, "ab€", 4);
	assert_string_equal(out_string(&out), "\"ab€\"\n\"ab...\"\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_fits_is_kept_whole),
		cmocka_unit_test(every_budget_gives_json_within_it),
		cmocka_unit_test(a_short_string_ends_between_characters),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
