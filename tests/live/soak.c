/* `make soak`: a loaded memcached and redis-server, each under a default capture and a flight recorder from start to
 * end. Meanwhile short captures overlap, snapshots are taken and workers are killed. No request may fail, every capture
 * must be readable, the default captures' bursts must never cease, and nothing that lives throughout may grow.
 *
 * Other captures' cost counts against the limit, so those two default captures get few bursts. A second redis-server
 * has only a default capture, which gets as many as in production. */
#include <inttypes.h>
#include <time.h>

#include "proto/events.h"
#include "tests/harness/footprint.h"
#include "tests/harness/live.h"

#define SERVERS 3
/* The first servers, which have other captures beside the default one. */
#define CROWDED 2
#define MAX_WORKERS 32
/* Bursts come at random times, and some see no call. */
#define MAX_BURST_GAP_NS (20 * NS_PER_SEC)
#define MAX_CROWDED_BURST_GAP_NS (60 * NS_PER_SEC)
/* A burst's links take a moment to close, each with a thread and a pipe. */
#define CLOSING_THREADS 32
#define CLOSING_DESCRIPTORS (3 * CLOSING_THREADS)

static const char *const zone_lists[] = {
	"sched,lockwait,syscall", "pthread,heap", "sched,lockwait,syscall,pthread,heap", "lockwait", "heap,profile",
};
/* The zones of calls that each server uses too much for the default limit. */
static const uint32_t sampled_zones[SERVERS] = {
	ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_PTHREAD),
	ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_HEAP),
	ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_HEAP),
};
static const char *const reports[] = {"summary", "locks", "heap", "threads", "syscalls"};

struct soak {
	struct process *daemon, *loads[SERVERS];
	struct server *servers[SERVERS];
	pid_t recorders[CROWDED]; /* the workers of the flight recorders, which run throughout */
	pid_t samplers[SERVERS];  /* the workers of the default captures, likewise */
	unsigned round, whole, killed, snapshots;
	uint64_t events;
};

/* Returns its worker: the child that the daemon did not have before. */
static pid_t start(struct soak *soak, const char *name, unsigned server, const char *const *settings)
{
	pid_t before[MAX_WORKERS], after[MAX_WORKERS];
	size_t old_count = children_of(soak->daemon->pid, before, MAX_WORKERS);

	attach(name, settings, soak->servers[server]->process->pid);
	size_t count = children_of(soak->daemon->pid, after, MAX_WORKERS);

	check(count < MAX_WORKERS && old_count < MAX_WORKERS, "workers pile up");
	while (count-- > 0)
		if (!memmem(before, old_count * sizeof(pid_t), &after[count], sizeof(pid_t)))
			return after[count];
	live_fail("%s has no worker", name);
}

static void read_and_remove(struct soak *soak, const char *name, bool is_complete)
{
	json_t *info = tracectl_json("info", name);

	check(json_is_true(json_at(info, "complete")) == is_complete, "%s", tracectl_ok("info", name)->out);
	check(!is_complete || json_int_at(info, "events") > 0, "%s is empty", name);
	soak->events += json_int_at(info, "events");
	if (is_complete && strstr(name, "snapshot"))
		tracectl_ok("report", reports[soak->round % ARRAY_SIZE(reports)], name);
	else if (is_complete)
		tracectl_ok("report", "summary", name);
	run_ok(ARGV("rm", "-r", name));
}

static void assert_bursts_throughout(const char *name, enum zone zone, uint64_t max_gap_ns)
{
	struct reader *reader = capture_open(name);
	uint64_t last_ns = 0, gap_ns = 0, bursts = 0, events = 0;

	ENTRY_FOREACH(entry, reader) {
		if (entry->type == EV_BURST && entry->as.BURST.zone == zone)
			bursts++;
		/* A burst that records nothing does not count. */
		if (!(entry->flags & ENTRY_IN_BURST) || event_table[entry->type].zone != zone)
			continue;
		events++;
		if (entry->time_ns > last_ns) {
			gap_ns = MAX(gap_ns, entry->time_ns - last_ns);
			last_ns = entry->time_ns;
		}
	}
	uint64_t end_ns = reader_summary(reader)->to_ns;

	gap_ns = MAX(gap_ns, end_ns - MIN(last_ns, end_ns));
	print_message("%s, %s: %" PRIu64 " bursts with %" PRIu64 " events in %.0f s, at most %.1f s apart\n", name,
		      zone_name(zone), bursts, events, (double)end_ns / NS_PER_SEC, (double)gap_ns / NS_PER_SEC);
	check(events > 0 && gap_ns <= max_gap_ns, "the bursts ceased:\n%s", tracectl_ok("info", name)->out);
}

static void read_default_capture(struct soak *soak, unsigned server)
{
	const char *name = fmt("default%u", server);
	/* Without uprobe_multi links, the zones of uprobes are shed. */
	uint32_t zones = kernel_has("uprobe_multi") ? sampled_zones[server] : ZONE_BIT(ZONE_SYSCALL);

	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		if (zones & ZONE_BIT(zone))
			assert_bursts_throughout(name, zone,
						 server < CROWDED ? MAX_CROWDED_BURST_GAP_NS : MAX_BURST_GAP_NS);
	read_and_remove(soak, name, true);
}

