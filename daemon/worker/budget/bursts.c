#include "daemon/worker/budget/bursts.h"

#include "daemon/log.h"
#include "daemon/worker/budget/burst_run.h"
#include "daemon/worker/clock.h"
#include "lib/text/units.h"
#include "proto/events.h"

#define TRIAL_NS (4 * NS_PER_MS)
/* A burst gives way to the prober, which is often busy with a target that forks. */
#define TRIAL_TRIES 10
#define LEAST_PERIOD_IN_LENGTHS 3
#define FIRST_WITHIN_NS (30 * NS_PER_MS)
/* The capture may end long before the next burst, so a burst stands for no more than this of the time after it. */
#define FURTHEST_AHEAD_NS 0.5e9
/* A zone that was cut for its cost has calls to see. Until a burst has, the first few come this soon. */
#define BLIND_PERIOD_NS (100.0 * NS_PER_MS)
#define MOST_BLIND_BURSTS 10
#define SPARE_CLOSERS 2
#define DENSITY_DECAY 0.5
#define COST_SMOOTHING 0.3

/* Each probe costs the same to put in, and a program uses few of the forty in pthread. So once bursts have
 * shown which calls are common, only one in so many probes the others too. */
#define RARE_CALLS_ONE_IN 6
/* A burst that caught one unlock has not shown that locks are rare. */
#define TELLING_HITS 32

static bool knows_calls(const struct burst_pace *pace)
{
	return pace->has_common && pace->surveyed_hits >= TELLING_HITS;
}

/* The time that the burst added in each ns, if its zone keeps no accounts for threads; otherwise 0. */
static double unaccounted_rate(const struct burst_run *run)
{
	bool has_accounts = run->zone == ZONE_SYSCALL || (ZONE_BIT(run->zone) & ZONES_UPROBE);

	return has_accounts ? 0 : (double)run->added_ns / (double)run->length_ns;
}

/* The time that the zone would add in full, in each ns. */
static double whole_rate(const struct bursts *bursts, const struct burst_run *run)
{
	struct capture_state *state = bursts->meter->switcher->state;
	struct costs costs = capture_state_costs(state);
	bool has_return_probes = capture_state_uses_return_probes(state);
	uint64_t exit_ns = (has_return_probes ? costs.return_ns : costs.step_ns) + costs.record_ns;
	uint64_t early_exit_ns = (has_return_probes ? costs.return_ns : costs.trap_ns) + costs.record_ns;
	double rate = (double)run->others_ns / (double)run->length_ns * bursts->controller->own_rate;

	BURST_THREAD_FOREACH(thread, &bursts->last)
		rate += (double)(burst_delay_ns(thread) + (thread->unprobed_exits - thread->early_exits) * exit_ns +
				 thread->early_exits * early_exit_ns) /
			burst_progress_of(bursts, run, thread).ns;
	return (rate + unaccounted_rate(run)) / run->chance;
}

static void add_weight(struct inbox *inbox, uint64_t time_ns, uint32_t tid, double weight)
{
	inbox_add(
		inbox,
		(struct record){
			.time_ns = time_ns, .tid = tid, .type = RECORD_BURST_WEIGHT, .args = RECORD_ARG_COUNT(weight)},
		&(union record_args){.weight.millionths = (uint64_t)(weight * MILLION)}, NULL);
}

/* The records go to the burst's beginning, ahead of its events. */
static void announce(const struct bursts *bursts, const struct burst_run *run, double stands_for_ns)
{
	struct inbox *inbox = bursts->meter->switcher->inbox;
	const struct burst_pace *pace = &bursts->paces[run->zone];
	double usual = 0, low = 0, high = 0;

	/* A thread's delay stands in for the number of its events. */
	BURST_THREAD_FOREACH(thread, &bursts->last) {
		struct progress progress = burst_progress_of(bursts, run, thread);

		usual += (double)burst_delay_ns(thread) / progress.ns;
		low += (double)burst_delay_ns(thread) / progress.most_ns;
		high += (double)burst_delay_ns(thread) / progress.least_ns;
	}
	inbox_add(inbox, (struct record){.time_ns = run->began_ns, .type = EV_BURST, .args = EVENT_ARG_COUNT(BURST)},
		  &(union record_args){.BURST = {.zone = run->zone,
						 .pid = run->pid,
						 .length = run->length_ns,
						 .stands_for = (uint64_t)stands_for_ns,
						 .chance_ppm = (uint64_t)(MILLION * run->chance),
						 .low_ppm = (uint64_t)(MILLION * (usual > 0 ? low / usual : 1)),
						 .high_ppm = (uint64_t)(MILLION * (usual > 0 ? high / usual : 1))}},
		  NULL);
	if (!run->calls && knows_calls(pace))
		inbox_add(inbox,
			  (struct record){
				  .time_ns = run->began_ns, .type = RECORD_RARE_CALLS, .args = RECORD_ARG_COUNT(rare)},
			  &(union record_args){.rare = {.factor = RARE_CALLS_ONE_IN, .common = pace->common}}, NULL);
	add_weight(inbox, run->began_ns, 0, stands_for_ns / (double)run->length_ns);
	BURST_THREAD_FOREACH(thread, &bursts->last)
		if (thread->tid)
			add_weight(inbox, run->began_ns, thread->tid,
				   stands_for_ns / burst_progress_of(bursts, run, thread).ns);
}

