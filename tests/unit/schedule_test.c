/* When a schedule runs, and which of its captures it keeps. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include <cmocka.h>

#include "daemon/server/retention.h"
#include "daemon/server/schedule/timing.h"
#include "lib/settings/values.h"

#define MINUTE (60 * NS_PER_SEC)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
/* In 2026 its clocks go from 02:00 to 03:00 on 29 March, and from 03:00 to 02:00 on 25 October. */
#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"

static uint64_t utc(const char *text)
{
	struct tm fields = {0};

	assert_non_null(strptime(text, "%Y-%m-%d %H:%M", &fields));
	return timegm(&fields) * NS_PER_SEC;
}

static struct timing at(const char *zone, const char *text)
{
	struct timing timing = {0};

	setenv("TZ", zone, 1);
	tzset();
	assert_int_equal(parse_time_of_day(text, &timing, NULL), 0);
	return timing;
}

static struct slot planned(const struct timing *timing, uint64_t now_ns)
{
	struct slot slot = {0};

	assert_int_equal(timing_review(timing, &slot, now_ns, 0), SLOT_WAIT);
	return slot;
}

static void time_of_day_is_local_and_on_its_weekdays(void **state)
{
	struct timing timing = at(BERLIN, "00:30");

	(void)state;
	assert_int_equal(timing_next_at(&timing, utc("2026-01-15 12:00")), utc("2026-01-15 23:30"));
	assert_int_equal(timing_next_at(&timing, utc("2026-01-15 23:30")), utc("2026-01-16 23:30"));
	timing = at(BERLIN, "Mon 00:30");
	assert_int_equal(timing_next_at(&timing, utc("2026-07-01 12:00")), utc("2026-07-05 22:30"));
}

static void skipped_hour_runs_late_and_repeated_hour_once(void **state)
{
	struct timing timing = at(BERLIN, "02:30");

	(void)state;
	assert_int_equal(timing_next_at(&timing, utc("2026-03-28 12:00")), utc("2026-03-29 01:30"));
	assert_int_equal(timing_next_at(&timing, utc("2026-03-29 01:30")), utc("2026-03-30 00:30"));
	assert_int_equal(timing_next_at(&timing, utc("2026-10-24 12:00")), utc("2026-10-25 00:30"));
	assert_int_equal(timing_next_at(&timing, utc("2026-10-25 00:30")), utc("2026-10-26 01:30"));
}

/* Among them a change at midnight, and one of half an hour. */
static void every_day_of_a_year_has_one_run(void **state)
{
	static const char *const zones[] = {BERLIN, "EST5EDT,M3.2.0,M11.1.0", "<-04>4<-03>,M9.1.6/24,M4.1.6/24",
					    "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0"};
	static const char *const times[] = {"00:00", "01:30", "02:00", "02:15", "03:00", "23:30"};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(zones) * ARRAY_SIZE(times); i++) {
		struct timing timing = at(zones[i / ARRAY_SIZE(times)], times[i % ARRAY_SIZE(times)]);
		uint64_t now_ns = utc("2026-01-01 00:05"), end_ns = now_ns + 365 * DAY;
		struct slot slot = {0};
		unsigned runs = 0;

		for (; now_ns < end_ns; now_ns = MIN(now_ns + 5 * HOUR, slot.start_ns))
			runs += timing_review(&timing, &slot, now_ns, 0) == SLOT_RUN;
		assert_int_equal(runs, 365);
	}
}

static void clock_set_forward_leaves_out_what_it_passed(void **state)
{
	struct timing timing = at("UTC0", "02:00");
	struct slot slot = planned(&timing, utc("2026-06-01 01:00"));

	(void)state;
	assert_int_equal(timing_review(&timing, &slot, utc("2026-06-01 02:04"), 0), SLOT_RUN);
	assert_int_equal(timing_review(&timing, &slot, utc("2026-06-09 14:00"), 0), SLOT_MISSED);
	assert_int_equal(slot.start_ns, utc("2026-06-10 02:00"));
	assert_int_equal(timing_review(&timing, &slot, utc("2026-06-20 02:01"), 0), SLOT_MISSED);
	assert_int_equal(timing_review(&timing, &slot, utc("2026-06-20 02:01"), 0), SLOT_RUN);
	assert_int_equal(timing_review(&timing, &slot, utc("2026-06-20 02:01"), 0), SLOT_WAIT);
}

