/* Configuration files, as editors save them and people type them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/server/ambiguous.h"
#include "daemon/server/config.h"
#include "daemon/server/config_lines.h"

#define GOOD "unit = memcached\nat = 02:00\nfor = 30s\n"

static struct error error;

static int read_schedule(struct bytes text, struct settings *settings)
{
	_cleanup_(setting_list_free) setting_list list = {0};

	return config_parse_schedule("n.conf", text, &list, &error)
		       ?: settings_parse(&list, SETTINGS_FOR_SCHEDULE, settings, &error);
}

static void every_spelling_means_the_same(void **state)
{
	static const char *const texts[] = {
		GOOD "max-disk = 2G\n",
		"\xef\xbb\xbfunit=memcached\r\nat=02:00\r\n\r\nfor=30s\r\nmax-disk=2GiB",
		"unit=memcached\rat=02:00\rfor=30s\rmax-disk=2g\r",
		"[Capture]\n  UNIT\t=\t\"memcached\"  \n  At = '2:00'\n\tFor = 30 s\nMax_Disk = 2 GiB\n",
		"; one\n# two\n--unit = memcached # ours\nat: 02:00 ; at night\nfor = 0.5min\nmax disk =\xc2\xa0"
		"2048M\n",
		"unit = \xe2\x80\x9cmemcached\xe2\x80\x9d\nat = \xe2\x80\x98"
		"02:00\xe2\x80\x99\nfor = 30s\nmax-disk = 2G\n",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		_cleanup_(settings_free) struct settings settings = {0};

		if (read_schedule(bytes_of(texts[i]), &settings) < 0)
			fail_msg("text %zu: %s", i, error.text);
		assert_string_equal(settings.target.text, "memcached");
		assert_int_equal(settings.timing.second_of_day, 7200);
		assert_int_equal(settings.for_ns, 30 * NS_PER_SEC);
		assert_int_equal(settings.max_disk_bytes, 2048 * MIB);
	}
}

static void command_keeps_its_own_quotes(void **state)
{
	_cleanup_(settings_free) struct settings settings = {0};

	(void)state;
	assert_int_equal(
		read_schedule(bytes_of(GOOD "on_finish = '/opt/my ship' --tag \"a #1\" '-v' # why\n"), &settings), 0);
	assert_string_equal(settings.on_finish, "'/opt/my ship' --tag \"a #1\" '-v'");
}

static void assert_fault(struct bytes text, const char *beginning)
{
	_cleanup_(settings_free) struct settings settings = {0};

	error.text[0] = '\0';
	if (read_schedule(text, &settings) == 0 || !starts_with(error.text, beginning))
		fail_msg("\"%s\" does not begin with \"%s\"", error.text, beginning);
}

static void fault_is_named_with_its_line(void **state)
{
	_free_ char *long_line = xasprintf(GOOD "function = %5000s\n", "f");

	(void)state;
	assert_fault(bytes_of(GOOD "\n# x\nkeep = 7 fortnights\n"), "n.conf:6: keep: \"7 fortnights\"");
	assert_fault(bytes_of("unit=a\r\n\r\nmax-dsik=2G\r\n"),
		     "n.conf:3: max-dsik: there is no such setting; did you mean max-disk?");
	assert_fault(bytes_of(GOOD "for = 5s\n"), "n.conf:4: for: it is set on an earlier line");
	assert_fault(bytes_of(GOOD "comm = redis\n"), "n.conf:4: comm: a capture has one target");
	assert_fault(bytes_of(GOOD "max-disk = 2,5G\n"), "n.conf:4: max-disk:");
	assert_fault(bytes_of(GOOD "keep =\n"), "n.conf:4: keep: the value is empty");
	assert_fault(bytes_of(GOOD "nonsense\n"), "n.conf:4: this is not a setting");
	assert_fault(bytes_of("[a=b\n"), "n.conf:1: this is not a setting");
	assert_fault(bytes_of("at 02:00\n"), "n.conf:1: this is not a setting");
	assert_fault(bytes_of("unit = \"memcached\n"), "n.conf:1: unit: a quote is not closed");
	assert_fault(bytes_of(long_line), "n.conf:4: the line is over the limit");
	assert_fault((struct bytes){(const uint8_t *)"\xff\xfeu\0n\0", 6},
		     "n.conf:1: there is a NUL byte, as in UTF-16");
	assert_fault(bytes_of("unit = a\nfor = 1s\n"), "n.conf: a schedule needs a time");
}

static void command_is_never_rewritten(void **state)
{
	static const char *const marks[] = {"\u2018", "\u2019", "\u201c", "\u201d", "\u00a0"};
	const char *command = "ship 'a b' c";
	_cleanup_(settings_free) struct settings settings = {0};

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		bool is_space = i == ARRAY_SIZE(marks) - 1;

		for (int at = is_space; at <= (int)strlen(command) - is_space; at++) {
			_free_ char *text =
				xasprintf(GOOD "On_Finish = %.*s%s%s\n", at, command, marks[i], command + at);

			assert_fault(bytes_of(text), is_space ? "n.conf:4: On_Finish: it has a no-break space"
							      : "n.conf:4: On_Finish: it has a curly quote");
		}
	}
	assert_fault(bytes_of(GOOD "on-finish = \u201cship it\u201d\n"), "n.conf:4: on-finish: it has a curly quote");
	assert_fault(bytes_of(GOOD "on-finish = ship ; rm -r\n"), "n.conf:4: on-finish: ' ;' could begin a comment");
	assert_fault(bytes_of(GOOD "service = the \u2018old\u2019 shop\n"), "n.conf:4: service: it has a curly quote");
	assert_int_equal(read_schedule(bytes_of(GOOD "on-finish =\u00a0a; b \\; # don\u2019t\n"), &settings), 0);
	assert_string_equal(settings.on_finish, "a; b \\;");
}

static void second_age_or_number_to_keep_is_refused(void **state)
{
	assert_fault(bytes_of(GOOD "keep = 30d\nkeep = 3\nkeep = 1d\n"),
		     "n.conf:6: keep: it is set on an earlier line");
	assert_fault(bytes_of(GOOD "keep = 30\nkeep = 3\n"), "n.conf:5: keep: it is set on an earlier line");
}

/* The last column is what release 0.1.0 made of the value. */
static void ambiguous_value_is_refused_and_can_be_respelled(void **state)
{
	static const char *const rows[][3] = {
		{"keep", "1M", "1m"},
		{"every", "1h 30 M", "1h 30 m"},
		{"for", "5M", "5m"},
		{"jitter", "5M", "5m"},
		{"ring", "2M", "2m"},
		{"after", "1M", "1m"},
		{"cooldown", "1M", "1m"},
		{"dump-on", "exit,stall>1M", "exit,stall>1m"},
		{"dump-on", "rss>2Gb", "rss>2gb"},
		{"max-disk", "2Gb", "2gb"},
		{"max-disk", "2048", "2048B"},
		{"max-size", "100Mb", "100mb"},
		{"max-size", "5000.000", "5000.000B"},
		{"buffer-size", "8Mib", "8mib"},
		{"slice-size", "64 Kb", "64 kb"},
		{"max-overhead", "0.05", "0.05%"},
		{"keep", "1m"},
		{"keep", "1MIN"},
		{"for", "5MS"},
		{"max-disk", "1M"},
		{"max-disk", "2GB"},
		{"max-disk", "2gb"},
		{"max-disk", "2000000"},
		{"max-size", "4096"},
		{"dump-on", "RSS>1500M"},
		{"max-overhead", "0.05%"},
		{"max-overhead", "1"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		_cleanup_(setting_list_free) setting_list list = {0};
		_free_ char *spelling = ambiguous_respell(rows[i][0], rows[i][1]);

		if (setting_list_add(&list, rows[i][0], rows[i][1], &error) != (rows[i][2] ? -ENOTUNIQ : 0))
			fail_msg("%s = %s: %s", rows[i][0], rows[i][1], error.text);
		assert_string_equal(spelling ?: "", rows[i][2] ?: "");
	}
}

static int measure_value(void *context, const char *key, const char *value, struct error *why)
{
	assert_string_equal(key, "k");
	*(size_t *)context = strlen(value);
	return 0;
}

static void line_of_every_length_is_read_whole_or_refused(void **state)
{
	for (size_t length = strlen("k=v"); length <= 4200; length++) {
		_free_ char *text = xasprintf("#\r\nk=%0*d\r\n", (int)(length - strlen("k=")), 0);
		size_t measured = 0;
		int r = config_read_lines("t", bytes_of(text), measure_value, &measured, &error);

		assert_int_equal(r, length <= 4096 ? 0 : -EINVAL);
		assert_int_equal(measured, r == 0 ? length - strlen("k=") : 0);
		if (r < 0)
			assert_string_equal(error.text, "t:2: the line is over the limit of 4096 bytes");
	}
}

static void limits_have_defaults_and_bounds(void **state)
{
	struct limits limits = LIMITS_DEFAULT;

	(void)state;
	assert_int_equal(config_parse_limits("t", bytes_of("Min_Free = 2 GB\r\nmax-clients=\"3\""), &limits, &error),
			 0);
	assert_int_equal(limits.min_free_bytes, 2000000000);
	assert_int_equal(limits.max_clients, 3);
	assert_int_equal(limits.max_captures, 16);
	assert_int_equal(config_parse_limits("t", bytes_of("\nmax-captures = 0"), &limits, &error), -EINVAL);
	assert_true(starts_with(error.text, "t:2: max-captures:"));
	assert_int_equal(config_parse_limits("t", bytes_of("keep = 7d"), &limits, &error), -EINVAL);
	assert_non_null(strstr(error.text, "captures.d"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_spelling_means_the_same),
		cmocka_unit_test(command_keeps_its_own_quotes),
		cmocka_unit_test(fault_is_named_with_its_line),
		cmocka_unit_test(command_is_never_rewritten),
		cmocka_unit_test(second_age_or_number_to_keep_is_refused),
		cmocka_unit_test(ambiguous_value_is_refused_and_can_be_respelled),
		cmocka_unit_test(line_of_every_length_is_read_whole_or_refused),
		cmocka_unit_test(limits_have_defaults_and_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
