#include "daemon/worker/budget/bursts.h"

#include <math.h>
#include <time.h>

#include "daemon/log.h"
#include "daemon/worker/budget/burst_progress.h"
#include "daemon/worker/clock.h"
#include "lib/text/units.h"
#include "proto/events.h"

#define MILLION 1e6
/* The delay that a burst may add to one thread, and so to a request, up to the usual limit. A higher one pays in equal
 * parts for longer bursts and for more of them. */
#define USUAL_DELAY_NS (300 * NS_PER_US)
#define USUAL_LIMIT_PPM 2e4
/* On a slow machine, a burst still has room for this many traps. */
#define LEAST_TRAPS 100
#define LONGEST_BURST_NS (20 * NS_PER_MS)
/* A search's burst goes on in steps while its probes are quiet. */
#define LONGEST_SEARCH_NS (50 * NS_PER_MS)
#define LONGEST_STEP_NS (10 * NS_PER_MS)
#define TRIAL_NS (4 * NS_PER_MS)
/* A burst gives way to the prober, which is often busy with a target that forks. */
#define TRIAL_TRIES 10
#define LEAST_PERIOD_IN_LENGTHS 3
#define FIRST_WITHIN_NS (30 * NS_PER_MS)
#define RETRY_WITHIN_NS (20 * NS_PER_MS)
/* The capture may end long before the next burst, so a burst stands for no more than this of the time after it. */
#define FURTHEST_AHEAD_NS 0.5e9
#define SPARE_CLOSERS 2
#define DENSITY_DECAY 0.5
#define COST_SMOOTHING 0.3

/* To change a running program's code, the kernel interrupts its CPUs. As measured for uprobes and for tracepoints, a
 * busy CPU loses this part of the CPU time that attaching takes, detaching included. */
#define DISTURBANCE 0.45
/* The worker's time for a burst is this many times that of attaching. All bursts may take this part of the limit. */
#define WORKER_IN_ATTACHES 2.3
#define WORKER_SHARE 0.6

/* Each probe costs the same to put in, and a program uses few of the forty in pthread. So once a burst has
 * shown which calls are common, only one in so many probes the others too. */
#define RARE_CALLS_ONE_IN 6

struct burst_run {
	enum zone zone;
	pid_t pid;
	double chance; /* that this process had */
	bool has_all_calls;
	struct call_set calls; /* that are probed otherwise */
	struct search *search; /* that wants a log of it, or NULL */
	bool is_of_sites;      /* it has that search's probes, and not the zone's */
	uint64_t asked_ns, began_ns, length_ns, attach_ns;
	uint64_t added_ns, others_ns; /* what the burst itself added to the target, and to other processes */
};

static double random_unit(void)
{
	return arc4random() / (UINT32_MAX + 1.0);
}

static void sleep_until(uint64_t kernel_ns)
{
	for (uint64_t now_ns; (now_ns = kernel_now_ns()) < kernel_ns;)
		nanosleep(&(struct timespec){.tv_sec = (time_t)((kernel_ns - now_ns) / NS_PER_SEC),
					     .tv_nsec = (long)((kernel_ns - now_ns) % NS_PER_SEC)},
			  NULL);
}

static struct burst_log *kernel_log(const struct bursts *bursts)
{
	return (struct burst_log *)&kernel_control(bursts->meter->switcher->kernel)->burst_log;
}

static void open_log(struct bursts *bursts, bool is_wanted)
{
	memset(kernel_log(bursts), 0, offsetof(struct burst_log, calls));
	kernel_log(bursts)->is_wanted = is_wanted;
}

/* A thread may have been preempted before it filled its entry in. That entry then has no frames. */
static void take_log(struct bursts *bursts)
{
	struct burst_log *log = kernel_log(bursts);
	size_t count = MIN(log->count, BURST_LOG_CALLS);

	memcpy(&bursts->log, log, offsetof(struct burst_log, calls) + count * sizeof(*log->calls));
	bursts->log.count = count < BURST_LOG_CALLS ? count : bursts->log.count;
	memset(log->calls, 0, count * sizeof(*log->calls));
}

static double allowed_delay_ns(const struct bursts *bursts)
{
	struct costs costs = capture_state_costs(bursts->meter->switcher->state);
	double delay_ns = USUAL_DELAY_NS * sqrt(MAX(bursts->limit_ppm / USUAL_LIMIT_PPM, 1));

	return MAX(delay_ns, LEAST_TRAPS * (double)costs.trap_ns);
}

