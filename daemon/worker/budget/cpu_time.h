/* Adds up the CPU time of a changing set of processes. One thread uses it. */
#pragma once

#include "daemon/worker/proc.h"
#include "lib/base/map.h"

/* All zeros is a new one. */
struct cpu_time {
	struct map used_ns; /* by pid, at the last update */
	uint64_t total_ns;
};

/* Adds what these processes have used since the last update. A process counts from the first update that has it. */
void cpu_time_update(struct cpu_time *time, const pid_list *pids);
void cpu_time_free(struct cpu_time *time);
