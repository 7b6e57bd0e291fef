#include "daemon/worker/budget/governor.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/worker/budget/bursts.h"
#include "daemon/worker/budget/calibration.h"
#include "daemon/worker/budget/growth_watcher.h"
#include "daemon/worker/clock.h"
#include "proto/events.h"

#define TICK_NS (25 * NS_PER_MS)
#define SLICE_NS (300 * NS_PER_US)
/* In ticks. */
#define FIRST_VERDICT 3
#define FIRST_MAPPING_VERDICT 8
#define SHOWN_WINDOW 40
/* The calls that --count let begin get this many ticks to end. */
#define LAST_CALL_TICKS 4
/* Of the limit. */
#define MOST_MAPPING_PART 0.25

struct governor {
	struct zone_switcher *switcher;
	struct notifier *notifier;
	const struct settings *settings; /* as at the start */
	VEC(int) pidfds;
	pthread_t thread;
	atomic_uint shared_ppm;
	struct meter meter;
	struct controller controller;
	struct bursts bursts;
	struct growth_watcher growth;
	struct overhead_limit limit; /* that the controller has worked with */
	struct usage first, samples[SHOWN_WINDOW + 1];
	uint64_t ticks, counted_ticks, lagging_ticks;
	bool target_gone;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct cost cost;
	bool running, has_verdict;
};

static struct controller_rules rules_of(const struct governor *governor, uint32_t limit_ppm)
{
	const struct cpu_time *known = &governor->meter.cpu_time;
	struct controller_rules rules = {
		.zones = capture_state_zones(governor->switcher->state).active,
		.can_sample = ZONES_OF_WAITS | ZONES_IN_BURSTS,
		.can_shed = ZONES_UPROBE,
		.limit_ppm = limit_ppm,
		.shared_ppm = governor->shared_ppm,
	};

	if (!prober_can_burst(governor->switcher->prober))
		rules.can_sample &= ~ZONES_UPROBE;
	if (governor->settings->watches.count)
		rules.can_sample &= ~ZONE_BIT(ZONE_MEMORY);
	if (MAX((double)known->processes.count, known->newcomers) > MOST_WHOLE_PROCESSES &&
	    !governor->switcher->whole_system)
		rules.crowded = rules.can_sample & ZONES_UPROBE;
	if (governor->settings->frequency_hz > DEFAULT_PROFILE_HZ)
		rules.can_shed |= ZONE_BIT(ZONE_PROFILE);
	return rules;
}

/* Returns whether a zone has changed its state. */
static bool keep_limit(struct governor *governor, const struct usage *usage)
{
	struct capture_state *state = governor->switcher->state;
	struct overhead_limit limit = capture_state_limit(state);
	struct overhead_limit last = TAKE(governor->limit, limit);
	struct zone_sets before = capture_state_zones(state);
	struct controller_rules rules = rules_of(governor, limit.ppm);

	if (limit.ppm && (limit.ppm != last.ppm || limit.version != last.version))
		controller_resume(&governor->controller, before.sampled, before.shed);
	if (limit.ppm && controller_update(&governor->controller, &rules, usage) &&
	    !zone_switcher_sample(governor->switcher, &governor->controller.sampling, limit))
		governor->limit.ppm = 0;
	struct zone_sets after = capture_state_zones(state);

	governor->bursts.limit_ppm = limit.ppm;
	bursts_set_zones(&governor->bursts, limit.ppm ? after.dormant & after.active : 0);
	return after.sampled != before.sampled || after.shed != before.shed;
}

static struct usage *sample_at(struct governor *governor, uint64_t tick)
{
	return &governor->samples[tick % ARRAY_SIZE(governor->samples)];
}

static void log_cost(const struct cost *cost)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		if (cost->zone_ppm[zone])
			out_printf(&text, ", %s %u", zone_name(zone), cost->zone_ppm[zone]);
	log_debug("the cost is %u ppm%s", cost->total_ppm, out_string(&text));
}

/* The hook that sees new code runs for every mapping. */
static bool maps_too_often(const struct governor *governor, const struct cost *cost)
{
	uint32_t limit_ppm = governor->bursts.limit_ppm;

	return limit_ppm && governor->ticks >= FIRST_MAPPING_VERDICT &&
	       cost->zone_ppm[ZONE_PROCESS] > MOST_MAPPING_PART * limit_ppm;
}

