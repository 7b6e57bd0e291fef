/* The cost that a capture shows, compared with the slowdown that its target really had. */
#include "tests/bench/bench.h"

#define PAIRS 5
#define LOOP_MS 500
#define CHILDREN_EACH "300"
/* Below this the measurement is too coarse for a ratio. */
#define LEAST_PERCENT 10
/* Reports show any more than this only as a lower bound. */
#define MOST_PERCENT 500

static void compare(const char *name, const struct samples *measured_percent, const struct samples *shown_percent)
{
	struct measurement measured = trimmed_mean(measured_percent);
	double shown = trimmed_mean(shown_percent).value;
	double factor = MIN(shown, MOST_PERCENT) / MIN(measured.value, MOST_PERCENT);

	printf("  %s: measured %.1f%% +- %.1f, shown as %.1f%%\n", name, measured.value, measured.error, shown);
	if (measured.value >= LEAST_PERCENT)
		goal_at_most(fmt("%s: shown cost is off by", name), MAX(factor, 1 / factor), 1.3, "x");
}

static void on_server(struct loaded loaded, struct process *daemon)
{
	static const struct {
		const char *zones;
		enum event_type recorded;
	} rows[] = {
		{.zones = "sched,lockwait", .recorded = EV_SWITCH_OUT},
		{.zones = "syscall", .recorded = EV_SYSCALL_EXIT},
		{.zones = "syscall,pthread,heap", .recorded = EV_SYSCALL_EXIT},
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct tracer tracer = tracer_tracerd(daemon, rows[i].zones);
		const struct pairs *pairs = run_pairs(&loaded, &tracer, pair_count(PAIRS));

		assert_true(tracer.summary->counts[rows[i].recorded] > 0);
		compare(fmt("%s, %s", loaded.name, rows[i].zones), &pairs->added_percent, &pairs->shown_percent);
	}
	loaded_stop(&loaded);
}

void bench_shown_servers(void **state)
{
	struct process *daemon = daemon_start();

	on_server(loaded_redis(), daemon);
	on_server(loaded_memcached(), daemon);
	on_server(loaded_nginx(), daemon);
	on_server(loaded_postgres(), daemon);
}

/* A program that is run traced and untraced. */
struct subject {
	const char *job, *zones;
	/* Returns the time of a run. With `shown` it is traced, and adds the capture's cost to those. */
	double (*run)(const struct subject *subject, struct samples *shown);
	struct process *daemon;
};

/* Which of a pair's runs comes first alternates. */
static void compare_runs(const struct subject *subject)
{
	struct samples measured = {0}, shown = {0};

	for (unsigned pair = 0; pair < pair_count(PAIRS); pair++) {
		bool traced_first = pair % 2;
		double first = subject->run(subject, traced_first ? &shown : NULL);
		double second = subject->run(subject, traced_first ? NULL : &shown);

		sample_add(&measured, 100 * ((traced_first ? first / second : second / first) - 1));
	}
	compare(fmt("%s, %s", subject->job, subject->zones ? subject->zones : "default zones"), &measured, &shown);
}

static double run_loop(const struct subject *subject, struct samples *shown)
{
	struct process *work = workload_start(ARGV(PROGRAM("work"), subject->job, fmt("%u", scaled_ms(LOOP_MS))));
	struct tracer tracer = tracer_tracerd(subject->daemon, subject->zones);

	if (shown)
		tracer.start(&tracer, work->pid);
	workload_go(work);
	process_expect(work, "done\n");
	if (shown) {
		tracer.stop(&tracer);
		tracer.read(&tracer);
		assert_true(tracer.summary->events >= truth(work, "operations"));
		sample_add(shown, tracer.summary->cost_ppm / 1e4);
	}
	process_wait_ok(work);
	return (double)truth(work, "elapsed_ns") / truth(work, "operations");
}

/* A bare loop of locks or allocations is slowed far beyond what reports show, so each also runs with some arithmetic.
 */
void bench_shown_loops(void **state)
{
	static const char *const jobs[] = {"syscall", "lock", "heap"}, *const zones[] = {"syscall", "pthread", "heap"};
	struct subject subject = {.run = run_loop, .daemon = daemon_start()};

	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
		subject.zones = zones[i];
		subject.job = jobs[i];
		compare_runs(&subject);
		subject.job = fmt("compute+%s", jobs[i]);
		compare_runs(&subject);
	}
}

static double run_launched(const struct subject *subject, struct samples *shown)
{
	const char *const *command = ARGV(PROGRAM("spawn"), CHILDREN_EACH);
	const char *const *options = ARGV("--zones", subject->zones);
	struct process *process;

	if (!shown)
		return truth(run_ok(command), "elapsed_ns");
	process = record_launched("launched", subject->zones ? options : NULL, command);
	sample_add(shown, assert_lossless("launched")->cost_ppm / 1e4);
	shell_ok("rm -r launched");
	return truth(process, "elapsed_ns");
}

void bench_shown_spawn(void **state)
{
	compare_runs(&(struct subject){.job = "spawn", .run = run_launched});
	compare_runs(&(struct subject){.job = "spawn", .zones = "sched,syscall", .run = run_launched});
}
