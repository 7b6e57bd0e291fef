/* The parts of tracectl fleet that need no server. */
#include <setjmp.h>
#include <stdarg.h>

#include "cli/fleet/when.h"
#include "cli/fleet/wire.h"
#include "cli/report/compare.h"
#include "cli/report/totals.h"
#include "lib/settings/store_url.h"

#include <cmocka.h>

/* 2026-03-10 13:00 UTC */
#define NOW 1773147600

static void urls_name_a_server_and_a_database(void **state)
{
	static const char *const good[][3] = {
		{"http://store", "http://store", "tracerd"},
		{"HTTPS://a-b.example:8443/", "HTTPS://a-b.example:8443", "tracerd"},
		{"https://[::1]:65535/prod_2/", "https://[::1]:65535", "prod_2"},
	};
	static const char *const bad[] = {"",
					  "store:8123",
					  "file:///etc",
					  "http://",
					  "http://:80",
					  "http://a:",
					  "http://a:0",
					  "http://a:65536",
					  "http://a b",
					  "http://[::1",
					  "http://a/b/c",
					  "http://a/b`c",
					  "http://a:secret",
					  "http://u:secret@a",
					  "http://a/?password=secret"};
	struct store_url url;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_int_equal(store_url_parse(good[i][0], &url, &error), 0);
		assert_string_equal(url.server, good[i][1]);
		assert_string_equal(url.database, good[i][2]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_int_equal(store_url_parse(bad[i], &url, &error), -EINVAL);
		assert_null(strstr(error.text, "secret"));
	}
}

static void times_are_read_as_people_type_them(void **state)
{
	static const struct {
		const char *text;
		int64_t from_now;
	} good[] = {
		{"90min", -5400},
		{"2 days ago", -2 * 86400},
		{"today", -14 * 3600},
		{"yesterday", -38 * 3600},
		{"2026-03-10", -14 * 3600},
		{"2026-03-10 14:00", 0},
		{"2026-03-10T14:00:30", 30},
		{"2026-03-10T13:00:00Z", 0},
		{"2026-03-10 13:00 UTC", 0},
		{"2026-03-10T08:00:00-0500", 0},
		{"2026-03-10 18:30+05:30", 0},
	};
	static const char *const bad[] = {"",
					  "7",
					  "tuesday",
					  "03/10/2026",
					  "2026-02-30",
					  "2026-13-01",
					  "2026-03-10 25:00",
					  "2026-03-10 14",
					  "2026-03-10 2:00pm",
					  "2026-03-10 14:00 EST"};
	uint64_t seconds;

	setenv("TZ", "CET-1", 1);
	tzset();
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_int_equal(when_parse(good[i].text, NOW, &seconds, &(struct error){0}), 0);
		assert_int_equal(seconds, NOW + good[i].from_now);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		if (when_parse(bad[i], NOW, &seconds, &(struct error){0}) == 0)
			fail_msg("\"%s\" was taken", bad[i]);
}

static void an_answer_that_is_cut_short_is_noticed(void **state)
{
	_cleanup_(out_free) struct out row = OUT_TO_MEMORY;
	_free_ char *text = xasprintf("%200s", "");

	row_put_double(&row, 1.5);
	row_put_text(&row, text);
	for (size_t size = 0; size <= row.used; size++) {
		_cleanup_(answer_close) struct answer answer = {.at = cursor_at((uint8_t *)row.data, size, 0)};
		double number = answer_double(&answer);

		assert_string_equal(answer_text(&answer), size == row.used ? text : "");
		assert_true(number == (size >= sizeof(double) ? 1.5 : 0));
		assert_int_equal(answer.at.failed, size < row.used);
	}
}

static void objects_are_known_without_their_numbers(void **state)
{
	static const char *const same[][2] = {
		{"pipe:[4711]", "pipe:[93]"},
		{"0x55d0c0de", "0x7fff00"},
		{"worker/12290", "worker/7"},
		{"TCP to 10.0.0.7:5432", "TCP to 10.1.2.3:5432"},
		{"/srv/wal/00000001000000A0", "/srv/wal/00000001000000B7"},
	};
	static const char *const different[][2] = {
		{"lock1", "lock2"},
		{"shard_1", "shard_2"},
		{"/srv/add", "/srv/bad"},
		{"TCP to 10.0.0.7:5432", "TCP to 10.0.0.7:6379"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(same); i++)
		assert_int_equal(total_key_of_object(0, same[i][0]), total_key_of_object(0, same[i][1]));
	for (size_t i = 0; i < ARRAY_SIZE(different); i++)
		assert_int_not_equal(total_key_of_object(0, different[i][0]), total_key_of_object(0, different[i][1]));
}

/* Stores hold these. If the hash changes, every row of every fleet begins a new history. */
static void keys_stay_as_they_are(void **state)
{
	assert_int_equal(hash_text(0, "main"), UINT64_C(0x58aaf20ed29ac037));
}

static void rows_past_the_limit_keep_their_sum(void **state)
{
	_cleanup_(totals_free) struct totals totals = {0};

	for (uint64_t i = 0; i < 20; i++)
		totals_add(&totals,
			   &(struct total){.key = i % 10, .figures = {[TOTAL_VALUE] = i % 10, [TOTAL_PEAK] = i}});
	totals_limit(&totals, 3);
	assert_int_equal(totals.rows.count, 4);
	assert_int_equal(totals.rows.items[0].figures[TOTAL_VALUE], 18);
	assert_int_equal(totals.rows.items[0].figures[TOTAL_PEAK], 19);
	assert_int_equal(totals.rows.items[3].figures[TOTAL_VALUE], 2 * (1 + 2 + 3 + 4 + 5 + 6));
}

static void a_title_names_its_function_once(void **state)
{
	static const char *const cases[][3] = {
		{"stats_lock", "", "stats_lock"},
		{"stats_lock", "get < main", "stats_lock in get < main"},
		{"LWLock in flush", "flush", "LWLock in flush"},
		{"LWLock in flush", "flush (wal.c:7) < main", "LWLock in flush (wal.c:7) < main"},
		{"LWLock in flush", "flush_all < main", "LWLock in flush in flush_all < main"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_free_ char *title = compare_row_title(cases[i][0], cases[i][1]);

		assert_string_equal(title, cases[i][2]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(urls_name_a_server_and_a_database),
		cmocka_unit_test(times_are_read_as_people_type_them),
		cmocka_unit_test(an_answer_that_is_cut_short_is_noticed),
		cmocka_unit_test(objects_are_known_without_their_numbers),
		cmocka_unit_test(a_title_names_its_function_once),
		cmocka_unit_test(keys_stay_as_they_are),
		cmocka_unit_test(rows_past_the_limit_keep_their_sum),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
