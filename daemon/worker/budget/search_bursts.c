/* The bursts of the searches for leaks, and their pace. What they cost is shown as the heap zone's. */
#include "daemon/log.h"
#include "daemon/worker/budget/burst_run.h"
#include "daemon/worker/clock.h"
#include "lib/text/units.h"

#define LOOK_PERIOD_NS (100 * NS_PER_MS)
/* Of the limit. With less, a busy server's five seconds would be over before there were blocks to follow. */
#define LEAST_SEARCH_SHARE 0.2
/* Of the limit, for the worker's own time. */
#define SEARCH_WORKER_SHARE 0.28
/* A block tells nothing until it is a second old. So the first bursts of a capture come early, whatever they have cost:
 * one for so much of the limit, which makes eight and about 3 ms at 2%. */
#define PPM_FOR_EARLY_BURST 2500
#define EARLY_PERIOD_NS (20 * NS_PER_MS)
#define LEAST_PERIOD_IN_LENGTHS 2

/* The time in which the threads would have made their calls untraced. */
static double mean_progress_ns(const struct bursts *bursts, const struct burst_run *run)
{
	double delay_ns = 0, rate = 0;

	BURST_THREAD_FOREACH(thread, &bursts->last) {
		delay_ns += (double)burst_delay_ns(thread);
		rate += (double)burst_delay_ns(thread) / burst_progress_of(bursts, run, thread).ns;
	}
	return rate > 0 ? delay_ns / rate : (double)run->length_ns;
}

static uint64_t period_ns(const struct bursts *bursts, const struct burst_run *run, uint64_t cost_ns)
{
	const struct controller *controller = bursts->controller;
	double ppm = MAX(SEARCH_SHARE * controller->share_ppm * __builtin_popcount(bursts->zones),
			 LEAST_SEARCH_SHARE * bursts->limit_ppm);
	double worker_ppm = SEARCH_WORKER_SHARE * bursts->limit_ppm;
	double period = MILLION * MAX((double)cost_ns / (ppm * controller->own_rate),
				      WORKER_IN_ATTACHES * (double)run->attach_ns / worker_ppm);

	if (bursts->search_count < bursts->limit_ppm / PPM_FOR_EARLY_BURST)
		period = MIN(period, EARLY_PERIOD_NS);
	return (uint64_t)(MAX(period, (double)(LEAST_PERIOD_IN_LENGTHS * run->length_ns)) * (0.5 + random_unit()));
}

/* Returns when the next is due. */
static uint64_t run_step(struct bursts *bursts, struct search *search)
{
	struct burst_pace *pace = &bursts->paces[ZONE_HEAP];
	struct burst_run run = {.zone = ZONE_HEAP, .pid = search->pid, .chance = 1, .log = &bursts->log};
	struct call_set allocations = pace->common;
	uint64_t before_ns = burst_spent_ns(bursts, ZONE_HEAP);

	CALL_SET_WORD(&allocations, EV_BEFORE_MALLOC) |= CALL_SET_BIT(EV_BEFORE_MALLOC);
	CALL_SET_WORD(&allocations, EV_BEFORE_FREE) &= ~CALL_SET_BIT(EV_BEFORE_FREE);
	if (search->step == SEARCH_SURVEY)
		run.calls = &allocations;
	else
		run.probes = &search->probes;
	/* The density is a guess, so the first step is a short one. */
	run.length_ns = burst_length_ns(bursts, run.probes ? search->density : 1) / 2;
	if (!burst_record(bursts, &run))
		return kernel_now_ns() + (uint64_t)(RETRY_WITHIN_NS * (0.5 + random_unit()));
	burst_charge_attaching(bursts, &run);
	search_add_burst(search, &bursts->log, mean_progress_ns(bursts, &run), kernel_now_ns());
	uint64_t cost_ns = burst_spent_ns(bursts, ZONE_HEAP) - before_ns;

	/* Or the zone's own next burst would take that cost for its own. */
	pace->spent_ns += cost_ns;
	bursts->search_count++;
	log_debug("pid %d: %s for %s logged %u calls and cost %s; attaching took %s of CPU time", run.pid,
		  search_step_name(search->step), format_duration(run.length_ns).text, bursts->log.count,
		  format_duration(cost_ns).text, format_duration(run.attach_ns).text);
	return run.began_ns + period_ns(bursts, &run, cost_ns);
}

void search_bursts_run(struct bursts *bursts)
{
	uint64_t now_ns = kernel_now_ns();
	double chance;
	pid_t pid = cpu_time_draw(&bursts->meter->cpu_time, random_unit(), &chance);

	bursts->searches.shared.costs = capture_state_costs(bursts->meter->switcher->state);
	bursts->searches.shared.limit_ppm = bursts->limit_ppm;
	if (pid)
		searches_look(&bursts->searches, pid, now_ns);
	struct search *search = searches_plan(&bursts->searches, now_ns);

	bursts->is_searching = search != NULL;
	bursts->search_due_ns = search ? run_step(bursts, search) : now_ns + LOOK_PERIOD_NS;
}
