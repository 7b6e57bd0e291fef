/* What the default capture, and the cheapest zones, cost loaded servers. */
#include <time.h>

#include "proto/events.h"
#include "tests/bench/bench.h"

#define PAIRS 33
#define LONG_CAPTURE_MS 4000
#define GROWTH_CHECK_MS 1000

/* The windows of the pairs are too close to a capture's start to show what a worker goes on using. */
static double worker_cpu_percent(const struct loaded *loaded, struct tracer *tracer, const struct cgroup *daemons)
{
	uint64_t began_ns, cpu_ns;
	double percent;

	tracer->start(tracer, loaded->server->process->pid);
	pass_time(tracer->settle_ms);
	began_ns = clock_ns(CLOCK_MONOTONIC);
	cpu_ns = cgroup_cpu_time_ns(daemons);
	pass_time(scaled_ms(LONG_CAPTURE_MS));
	cpu_ns = cgroup_cpu_time_ns(daemons) - cpu_ns;
	percent = 100.0 * cpu_ns / NS_PER_SEC / seconds_since(began_ns);
	tracer->stop(tracer);
	tracer->read(tracer);
	return percent;
}

static void print_zones(const struct tracer *tracer)
{
	printf("    zones:");
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		if (tracer->shed_zones & ZONE_BIT(zone))
			printf(" %s (shed)", zone_name(zone));
		else if (tracer->summary->zones[zone] == ZONE_SAMPLED)
			printf(" %s (sampled)", zone_name(zone));
		else if (tracer->summary->zones[zone] == ZONE_ON)
			printf(" %s", zone_name(zone));
	}
	putchar('\n');
}

static void add_cost_goals(const struct loaded *loaded, struct tracer *tracer, unsigned pair_total, double most_percent)
{
	const struct pairs *pairs = run_pairs(loaded, tracer, pair_total);
	const char *name = fmt("%s, %s", loaded->name, tracer->name);

	print_zones(tracer);
	goal_surely_at_most(fmt("%s: more CPU", name), &pairs->added_percent, most_percent, "%");
	goal_surely_at_most(fmt("%s: 99th percentile", name), &pairs->added_p99_ms, 0.5, "ms");
	goal_at_most(fmt("%s: zones shed", name), __builtin_popcount(tracer->shed_zones), 0, "");
}

void plain_start(struct loaded loaded)
{
	const struct cgroup *daemons = cgroup_new("cpuacct");
	struct tracer ours = tracer_tracerd(daemon_start(), NULL), frugal = ours, perf = tracer_perf();

	frugal.name = "--max-overhead 1%";
	frugal.options = argv_join(ARGV("--max-overhead", "1%"), NULL);
	cgroup_add(daemons, ours.process->pid);
	goal_at_most(fmt("%s, %s: the worker's share of a CPU", loaded.name, ours.name),
		     worker_cpu_percent(&loaded, &ours, daemons), 3, "%");
	add_cost_goals(&loaded, &ours, pair_count(PAIRS), 2);
	add_cost_goals(&loaded, &frugal, setting("BENCH_FRUGAL_PAIRS", pair_count(PAIRS), MAX_ROUNDS), 1);
	run_pairs(&loaded, &perf, setting("BENCH_PERF_PAIRS", (pair_count(PAIRS) + 2) / 3, MAX_ROUNDS));
	loaded_stop(&loaded);
}

void bench_plain_redis(void **state)
{
	plain_start(loaded_redis());
}

void bench_plain_redis_growing(void **state)
{
	struct loaded loaded = loaded_redis_growing();
	double before_mb = resident_mb(loaded.server->process->pid), rate;

	pass_time(GROWTH_CHECK_MS);
	rate = (resident_mb(loaded.server->process->pid) - before_mb) * 1000 / GROWTH_CHECK_MS;
	check(rate > 0, "%s does not grow", loaded.name);
	printf("  %s grows by %.1f MB a second\n", loaded.name, rate);
	plain_start(loaded);
}

void bench_plain_memcached(void **state)
{
	plain_start(loaded_memcached());
}

void bench_plain_nginx(void **state)
{
	plain_start(loaded_nginx());
}

void bench_plain_postgres(void **state)
{
	plain_start(loaded_postgres());
}

void bench_plain_python(void **state)
{
	plain_start(loaded_program("Python", ARGV("/usr/bin/python3", source_path("tests/bench/programs/server.py"))));
}

/* This server blocks for each request, so it also shows what the scheduler's tracepoints alone cost. */
void bench_plain_java(void **state)
{
	struct loaded loaded =
		loaded_program("Java", ARGV("java", "-cp", build_path("tests/incidents/java"), "Bookings", "healthy"));
	struct tracer floor = tracer_floor();

	run_pairs(&loaded, &floor, pair_count(PAIRS));
	plain_start(loaded);
}

void bench_plain_go(void **state)
{
	plain_start(loaded_program("Go", ARGV(build_path("tests/incidents/go-service"), "healthy")));
}

void bench_plain_node(void **state)
{
	plain_start(loaded_program("node", ARGV("node", source_path("tests/bench/programs/server.js"))));
}

void bench_noise(void **state)
{
	struct loaded loaded = loaded_redis();
	struct tracer none = tracer_none();

	run_pairs(&loaded, &none, pair_count(PAIRS));
	loaded_stop(&loaded);
}

void bench_cheap_zones(void **state)
{
	struct loaded loaded = loaded_memcached();
	struct tracer ours = tracer_tracerd(daemon_start(), "sched,lockwait"), floor = tracer_floor();
	const struct pairs *pairs = run_pairs(&loaded, &ours, pair_count(PAIRS));

	assert_true(ours.summary->counts[EV_SWITCH_OUT] > 0);
	run_pairs(&loaded, &floor, pair_count(PAIRS));
	goal_surely_at_most("memcached, sched and lockwait: more CPU", &pairs->added_percent, 2, "%");
	loaded_stop(&loaded);
}
