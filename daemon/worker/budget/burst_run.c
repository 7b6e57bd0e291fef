#include "daemon/worker/budget/burst_run.h"

#include <math.h>
#include <time.h>

#include "daemon/worker/clock.h"

/* The delay that a burst may add on one CPU, and so to a request, up to the usual limit. A higher one pays in equal
 * parts for longer bursts and for more of them. */
#define USUAL_DELAY_NS (300 * NS_PER_US)
#define USUAL_LIMIT_PPM 2e4
/* On a slow machine, a burst still has room for this many traps. */
#define LEAST_TRAPS 100
/* The worker may have the target's CPU until it sleeps, and the target then starts on cold caches. A burst that began
 * at once would see too few calls. These are in units of the CPU time of one sleep. */
#define LEAD_IN_SLEEPS 2
#define LEAST_LENGTH_IN_SLEEPS 16
#define LONGEST_BURST_NS (20 * NS_PER_MS)
/* A burst with a log goes on in steps, until it has added this part of the delay. */
#define LONGEST_STEP_NS (5 * NS_PER_MS)
/* Probes that are hot on average can flood a server at its next request. */
#define LONGEST_HOT_STEP_NS (500 * NS_PER_US)
#define ENOUGH_DELAY 0.7

void sleep_until(uint64_t kernel_ns)
{
	for (uint64_t now_ns; (now_ns = kernel_now_ns()) < kernel_ns;)
		nanosleep(&(struct timespec){.tv_sec = (time_t)((kernel_ns - now_ns) / NS_PER_SEC),
					     .tv_nsec = (long)((kernel_ns - now_ns) % NS_PER_SEC)},
			  NULL);
}

static double allowed_delay_ns(const struct bursts *bursts)
{
	struct costs costs = capture_state_costs(bursts->meter->switcher->state);
	double delay_ns = USUAL_DELAY_NS * sqrt(MAX(bursts->limit_ppm / USUAL_LIMIT_PPM, 1));

	return MAX(delay_ns,
		   MAX(LEAST_TRAPS * (double)costs.trap_ns, LEAST_LENGTH_IN_SLEEPS * (double)bursts->sleep_ns));
}

uint64_t burst_length_ns(const struct bursts *bursts, double density)
{
	return (uint64_t)MIN(allowed_delay_ns(bursts) / MAX(density, 1 / MILLION), LONGEST_BURST_NS);
}

static struct burst_log *kernel_log(const struct bursts *bursts)
{
	return (struct burst_log *)&kernel_control(bursts->meter->switcher->kernel)->burst_log;
}

/* A thread may have been preempted before it filled its entry in. That entry then has no frames. */
static void take_log(struct bursts *bursts, struct burst_log *copy)
{
	struct burst_log *log = kernel_log(bursts);
	uint32_t count = log->count;
	size_t call_bytes = MIN(count, BURST_LOG_CALLS) * sizeof(*log->calls);

	memcpy(copy, log, offsetof(struct burst_log, calls) + call_bytes);
	copy->count = count;
	memset(log->calls, 0, call_bytes);
}

/* The probes of a search go into files that no zone has planned for, and that inotify does not watch. */
static bool has_lost_a_file(const struct burst_run *run)
{
	if (run->probes)
		VEC_FOREACH(given, run->probes)
			if (mapped_file_has_changed(given->file))
				return true;
	return false;
}

/* No step is longer than all those before it. */
static void sleep_while_quiet(struct bursts *bursts, struct burst_run *run, uint64_t spent_before_ns)
{
	uint64_t end_ns = run->began_ns + LONGEST_LOGGED_NS, now_ns = run->began_ns, step_ns = run->length_ns;
	uint64_t longest_step_ns = step_ns < LONGEST_STEP_NS ? LONGEST_HOT_STEP_NS : LONGEST_STEP_NS;

	for (double used = 0; now_ns < end_ns && used < ENOUGH_DELAY && kernel_log(bursts)->count < BURST_LOG_CALLS;) {
		sleep_until(MIN(now_ns + MIN(step_ns, longest_step_ns), end_ns));
		now_ns = kernel_now_ns();
		if (has_lost_a_file(run))
			break;
		used = (double)(burst_spent_ns(bursts, run->zone) - spent_before_ns) / allowed_delay_ns(bursts);
		step_ns = (uint64_t)((double)(now_ns - run->began_ns) * (2 * used > 1 ? MAX(1 / used - 1, 0) : 1));
	}
	run->length_ns = now_ns - run->began_ns;
}

bool burst_record(struct bursts *bursts, struct burst_run *run)
{
	struct zone_switcher *switcher = bursts->meter->switcher;
	struct burst_request request = {.zone = run->zone, .pid = run->pid, .calls = run->calls, .probes = run->probes};
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), lead_ns = LEAD_IN_SLEEPS * bursts->sleep_ns;

	request.tag = BURST_TAG | ++bursts->count % BURST_NUMBERS;
	if (!zone_switcher_begin_burst(switcher, &request))
		return false;
	run->attach_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	struct usage before = meter_read_costs(bursts->meter);
	uint64_t worker_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

	memset(kernel_log(bursts), 0, offsetof(struct burst_log, calls));
	kernel_log(bursts)->is_wanted = run->log != NULL;
	run->began_ns = capture_state_open_burst(switcher->state, run->zone, request.tag, lead_ns,
						 run->log ? LONGEST_LOGGED_NS : run->length_ns);
	if (run->log)
		sleep_while_quiet(bursts, run, before.added_ns[run->zone]);
	else
		sleep_until(run->began_ns + run->length_ns);
	capture_state_close_burst(switcher->state, &bursts->last);
	run->worker_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - worker_ns;
	struct usage after = meter_read_costs(bursts->meter);
	double part = (double)run->length_ns / (double)(run->length_ns + lead_ns);

	run->added_ns = (uint64_t)(part * (double)(after.added_ns[run->zone] - before.added_ns[run->zone]));
	run->others_ns = (uint64_t)(part * (double)(after.others_ns - before.others_ns));
	zone_switcher_end_burst(switcher, &request);
	if (!run->log)
		return true;
	take_log(bursts, run->log);
	run->length_ns = MIN(run->length_ns, MAX(bursts->last.until_ns, run->began_ns + 1) - run->began_ns);
	return true;
}

struct progress burst_progress_of(const struct bursts *bursts, const struct burst_run *run,
				  const struct burst_thread *thread)
{
	struct burst_thread account = burst_shared_account(&bursts->last, thread);

	return burst_progress(&account, (struct burst_times){.length_ns = run->length_ns,
							     .worker_ns = run->worker_ns,
							     .sleep_ns = bursts->sleep_ns});
}

void burst_charge_attaching(struct bursts *bursts, const struct burst_run *run)
{
	bursts->meter->charged_ns[run->zone] +=
		(uint64_t)(ATTACH_DISTURBANCE * (double)run->attach_ns * bursts->controller->own_rate * run->chance);
}
