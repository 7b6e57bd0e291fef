/* Completes what the kernel says of a process. It keeps no run delay for one, and its bytes include those of the
 * children that it has waited for, so these are summed from the threads. It knows the exact CPU time, but the shares of
 * user and system mode only from the ticks that fell on each. */
#pragma once

#include "bpf/abi/records.h"

/* All zeros is that of a process with no reading yet. */
struct process_usage {
	struct usage_args read; /* the latest */
	struct args_of_PROCESS_COUNTERS totals;
};

/* `counted` is the thread's own, and says what the process has been given so far. */
void usage_add_thread(struct process_usage *usage, struct args_of_THREAD_COUNTERS *counted,
		      const struct args_of_THREAD_COUNTERS *read);
/* Updates `totals`, none of which ever falls. */
void usage_add_process(struct process_usage *usage, const struct usage_args *read);
