/* What tracing costs loaded servers, in their own CPU time for a request, and how quick the daemon is. */
#include <time.h>

#include "proto/events.h"
#include "tests/bench/bench.h"

#define WARM_UP_MS 500

/* The traced stretches, and the untraced ones before and after each. */
struct trial {
	struct samples before, traced, after, added, noise, shown;
};

static struct loaded put_under_load(struct server *server, const char *protocol)
{
	struct loaded loaded = {.server = server,
				.load = workload_start(ARGV(PROGRAM("load"), protocol, server->socket))};

	pass_time(scaled_ms(WARM_UP_MS));
	return loaded;
}

static struct loaded loaded_memcached(void)
{
	return put_under_load(memcached_start(NULL), "memcached");
}

struct loaded loaded_redis(void)
{
	return put_under_load(redis_start(NULL), "redis");
}

uint64_t requests_so_far(struct loaded *loaded)
{
	workload_go(loaded->load);
	process_expect(loaded->load, fmt("report %u\n", ++loaded->reports));
	return truth(loaded->load, "requests");
}

static double cpu_ns_per_request(struct loaded *loaded, unsigned ms)
{
	uint64_t requests = requests_so_far(loaded), cpu_ns = cpu_time_ns(loaded->server->process->pid);

	pass_time(scaled_ms(ms));
	requests = requests_so_far(loaded) - requests;
	return (double)(cpu_time_ns(loaded->server->process->pid) - cpu_ns) / requests;
}

static double added_percent(double before, double during, double after)
{
	return 100 * (2 * during / (before + after) - 1);
}

/* Returns the capture's summary. */
static const struct trace_summary *run_round(struct trial *trial, struct loaded *loaded, const struct process *daemon,
					     const char *const *settings, unsigned traced_ms)
{
	unsigned untraced_ms = MIN(traced_ms, 1500);
	double before = cpu_ns_per_request(loaded, untraced_ms), traced, after;
	const struct trace_summary *summary;

	shell_ok("rm -rf capture");
	attach("capture", settings, loaded->server->process->pid);
	traced = cpu_ns_per_request(loaded, traced_ms);
	detach("capture");
	WAIT_UNTIL(children_of(daemon->pid, NULL, 0) == 0);
	after = cpu_ns_per_request(loaded, untraced_ms);

	summary = assert_lossless("capture");
	sample_add(&trial->before, before);
	sample_add(&trial->traced, traced);
	sample_add(&trial->after, after);
	sample_add(&trial->added, added_percent(before, traced, after));
	sample_add(&trial->noise, 100 * (MAX(before, after) / MIN(before, after) - 1));
	sample_add(&trial->shown, summary->cost_ppm / 1e4);
	return summary;
}

static void print_trial(const char *name, const struct trial *trial)
{
	printf("  %s: CPU ns a request: untraced %.0f, traced %.0f, untraced again %.0f\n", name,
	       median(&trial->before), median(&trial->traced), median(&trial->after));
	printf("    added %.1f%%, shown as %.1f%%; the untraced runs around a traced one differ by %.1f%%\n",
	       median(&trial->added), median(&trial->shown), median(&trial->noise));
}

static double floor_added_percent(struct loaded *loaded, unsigned ms)
{
	double before = cpu_ns_per_request(loaded, ms);
	struct floor *floor = floor_on_scheduler();
	double hooked = cpu_ns_per_request(loaded, ms);

	floor_remove(floor);
	return added_percent(before, hooked, cpu_ns_per_request(loaded, ms));
}

