/* How far a thread got in a burst. Tracing slows it there, so its events stand for more than the burst's length says.
 * Pure arithmetic. */
#pragma once

#include "bpf/abi/burst.h"
#include "lib/base/base.h"

/* The time in which the thread would have done as much untraced. */
struct progress {
	double ns, least_ns, most_ns;
};

struct progress burst_progress(const struct burst_thread *thread, uint64_t length_ns);

static inline uint64_t burst_delay_ns(const struct burst_thread *thread)
{
	return thread->program_ns + thread->trap_ns;
}