static double next_gap_ns(const struct bursts *bursts, const struct burst_pace *pace, uint64_t length_ns, bool is_blind)
{
	const struct controller *controller = bursts->controller;
	double allowed_rate = controller->share_ppm / MILLION * controller->own_rate;
	double worker_rate = WORKER_SHARE * bursts->limit_ppm / MILLION / __builtin_popcount(bursts->zones);
	double period_ns = MAX(pace->cost_ns / allowed_rate, pace->worker_ns / worker_rate);

	if (bursts->is_searching)
		period_ns /= 1 - SEARCH_SHARE;
	if (is_blind)
		period_ns = MIN(period_ns, BLIND_PERIOD_NS);
	return MAX(period_ns, (double)(LEAST_PERIOD_IN_LENGTHS * length_ns)) * (0.5 + random_unit());
}

static void learn(struct bursts *bursts, const struct burst_run *run)
{
	struct burst_pace *pace = &bursts->paces[run->zone];
	double own_rate = bursts->controller->own_rate, smoothing = pace->cost_ns > 0 ? COST_SMOOTHING : 1;

	burst_charge_attaching(bursts, run);
	uint64_t before_ns = TAKE(pace->spent_ns, burst_spent_ns(bursts, run->zone));
	double cost_ns = (double)(pace->spent_ns - before_ns) + (double)run->others_ns * own_rate;

	pace->cost_ns += smoothing * (cost_ns - pace->cost_ns);
	pace->worker_ns += smoothing * (WORKER_IN_ATTACHES * (double)run->attach_ns - pace->worker_ns);
	if (pace->blind_left)
		pace->blind_left = bursts->last.thread_count || unaccounted_rate(run) > 0 ? 0 : pace->blind_left - 1;
	pace->density = MAX(pace->density * DENSITY_DECAY, MIN(unaccounted_rate(run), 1));
	BURST_THREAD_FOREACH(thread, &bursts->last) {
		struct burst_thread account = burst_shared_account(&bursts->last, thread);

		pace->density = MAX(pace->density, MIN((double)burst_delay_ns(&account) / (double)run->length_ns, 1));
	}
}

/* From a burst that has probed every call. */
static void learn_calls(struct burst_pace *pace, const struct open_burst *burst)
{
	for (size_t i = 0; i < ARRAY_SIZE(burst->calls.words); i++) {
		pace->common.words[i] |= burst->calls.words[i];
		pace->has_common |= burst->calls.words[i] != 0;
	}
	BURST_THREAD_FOREACH(thread, burst)
		pace->surveyed_hits += thread->hits;
}

static enum zone first_due(const struct bursts *bursts)
{
	enum zone first = ZONE_COUNT;

	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		if (bursts->paces[zone].due_ns &&
		    (first == ZONE_COUNT || bursts->paces[zone].due_ns < bursts->paces[first].due_ns))
			first = zone;
	return first;
}

void bursts_set_zones(struct bursts *bursts, uint32_t zones)
{
	uint64_t now_ns = kernel_now_ns();

	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		if (!(zones & ZONE_BIT(zone)))
			bursts->paces[zone] = (struct burst_pace){};
		if (!(zones & ~bursts->zones & ZONE_BIT(zone)))
			continue;
		bursts->paces[zone].due_ns = now_ns + (uint64_t)(FIRST_WITHIN_NS * (1 + random_unit()));
		bursts->paces[zone].covered_ns = now_ns;
		bursts->paces[zone].density = 1;
		bursts->paces[zone].blind_left =
			bursts->controller->sampling.crowded & ZONE_BIT(zone) ? 0 : MOST_BLIND_BURSTS;
	}
	if (!(zones & ZONE_BIT(ZONE_HEAP)) || bursts->meter->switcher->whole_system) {
		searches_end(&bursts->searches);
		bursts->search_due_ns = 0;
		bursts->is_searching = false;
	} else if (!bursts->search_due_ns) {
		bursts->search_due_ns = now_ns;
	}
	bursts->zones = zones;
	links_keep_spares(zones & ZONES_UPROBE ? SPARE_CLOSERS : 0);
}

