/* What a tracer costs a loaded server. The machine's speed drifts by more than that cost, so each short traced window
 * is compared only with its neighbours: half of the untraced window comes just before it, and half just after. */
#include <math.h>
#include <time.h>

#include "tests/bench/bench.h"

#define WINDOW_MS 300
/* For the server to get back to its pace after the benchmark's own work. */
#define RECOVERY_MS 20
#define MOST_SENSITIVITY 2

static double cpu_ns_per_request(const struct usage *usage)
{
	return (double)usage->cpu_ns / usage->load.requests;
}

static double speed_in(const struct usage *usage)
{
	return usage->speeds.sum / (double)usage->speeds.count;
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
	sum->speeds.sum += more->speeds.sum;
	sum->speeds.count += more->speeds.count;
	sum->load.requests += more->load.requests;
	for (size_t i = 0; i < LATENCY_STEPS; i++)
		sum->load.latencies[i] += more->load.latencies[i];
}

static struct usage usage_since(const struct loaded *loaded, const struct usage *from)
{
	struct usage usage = usage_now(loaded);

	usage.cpu_ns -= from->cpu_ns;
	usage.speeds.sum -= from->speeds.sum;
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

	sample_add(&pairs->drift_percent, 100 * (cpu_ns_per_request(&after) / cpu_ns_per_request(&untraced) - 1));
	usage_add(&untraced, &after);
	untraced_ns = cpu_ns_per_request(&untraced);
	sample_add(&pairs->untraced_ns, untraced_ns);
	sample_add(&pairs->cost_change, log(cpu_ns_per_request(&traced) / untraced_ns));
	sample_add(&pairs->speed_change, log(speed_in(&traced) / speed_in(&untraced)));
	sample_add(&pairs->untraced_p99_ms, percentile_ms(&untraced, 0.99));
	sample_add(&pairs->added_p99_ms, percentile_ms(&traced, 0.99) - percentile_ms(&untraced, 0.99));
	sample_add(&pairs->added_p999_ms, percentile_ms(&traced, 0.999) - percentile_ms(&untraced, 0.999));
	sample_add(&pairs->starting_ms, (starting.cpu_ns - untraced_ns * starting.load.requests) / NS_PER_MS);
	if (tracer->summary)
		sample_add(&pairs->shown_percent, tracer->summary->cost_ppm / 1e4);
}

/* How much of a change in the CPU's speed shows in the server's time, by least squares. It is held to what is
 * plausible, because a few pairs can give anything. */
static double sensitivity(const struct pairs *pairs)
{
	double speed = mean(&pairs->speed_change), cost = mean(&pairs->cost_change), products = 0, squares = 0;

	for (unsigned i = 0; i < pairs->cost_change.count; i++) {
		products += (pairs->speed_change.value[i] - speed) * (pairs->cost_change.value[i] - cost);
		squares += pow(pairs->speed_change.value[i] - speed, 2);
	}
	return squares > 0 ? fmin(fmax(-products / squares, 0), MOST_SENSITIVITY) : 0;
}

static void even_out_speed(struct pairs *pairs)
{
	double part = sensitivity(pairs);

	for (unsigned i = 0; i < pairs->cost_change.count; i++)
		sample_add(&pairs->added_percent,
			   100 * expm1(pairs->cost_change.value[i] + part * pairs->speed_change.value[i]));
}

static const char *with_error(const struct samples *samples, const char *unit)
{
	struct measurement found = trimmed_mean(samples);

	return fmt("%+.2f%s +- %.2f", found.value, unit, found.error);
}

static void print_pairs(const struct pairs *pairs)
{
	printf("    CPU time a request  %s, of %.0f ns; the untrimmed mean is %+.2f%%\n",
	       with_error(&pairs->added_percent, "%"), median(&pairs->untraced_ns), mean(&pairs->added_percent));
	printf("      at the CPU's uneven speed %+.2f%%; the CPU was %s faster in traced windows, which counts %.2f "
	       "times\n",
	       100 * expm1(mean(&pairs->cost_change)),
	       fmt("%+.2f%% +- %.2f", 100 * mean(&pairs->speed_change), 100 * trimmed_mean(&pairs->speed_change).error),
	       sensitivity(pairs));
	printf("    99th percentile     %s, of %.2f ms\n", with_error(&pairs->added_p99_ms, " ms"),
	       median(&pairs->untraced_p99_ms));
	printf("    99.9th percentile   %s\n", with_error(&pairs->added_p999_ms, " ms"));
	printf("    once, in starting   %s of the server's CPU time\n", with_error(&pairs->starting_ms, " ms"));
	printf("    left after stopping %s\n", with_error(&pairs->drift_percent, "%"));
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
	even_out_speed(pairs);
	printf("  %s, %s: %u pairs in %.0f s\n", loaded->name, tracer->name, count, seconds_since(began_ns));
	print_pairs(pairs);
	return pairs;
}
