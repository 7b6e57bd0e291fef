#include "daemon/worker/budget/growth_watcher.h"

#include <time.h>

#include "daemon/log.h"
#include "daemon/worker/clock.h"
#include "proto/events.h"

#define CHECK_PERIOD_NS (250 * NS_PER_MS)
/* The pause is at least this many times as long as a check, which keeps those to 0.25% of a CPU. */
#define PAUSE_PER_CHECK 400

/* What a hit costs beside the timed part of its program, in records or in the two hooks of the syscall zone. The way
 * to a syscall's hooks is the larger part, and the syscall zone pays for that while it is whole. */
#define PLAIN_HIT_IN_RECORDS 0.3
#define COSTLY_LOCK_HIT_IN_RECORDS 3.0
#define SYSCALL_HOOKS_IN_RECORDS 1.5
#define EXIT_HOOK_ALONE 0.7
#define EXIT_HOOK_BESIDE_OTHERS 0.3

static double hit_ns(const struct growth_watcher *watcher, enum growth_kind kind)
{
	struct zone_switcher *switcher = watcher->meter->switcher;
	struct costs costs = capture_state_costs(switcher->state);
	struct zone_sets zones = capture_state_zones(switcher->state);

	if (kind == GROWTH_MAPPINGS && !kernel_has_cheap_mmap_lock(switcher->kernel))
		return COSTLY_LOCK_HIT_IN_RECORDS * costs.record_ns;
	if (kind != GROWTH_DESCRIPTORS)
		return PLAIN_HIT_IN_RECORDS * costs.record_ns;
	bool has_others = zones.active & ~zones.dormant & ZONES_HOOKING_SYSCALLS;

	return (has_others ? EXIT_HOOK_BESIDE_OTHERS : EXIT_HOOK_ALONE) *
	       (costs.syscall_hooks_ns ?: SYSCALL_HOOKS_IN_RECORDS * costs.record_ns);
}

static struct growth_cost total_cost(const struct kernel *kernel, enum growth_kind kind)
{
	struct growth_cost total = {};
	unsigned count;
	volatile struct cpu_state *cpus = kernel_cpus(kernel, &count);

	for (volatile struct cpu_state *cpu = cpus; cpu < cpus + count; cpu++) {
		total.hits += cpu->growth[kind].hits;
		total.foreign_hits += cpu->growth[kind].foreign_hits;
		total.hook_ns += cpu->growth[kind].hook_ns;
		total.sample_ns += cpu->growth[kind].sample_ns;
	}
	return total;
}

/* Other processes count as if the target were slowed by as much as the whole machine is. */
static void read_costs(struct growth_watcher *watcher, uint64_t wall_ns, struct growth_period *period)
{
	struct meter *meter = watcher->meter;
	double foreign_weight = (double)period->own_ns / (double)MAX(wall_ns, 1) / meter->online_cpus;

	for (enum growth_kind kind = 0; kind < GROWTH_KIND_COUNT; kind++) {
		struct growth_cost now = total_cost(meter->switcher->kernel, kind);
		struct growth_cost last = TAKE(watcher->costs[kind], now);
		double hits = (double)(now.hits - last.hits) +
			      foreign_weight * (double)(now.foreign_hits - last.foreign_hits);

		period->hook_ns[kind] = now.hook_ns - last.hook_ns + (uint64_t)(hits * hit_ns(watcher, kind));
		period->hook_ns[kind] += TAKE(watcher->attach_ns[kind], 0);
		period->sample_ns[kind] = now.sample_ns - last.sample_ns;
		meter->charged_ns[ZONE_GROWTH] += period->hook_ns[kind] + period->sample_ns[kind];
	}
}

static struct growth_period period_of(struct growth_watcher *watcher, const struct usage *usage, uint32_t limit_ppm)
{
	volatile struct control *control = kernel_control(watcher->meter->switcher->kernel);
	struct usage last = TAKE(watcher->last, *usage);
	struct growth_period period = {.now_ns = usage->wall_ns,
				       .own_ns = budget_own_ns(&last, usage),
				       .limit_ppm = limit_ppm,
				       .own_rate = watcher->controller->own_rate,
				       .fixed_ppm = watcher->controller->fixed_ppm,
				       .random = arc4random()};

	read_costs(watcher, usage->wall_ns - last.wall_ns, &period);
	for (enum growth_kind kind = 0; kind < PACED_KINDS; kind++) {
		uint32_t rises = control->growth.rises[kind];

		/* Without the counters, anything may be rising. */
		if (watcher->rises[kind] != rises ||
		    !capture_state_is_recording(watcher->meter->switcher->state, ZONE_COUNTERS))
			period.risen |= GROWTH_BIT(kind);
		watcher->rises[kind] = rises;
	}
	return period;
}

