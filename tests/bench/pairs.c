/* What a tracer costs a loaded server. The machine's speed drifts by more than that cost, so each short traced window
 * is compared only with its neighbours: half of the untraced window comes just before it, and half just after. */
#include <math.h>
#include <time.h>

#include "tests/bench/bench.h"

#define WINDOW_MS 300
/* For the server to get back to its pace after the benchmark's own work. */
#define RECOVERY_MS 20
#define MOST_SENSITIVITY 2
#define FITTING_STEPS 100

static double cpu_ns_per_request(const struct usage *usage)
{
	return (double)usage->cpu_ns / usage->load.requests;
}

static double speed_in(const struct usage *usage, enum speed speed)
{
	return usage->speeds.sum[speed] / (double)usage->speeds.count;
}

static void add_change(struct changes *changes, const struct usage *from, const struct usage *to)
{
	sample_add(&changes->cost, log(cpu_ns_per_request(to) / cpu_ns_per_request(from)));
	for (enum speed speed = 0; speed < SPEED_COUNT; speed++)
		sample_add(&changes->speeds[speed], log(speed_in(to, speed) / speed_in(from, speed)));
}

static double percentile_ms(const struct usage *usage, double share)
{
	uint64_t total = 0, below = 0;
	size_t step = 0;

	for (size_t i = 0; i < LATENCY_STEPS; i++)
		total += usage->load.latencies[i];
	while (below < share * total)
		below += usage->load.latencies[step++];
	return (double)step * LATENCY_STEP_NS / NS_PER_MS;
}

static void usage_add(struct usage *sum, const struct usage *more)
{
	sum->cpu_ns += more->cpu_ns;
	for (enum speed speed = 0; speed < SPEED_COUNT; speed++)
		sum->speeds.sum[speed] += more->speeds.sum[speed];
	sum->speeds.count += more->speeds.count;
	sum->load.requests += more->load.requests;
	for (size_t i = 0; i < LATENCY_STEPS; i++)
		sum->load.latencies[i] += more->load.latencies[i];
}

static struct usage usage_since(const struct loaded *loaded, const struct usage *from)
{
	struct usage usage = usage_now(loaded);

	usage.cpu_ns -= from->cpu_ns;
	for (enum speed speed = 0; speed < SPEED_COUNT; speed++)
		usage.speeds.sum[speed] -= from->speeds.sum[speed];
	usage.speeds.count -= from->speeds.count;
	usage.load.requests -= from->load.requests;
	for (size_t i = 0; i < LATENCY_STEPS; i++)
		usage.load.latencies[i] -= from->load.latencies[i];
	check(usage.load.requests > 0, "%s answered no request. %s", loaded->name, loaded->load->err);
	return usage;
}

static struct usage window(const struct loaded *loaded, unsigned ms)
{
	struct usage from;

	pass_time(RECOVERY_MS);
	from = usage_now(loaded);
	pass_time(ms);
	return usage_since(loaded, &from);
}

static void run_pair(const struct loaded *loaded, struct tracer *tracer, unsigned window_ms, struct pairs *pairs)
{
	struct usage untraced = window(loaded, window_ms / 2), starting = usage_now(loaded), traced, after;
	double untraced_ns;

	tracer->start(tracer, loaded->server->process->pid);
	pass_time(tracer->settle_ms);
	starting = usage_since(loaded, &starting);
	traced = window(loaded, window_ms);
	tracer->stop(tracer);
	after = window(loaded, window_ms / 2);
	if (tracer->read)
		tracer->read(tracer);

	add_change(&pairs->drift, &untraced, &after);
	usage_add(&untraced, &after);
	untraced_ns = cpu_ns_per_request(&untraced);
	sample_add(&pairs->untraced_ns, untraced_ns);
	add_change(&pairs->traced, &untraced, &traced);
	sample_add(&pairs->untraced_p99_ms, percentile_ms(&untraced, 0.99));
	sample_add(&pairs->added_p99_ms, percentile_ms(&traced, 0.99) - percentile_ms(&untraced, 0.99));
	sample_add(&pairs->added_p999_ms, percentile_ms(&traced, 0.999) - percentile_ms(&untraced, 0.999));
	sample_add(&pairs->starting_ms, (starting.cpu_ns - untraced_ns * starting.load.requests) / NS_PER_MS);
	if (tracer->summary)
		sample_add(&pairs->shown_percent, tracer->summary->cost_ppm / 1e4);
}