/* Three captures overlap, of which the first has default settings. One of them is killed. */
static void play_round(struct soak *soak)
{
	const char *names[3], *snapshot = fmt("snapshot-%u", soak->round);
	unsigned victim = soak->round % ARRAY_SIZE(names);
	pid_t workers[ARRAY_SIZE(names)];

	for (unsigned i = 0; i < ARRAY_SIZE(names); i++) {
		const char *zones = zone_lists[random() % ARRAY_SIZE(zone_lists)];
		const char *const *settings =
			ARGV("--zones", zones, "--slice-size", "256K", "--max-overhead", random() % 4 ? "none" : "5%");

		names[i] = fmt("capture-%u-%u", soak->round, i);
		workers[i] = start(soak, names[i], (soak->round + i) % CROWDED, i == 0 ? NULL : settings);
	}
	pass_time(random() % 1500);
	kill(workers[victim], SIGKILL);
	tracectl_ok("snapshot", fmt("ring%u", soak->round % CROWDED), "-o", snapshot);
	for (unsigned i = 0; i < ARRAY_SIZE(names); i++)
		if (i != victim)
			tracectl_ok("stop", names[i]);
	wait_gone(workers[victim]);
	for (unsigned i = 0; i < ARRAY_SIZE(names); i++)
		read_and_remove(soak, names[i], i != victim);
	read_and_remove(soak, snapshot, true);
	soak->whole += ARRAY_SIZE(names) - 1;
	soak->killed++;
	soak->snapshots++;
	soak->round++;
}

static void play_for(struct soak *soak, uint64_t duration_ns)
{
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + duration_ns;
	pid_t workers[MAX_WORKERS];

	while (clock_ns(CLOCK_MONOTONIC) < end_ns) {
		play_round(soak);
		for (unsigned i = 0; i < SERVERS; i++)
			check(process_is_running(soak->loads[i]), "a request failed: %s", soak->loads[i]->err);
	}
	WAIT_UNTIL(children_of(soak->daemon->pid, workers, MAX_WORKERS) == SERVERS + CROWDED);
}

/* The servers' connections come and go, and a flight recorder holds more or less as the load varies. */
static void play_without_growth(struct soak *soak, uint64_t duration_ns)
{
	struct {
		const char *name;
		pid_t pid;
		uint64_t slack_kib, slack_descriptors, slack_threads;
		struct footprint before;
	} watched[] = {
		{"tracerd", soak->daemon->pid, 256},
		{"memcached", soak->servers[0]->process->pid, 1024, 2},
		{"redis-server", soak->servers[1]->process->pid, 1024, 2},
		{"memcached's flight recorder", soak->recorders[0], 16384},
		{"redis-server's flight recorder", soak->recorders[1], 16384},
		{"memcached's default capture", soak->samplers[0], 16384, CLOSING_DESCRIPTORS, CLOSING_THREADS},
		{"redis-server's default capture", soak->samplers[1], 16384, CLOSING_DESCRIPTORS, CLOSING_THREADS},
		{"the second redis-server", soak->servers[2]->process->pid, 1024, 2},
		{"its default capture", soak->samplers[2], 16384, CLOSING_DESCRIPTORS, CLOSING_THREADS},
	};
	bool grew = false;

	for (size_t i = 0; i < ARRAY_SIZE(watched); i++)
		watched[i].before = footprint_of(watched[i].pid);
	play_for(soak, duration_ns);
	for (size_t i = 0; i < ARRAY_SIZE(watched); i++) {
		struct footprint before = watched[i].before, after = footprint_of(watched[i].pid);

		print_message("%-31s %6" PRIu64 " to %6" PRIu64 " KiB, %3" PRIu64 " to %3" PRIu64
			      " descriptors, %2" PRIu64 " to %2" PRIu64 " threads\n",
			      watched[i].name, before.memory_kib, after.memory_kib, before.descriptors,
			      after.descriptors, before.threads, after.threads);
		grew |= after.memory_kib > before.memory_kib + watched[i].slack_kib ||
			after.descriptors > before.descriptors + watched[i].slack_descriptors ||
			after.threads > before.threads + watched[i].slack_threads;
	}
	check(!grew, "a process has grown");
}

static void servers_and_daemon_last(void **state __attribute__((unused)))
{
	uint64_t duration_ns = strtoul(getenv("SOAK_SECONDS") ?: "600", NULL, 10) * NS_PER_SEC, requests = 0;
	struct soak soak = {.daemon = daemon_start(),
			    .servers = {memcached_start(NULL), redis_start(NULL), redis_start(NULL)}};
	const char *untraced[SERVERS];

	for (unsigned i = 0; i < SERVERS; i++) {
		untraced[i] = checksum_of_libc(soak.servers[i]->process->pid);
		soak.loads[i] = spawn(ARGV(WORKLOAD("key_load"), i ? "redis" : "memcached", soak.servers[i]->socket));
		if (i < CROWDED)
			soak.recorders[i] = start(&soak, fmt("ring%u", i), i,
						  ARGV("--ring", "2s", "--zones", "sched,lockwait,syscall"));
		soak.samplers[i] = start(&soak, fmt("default%u", i), i, NULL);
	}
	play_for(&soak, duration_ns / 5);
	play_without_growth(&soak, duration_ns - duration_ns / 5);
	tracectl_ok("stop", "--all");
	for (unsigned i = 0; i < SERVERS; i++) {
		requests += truth(process_wait_ok(soak.loads[i]), "requests");
		WAIT_UNTIL(streq(checksum_of_libc(soak.servers[i]->process->pid), untraced[i]));
		assert_int_equal(server_stop(soak.servers[i]), 0);
	}
	assert_int_equal(process_end(soak.daemon, SIGTERM), 0);
	for (unsigned i = 0; i < SERVERS; i++)
		read_default_capture(&soak, i);
	print_message("%" PRIu64
		      " requests, none failed; read %u whole captures, %u of killed workers and %u snapshots: "
		      "%" PRIu64 " events\n",
		      requests, soak.whole, soak.killed, soak.snapshots, soak.events);
}

LIVE_MAIN(LIVE_TEST(servers_and_daemon_last))
