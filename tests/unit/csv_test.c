/* The csv export, as sqlite3 imports it. */
#include <sys/syscall.h>

#include "tests/unit/command.h"

#define ADD(...) synthetic_add(capture, ENTRY(__VA_ARGS__))

static const char *query(struct synthetic *capture, const char *from, const char *sql)
{
	_free_ char *path = xasprintf("%s/events.csv", capture->scratch);
	_free_ char *import = xasprintf(".import --csv '%s' e", path);

	output_of(TRACECTL("export", "csv", synthetic_finish(capture), "--from", from, "-o", path));
	const struct outcome *outcome = RUN("sqlite3", "-batch", ":memory:", import, sql);

	assert_string_equal(outcome->err, "");
	return output_of(outcome);
}

TEST(a_row_has_its_columns)
{
	CAPTURE(capture, synthetic_new_with(&(struct trace_info){
				 .uid = 1, .name = "nightly", .host = "db1", .realtime_ns = 86399 * NS_PER_SEC}));

	synthetic_process(capture, 0, 100, "a,\"b\"");
	ADD(5, 100, NAMED(AFTER_CALLOC, .count = 3, .size = 8, .result = 0x1000),
	    .stack = synthetic_stack(capture, "f(a, b)<main"), .cpu = 2);
	ADD(NS_PER_SEC, 100, NAMED(SYSCALL_EXIT, .number = SYS_chdir, .result = -ENOENT), TEXT("x\ny"),
	    .flags = ENTRY_UNPAIRED);
	ADD(NS_PER_SEC, 100, EV_BEFORE_FREE, ARGS(0x1000), .location = synthetic_location(capture, "drop"));
	assert_string_equal(
		query(capture, "1ns",
		      "select * from e where type = 'AFTER_CALLOC';"
		      "select utc, syscall, result, flags, args ->> 'error', hex(args ->> 'path') from e where zone = "
		      "'syscall';"
		      "select address, stack from e where type = 'BEFORE_FREE'; select count(*) from e"),
		"db1|nightly|5|1970-01-01T23:59:59.000000005Z|2|100|100|a,\"b\"|heap|AFTER_CALLOC|||24|0x1000|"
		"{\"count\":3,\"size\":8,\"result\":\"0x1000\"}||f(a, b) < main|1\n"
		"1970-01-02T00:00:00.000000000Z|chdir|-2|unpaired|ENOENT|780A79\n"
		"0x1000|drop\n3\n");
}

TEST(formulas_stay_text)
{
	static const char *const names[] = {"=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\uff1d1", "'a", "a;=1"};
	CAPTURE(capture, synthetic_new_with(&(struct trace_info){.uid = 1, .name = "=n", .host = "@h"}));

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		synthetic_thread(capture, 0, 100, 101 + i, names[i]);
	ADD(1, 101, EV_MAIN, .stack = synthetic_stack(capture, "=cmd"));
	assert_string_equal(query(capture, "0",
				  "select group_concat(thread, '|') from e where type = 'THREAD_START';"
				  "select host, capture, stack from e where type = 'MAIN'"),
			    "'=1+1|'+1|'-1|'@SUM(A1)|' =1|\\t=1|'\uff1d1|''a|a;=1\n'@h|'=n|'=cmd\n");
}

TEST(a_loss_that_reaches_into_the_window_is_kept)
{
	CAPTURE(capture, synthetic_new());

	ADD(10, 0, EV_DATA_LOSS, ARGS(1, LOSS_RING_FULL, 20));
	ADD(30, 0, EV_DATA_LOSS, ARGS(2, LOSS_RING_FULL, 60));
	ADD(70, 0, EV_MARK, ARGS(0), TEXT("end"));
	assert_string_equal(query(capture, "50ns", "select type, args ->> 'count' from e"), "DATA_LOSS|2\nMARK|\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_row_has_its_columns),
		cmocka_unit_test(formulas_stay_text),
		cmocka_unit_test(a_loss_that_reaches_into_the_window_is_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