static uint64_t spent_ns(struct bursts *bursts, enum zone zone)
{
	return meter_read_costs(bursts->meter).added_ns[zone];
}

/* The first step is the planned length. Sets the length that the burst has had. */
static void sleep_while_quiet(struct bursts *bursts, struct burst_run *run, uint64_t spent_before_ns)
{
	uint64_t end_ns = run->began_ns + LONGEST_SEARCH_NS, now_ns = run->began_ns;

	for (uint64_t step_ns = run->length_ns; now_ns < end_ns; step_ns = now_ns - run->began_ns) {
		sleep_until(MIN(now_ns + MIN(step_ns, LONGEST_STEP_NS), end_ns));
		now_ns = kernel_now_ns();
		if (2 * (double)(spent_ns(bursts, run->zone) - spent_before_ns) > allowed_delay_ns(bursts))
			break;
	}
	run->length_ns = MIN(now_ns, end_ns) - run->began_ns;
}

/* Returns false if nothing could be attached just now. Otherwise the threads' accounts are in `last`. */
static bool record_burst(struct bursts *bursts, struct burst_run *run)
{
	struct zone_switcher *switcher = bursts->meter->switcher;
	struct burst_request request = {.zone = run->zone, .pid = run->pid};
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (!run->has_all_calls)
		request.calls = &run->calls;
	if (run->is_of_sites)
		request.probes = &run->search->probes;
	request.tag = BURST_TAG | ++bursts->count % BURST_NUMBERS;
	if (!zone_switcher_begin_burst(switcher, &request))
		return false;
	run->attach_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	struct usage before = meter_read_costs(bursts->meter);

	open_log(bursts, run->search != NULL);
	run->began_ns = capture_state_open_burst(switcher->state, run->zone, request.tag,
						 run->is_of_sites ? LONGEST_SEARCH_NS : run->length_ns);
	if (run->is_of_sites)
		sleep_while_quiet(bursts, run, before.added_ns[run->zone]);
	else
		sleep_until(run->began_ns + run->length_ns);
	capture_state_close_burst(switcher->state, &bursts->last);
	struct usage after = meter_read_costs(bursts->meter);

	run->added_ns = after.added_ns[run->zone] - before.added_ns[run->zone];
	run->others_ns = after.others_ns - before.others_ns;
	zone_switcher_end_burst(switcher, &request);
	if (run->search)
		take_log(bursts);
	return true;
}

#define FOREACH_BURST_THREAD(thread, burst)                          \
	for (const struct burst_thread *(thread) = (burst)->threads; \
	     (thread) < (burst)->threads + MIN((burst)->thread_count, BURST_THREADS); (thread)++)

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
	uint64_t exit_ns =
		(capture_state_uses_return_probes(state) ? costs.return_ns : costs.step_ns) + costs.record_ns;
	double rate = (double)run->others_ns / (double)run->length_ns * bursts->controller->own_rate;

	FOREACH_BURST_THREAD(thread, &bursts->last)
	rate += (double)(burst_delay_ns(thread) + thread->unprobed_exits * exit_ns) /
		burst_progress(thread, run->length_ns).ns;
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
	FOREACH_BURST_THREAD(thread, &bursts->last)
	{
		struct progress progress = burst_progress(thread, run->length_ns);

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
	if (run->has_all_calls && pace->knows_calls)
		inbox_add(inbox,
			  (struct record){
				  .time_ns = run->began_ns, .type = RECORD_RARE_CALLS, .args = RECORD_ARG_COUNT(rare)},
			  &(union record_args){.rare = {.factor = RARE_CALLS_ONE_IN, .common = run->calls}}, NULL);
	add_weight(inbox, run->began_ns, 0, stands_for_ns / (double)run->length_ns);
	FOREACH_BURST_THREAD(thread, &bursts->last)
	if (thread->tid)
		add_weight(inbox, run->began_ns, thread->tid,
			   stands_for_ns / burst_progress(thread, run->length_ns).ns);
}

