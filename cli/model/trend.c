#include "cli/model/trend.h"

#define MIN_READINGS 6
#define MIN_RISES 4
/* Growth that began within the series must have gone on for half of it, or for this long. */
#define LONG_ENOUGH_NS (10 * NS_PER_SEC)
/* Growth is this many times the deepest fall. */
#define RISE_FOR_EACH_FALL 5
/* It is slowing down if its last third gains less than these shares of what the first and the second gained. */
#define SLOWER_THAN_FIRST 0.5
#define SLOWER_THAN_SECOND 0.8
/* It has stopped if it has been flat for this many times its longest pause before, and for this share of the time. */
#define STOPPED_PAUSES 2
#define STOPPED_SHARE 0.15
/* A sawtooth grows if its low point rises from each of these parts to the next. Where the readings happen to fall on
 * the teeth can make it seem so, but by no more than a tooth climbs between two readings. */
#define TOOTH_PARTS 6
#define RISE_FOR_EACH_CLIMB 2.5
#define MIN_RISE_IN_TEETH 0.25
#define MIN_TOOTH_STEP_SHARE 0.5
/* Spikes take up no more than this share of the readings. The teeth of a sawtooth take more. */
#define MAX_SPIKE_SHARE 0.3
/* The other readings are so near the floor that the rise is this many times as much. */
#define RISE_FOR_EACH_SPIKE 25

struct stretch {
	const struct trend_point *points;
	size_t count;
};

static uint64_t stretch_ns(struct stretch stretch)
{
	return stretch.points[stretch.count - 1].time_ns - stretch.points[0].time_ns;
}

static uint64_t deepest_fall(struct stretch stretch)
{
	uint64_t peak = 0, fall = 0;

	for (size_t i = 0; i < stretch.count; i++) {
		peak = MAX(peak, stretch.points[i].value);
		fall = MAX(fall, peak - stretch.points[i].value);
	}
	return fall;
}

/* Between two readings it lies on the line that joins them. */
static double value_at(struct stretch stretch, double share)
{
	double time_ns = (double)stretch.points[0].time_ns + share * (double)stretch_ns(stretch);

	for (size_t i = 1; i < stretch.count; i++) {
		const struct trend_point *from = &stretch.points[i - 1], *to = &stretch.points[i];

		if ((double)to->time_ns > time_ns && to->time_ns > from->time_ns)
			return (double)from->value + (double)(to->value - from->value) *
							     (time_ns - (double)from->time_ns) /
							     (double)(to->time_ns - from->time_ns);
	}
	return (double)stretch.points[stretch.count - 1].value;
}

/* The rate at which a sawtooth's low points rise, or 0. */
static double rate_under_teeth(struct stretch stretch, uint64_t fall, uint64_t least)
{
	uint64_t lows[TOOTH_PARTS], peak = 0, span_ns = stretch_ns(stretch);
	unsigned parts_with_falls = 0, falls = 0;

	memset(lows, 0xff, sizeof(lows));
	for (size_t i = 0; i < stretch.count; i++) {
		const struct trend_point *point = &stretch.points[i];
		size_t part =
			MIN((point->time_ns - stretch.points[0].time_ns) / (span_ns / TOOTH_PARTS), TOOTH_PARTS - 1);

		lows[part] = MIN(lows[part], point->value);
		peak = MAX(peak, point->value);
		if (peak - point->value >= fall / 3) {
			parts_with_falls |= 1U << part;
			falls++;
			peak = point->value;
		}
	}
	double rise = (double)lows[TOOTH_PARTS - 1] - (double)lows[0], step = rise / (TOOTH_PARTS - 1);
	double teeth = MAX(MIN_RISE_IN_TEETH, RISE_FOR_EACH_CLIMB * falls / (double)stretch.count);

	if (__builtin_popcount(parts_with_falls) < TOOTH_PARTS - 1 || rise < (double)least ||
	    rise < teeth * (double)fall)
		return 0;
	for (size_t part = 1; part < TOOTH_PARTS; part++)
		if (lows[part] <= lows[part - 1] ||
		    (part > 1 && (double)(lows[part] - lows[part - 2]) < MIN_TOOTH_STEP_SHARE * 2 * step))
			return 0;
	return step * TOOTH_PARTS * NS_PER_SEC / (double)span_ns;
}

struct pace {
	size_t rises;
	uint64_t longest_pause_ns, last_pause_ns;
};

static struct pace pace_of(struct stretch floor)
{
	uint64_t risen_ns = floor.points[0].time_ns;
	struct pace pace = {0};

	for (size_t i = 1; i < floor.count; i++) {
		if (floor.points[i].value == floor.points[i - 1].value)
			continue;
		pace.rises++;
		pace.longest_pause_ns = MAX(pace.longest_pause_ns, floor.points[i].time_ns - risen_ns);
		risen_ns = floor.points[i].time_ns;
	}
	pace.last_pause_ns = floor.points[floor.count - 1].time_ns - risen_ns;
	return pace;
}

/* One large step, such as a table that doubles, is not the rate. It is cut to the size of the next largest. */
static void cut_largest_step(struct trend_point *points, size_t count)
{
	uint64_t largest = 0, second = 0;
	size_t at = count;

	for (size_t i = 1; i < count; i++) {
		uint64_t step = points[i].value - points[i - 1].value;

		second = MAX(second, MIN(step, largest));
		at = step > largest ? i : at;
		largest = MAX(largest, step);
	}
	for (; at < count && largest / 2 > second && second > 0; at++)
		points[at].value -= largest - second;
}

