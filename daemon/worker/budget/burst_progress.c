#include "daemon/worker/budget/burst_progress.h"

/* A trap is calibrated in a loop. In a burst it costs this many times as much: usually, at least, and at most. */
#define USUAL_TRAP 1.15
#define LEAST_TRAP 0.85
#define MOST_TRAP 1.5
/* Below this part of the length, the progress is lost in the error of the delay. */
#define LEAST_PROGRESS 0.02
/* It can be as little as this: a few nanoseconds between two traps of several microseconds. */
#define LEAST_POSSIBLE_PROGRESS 0.001
/* Between its hits a thread runs slower too, on colder caches: by up to this many times its part of time in traps. */
#define MOST_DRAG 0.8
/* It can also lose this many times the programs' own time, to what they have evicted. */
#define MOST_EVICTION 0.8
/* A thread can be late for cold caches, or because the worker had its CPU. Beyond these, it had no call to make. */
#define MOST_LATE_IN_SLEEPS 8
#define MOST_LATE_PART 0.75

/* A thread that moves has found a CPU that was free. One that wakes goes ahead of those that never block. */
static bool holds_up(const struct burst_thread *other, const struct burst_thread *thread)
{
	return other == thread ||
	       (other->cpu == thread->cpu && thread->cpu != BURST_SEVERAL_CPUS && (other->blocks || !thread->blocks));
}

struct burst_thread burst_shared_account(const struct open_burst *burst, const struct burst_thread *thread)
{
	struct burst_thread sum = {.late_ns = thread->late_ns, .blocks = thread->blocks};

	BURST_THREAD_FOREACH(other, burst) {
		if (!holds_up(other, thread))
			continue;
		sum.program_ns += other->program_ns;
		sum.trap_ns += other->trap_ns;
		sum.blocked_at_ns += other->blocked_at_ns;
		sum.late_ns = MIN(sum.late_ns, other->late_ns);
	}
	return sum;
}

static double after_delay(const struct burst_thread *thread, uint64_t length_ns, double trap, double kept)
{
	/* Traps that would not fit into the burst have cost less than the calibration says. */
	uint64_t trap_ns = MIN(thread->trap_ns, length_ns - MIN(length_ns, thread->program_ns));
	double delay_ns = ((double)thread->program_ns + trap * (double)trap_ns) * kept;

	return MAX((double)length_ns - delay_ns, LEAST_POSSIBLE_PROGRESS * (double)length_ns);
}

/* A thread that blocks has made up for its delay if its work comes at a pace of its own, and has not if that work was
 * waiting for the thread. There is no telling which, so both are within the bounds.
 *
 * Its calls may also come in dense batches. Probes that are still going in stretch those, so that bursts meet them too
 * often, by as much as they slow the thread. So at most, its progress is the whole length. */
struct progress burst_progress(const struct burst_thread *account, struct burst_times times)
{
	uint64_t length_ns = times.length_ns;
	double made_up = (double)account->blocked_at_ns / (double)MAX(burst_delay_ns(account), 1);
	double trapped = MIN((double)account->trap_ns / (double)length_ns, 1);
	uint64_t displaced_ns = MIN(times.worker_ns, (uint64_t)(MOST_LATE_PART * (double)length_ns));
	struct burst_thread worst = *account;

	worst.program_ns += (uint64_t)(MOST_EVICTION * (double)account->program_ns);
	worst.program_ns += MIN(account->late_ns, MAX(MOST_LATE_IN_SLEEPS * times.sleep_ns, displaced_ns));
	return (struct progress){
		.ns = MAX(after_delay(account, length_ns, USUAL_TRAP, 1 - made_up / 2),
			  LEAST_PROGRESS * (double)length_ns),
		.least_ns = after_delay(&worst, length_ns, MOST_TRAP, 1) / (1 + MOST_DRAG * trapped),
		.most_ns = MAX(after_delay(account, length_ns, LEAST_TRAP, account->blocks ? 0 : 1 - made_up),
			       LEAST_PROGRESS * (double)length_ns),
	};
}
