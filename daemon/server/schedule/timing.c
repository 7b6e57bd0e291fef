#include "daemon/server/schedule/timing.h"

#include <time.h>

#define SECONDS_PER_DAY 86400

static time_t utc_offset(time_t moment)
{
	struct tm local = {0};

	localtime_r(&moment, &local);
	return local.tm_gmtoff;
}

/* `wall` is a local date and time, counted as if it were UTC. */
static time_t moment_of(time_t wall)
{
	time_t old_offset = utc_offset(wall - SECONDS_PER_DAY), new_offset = utc_offset(wall + SECONDS_PER_DAY);

	if (utc_offset(wall - old_offset) != old_offset && utc_offset(wall - new_offset) == new_offset)
		return wall - new_offset;
	return wall - old_offset;
}

uint64_t timing_next_at(const struct timing *timing, uint64_t after_ns)
{
	enum {
		THURSDAY = 4
	}; /* 1 January 1970 */
	time_t after = (time_t)(after_ns / NS_PER_SEC);

	/* From yesterday, whose skipped time may fall on today. */
	for (time_t day = (after + utc_offset(after)) / SECONDS_PER_DAY - 1;; day++) {
		time_t moment = moment_of(day * SECONDS_PER_DAY + timing->second_of_day);

		if (timing->weekdays & 1U << (day + THURSDAY) % 7 && moment > after)
			return moment * NS_PER_SEC;
	}
}

/* An interval keeps its phase, however late the runs are. */
static uint64_t next_due(const struct timing *timing, uint64_t last_due_ns, uint64_t now_ns)
{
	if (!timing->every_ns)
		return timing_next_at(timing, now_ns);
	return now_ns + timing->every_ns - (last_due_ns ? (now_ns - last_due_ns) % timing->every_ns : 0);
}

/* A clock that is set back over the run that has just been made must not repeat it; one that goes further back must
 * not leave the schedule waiting for years. */
static bool is_too_far_ahead(const struct timing *timing, uint64_t due_ns, uint64_t now_ns)
{
	if (timing->every_ns)
		return due_ns > now_ns + timing->every_ns;
	return due_ns > timing_next_at(timing, timing_next_at(timing, now_ns));
}

/* The time zone has changed since it was planned. */
static bool is_at_another_time(const struct timing *timing, uint64_t due_ns, uint64_t now_ns)
{
	return !timing->every_ns && due_ns > now_ns && timing_next_at(timing, due_ns - NS_PER_SEC) != due_ns;
}

static void plan(const struct timing *timing, struct slot *slot, uint64_t due_ns, uint64_t random)
{
	slot->due_ns = due_ns;
	slot->start_ns = due_ns + (timing->jitter_ns ? random % timing->jitter_ns : 0);
}

enum slot_verdict timing_review(const struct timing *timing, struct slot *slot, uint64_t now_ns, uint64_t random)
{
	bool missed;

	if (!slot->due_ns || slot->start_ns < slot->due_ns || is_too_far_ahead(timing, slot->due_ns, now_ns) ||
	    is_at_another_time(timing, slot->due_ns, now_ns))
		plan(timing, slot, next_due(timing, 0, now_ns), random);
	if (now_ns < slot->start_ns)
		return SLOT_WAIT;
	missed = now_ns - slot->start_ns > LATENESS_LIMIT_NS;
	/* Of several times of day that have passed, the last may be recent enough to run yet. */
	if (missed && !timing->every_ns)
		plan(timing, slot, timing_next_at(timing, now_ns - LATENESS_LIMIT_NS), random);
	else
		plan(timing, slot, next_due(timing, slot->due_ns, now_ns), random);
	return missed ? SLOT_MISSED : SLOT_RUN;
}