static void check(struct growth_watcher *watcher, const struct args_of_GROWTH_WATCH *states)
{
	struct zone_switcher *switcher = watcher->meter->switcher;

	pthread_mutex_lock(&watcher->lock);
	if (states)
		watcher->told = *states;
	if (capture_state_is_recording(switcher->state, ZONE_GROWTH)) {
		kernel_check_descriptors(switcher->kernel);
		inbox_add(switcher->inbox,
			  (struct record){.type = EV_GROWTH_WATCH, .args = EVENT_ARG_COUNT(GROWTH_WATCH)},
			  &(union record_args){.GROWTH_WATCH = watcher->told}, NULL);
	}
	pthread_mutex_unlock(&watcher->lock);
}

void growth_watcher_check(struct growth_watcher *watcher)
{
	check(watcher, NULL);
}

static void attach(struct growth_watcher *watcher, uint32_t kinds, double own_rate)
{
	struct meter *meter = watcher->meter;
	uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint32_t added = kinds & ~watcher->attached;

	if (watcher->attached == kinds)
		return;
	watcher->attached = kinds;
	zone_switcher_choose_growth_kinds(meter->switcher, kinds);
	if (!added)
		return;
	double cost_ns = ATTACH_DISTURBANCE * own_rate * (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns);

	for (enum growth_kind kind = 0; kind < PACED_KINDS; kind++)
		if (added & GROWTH_BIT(kind))
			watcher->attach_ns[kind] += (uint64_t)cost_ns / __builtin_popcount(added);
	kernel_catch_up_with_growth(meter->switcher->kernel, added);
}

static void check_if_due(struct growth_watcher *watcher, uint64_t now_ns)
{
	const struct paced_kind *kinds = watcher->pace.kinds;
	struct args_of_GROWTH_WATCH states = {.mappings = kinds[GROWTH_MAPPINGS].state,
					      .descriptors = kinds[GROWTH_DESCRIPTORS].state,
					      .pages = kinds[GROWTH_PAGES].state};
	bool has_changed = memcmp(&states, &watcher->told, sizeof(states)) != 0;
	uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (!has_changed && now_ns < watcher->check_due_ns)
		return;
	if (has_changed)
		log_debug("growth: mappings %s, descriptors %s, pages %s; attached, they cost %.0f, %.0f and %.0f ppm",
			  arg_value_name(ARG_WATCH_STATE, states.mappings),
			  arg_value_name(ARG_WATCH_STATE, states.descriptors),
			  arg_value_name(ARG_WATCH_STATE, states.pages), 1e6 * kinds[GROWTH_MAPPINGS].hook_share,
			  1e6 * kinds[GROWTH_DESCRIPTORS].hook_share, 1e6 * kinds[GROWTH_PAGES].hook_share);
	check(watcher, &states);
	watcher->check_due_ns =
		now_ns + MAX(CHECK_PERIOD_NS, PAUSE_PER_CHECK * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns));
}

/* The capture is told of a kind after its hooks are in and before it is recorded, and the other way round. */
static void apply(struct growth_watcher *watcher, uint64_t now_ns, double own_rate)
{
	volatile struct growth_control *control = &kernel_control(watcher->meter->switcher->kernel)->growth;
	uint32_t wanted = 0;

	for (enum growth_kind kind = 0; kind < PACED_KINDS; kind++)
		wanted |= watcher->pace.kinds[kind].is_attached ? GROWTH_BIT(kind) : 0;
	control->watched &= wanted;
	attach(watcher, watcher->attached | wanted, own_rate);
	check_if_due(watcher, now_ns);
	for (enum growth_kind kind = 0; kind < GROWTH_KIND_COUNT; kind++) {
		control->quotas[kind] = watcher->pace.kinds[kind].quota;
		control->weights[kind] = watcher->pace.kinds[kind].weight;
	}
	control->epoch = watcher->pace.epoch;
	control->watched = wanted;
	attach(watcher, wanted, own_rate);
}

void growth_watcher_tick(struct growth_watcher *watcher, const struct usage *usage, uint32_t limit_ppm)
{
	struct zone_switcher *switcher = watcher->meter->switcher;
	bool is_on = capture_state_zones(switcher->state).active & ZONE_BIT(ZONE_GROWTH);
	bool was_on = TAKE(watcher->is_on, is_on), had_limit = TAKE(watcher->has_limit, limit_ppm > 0);

	if (!is_on) {
		kernel_control(switcher->kernel)->growth.watched = 0;
		attach(watcher, 0, 0);
		return;
	}
	if (!was_on)
		watcher->last = *usage;
	uint64_t wall_ns = usage->wall_ns - watcher->last.wall_ns;
	struct growth_period period = period_of(watcher, usage, limit_ppm);

	if (!was_on || had_limit != watcher->has_limit) {
		growth_pace_begin(&watcher->pace, limit_ppm, period.now_ns);
		watcher->check_due_ns = 0;
	} else {
		growth_pace_update(&watcher->pace, &period);
	}
	apply(watcher, period.now_ns, (double)period.own_ns / (double)MAX(wall_ns, 1));
}