static double sum_of_products(const struct samples *a, const struct samples *b)
{
	double mean_a = mean(a), mean_b = mean(b), sum = 0;

	for (unsigned i = 0; i < a->count; i++)
		sum += (a->value[i] - mean_a) * (b->value[i] - mean_b);
	return sum;
}

/* The cost, had the machine's speeds not changed. */
static struct samples evened_out(const struct changes *changes, const double sensitivities[SPEED_COUNT])
{
	struct samples costs = changes->cost;

	for (unsigned i = 0; i < costs.count; i++)
		for (enum speed speed = 0; speed < SPEED_COUNT; speed++)
			costs.value[i] += sensitivities[speed] * changes->speeds[speed].value[i];
	return costs;
}

/* By least squares, one speed at a time. Each is held to what is plausible, because a few pairs can give anything. */
static void fit_sensitivities(struct pairs *pairs)
{
	for (unsigned step = 0; step < FITTING_STEPS; step++) {
		double *sensitivity = &pairs->sensitivities[step % SPEED_COUNT];
		const struct samples *in_pairs = &pairs->traced.speeds[step % SPEED_COUNT];
		const struct samples *in_drift = &pairs->drift.speeds[step % SPEED_COUNT];
		struct samples traced = evened_out(&pairs->traced, pairs->sensitivities);
		struct samples drift = evened_out(&pairs->drift, pairs->sensitivities);
		double products = sum_of_products(in_pairs, &traced) + sum_of_products(in_drift, &drift);
		double squares = sum_of_products(in_pairs, in_pairs) + sum_of_products(in_drift, in_drift);

		if (squares > 0)
			*sensitivity = fmin(fmax(*sensitivity - products / squares, 0), MOST_SENSITIVITY);
	}
}

static struct samples in_percent(struct samples logarithms)
{
	for (unsigned i = 0; i < logarithms.count; i++)
		logarithms.value[i] = 100 * expm1(logarithms.value[i]);
	return logarithms;
}

static const char *with_error(const struct samples *samples, const char *unit)
{
	struct measurement found = trimmed_mean(samples);

	return fmt("%+.2f%s +- %.2f", found.value, unit, found.error);
}

static void print_pairs(const struct pairs *pairs)
{
	struct samples drift_percent = in_percent(evened_out(&pairs->drift, pairs->sensitivities));

	printf("    CPU time a request  %s, of %.0f ns; the untrimmed mean is %+.2f%%\n",
	       with_error(&pairs->added_percent, "%"), median(&pairs->untraced_ns), mean(&pairs->added_percent));
	printf("      at the machine's uneven speed %+.2f%%\n", 100 * expm1(mean(&pairs->traced.cost)));
	for (enum speed speed = 0; speed < SPEED_COUNT; speed++) {
		struct samples faster = in_percent(pairs->traced.speeds[speed]);

		printf("      %s was %s faster in traced windows, which counts %.2f times\n",
		       speed == SPEED_OF_CODE ? "ordinary code" : "arithmetic", with_error(&faster, "%"),
		       pairs->sensitivities[speed]);
	}
	printf("    99th percentile     %s, of %.2f ms\n", with_error(&pairs->added_p99_ms, " ms"),
	       median(&pairs->untraced_p99_ms));
	printf("    99.9th percentile   %s\n", with_error(&pairs->added_p999_ms, " ms"));
	printf("    once, in starting   %s of the server's CPU time\n", with_error(&pairs->starting_ms, " ms"));
	printf("    left after stopping %s\n", with_error(&drift_percent, "%"));
	if (pairs->shown_percent.count > 0)
		printf("    shown as            %.2f%%\n", trimmed_mean(&pairs->shown_percent).value);
}

const struct pairs *run_pairs(const struct loaded *loaded, struct tracer *tracer, unsigned count)
{
	struct pairs *pairs = at_test_end(free, xcalloc(1, sizeof(*pairs)));
	unsigned window_ms = setting("BENCH_WINDOW_MS", WINDOW_MS, 60000);
	uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);

	for (unsigned i = 0; i < count; i++)
		run_pair(loaded, tracer, window_ms, pairs);
	fit_sensitivities(pairs);
	pairs->added_percent = in_percent(evened_out(&pairs->traced, pairs->sensitivities));
	printf("  %s, %s: %u pairs in %.0f s\n", loaded->name, tracer->name, count, seconds_since(began_ns));
	print_pairs(pairs);
	return pairs;
}
