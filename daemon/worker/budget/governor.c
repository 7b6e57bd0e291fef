#include "daemon/worker/budget/governor.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "daemon/worker/budget/cpu_time.h"
#include "daemon/worker/clock.h"

#define TICK_NS (25 * NS_PER_MS)
/* In ticks. No verdict rests on less than the first. The second finds a flood, the third a light but expensive load. */
#define SHORTEST_WINDOW 3
#define VERDICT_WINDOW 6
#define SHOWN_WINDOW 40
/* Calibration runs in a loop with warm caches. In loaded memcached and redis-server a hit costs about this much of
 * that. */
#define IN_SERVICE_PERCENT 140
/* The calls that --count let begin get this many ticks to end. */
#define LAST_CALL_TICKS 4

struct governor {
	struct zone_switcher *switcher;
	struct notifier *notifier;
	VEC(int) pidfds;
	pthread_t thread;
	atomic_uint shared_ppm;
	struct cpu_time cpu_time;
	struct usage first, samples[SHOWN_WINDOW + 1];
	uint64_t ticks, changed_tick, counted_ticks, lagging_ticks;
	unsigned cpu_count;
	bool target_gone;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct cost cost;
	bool stopping, has_verdict;
};

/* `others_ns` is still a count of syscalls, whose cost is calibrated anew each time that the zone is attached. */
static struct usage measure(struct governor *governor)
{
	pid_list pids = {};
	struct usage usage = {.wall_ns = kernel_now_ns()};
	uint64_t foreign_syscalls = 0;
	unsigned count;
	volatile struct cpu_state *cpus = kernel_cpus(governor->switcher->kernel, &count);

	for (volatile struct cpu_state *cpu = cpus; cpu < cpus + count; cpu++) {
		for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
			usage.added_ns[zone] += cpu->cost_ns[zone] * IN_SERVICE_PERCENT / 100;
		foreign_syscalls += cpu->foreign_syscalls;
	}
	usage.cpu_lags = !prober_try_list_processes(governor->switcher->prober, &pids);
	if (!usage.cpu_lags)
		cpu_time_update(&governor->cpu_time, &pids);
	vec_free(&pids);
	usage.cpu_ns = governor->cpu_time.total_ns;
	usage.others_ns = foreign_syscalls;
	return usage;
}

static struct cost cost_between(const struct governor *governor, struct usage from, struct usage to)
{
	uint64_t hooks_ns = capture_state_syscall_hooks_ns(governor->switcher->state);

	to.others_ns = (to.others_ns - from.others_ns) * hooks_ns / governor->cpu_count;
	from.others_ns = 0;
	return budget_cost(&from, &to);
}

static struct cost cost_of_last(const struct governor *governor, uint64_t ticks)
{
	uint64_t from = governor->ticks - MIN(ticks, governor->ticks - governor->changed_tick);

	return cost_between(governor, governor->samples[from % ARRAY_SIZE(governor->samples)],
			    governor->samples[governor->ticks % ARRAY_SIZE(governor->samples)]);
}

static void check_cost(struct governor *governor)
{
	struct usage usage = measure(governor);

	/* Fresh costs against an old CPU time would look far too expensive. */
	if (usage.cpu_lags && governor->lagging_ticks++ < SHOWN_WINDOW / 4)
		return;
	governor->lagging_ticks = usage.cpu_lags ? governor->lagging_ticks : 0;
	governor->samples[++governor->ticks % ARRAY_SIZE(governor->samples)] = usage;
	struct cost recent = cost_of_last(governor, VERDICT_WINDOW), shown = cost_of_last(governor, SHOWN_WINDOW);
	bool judges = governor->ticks - governor->changed_tick >= SHORTEST_WINDOW;

	if (judges && (zone_switcher_enforce(governor->switcher, &recent, governor->shared_ppm) ||
		       zone_switcher_enforce(governor->switcher, &shown, governor->shared_ppm))) {
		governor->changed_tick = governor->ticks;
		governor->samples[governor->ticks % ARRAY_SIZE(governor->samples)] = measure(governor);
	}
	pthread_mutex_lock(&governor->lock);
	governor->cost = shown;
	governor->has_verdict |= judges;
	pthread_cond_broadcast(&governor->changed);
	pthread_mutex_unlock(&governor->lock);
}

