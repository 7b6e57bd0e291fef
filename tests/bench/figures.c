/* Medians, the scale knob, and the table of goals that ends a run. */
#include <math.h>
#include <time.h>

#include "tests/bench/bench.h"

enum verdict {
	MET,
	UNSURE,
	MISSED,
	VERDICT_COUNT,
};

static VEC(char *) goals;
static unsigned verdicts[VERDICT_COUNT];

void sample_add(struct samples *samples, double value)
{
	assert_true(samples->count < MAX_ROUNDS);
	samples->value[samples->count++] = value;
}

static int compare_doubles(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

static struct samples sorted(const struct samples *samples)
{
	struct samples copy = *samples;

	assert_true(copy.count > 0);
	qsort(copy.value, copy.count, sizeof(double), compare_doubles);
	return copy;
}

double median(const struct samples *samples)
{
	struct samples order = sorted(samples);

	return (order.value[(order.count - 1) / 2] + order.value[order.count / 2]) / 2;
}

double median_error(const struct samples *samples)
{
	struct samples order = sorted(samples);
	unsigned low = MAX(order.count / 2.0 - 0.98 * sqrt(order.count) - 0.5, 0);

	return (order.value[order.count - 1 - low] - order.value[low]) / 2;
}

double spread(const struct samples *samples)
{
	struct samples order = sorted(samples);

	return (order.value[order.count - 1] - order.value[0]) / median(samples);
}

static double scale(void)
{
	const char *text = getenv("BENCH_SCALE");
	double value = text && *text ? strtod(text, NULL) : 1;

	return value > 0 ? value : 1;
}

unsigned scaled_ms(unsigned ms)
{
	return MAX(ms * scale(), 20);
}

unsigned scaled_rounds(unsigned rounds)
{
	return MIN(ceil(rounds * scale()), MAX_ROUNDS);
}

double seconds_since(uint64_t monotonic_ns)
{
	return (double)(clock_ns(CLOCK_MONOTONIC) - monotonic_ns) / NS_PER_SEC;
}

static void add_goal(enum verdict verdict, const char *what, double value, const char *bound, double limit,
		     const char *unit)
{
	static const char *const names[] = {[MET] = "met", [UNSURE] = "UNSURE", [MISSED] = "MISSED"};
	char *line = xasprintf("%-6s %-60s %8.2f %-4s goal: %s %g", names[verdict], what, value, unit, bound, limit);

	printf("  %s\n", line);
	vec_push(&goals, line);
	verdicts[verdict]++;
}

void goal_at_most(const char *what, double value, double limit, const char *unit)
{
	add_goal(value <= limit ? MET : MISSED, what, value, "at most", limit, unit);
}

void goal_surely_at_most(const char *what, const struct samples *samples, double limit, const char *unit)
{
	double value = median(samples), error = median_error(samples);
	enum verdict if_within = value + error <= limit ? MET : UNSURE;

	add_goal(value <= limit ? if_within : MISSED, fmt("%s (give or take %.1f)", what, error), value, "at most",
		 limit, unit);
}

void goal_at_least(const char *what, double value, double limit, const char *unit)
{
	add_goal(value >= limit ? MET : MISSED, what, value, "at least", limit, unit);
}

void print_goals(void)
{
	putchar('\n');
	VEC_FOREACH(line, &goals)
		puts(*line);
	printf("%u goals met, %u within the noise, %u missed\n", verdicts[MET], verdicts[UNSURE], verdicts[MISSED]);
	if (scale() < 1)
		printf("BENCH_SCALE=%g made this a trial run: do not quote its figures.\n", scale());
}