/* Many short rounds, as the cost is smaller than the machine's changes of mood. */
void bench_memcached(void **state)
{
	struct process *daemon = daemon_start();
	struct loaded loaded = loaded_memcached();
	struct samples floor = {0};
	struct trial cheap = {0};

	for (unsigned round = 0; round < scaled_rounds(41); round++) {
		assert_true(run_round(&cheap, &loaded, daemon, ARGV("--zones", "sched,lockwait"), 150)
				    ->counts[EV_SWITCH_OUT] > 0);
		sample_add(&floor, floor_added_percent(&loaded, 150));
	}
	print_trial("--zones sched,lockwait", &cheap);
	printf("    the floor adds %.1f%%, give or take %.1f\n", median(&floor), median_error(&floor));
	goal_surely_at_most("memcached, sched and lockwait: more CPU", &cheap.added, 2, "%");
}

static void shown_and_measured(const char *name, struct loaded *loaded, const struct process *daemon, const char *zones,
			       enum event_type type)
{
	struct trial trial = {0};

	for (unsigned round = 0; round < scaled_rounds(3); round++)
		assert_true(run_round(&trial, loaded, daemon, ARGV("--zones", zones), 700)->counts[type] > 0);
	print_trial(fmt("%s, --zones %s", name, zones), &trial);
	double factor = median(&trial.shown) / median(&trial.added);

	if (median(&trial.added) >= 20)
		goal_at_most(fmt("%s, %s: shown and measured cost differ by", name, zones), MAX(factor, 1 / factor),
			     1.5, "x");
}

void bench_shown_cost(void **state)
{
	struct process *daemon = daemon_start();
	struct loaded loaded = loaded_memcached();

	shown_and_measured("memcached", &loaded, daemon, "syscall", EV_SYSCALL_EXIT);
	shown_and_measured("memcached", &loaded, daemon, "syscall,pthread,heap", EV_AFTER_PTHREAD_MUTEX_LOCK);
	process_wait_ok(loaded.load);
	server_stop(loaded.server);
	loaded = loaded_redis();
	shown_and_measured("redis-server", &loaded, daemon, "syscall", EV_SYSCALL_EXIT);
	shown_and_measured("redis-server", &loaded, daemon, "syscall,pthread,heap", EV_AFTER_MALLOC);
}

static void plain_start(const char *name, struct loaded loaded, const struct process *daemon)
{
	const struct trace_summary *summary = NULL;
	struct trial trial = {0};

	do
		summary = run_round(&trial, &loaded, daemon, NULL, 10000);
	while (trial.traced.count < scaled_rounds(3));
	print_trial(name, &trial);
	printf("    left on:");
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		if (summary->zones[zone] == ZONE_ON)
			printf(" %s", zone_name(zone));
	putchar('\n');
	goal_surely_at_most(fmt("%s, plain start, 10 s: more CPU", name), &trial.added, 5, "%");
	process_wait_ok(loaded.load);
	server_stop(loaded.server);
}

void bench_plain_start(void **state)
{
	struct process *daemon = daemon_start();

	plain_start("memcached", loaded_memcached(), daemon);
	plain_start("redis-server", loaded_redis(), daemon);
}

static double seconds_for(const char *const *command)
{
	uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);

	run_ok(command);
	return seconds_since(began_ns);
}

void bench_control(void **state)
{
	struct process *daemon = daemon_start();
	const char *pid = fmt("%d", loaded_memcached().server->process->pid);
	struct samples start = {0}, stop = {0};

	for (unsigned round = 0; round < scaled_rounds(5); round++) {
		sample_add(&start, seconds_for(ARGV(TRACECTL, "start", pid)));
		pass_time(100);
		sample_add(&stop, seconds_for(ARGV(TRACECTL, "stop", pid)));
		WAIT_UNTIL(children_of(daemon->pid, NULL, 0) == 0);
	}
	goal_at_most("start, on loaded memcached", median(&start), 0.5, "s");
	goal_at_most("stop", median(&stop), 0.5, "s");
	goal_at_most("an idle daemon: memory", resident_mb(daemon->pid), 10, "MB");
	goal_at_most("an idle daemon: BPF and perf descriptors",
		     count_lines(shell("ls -l /proc/%d/fd | grep -E 'anon_inode:.?(bpf|perf)'", daemon->pid)->out), 0,
		     "");
}
