/* lib/text: escaping, JSON, buffered output, units and suggestions. */
#include <fcntl.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include "lib/text/escape.h"
#include "lib/text/json.h"
#include "lib/text/suggest.h"
#include "lib/text/units.h"

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define BUFFER(name) _cleanup_(out_free) struct out name = OUT_TO_MEMORY
#define BYTES(literal) ((struct bytes){(const uint8_t *)(literal), sizeof(literal) - 1})

static void assert_wrote(struct out *out, const char *expected)
{
	assert_string_equal(out_string(out), expected);
	out->used = 0;
}

TEST(numbers_are_written_as_printf_would)
{
	BUFFER(ours);

	for (uint64_t power = 1, i = 0; i < 20; i++, power *= 10)
		for (uint64_t value = power - 1; value <= power; value++) {
			_free_ char *expected = xasprintf("%ju %jd 0x%jx %ju.%09ju", value, -value, value,
							  value / NS_PER_SEC, value % NS_PER_SEC);

			out_uint(&ours, value);
			out_char(&ours, ' ');
			out_int(&ours, (int64_t)-value);
			out_char(&ours, ' ');
			out_hex(&ours, value);
			out_char(&ours, ' ');
			out_seconds(&ours, value);
			assert_wrote(&ours, expected);
		}
	out_uint(&ours, UINT64_MAX);
	out_int(&ours, INT64_MIN);
	assert_wrote(&ours, "18446744073709551615-9223372036854775808");
	out_printf(&ours, "%5000s", "x");
	assert_int_equal(strlen(out_string(&ours)), 5000);
}

TEST(a_failed_write_is_kept_for_the_flush)
{
	_close_ int fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
	_cleanup_(out_free) struct out out = OUT_TO_FD(fd);

	for (int i = 0; i < 1000; i++)
		out_repeat(&out, 'x', 1000);
	assert_int_equal(out.error, -ENOSPC);
	assert_int_equal(out_flush(&out), -ENOSPC);
}

TEST(text_cannot_drive_a_terminal)
{
	static const char *const cases[][2] = {
		{"caf\xc3\xa9 \"a\\b\"", "caf\xc3\xa9 \"a\\b\""},
		{"\x1b[2J\r\n\t\x7f", "\\x1b[2J\\r\\n\\t\\x7f"},
		{"\xc2\x9b \xe2\x80\xae \xe2\x80\xa8 \xe2\x80\xac", "\\u009b \\u202e \\u2028 \\u202c"},
		{"\xff \xc0\xaf \xed\xa0\x80 \xe2\x82", "\\xff \\xc0\\xaf \\xed\\xa0\\x80 \\xe2\\x82"},
	};
	BUFFER(out);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_free_ char *once = escaped(cases[i][0]), *twice = escaped(once);

		assert_string_equal(once, cases[i][1]);
		assert_string_equal(twice, once);
	}
	out_quoted(&out, BYTES("a\"b\\c\0"));
	assert_wrote(&out, "\"a\\\"b\\\\c\\x00\"");
	assert_int_equal(text_width("e\xcc\x81\xe6\x97\xa5x"), 4);
}

TEST(json_strings_keep_every_byte)
{
	BUFFER(out);
	struct json html = {.out = &out, .for_html = true};

	out_json_string(&out, BYTES("\"\\\n\x1b\0\xff\xc3\xa9"));
	assert_wrote(&out, "\"\\\"\\\\\\n\\u001b\\\\x00\\\\xff\xc3\xa9\"");
	out_json_string(&out, BYTES("\\xff \\x41"));
	assert_wrote(&out, "\"\\\\x5cxff \\\\x41\"");
	json_text(&html, NULL, "</script>&");
	assert_wrote(&out, "\"\\u003c/script\\u003e\\u0026\"\n");
}

TEST(json_nests)
{
	BUFFER(out);
	struct json json = JSON_TO(&out);

	json_begin_object(&json, NULL);
	json_begin_array(&json, "a");
	json_int(&json, NULL, -1);
	json_hex(&json, NULL, 31);
	json_double(&json, NULL, NAN);
	json_begin_object(&json, NULL);
	json_end_object(&json);
	json_end_array(&json);
	json_key(&json, "\"");
	json_bool(&json, NULL, true);
	json_text(&json, "s", NULL);
	json_end_object(&json);
	json_double(&json, NULL, 0.5);
	assert_wrote(&out, "{\"a\":[-1,\"0x1f\",null,{}],\"\\\"\":true,\"s\":null}\n0.5\n");
}

