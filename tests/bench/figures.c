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

double mean(const struct samples *samples)
{
	double sum = 0;

	for (unsigned i = 0; i < samples->count; i++)
		sum += samples->value[i];
	return sum / samples->count;
}

/* The 97.5th percentile of Student's t distribution, to within 7%, and within 1% from six degrees of freedom on. */
static double t_quantile(double freedom)
{
	return 1.96 + 2.4 / freedom + 3 / pow(freedom, 2) + 5.3 / pow(freedom, 3);
}

/* The interval is Tukey and McLaughlin's: its variance is that of the samples with the trimmed ones moved to the
 * nearest value that is kept. */
struct measurement trimmed_mean(const struct samples *samples)
{
	struct samples order = sorted(samples);
	unsigned trimmed = order.count / 5, kept = order.count - 2 * trimmed;
	double sum = 0, squares = 0, centre;

	for (unsigned i = 0; i < kept; i++)
		sum += order.value[trimmed + i];
	if (kept < 2)
		return (struct measurement){.value = sum, .error = INFINITY};
	for (unsigned i = 0; i < trimmed; i++) {
		order.value[i] = order.value[trimmed];
		order.value[order.count - 1 - i] = order.value[trimmed + kept - 1];
	}
	centre = mean(&order);
	for (unsigned i = 0; i < order.count; i++)
		squares += pow(order.value[i] - centre, 2);
	return (struct measurement){.value = sum / kept,
				    .error = t_quantile(kept - 1) * sqrt(squares / kept / (kept - 1))};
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

unsigned setting(const char *variable, unsigned otherwise, unsigned most)
{
	const char *text = getenv(variable);
	unsigned long value;
	char *end;

	if (!text || !*text)
		return otherwise;
	value = strtoul(text, &end, 10);
	check(!*end && value >= 1 && value <= most, "%s=%s is not a number from 1 to %u", variable, text, most);
	return value;
}

unsigned pair_count(unsigned usual)
{
	return setting("BENCH_PAIRS", scaled_rounds(usual), MAX_ROUNDS);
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
	struct measurement found = trimmed_mean(samples);
	enum verdict if_within = found.value + found.error <= limit ? MET : UNSURE;

	add_goal(found.value <= limit ? if_within : MISSED, fmt("%s (give or take %.2f)", what, found.error),
		 found.value, "at most", limit, unit);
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
