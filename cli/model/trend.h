/* What a series of readings does: whether it keeps growing, or only warms up, swings or steps.
 *
 * The rules look at its floor, which at each time is the least that it is from then on. What is given back later is no
 * growth, so a buffer that comes and goes does not count, and neither does garbage that is collected. */
#pragma once

#include "lib/base/vec.h"

/* A shorter series is never growing. */
#define TREND_MIN_SPAN_NS (1500 * NS_PER_MS)

struct trend_point {
	uint64_t time_ns, value;
};

/* In order of time. */
typedef VEC(struct trend_point) trend_series;

/* In order of how much there is to say. */
enum trend_shape {
	TREND_LEVEL,
	TREND_FALLING,
	TREND_SWINGING,      /* it gives back too much of what it gains */
	TREND_LEVELLING_OFF, /* it rose, and has stopped or is slowing down */
	TREND_TOO_SHORT,     /* it rose, but too briefly or in too few steps to tell whether it will go on */
	TREND_GROWING,
};

struct trend {
	enum trend_shape shape;
	uint64_t first, last, span_ns;
	double per_second; /* of the floor, and 0 unless it is growing */
};

/* A change of less than `least` is none. */
struct trend trend_of(const trend_series *series, uint64_t least);
/* "levelling-off" */
const char *trend_shape_name(enum trend_shape shape);