/* It is settled beforehand. A burst that ended when it had cost enough would see too little of a busy spell. */
static uint64_t next_length_ns(const struct bursts *bursts, double density)
{
	return (uint64_t)MIN(allowed_delay_ns(bursts) / MAX(density, 1 / MILLION), LONGEST_BURST_NS);
}

static double next_gap_ns(const struct bursts *bursts, const struct burst_pace *pace, uint64_t length_ns)
{
	const struct controller *controller = bursts->controller;
	double allowed_rate = controller->share_ppm / MILLION * controller->own_rate;
	double worker_rate = WORKER_SHARE * bursts->limit_ppm / MILLION / __builtin_popcount(bursts->zones);
	double period_ns = MAX(pace->cost_ns / allowed_rate, pace->worker_ns / worker_rate);

	return MAX(period_ns, (double)(LEAST_PERIOD_IN_LENGTHS * length_ns)) * (0.5 + random_unit());
}

static void charge_attaching(struct bursts *bursts, const struct burst_run *run)
{
	bursts->meter->charged_ns[run->zone] +=
		(uint64_t)(DISTURBANCE * (double)run->attach_ns * bursts->controller->own_rate * run->chance);
}

static void learn(struct bursts *bursts, const struct burst_run *run)
{
	struct burst_pace *pace = &bursts->paces[run->zone];
	double own_rate = bursts->controller->own_rate, smoothing = pace->cost_ns > 0 ? COST_SMOOTHING : 1;
	double worker_ns = WORKER_IN_ATTACHES * (double)run->attach_ns;

	if (run->zone == ZONE_HEAP)
		worker_ns += TAKE(bursts->search_worker_ns, 0);
	charge_attaching(bursts, run);
	uint64_t before_ns = TAKE(pace->spent_ns, spent_ns(bursts, run->zone));
	double cost_ns = (double)(pace->spent_ns - before_ns) + (double)run->others_ns * own_rate;

	pace->cost_ns += smoothing * (cost_ns - pace->cost_ns);
	pace->worker_ns += smoothing * (worker_ns - pace->worker_ns);
	pace->density = MAX(pace->density * DENSITY_DECAY, MIN(unaccounted_rate(run), 1));
	FOREACH_BURST_THREAD(thread, &bursts->last)
	pace->density = MAX(pace->density, MIN((double)burst_delay_ns(thread) / (double)run->length_ns, 1));
}

static void learn_calls(struct burst_pace *pace, const struct call_set *seen)
{
	for (size_t i = 0; i < ARRAY_SIZE(seen->words); i++) {
		pace->common.words[i] |= seen->words[i];
		pace->knows_calls |= seen->words[i] != 0;
	}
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
	}
	if (!(zones & ZONE_BIT(ZONE_HEAP))) {
		searches_end(&bursts->searches);
		bursts->search_due_ns = 0;
	}
	bursts->zones = zones;
	links_keep_spares(zones & ZONES_UPROBE ? SPARE_CLOSERS : 0);
}

uint64_t bursts_due_ns(const struct bursts *bursts)
{
	uint64_t due_ns = bursts->zones ? bursts->paces[first_due(bursts)].due_ns : UINT64_MAX;

	return MIN(due_ns, bursts->search_due_ns ?: UINT64_MAX);
}

/* The time in which the threads would have made their calls untraced. */
static double mean_progress_ns(const struct bursts *bursts, const struct burst_run *run)
{
	double delay_ns = 0, rate = 0;

	FOREACH_BURST_THREAD(thread, &bursts->last)
	{
		delay_ns += (double)burst_delay_ns(thread);
		rate += (double)burst_delay_ns(thread) / burst_progress(thread, run->length_ns).ns;
	}
	return rate > 0 ? delay_ns / rate : (double)run->length_ns;
}

static void serve_search(struct bursts *bursts, const struct burst_run *run)
{
	struct costs costs = capture_state_costs(bursts->meter->switcher->state);

	search_add_survey(run->search, &bursts->log, mean_progress_ns(bursts, run), &costs);
	bursts->searched_pid = run->pid;
	bursts->search_step = SEARCH_SCOUT;
	bursts->search_due_ns = run->began_ns + (bursts->paces[ZONE_HEAP].due_ns - run->began_ns) / 3;
}

