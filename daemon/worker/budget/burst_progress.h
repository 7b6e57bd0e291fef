/* How far a thread got in a burst. Tracing slows it there, so its events stand for more than the burst's length says.
 * Pure arithmetic. */
#pragma once

#include "bpf/abi/burst.h"
#include "lib/base/base.h"

#define BURST_THREAD_FOREACH(thread, burst)                          \
	for (const struct burst_thread *(thread) = (burst)->threads; \
	     (thread) < (burst)->threads + MIN((burst)->thread_count, BURST_THREADS); (thread)++)

struct burst_times {
	uint64_t length_ns;
	uint64_t worker_ns; /* the CPU time that the worker has used meanwhile */
	uint64_t sleep_ns;  /* the CPU time that it takes to go to sleep and to wake */
};

/* The time in which the thread would have done as much untraced. */
struct progress {
	double ns, least_ns, most_ns;
};

/* What delays one thread delays those that wait for its CPU. This is the sum of the accounts that have held the thread
 * up, its own included. `thread` is one of the burst's. */
struct burst_thread burst_shared_account(const struct open_burst *burst, const struct burst_thread *thread);
/* From that sum. */
struct progress burst_progress(const struct burst_thread *account, struct burst_times times);

static inline uint64_t burst_delay_ns(const struct burst_thread *thread)
{
	return thread->program_ns + thread->trap_ns;
}