/* It is made in `lows`, and begins just before its first rise. */
static struct stretch floor_of(struct stretch all, struct trend_point *lows)
{
	struct stretch floor = {.points = lows, .count = all.count};
	uint64_t low = UINT64_MAX;

	for (size_t i = all.count; i-- > 0;) {
		low = MIN(low, all.points[i].value);
		lows[i] = (struct trend_point){.time_ns = all.points[i].time_ns, .value = low};
	}
	cut_largest_step(lows, all.count);
	while (floor.count > 2 && floor.points[1].value == low)
		floor = (struct stretch){.points = floor.points + 1, .count = floor.count - 1};
	return floor;
}

static enum trend_shape shape_of_floor(struct stretch floor, uint64_t whole_ns, uint64_t least, double *per_second)
{
	uint64_t span_ns = stretch_ns(floor);
	struct pace pace = pace_of(floor);
	double gains[3];

	for (int third = 0; third < 3; third++)
		gains[third] = value_at(floor, (third + 1) / 3.0) - value_at(floor, third / 3.0);
	if (pace.last_pause_ns > STOPPED_PAUSES * pace.longest_pause_ns &&
	    (double)pace.last_pause_ns > STOPPED_SHARE * (double)whole_ns)
		return pace.rises < MIN_RISES && pace.last_pause_ns < LONG_ENOUGH_NS ? TREND_TOO_SHORT
										     : TREND_LEVELLING_OFF;
	if (pace.rises < MIN_RISES || span_ns < TREND_MIN_SPAN_NS || span_ns < MIN(whole_ns / 2, LONG_ENOUGH_NS))
		return TREND_TOO_SHORT;
	if (gains[2] < SLOWER_THAN_FIRST * gains[0] && gains[2] < SLOWER_THAN_SECOND * gains[1])
		return TREND_LEVELLING_OFF;
	double total = gains[0] + gains[1] + gains[2];
	double most = MAX(gains[0], MAX(gains[1], gains[2])), fewest = MIN(gains[0], MIN(gains[1], gains[2]));
	double middle = total - most - fewest;

	/* A burst that takes several readings is not the rate either. */
	if (most > 2 * middle)
		total = 3 * middle;
	if (fewest <= 0 || total < (double)least)
		return TREND_TOO_SHORT;
	*per_second = total * NS_PER_SEC / (double)span_ns;
	return TREND_GROWING;
}

/* The rate at which it grows if a few readings that are more than `height` above the floor are bridged, or 0. A series
 * that begins that high may be at the top of a tooth. */
static double rate_under_spikes(struct stretch all, uint64_t height, uint64_t least)
{
	_free_ struct trend_point *points = xcalloc(all.count, sizeof(*points));
	size_t after = all.count - 1, spikes = 0;
	uint64_t low = all.points[after].value;
	double per_second = 0;

	memcpy(points, all.points, all.count * sizeof(*points));
	for (size_t i = after; i-- > 0;) {
		low = MIN(low, points[i].value);
		/* On a rising floor, a spike stands out least where it begins. */
		if (points[i].value - low > (after == i + 1 ? height : 0)) {
			spikes++;
			continue;
		}
		uint64_t from = MIN(points[i].value, points[after].value);

		for (size_t k = i + 1; k < after; k++)
			points[k].value = from + (points[after].value - from) / (after - i) * (k - i);
		after = i;
	}
	if (after == 0 && (double)spikes <= MAX_SPIKE_SHARE * (double)all.count)
		shape_of_floor(floor_of((struct stretch){.points = points, .count = all.count}, points),
			       stretch_ns(all), least, &per_second);
	return per_second;
}

struct trend trend_of(const trend_series *series, uint64_t least)
{
	struct stretch all = {.points = series->items, .count = series->count};

	if (all.count == 0)
		return (struct trend){.shape = TREND_LEVEL};
	struct trend trend = {
		.first = all.points[0].value, .last = all.points[all.count - 1].value, .span_ns = stretch_ns(all)};
	_free_ struct trend_point *lows = xcalloc(all.count, sizeof(*lows));
	struct stretch floor = floor_of(all, lows);
	uint64_t fall = deepest_fall(all), low = floor.points[0].value, rise = trend.last - low;
	bool is_brief = all.count < MIN_READINGS || trend.span_ns < TREND_MIN_SPAN_NS;

	if (rise < MAX(least, 1)) {
		trend.shape =
			trend.first - low >= least + rise && trend.first > trend.last ? TREND_FALLING : TREND_LEVEL;
	} else if (rise / RISE_FOR_EACH_FALL < fall) {
		trend.per_second = is_brief ? 0 : rate_under_teeth(all, fall, least);
		if (!is_brief && trend.per_second <= 0)
			trend.per_second = rate_under_spikes(all, rise / RISE_FOR_EACH_SPIKE, least);
		trend.shape = trend.per_second > 0 ? TREND_GROWING : TREND_SWINGING;
	} else {
		trend.shape =
			is_brief ? TREND_TOO_SHORT : shape_of_floor(floor, trend.span_ns, least, &trend.per_second);
	}
	return trend;
}

const char *trend_shape_name(enum trend_shape shape)
{
	static const char *const names[] = {
		[TREND_LEVEL] = "level",         [TREND_FALLING] = "falling",
		[TREND_SWINGING] = "swinging",   [TREND_LEVELLING_OFF] = "levelling-off",
		[TREND_TOO_SHORT] = "too-short", [TREND_GROWING] = "growing",
	};

	return names[shape];
}
