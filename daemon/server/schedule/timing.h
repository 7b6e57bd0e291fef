/* When a schedule runs: functions of the wall clock (CLOCK_REALTIME) and the local time zone, and of nothing else.
 *
 * A time of day runs once a day. Where daylight saving repeats it, the first counts; where it skips it, the run comes
 * as much later as the clocks jumped. */
#pragma once

#include "lib/settings/settings.h"

/* A run that is later than this, because the machine slept or the clock jumped, is left out. */
#define LATENESS_LIMIT_NS (300 * NS_PER_SEC)

/* The next run. All zeros is one that has not been planned. */
struct slot {
	uint64_t due_ns;
	uint64_t start_ns; /* with jitter */
};

enum slot_verdict {
	SLOT_WAIT,
	SLOT_RUN,
	SLOT_MISSED,
};

/* The first time of day of an --at that is after `after_ns`. */
uint64_t timing_next_at(const struct timing *timing, uint64_t after_ns);
/* Says what to do now, and moves the slot on if its time has come or the clock was set back. `random` is for jitter. */
enum slot_verdict timing_review(const struct timing *timing, struct slot *slot, uint64_t now_ns, uint64_t random);