uint64_t bursts_due_ns(const struct bursts *bursts)
{
	uint64_t due_ns = bursts->zones ? bursts->paces[first_due(bursts)].due_ns : UINT64_MAX;

	return MIN(due_ns, bursts->search_due_ns ?: UINT64_MAX);
}

/* A burst stands for the time from halfway after the one before it to halfway before the next. */
static void conclude(struct bursts *bursts, const struct burst_run *run)
{
	struct burst_pace *pace = &bursts->paces[run->zone];
	/* What a burst stands for must not depend on what it saw, so the gap is drawn before that is learnt. */
	bool is_first = pace->cost_ns == 0, is_blind = pace->blind_left > 0;
	double gap_ns = is_first ? 0 : next_gap_ns(bursts, pace, run->length_ns, is_blind);

	learn(bursts, run);
	if (is_first)
		gap_ns = next_gap_ns(bursts, pace, run->length_ns, is_blind);
	uint64_t from_ns = TAKE(pace->covered_ns, run->began_ns + (uint64_t)MAX(MIN(gap_ns / 2, FURTHEST_AHEAD_NS),
										(double)run->length_ns));
	uint64_t stands_for_ns = pace->covered_ns - from_ns;

	pace->due_ns = run->began_ns + (uint64_t)gap_ns;
	announce(bursts, run, (double)stands_for_ns / run->chance);
	if (!run->calls)
		learn_calls(pace, &bursts->last);
	controller_add_burst(bursts->controller, run->zone, whole_rate(bursts, run));
	log_debug("%s: a burst of %s in pid %d; attaching took %s (%s of CPU time), and a burst costs about %s",
		  zone_name(run->zone), format_duration(run->length_ns).text, run->pid,
		  format_duration(run->began_ns - run->asked_ns).text, format_duration(run->attach_ns).text,
		  format_duration((uint64_t)pace->cost_ns).text);
}

static void run_for_zone(struct bursts *bursts)
{
	struct zone_switcher *switcher = bursts->meter->switcher;
	struct burst_run run = {.zone = first_due(bursts), .chance = 1};
	struct burst_pace *pace = &bursts->paces[run.zone];

	/* Each process needs links of its own, and each link holds up every fork on the machine for a moment. */
	if ((ZONE_BIT(run.zone) & ZONES_UPROBE) && !switcher->whole_system)
		run.pid = cpu_time_draw(&bursts->meter->cpu_time, random_unit(), &run.chance);
	if (knows_calls(pace) && random_unit() * RARE_CALLS_ONE_IN >= 1)
		run.calls = &pace->common;
	/* It is settled beforehand. A burst that ended when it had cost enough would see too little of a busy spell. */
	run.length_ns = burst_length_ns(bursts, pace->density);
	if (pace->cost_ns == 0)
		pace->spent_ns = burst_spent_ns(bursts, run.zone);
	run.asked_ns = kernel_now_ns();
	inbox_hold(switcher->inbox, run.asked_ns);
	if (burst_record(bursts, &run))
		conclude(bursts, &run);
	else
		pace->due_ns = kernel_now_ns() + (uint64_t)(RETRY_WITHIN_NS * (0.5 + random_unit()));
	inbox_hold(switcher->inbox, 0);
}

void bursts_run(struct bursts *bursts)
{
	if (bursts->search_due_ns == bursts_due_ns(bursts))
		search_bursts_run(bursts);
	else
		run_for_zone(bursts);
}

double bursts_try(struct bursts *bursts, enum zone zone)
{
	struct burst_run run = {.zone = zone, .chance = 1, .length_ns = TRIAL_NS};

	for (unsigned tries = 1; !burst_record(bursts, &run); tries++) {
		if (tries == TRIAL_TRIES)
			return 0;
		sleep_until(kernel_now_ns() + TRIAL_NS);
	}
	learn_calls(&bursts->paces[zone], &bursts->last);
	return whole_rate(bursts, &run);
}
