/* tracectl's command line, and the events verb with the page that it writes. */
#include "proto/events.h"
#include "tests/unit/command.h"

TEST(every_verb_is_listed_and_has_help)
{
	char verbs[] = "record start stop status list set snapshot mark schedule info dump report diff export import "
		       "events doctor";
	_free_ char *help = xstrdup(output_of(TRACECTL("--help")));

	for (char *rest = verbs, *verb; (verb = strsep(&rest, " "));) {
		_free_ char *row = xasprintf("\n  %s ", verb), *usage = xasprintf("Usage: tracectl %s", verb);

		assert_holds(help, row);
		assert_holds(output_of(TRACECTL(verb, "--help")), usage);
	}
}

TEST(mistakes_are_refused)
{
	assert_refusal(RUN(command_tracectl()), 2, "a verb is missing");
	assert_refusal(TRACECTL("dmup"), 2, "did you mean dump?");
	assert_refusal(TRACECTL("\x1b[2J"), 2, "\\x1b[2J");
	assert_refusal(TRACECTL("dump"), 2, "CAPTURE");
	assert_refusal(TRACECTL("events", "--jsno"), 2, "--json");
	assert_refusal(TRACECTL("events", "--names", "etw"), 2, "maple, celog or rtems");
}

TEST(events_lists_every_type)
{
	json_t *rows = json_array_get(json_lines_of(TRACECTL("events", "--json")), 0);
	const char *text = output_of(TRACECTL("events"));
	size_t count = 0;

	for (const struct event *event = event_next(NULL); event; event = event_next(event), count++) {
		assert_string_equal(json_string_value(json_object_get(json_array_get(rows, count), "type")),
				    event->name);
		assert_holds(text, event->name);
	}
	assert_int_equal(json_array_size(rows), count);
	assert_null(strstr(output_of(TRACECTL("events", "--zones", "heap")), "SYSCALL"));
}

static json_t *row_named(json_t *rows, const char *name)
{
	json_t *row;

	for (size_t i = 0; (row = json_array_get(rows, i)); i++)
		if (streq(json_string_value(json_object_get(row, "name")), name))
			break;
	return row;
}

static bool is_event_name(const char *name)
{
	for (const struct event *event = event_next(NULL); event; event = event_next(event))
		if (streq(event->name, name))
			return true;
	return false;
}

/* tests/data/origins/ has each tracer's own list. Only the names in `excused` may lack a type; any may if it is NULL.
 */
static void assert_covered(const char *tracer, size_t expected, const char *excused)
{
	_free_ char *path = xasprintf("tests/data/origins/%s.txt", tracer), *names = source_text(path);
	json_t *rows = json_array_get(json_lines_of(TRACECTL("events", "--names", tracer, "--json")), 0);
	size_t count = 0;

	for (char *name = strtok(names, " \n"); name; name = strtok(NULL, " \n"), count++) {
		const char *type = json_string_value(json_object_get(row_named(rows, name), "type"));
		const char *reason = json_string_value(json_object_get(row_named(rows, name), "reason"));

		if (type ? !is_event_name(type) : !reason || !*reason)
			fail_msg("%s's %s has neither a type nor a reason", tracer, name);
		if (!type && excused)
			assert_holds(excused, name);
	}
	assert_int_equal(count, expected);
	assert_int_equal(json_array_size(rows), expected);
}

TEST(every_name_of_another_tracer_has_a_type_or_a_reason)
{
	assert_covered("maple", 50, "INVALID");
	assert_covered("celog", 79, "HEAP_CREATE HEAP_DESTROY MAPFILE_DESTROY MUTEX_CLOSE THREAD_MIGRATE");
	assert_covered("rtems", 349, NULL);
}

TEST(the_page_of_events_is_current)
{
	_free_ char *page = source_text("docs/events.md");

	if (!streq(page, output_of(TRACECTL("events", "--markdown"))))
		fail_msg("docs/events.md is behind the event table: run `make docs`");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_verb_is_listed_and_has_help),
		cmocka_unit_test(mistakes_are_refused),
		cmocka_unit_test(events_lists_every_type),
		cmocka_unit_test(every_name_of_another_tracer_has_a_type_or_a_reason),
		cmocka_unit_test(the_page_of_events_is_current),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