/* What it costs is the heap zone's, whose next bursts come so much later. */
static void run_for_search(struct bursts *bursts)
{
	struct burst_run run = {.zone = ZONE_HEAP,
				.pid = bursts->searched_pid,
				.chance = 1,
				.has_all_calls = true,
				.is_of_sites = true};
	enum search_step step = TAKE(bursts->search_step, SEARCH_FOLLOW);
	struct costs costs = capture_state_costs(bursts->meter->switcher->state);

	bursts->search_due_ns =
		step == SEARCH_SCOUT ? (bursts->search_due_ns + bursts->paces[ZONE_HEAP].due_ns) / 2 : 0;
	run.search = searches_update(&bursts->searches, run.pid, kernel_now_ns());
	if (!run.search || !search_plan(run.search, step))
		return;
	run.length_ns = next_length_ns(bursts, run.search->density);
	if (!record_burst(bursts, &run))
		return;
	charge_attaching(bursts, &run);
	bursts->search_worker_ns += WORKER_IN_ATTACHES * (double)run.attach_ns;
	search_add_burst(run.search, &bursts->log, mean_progress_ns(bursts, &run), &costs, kernel_now_ns());
	log_debug("heap: a burst of %s to %s in pid %d logged %u calls and cost %s; attaching took %s of CPU time",
		  format_duration(run.length_ns).text, step == SEARCH_SCOUT ? "scout" : "follow blocks", run.pid,
		  bursts->log.count, format_duration(run.added_ns).text, format_duration(run.attach_ns).text);
}

/* A burst stands for the time from halfway after the one before it to halfway before the next. */
static void conclude(struct bursts *bursts, const struct burst_run *run)
{
	struct burst_pace *pace = &bursts->paces[run->zone];
	/* What a burst stands for must not depend on what it saw, so the gap is drawn before that is learnt. */
	bool is_first = pace->cost_ns == 0;
	double gap_ns = is_first ? 0 : next_gap_ns(bursts, pace, run->length_ns);

	learn(bursts, run);
	if (is_first)
		gap_ns = next_gap_ns(bursts, pace, run->length_ns);
	uint64_t from_ns = TAKE(pace->covered_ns, run->began_ns + (uint64_t)MAX(MIN(gap_ns / 2, FURTHEST_AHEAD_NS),
										(double)run->length_ns));
	uint64_t stands_for_ns = pace->covered_ns - from_ns;

	pace->due_ns = run->began_ns + (uint64_t)gap_ns;
	announce(bursts, run, (double)stands_for_ns / run->chance);
	if (run->has_all_calls)
		learn_calls(pace, &bursts->last.calls);
	if (run->search)
		serve_search(bursts, run);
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
	run.has_all_calls = !pace->knows_calls || random_unit() * RARE_CALLS_ONE_IN < 1;
	run.calls = pace->common;
	if (run.zone == ZONE_HEAP && run.pid)
		run.search = searches_update(&bursts->searches, run.pid, kernel_now_ns());
	/* A search learns nothing from frees, and without them a burst sees more allocations. */
	if (run.search)
		CALL_SET_WORD(&run.calls, EV_BEFORE_FREE) &= ~CALL_SET_BIT(EV_BEFORE_FREE);
	run.length_ns = next_length_ns(bursts, pace->density);
	if (pace->cost_ns == 0)
		pace->spent_ns = spent_ns(bursts, run.zone);
	run.asked_ns = kernel_now_ns();
	inbox_hold(switcher->inbox, run.asked_ns);
	if (record_burst(bursts, &run))
		conclude(bursts, &run);
	else
		pace->due_ns = kernel_now_ns() + (uint64_t)(RETRY_WITHIN_NS * (0.5 + random_unit()));
	inbox_hold(switcher->inbox, 0);
}

void bursts_run(struct bursts *bursts)
{
	if (bursts->search_due_ns == bursts_due_ns(bursts))
		run_for_search(bursts);
	else
		run_for_zone(bursts);
}

double bursts_try(struct bursts *bursts, enum zone zone)
{
	struct burst_run run = {.zone = zone, .chance = 1, .has_all_calls = true, .length_ns = TRIAL_NS};

	for (unsigned tries = 1; !record_burst(bursts, &run); tries++) {
		if (tries == TRIAL_TRIES)
			return 0;
		sleep_until(kernel_now_ns() + TRIAL_NS);
	}
	learn_calls(&bursts->paces[zone], &bursts->last.calls);
	return whole_rate(bursts, &run);
}