static void clock_set_back_neither_repeats_nor_stalls(void **state)
{
	struct timing timing = at("UTC0", "02:00");
	struct slot slot = planned(&timing, utc("2026-06-01 01:00"));

	(void)state;
	assert_int_equal(timing_review(&timing, &slot, utc("2026-06-01 02:00"), 0), SLOT_RUN);
	assert_int_equal(timing_review(&timing, &slot, utc("2026-06-01 01:50"), 0), SLOT_WAIT);
	assert_int_equal(timing_review(&timing, &slot, utc("2026-06-01 02:00"), 0), SLOT_WAIT);
	assert_int_equal(timing_review(&timing, &slot, utc("2020-01-01 00:00"), 0), SLOT_WAIT);
	assert_int_equal(slot.start_ns, utc("2020-01-01 02:00"));
}

static void new_time_zone_moves_the_next_run(void **state)
{
	struct timing timing = at("UTC0", "02:00");
	struct slot slot = planned(&timing, utc("2026-06-01 12:00"));

	(void)state;
	timing = at(BERLIN, "02:00");
	assert_int_equal(timing_review(&timing, &slot, utc("2026-06-01 12:01"), 0), SLOT_WAIT);
	assert_int_equal(slot.start_ns, utc("2026-06-02 00:00"));
}

static void interval_keeps_its_phase(void **state)
{
	const struct timing timing = {.every_ns = HOUR, .jitter_ns = 10 * MINUTE};
	uint64_t begin_ns = utc("2026-06-01 00:07");
	struct slot slot = planned(&timing, begin_ns);

	(void)state;
	assert_int_equal(timing_review(&timing, &slot, begin_ns + HOUR + MINUTE, 28 * MINUTE), SLOT_RUN);
	assert_int_equal(slot.start_ns, begin_ns + 2 * HOUR + 8 * MINUTE);
	assert_int_equal(timing_review(&timing, &slot, begin_ns + 2 * HOUR + 7 * MINUTE, 0), SLOT_WAIT);
	assert_int_equal(timing_review(&timing, &slot, begin_ns + 9 * HOUR + 30 * MINUTE, 0), SLOT_MISSED);
	assert_int_equal(slot.start_ns, begin_ns + 10 * HOUR);
	assert_int_equal(timing_review(&timing, &slot, begin_ns - 400 * DAY, 0), SLOT_WAIT);
	assert_int_equal(slot.start_ns, begin_ns - 400 * DAY + HOUR);
}

static size_t excess(struct settings settings, uint64_t now_ns, uint64_t growing_bytes)
{
	static const struct retained captures[] = {{1 * DAY, 10}, {2 * DAY, 50}, {3 * DAY, 20}, {4 * DAY, 30}};

	return retention_excess(&settings, captures, ARRAY_SIZE(captures), now_ns, growing_bytes);
}

static void oldest_go_by_count_and_age(void **state)
{
	(void)state;
	assert_int_equal(excess((struct settings){0}, 99 * DAY, 99), 0);
	assert_int_equal(excess((struct settings){.keep_count = 3}, 5 * DAY, 0), 1);
	assert_int_equal(excess((struct settings){.keep_ns = 2 * DAY}, 5 * DAY, 0), 2);
	assert_int_equal(excess((struct settings){.keep_ns = 2 * DAY, .keep_count = 1}, 5 * DAY, 0), 3);
	assert_int_equal(excess((struct settings){.keep_ns = 2 * DAY}, 9 * DAY, 0), 4);
	assert_int_equal(excess((struct settings){.keep_ns = HOUR}, 0, 0), 0); /* the clock was set back */
}

static void oldest_make_room_on_disk(void **state)
{
	(void)state;
	assert_int_equal(excess((struct settings){.max_disk_bytes = 110}, 0, 0), 0);
	assert_int_equal(excess((struct settings){.max_disk_bytes = 110}, 0, 1), 1);
	assert_int_equal(excess((struct settings){.max_disk_bytes = 60}, 0, 0), 2);
	assert_int_equal(excess((struct settings){.max_disk_bytes = 5}, 0, 0), 3);
	assert_int_equal(excess((struct settings){.max_disk_bytes = 60}, 0, 40), 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(time_of_day_is_local_and_on_its_weekdays),
		cmocka_unit_test(skipped_hour_runs_late_and_repeated_hour_once),
		cmocka_unit_test(every_day_of_a_year_has_one_run),
		cmocka_unit_test(clock_set_forward_leaves_out_what_it_passed),
		cmocka_unit_test(clock_set_back_neither_repeats_nor_stalls),
		cmocka_unit_test(new_time_zone_moves_the_next_run),
		cmocka_unit_test(interval_keeps_its_phase),
		cmocka_unit_test(oldest_go_by_count_and_age),
		cmocka_unit_test(oldest_make_room_on_disk),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