TEST(figures_round_into_the_next_unit)
{
	assert_string_equal(format_duration(999).text, "999 ns");
	assert_string_equal(format_duration(6131).text, "6.1 us");
	assert_string_equal(format_duration(9960).text, "10 us");
	assert_string_equal(format_duration(999600).text, "1.0 ms");
	assert_string_equal(format_duration(600 * NS_PER_SEC).text, "10 min");
	assert_string_equal(format_duration(UINT64_MAX).text, "213504 d");
	assert_string_equal(format_size(2900000).text, "2.9 MB");
	assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
	assert_string_equal(format_percent(0.9999).text, "99.9%");
	assert_string_equal(format_percent(0.0001).text, "<0.1%");
	assert_string_equal(format_cost(45000).text, "about 4.5%");
	assert_string_equal(format_cost(5000001).text, "500% or more");
}

TEST(quantities_are_read_as_people_write_them)
{
	static const struct {
		int (*parse)(const char *text, uint64_t *value, struct error *error);
		const char *text;
		uint64_t value;
	} cases[] = {
		{parse_duration, "1.5 ms", 1500000},
		{parse_duration, "1m30s", 90 * NS_PER_SEC},
		{parse_duration, " 2 Hours ", 7200 * NS_PER_SEC},
		{parse_duration, "5\xc2\xb5s", 5000},
		{parse_duration, "0", 0},
		{parse_size, "4096", 4096},
		{parse_size, "2G", 2048 * MIB},
		{parse_size, "2 gb", 2000000000},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t value = 1, again = 1;

		assert_int_equal(cases[i].parse(cases[i].text, &value, NULL), 0);
		assert_int_equal(value, cases[i].value);
		struct formatted exact =
			(cases[i].parse == parse_size ? format_size_exact : format_duration_exact)(value);

		assert_int_equal(cases[i].parse(exact.text, &again, NULL), 0);
		assert_int_equal(again, value);
	}
}

TEST(bad_quantities_are_refused_and_change_nothing)
{
	static const char *const durations[] = {"",     "5",         "-1s",   "1,5s",      "s",
						"1e3s", "5 parsecs", "0.1ns", "999999999d"};
	static const char *const numbers[] = {"", "-1", "1.0", "0x10", "0", "11", "99999999999999999999999"};
	uint64_t value = 7;
	uint32_t ppm;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(durations); i++) {
		assert_true(parse_duration(durations[i], &value, &error) < 0);
		assert_non_null(strstr(error.text, durations[i]));
	}
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		assert_true(parse_uint(numbers[i], 1, 10, &value, NULL) < 0);
	assert_int_equal(parse_size("20000000T", &value, NULL), -ERANGE);
	assert_int_equal(value, 7);
	assert_int_equal(parse_percent("5%%", &ppm, NULL), -EINVAL);
	assert_int_equal(parse_percent("0.5 %", &ppm, NULL), 0);
	assert_int_equal(ppm, 5000);
}

static const char *suggested(const char *typed)
{
	struct suggestion suggestion = {typed};

	suggestion_offer(&suggestion, "record");
	suggestion_offer(&suggestion, "report");
	suggestion_offer(&suggestion, "dump");
	return suggestion.best;
}

TEST(only_close_words_are_suggested)
{
	assert_string_equal(suggested("reprot"), "report");
	assert_string_equal(suggested("rec"), "record");
	assert_string_equal(suggested("DUMB"), "dump");
	assert_null(suggested("list"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_are_written_as_printf_would),
		cmocka_unit_test(a_failed_write_is_kept_for_the_flush),
		cmocka_unit_test(text_cannot_drive_a_terminal),
		cmocka_unit_test(json_strings_keep_every_byte),
		cmocka_unit_test(json_nests),
		cmocka_unit_test(figures_round_into_the_next_unit),
		cmocka_unit_test(quantities_are_read_as_people_write_them),
		cmocka_unit_test(bad_quantities_are_refused_and_change_nothing),
		cmocka_unit_test(only_close_words_are_suggested),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