static bool target_is_gone(const struct governor *governor)
{
	VEC_FOREACH(pidfd, &governor->pidfds)
		if (!proc_has_ended(*pidfd))
			return false;
	/* Without the hooks of the process zone, no process may ever leave the scope. */
	return governor->pidfds.count &&
	       (kernel_scope_is_empty(governor->switcher->kernel) ||
		(capture_state_zones(governor->switcher->state).hooks_failed & ZONE_BIT(ZONE_PROCESS)));
}

static void check_end(struct governor *governor)
{
	governor->counted_ticks =
		capture_state_count_is_reached(governor->switcher->state) ? governor->counted_ticks + 1 : 0;
	if (governor->counted_ticks == LAST_CALL_TICKS)
		notifier_end(governor->notifier, 0, "it has the calls that --count asked for");
	if (!governor->target_gone && target_is_gone(governor)) {
		governor->target_gone = true;
		inbox_add(governor->switcher->inbox, (struct record){.type = RECORD_TARGET_GONE}, NULL, NULL);
	}
}

static bool await_tick(struct governor *governor)
{
	uint64_t at_ns = clock_ns(CLOCK_MONOTONIC) + TICK_NS;
	struct timespec at = {(time_t)(at_ns / NS_PER_SEC), (long)(at_ns % NS_PER_SEC)};

	pthread_mutex_lock(&governor->lock);
	while (!governor->stopping &&
	       pthread_cond_clockwait(&governor->changed, &governor->lock, CLOCK_MONOTONIC, &at) == 0)
		continue;
	bool goes_on = !governor->stopping;

	pthread_mutex_unlock(&governor->lock);
	return goes_on;
}

static void *run(void *context)
{
	struct governor *governor = context;

	pthread_setname_np(pthread_self(), "tracerd-govern");
	while (await_tick(governor)) {
		check_cost(governor);
		zone_switcher_tick(governor->switcher);
		check_end(governor);
	}
	zone_switcher_tick(governor->switcher);
	struct cost whole = cost_between(governor, governor->first, measure(governor));

	pthread_mutex_lock(&governor->lock);
	governor->cost = whole;
	pthread_mutex_unlock(&governor->lock);
	return NULL;
}

int governor_start(struct zone_switcher *switcher, struct notifier *notifier, const int *pidfds, size_t pidfd_count,
		   struct governor **result)
{
	struct governor *governor = xcalloc(1, sizeof(*governor));
	int r = 0;

	governor->switcher = switcher;
	governor->notifier = notifier;
	governor->cpu_count = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
	governor->first = governor->samples[0] = measure(governor);
	for (size_t i = 0; i < pidfd_count && r == 0; i++) {
		vec_push(&governor->pidfds, fcntl(pidfds[i], F_DUPFD_CLOEXEC, 3));
		r = governor->pidfds.items[i] < 0 ? -errno : 0;
	}
	if (r == 0)
		r = -pthread_create(&governor->thread, NULL, run, governor);
	if (r < 0) {
		governor->stopping = true;
		governor_free(governor);
		return r;
	}
	*result = governor;
	return 0;
}

void governor_await_verdict(struct governor *governor)
{
	pthread_mutex_lock(&governor->lock);
	while (!governor->has_verdict)
		pthread_cond_wait(&governor->changed, &governor->lock);
	pthread_mutex_unlock(&governor->lock);
}

void governor_set_shared_cost(struct governor *governor, uint32_t cost_ppm)
{
	governor->shared_ppm = cost_ppm;
}

struct cost governor_cost(struct governor *governor)
{
	pthread_mutex_lock(&governor->lock);
	struct cost cost = governor->cost;

	pthread_mutex_unlock(&governor->lock);
	return cost;
}

void governor_stop(struct governor *governor)
{
	pthread_mutex_lock(&governor->lock);
	bool running = !governor->stopping;

	governor->stopping = true;
	pthread_cond_broadcast(&governor->changed);
	pthread_mutex_unlock(&governor->lock);
	if (running)
		pthread_join(governor->thread, NULL);
}

void governor_free(struct governor *governor)
{
	if (!governor)
		return;
	governor_stop(governor);
	VEC_FOREACH(pidfd, &governor->pidfds)
		closep(pidfd);
	vec_free(&governor->pidfds);
	cpu_time_free(&governor->cpu_time);
	free(governor);
}
