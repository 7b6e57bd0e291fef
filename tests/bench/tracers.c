/* The tracers whose cost to a loaded server is measured in pairs. */
#include "tests/bench/bench.h"

#define CAPTURE "capture"
#define PERF_DATA "pair.data"
/* Long enough for the overhead limit to take hold. */
#define SETTLE_MS 300
#define USUAL_START_MS 600
#define USUAL_STOP_MS 200

static void start_tracerd(struct tracer *tracer, pid_t pid)
{
	attach(CAPTURE, tracer->options, pid);
}

/* A worker outlives `stop` while it takes out its hooks. */
static void stop_tracerd(struct tracer *tracer)
{
	detach(CAPTURE);
	WAIT_UNTIL(children_of(tracer->process->pid, NULL, 0) == 0);
}

static void read_capture(struct tracer *tracer)
{
	struct reader *reader = capture_open(CAPTURE);

	ENTRY_FOREACH(entry, reader)
		if (entry->type == EV_ZONE_STATE && entry->as.ZONE_STATE.state == ZONE_SHED)
			tracer->shed_zones |= ZONE_BIT(entry->as.ZONE_STATE.zone);
	tracer->summary = reader_summary(reader);
	check(tracer->summary->complete && tracer->summary->lost == 0, "the capture is incomplete:\n%s",
	      warnings_of(tracer->summary));
	shell_ok("rm -r " CAPTURE);
}

struct tracer tracer_tracerd(struct process *daemon, const char *zones)
{
	return (struct tracer){
		.name = zones ? fmt("--zones %s", zones) : "plain start",
		.start = start_tracerd,
		.stop = stop_tracerd,
		.read = read_capture,
		.settle_ms = setting("BENCH_SETTLE_MS", SETTLE_MS, 60000),
		.options = zones ? argv_join(ARGV("--zones", zones), NULL) : NULL,
		.process = daemon,
	};
}

/* perf follows only the children that are born while it records, so it is given those that exist. */
static void start_perf(struct tracer *tracer, pid_t pid)
{
	pid_t children[64];
	size_t count = children_of(pid, children, ARRAY_SIZE(children));
	const char *pids = fmt("%d", pid);

	assert_true(count <= ARRAY_SIZE(children));
	for (size_t i = 0; i < count; i++)
		pids = fmt("%s,%d", pids, children[i]);
	tracer->process = perf_start(pids, PERF_DATA, ARGV("-F", "99", "--call-graph", "dwarf"));
}

static void stop_perf(struct tracer *tracer)
{
	perf_stop(tracer->process);
}

static void read_perf_data(struct tracer *tracer)
{
	check(perf_samples(PERF_DATA, "") > 0, "perf took no sample");
	unlink(PERF_DATA);
}

struct tracer tracer_perf(void)
{
	require_program("perf");
	return (struct tracer){
		.name = "perf record -F 99 --call-graph dwarf",
		.start = start_perf,
		.stop = stop_perf,
		.read = read_perf_data,
	};
}

static void start_floor(struct tracer *tracer, pid_t pid)
{
	tracer->floor = floor_on_scheduler();
}

static void stop_floor(struct tracer *tracer)
{
	floor_remove(tracer->floor);
}

struct tracer tracer_floor(void)
{
	return (struct tracer){.name = "empty programs on the scheduler", .start = start_floor, .stop = stop_floor};
}

static void start_nothing(struct tracer *tracer, pid_t pid)
{
	pass_time(USUAL_START_MS);
}

static void stop_nothing(struct tracer *tracer)
{
	pass_time(USUAL_STOP_MS);
}

struct tracer tracer_none(void)
{
	return (struct tracer){
		.name = "no tracer", .start = start_nothing, .stop = stop_nothing, .settle_ms = SETTLE_MS};
}
