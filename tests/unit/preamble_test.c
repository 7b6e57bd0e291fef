/* What each slice repeats of the capture's notes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/worker/stream/preamble.h"

#define FLOOD 1000

static void add_notes(struct preamble *preamble, enum note_kind kind, const char *word, int count)
{
	for (int i = 0; i < count; i++) {
		_free_ char *text = xasprintf("%s %d", word, i);

		assert_true(preamble_add(preamble, &(struct entry){ENTRY_OF(NOTE, .kind = kind, .zone = ZONE_PROCESS),
								   .data_count = 1, .data = {bytes_of(text)}}));
	}
}

static const char *last_text(const struct preamble *preamble)
{
	return preamble->entries.items[preamble->entries.count - 1].text;
}

static void other_notes_do_not_crowd_out_a_warning(void **state)
{
	_cleanup_(preamble_free) struct preamble preamble = {0};

	(void)state;
	add_notes(&preamble, NOTE_PROBE, "detail", FLOOD);
	add_notes(&preamble, NOTE_WARNING, "warning", 1);
	assert_string_equal(last_text(&preamble), "warning 0");
}

static void too_many_warnings_end_with_one_that_says_so(void **state)
{
	_cleanup_(preamble_free) struct preamble preamble = {0};

	(void)state;
	add_notes(&preamble, NOTE_WARNING, "warning", FLOOD);
	assert_in_range(preamble.entries.count, 100, 200);
	assert_non_null(strstr(last_text(&preamble), "more warnings"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(other_notes_do_not_crowd_out_a_warning),
		cmocka_unit_test(too_many_warnings_end_with_one_that_says_so),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