static void check_cost(struct governor *governor)
{
	struct usage usage = meter_read(&governor->meter);

	/* Fresh costs against an old CPU time would look far too expensive. */
	if (usage.cpu_lags && governor->lagging_ticks++ < SHOWN_WINDOW / 4)
		return;
	governor->lagging_ticks = usage.cpu_lags ? governor->lagging_ticks : 0;
	*sample_at(governor, ++governor->ticks) = usage;
	struct cost shown =
		budget_cost(sample_at(governor, governor->ticks - MIN(governor->ticks, SHOWN_WINDOW)), &usage);
	bool has_changed = keep_limit(governor, &usage);

	growth_watcher_tick(&governor->growth, &usage, governor->bursts.limit_ppm);
	if (maps_too_often(governor, &shown))
		zone_switcher_poll_for_code(governor->switcher);
	if (governor->ticks % SHOWN_WINDOW == 0)
		log_cost(&shown);
	pthread_mutex_lock(&governor->lock);
	governor->cost = shown;
	governor->has_verdict |= governor->ticks >= FIRST_VERDICT && !has_changed;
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

/* Returns false once it is to stop. */
static bool wait_until(struct governor *governor, uint64_t kernel_ns)
{
	uint64_t now_ns = kernel_now_ns(), at_ns = clock_ns(CLOCK_MONOTONIC) + kernel_ns - MIN(now_ns, kernel_ns);
	struct timespec at = {(time_t)(at_ns / NS_PER_SEC), (long)(at_ns % NS_PER_SEC)};

	pthread_mutex_lock(&governor->lock);
	while (governor->running &&
	       pthread_cond_clockwait(&governor->changed, &governor->lock, CLOCK_MONOTONIC, &at) == 0)
		continue;
	bool goes_on = governor->running;

	pthread_mutex_unlock(&governor->lock);
	return goes_on;
}

/* A short time slice lets this thread, and those that it starts to close links, have a busy CPU as soon as they wake.
 * So a burst's probes come out on time. It takes no privilege, and kernels before 6.12 ignore it. */
static void ask_for_short_slices(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} attributes;

	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) < 0)
		return;
	attributes.runtime_ns = SLICE_NS;
	syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *run(void *context)
{
	struct governor *governor = context;
	uint64_t tick_ns = kernel_now_ns() + TICK_NS;

	pthread_setname_np(pthread_self(), "tracerd-govern");
	ask_for_short_slices();
	keep_limit(governor, &governor->first);
	while (wait_until(governor, MIN(tick_ns, bursts_due_ns(&governor->bursts)))) {
		if (bursts_due_ns(&governor->bursts) < tick_ns) {
			bursts_run(&governor->bursts);
			continue;
		}
		check_cost(governor);
		zone_switcher_tick(governor->switcher);
		searches_tick(&governor->bursts.searches, kernel_now_ns());
		check_end(governor);
		tick_ns = kernel_now_ns() + TICK_NS;
	}
	bursts_set_zones(&governor->bursts, 0);
	zone_switcher_tick(governor->switcher);
	struct usage last = meter_read(&governor->meter);

	pthread_mutex_lock(&governor->lock);
	governor->cost = budget_cost(&governor->first, &last);
	pthread_mutex_unlock(&governor->lock);
	return NULL;
}

struct governor *governor_new(struct zone_switcher *switcher, struct notifier *notifier, struct files *files,
			      const struct settings *settings)
{
	struct governor *governor = xcalloc(1, sizeof(*governor));

	governor->switcher = switcher;
	governor->notifier = notifier;
	governor->settings = settings;
	governor->meter.switcher = switcher;
	governor->meter.online_cpus = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
	governor->bursts.meter = governor->growth.meter = &governor->meter;
	governor->growth.controller = governor->bursts.controller = &governor->controller;
	governor->bursts.sleep_ns = calibration_sleep_ns();
	governor->bursts.searches.shared = (struct search_shared){.files = files, .inbox = switcher->inbox};
	return governor;
}

void governor_try_zones(struct governor *governor)
{
	uint32_t dormant = capture_state_zones(governor->switcher->state).dormant;

	if (!dormant)
		return;
	meter_read(&governor->meter); /* counts the processes */
	struct controller_rules rules = rules_of(governor, governor->settings->max_overhead_ppm);

	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		if (!(dormant & rules.can_sample & ZONE_BIT(zone)))
			continue;
		/* A trial attaches in every process. */
		double whole_rate = rules.crowded & ZONE_BIT(zone) ? 0 : bursts_try(&governor->bursts, zone);

		controller_add_trial(&governor->controller, &rules, zone, whole_rate, kernel_now_ns());
	}
	zone_switcher_start_sampled(governor->switcher, &governor->controller.sampling);
}

int governor_start(struct governor *governor, const int *pidfds, size_t pidfd_count)
{
	governor->limit = capture_state_limit(governor->switcher->state);
	governor->first = governor->samples[0] = meter_read(&governor->meter);
	growth_watcher_tick(&governor->growth, &governor->first, governor->limit.ppm);
	for (size_t i = 0; i < pidfd_count; i++) {
		vec_push(&governor->pidfds, fcntl(pidfds[i], F_DUPFD_CLOEXEC, 3));
		if (governor->pidfds.items[i] < 0)
			return -errno;
	}
	governor->running = true;
	int r = -pthread_create(&governor->thread, NULL, run, governor);

	if (r < 0)
		governor->running = false;
	return r;
}

void governor_await_verdict(struct governor *governor)
{
	pthread_mutex_lock(&governor->lock);
	while (!governor->has_verdict)
		pthread_cond_wait(&governor->changed, &governor->lock);
	pthread_mutex_unlock(&governor->lock);
}

void governor_check_descriptors(struct governor *governor)
{
	growth_watcher_check(&governor->growth);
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
	bool running = TAKE(governor->running, false);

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
	meter_free(&governor->meter);
	free(governor);
}
