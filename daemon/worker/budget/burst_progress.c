#include "daemon/worker/budget/burst_progress.h"

/* A trap is calibrated in a loop. In a burst it costs this many times as much: usually, at least, and at most. */
#define USUAL_TRAP 1.15
#define LEAST_TRAP 0.85
#define MOST_TRAP 1.5
/* Below this part of the length, the progress is lost in the error of the delay. */
#define LEAST_PROGRESS 0.02
/* It can be as little as this: a few nanoseconds between two traps of several microseconds. */
#define LEAST_POSSIBLE_PROGRESS 0.001
/* Between its hits a thread runs slower too, on colder caches: by up to this many times its part of time lost in traps.
 * It can also lose this many times the programs' own time, to what they have evicted. */
#define MOST_DRAG 0.8

static double after_delay(const struct burst_thread *thread, uint64_t length_ns, double trap, double kept)
{
	/* Traps that would not fit into the burst have cost less than the calibration says. */
	uint64_t trap_ns = MIN(thread->trap_ns, length_ns - MIN(length_ns, thread->program_ns));
	double delay_ns = ((double)thread->program_ns + trap * (double)trap_ns) * kept;

	return MAX((double)length_ns - delay_ns, LEAST_POSSIBLE_PROGRESS * (double)length_ns);
}

/* A thread that blocks has made up for its delay if its work comes at a pace of its own, and has not if that work was
 * waiting for the thread. There is no telling which, so both are within the bounds. */
struct progress burst_progress(const struct burst_thread *thread, uint64_t length_ns)
{
	double made_up = (double)thread->blocked_at_ns / (double)MAX(burst_delay_ns(thread), 1);
	double trapped = MIN((double)thread->trap_ns / (double)length_ns, 1);
	struct burst_thread worst = *thread;

	worst.program_ns += (uint64_t)(MOST_DRAG * (double)thread->program_ns) + thread->late_ns;
	return (struct progress){
		.ns = MAX(after_delay(thread, length_ns, USUAL_TRAP, 1 - made_up / 2),
			  LEAST_PROGRESS * (double)length_ns),
		.least_ns = after_delay(&worst, length_ns, MOST_TRAP, 1) / (1 + MOST_DRAG * trapped),
		.most_ns = MAX(after_delay(thread, length_ns, LEAST_TRAP, 1 - made_up),
			       LEAST_PROGRESS * (double)length_ns),
	};
}
