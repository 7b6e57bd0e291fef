/* A default capture of a program that makes far more calls than it can afford, against the program's own counts. */
#include <math.h>

#include "tests/harness/live.h"

#define CAPTURE_MS 5000
#define TOLERANCE 0.15
#define SHARE_MIN 0.1

struct trial {
	json_t *log; /* the workload's counts over time */
	uint64_t from_ns, to_ns;
	unsigned misses;
};

static double count_at(const struct trial *trial, const char *counter, uint64_t time_ns)
{
	for (size_t i = 1; i < json_array_size(trial->log); i++) {
		json_t *before = json_array_get(trial->log, i - 1), *after = json_array_get(trial->log, i);
		double begin_ns = (double)json_int_at(before, "time_ns"),
		       end_ns = (double)json_int_at(after, "time_ns");
		double first = (double)json_int_at(before, counter), last = (double)json_int_at(after, counter);

		if (end_ns >= (double)time_ns)
			return first + (last - first) * ((double)time_ns - begin_ns) / (end_ns - begin_ns);
	}
	live_fail("the workload's log ends before the capture");
}

static double true_count(const struct trial *trial, const char *counter)
{
	return count_at(trial, counter, trial->to_ns) - count_at(trial, counter, trial->from_ns);
}

static void judge(struct trial *trial, const char *what, json_t *object, const char *key, double truth)
{
	check(object, "no row has %s", what);
	double value = json_number_value(json_at(object, key));
	json_t *interval = json_find(object, fmt("%s_interval", key));
	double low = interval ? json_number_value(json_at(interval, "0")) : value;
	json_t *upper = interval ? json_at(interval, "1") : json_at(object, key);
	double high = json_is_null(upper) ? INFINITY : json_number_value(upper);
	bool is_good = fabs(value / truth - 1) <= TOLERANCE || (low <= truth && truth <= high);

	print_message("%-14s truth %-11.4g estimate/truth %.2f (%.2f to %.2f)%s\n", what, truth, value / truth,
		      low / truth, high / truth, is_good ? "" : "  WRONG");
	trial->misses += !is_good;
}

static json_t *row_with(json_t *report, const char *path, const char *text)
{
	for (size_t i = 0; i < json_array_size(json_at(report, "rows")); i++) {
		json_t *row = json_at(report, fmt("rows.%zu", i)), *value = json_find(row, path);

		if (value && strncmp(json_string_value(value), text, strlen(text)) == 0)
			return row;
	}
	return NULL;
}

/* With more busy threads than CPUs, one can miss every burst. The others' intervals must then leave room for it. */
static void judge_unseen(struct trial *trial, const char *stack, json_t *report, double share)
{
	double room = 1;

	for (size_t i = 0; i < json_array_size(json_at(report, "rows")); i++)
		room -= json_number_value(json_at(report, fmt("rows.%zu.count_share_interval.0", i)));
	print_message("%s has no sample, a share of %.2f, and room for %.2f\n", stack, share, room);
	trial->misses += share > room;
}

static void judge_heap(struct trial *trial)
{
	static const char *const stacks[] = {"parse", "lookup", "reply"};
	json_t *report = tracectl_json("report", "heap", "capture");
	double all = 0;

	for (size_t i = 0; i < ARRAY_SIZE(stacks); i++)
		all += true_count(trial, stacks[i]);
	judge(trial, "allocations", report, "count", all);
	for (size_t i = 0; i < ARRAY_SIZE(stacks); i++) {
		json_t *row = row_with(report, "stack.0", stacks[i]);
		double share = true_count(trial, stacks[i]) / all;

		if (row && share > SHARE_MIN)
			judge(trial, fmt("%s's share", stacks[i]), row, "count_share", share);
		else if (share > SHARE_MIN)
			judge_unseen(trial, stacks[i], report, share);
	}
	assert_true(json_is_false(json_at(report, "stands_out")));
}

static void estimates_hold(const char *shape)
{
	struct process *workload = workload_start(ARGV(WORKLOAD("many_calls"), shape));

	attach("capture", NULL, workload->pid);
	pass_time(CAPTURE_MS * time_scale());
	detach("capture");
	process_wait_ok(workload);
	const struct trace_summary *summary = summary_of("capture");
	struct trial trial = {
		.log = parse_json_lines(strchr(workload->out, '{')),
		.from_ns = summary->info.boottime_ns + summary->from_ns,
		.to_ns = summary->info.boottime_ns + summary->to_ns,
	};

	judge(&trial, "syscalls", row_with(tracectl_json("report", "syscalls", "capture"), "name", "getppid"), "count",
	      true_count(&trial, "syscalls"));
	if (summary->zones[ZONE_HEAP] == ZONE_SHED && !kernel_has("uprobe_multi")) {
		print_message("This kernel has no bursts of uprobes.\n");
	} else {
		assert_int_equal(summary->zones[ZONE_HEAP], ZONE_SAMPLED);
		judge(&trial, "mutex calls", tracectl_json("report", "locks", "capture"), "call_count",
		      true_count(&trial, "locks"));
		judge_heap(&trial);
	}
	assert_int_equal(trial.misses, 0);
}

/* After each attach, an emulator translates code again for far longer than such calls take. */
static void dense_estimates_hold(const char *shape)
{
	if (in_guest() && !getenv("TRACERD_TEST_STEADY_CLOCK"))
		live_skip("it needs a guest with a steady clock");
	estimates_hold(shape);
}

static void a_thread_that_never_waits(void **state)
{
	dense_estimates_hold("flat");
}

static void calls_far_apart(void **state)
{
	estimates_hold("spaced");
}

static void a_paced_thread(void **state)
{
	dense_estimates_hold("paced");
}

static void threads_of_different_speeds(void **state)
{
	dense_estimates_hold("threads");
}

static void threads_that_share_a_cpu(void **state)
{
	dense_estimates_hold("crowded");
}

LIVE_MAIN(LIVE_TEST(a_thread_that_never_waits), LIVE_TEST(calls_far_apart), LIVE_TEST(a_paced_thread),
	  LIVE_TEST(threads_of_different_speeds), LIVE_TEST(threads_that_share_a_cpu))
