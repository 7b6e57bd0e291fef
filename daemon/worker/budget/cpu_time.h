/* Adds up the CPU time of a changing set of processes. One thread uses it. */
#pragma once

#include "daemon/worker/proc.h"
#include "lib/base/map.h"

/* All zeros is a new one. */
struct cpu_time {
	struct map processes, peers; /* by pid, at the last update */
	uint64_t total_ns;
	double newcomers; /* the targets that have appeared in about the last 40 updates */
};

/* Adds what these processes have used since the last update. A process counts from the first update that has it. */
void cpu_time_update(struct cpu_time *time, const pid_list *targets, const pid_list *peers);
/* Draws a target by a number from 0 to 1, and gives the chance that it had. Those that have been busy lately have the
 * best, and each has some. 0 if there is none. */
pid_t cpu_time_draw(const struct cpu_time *time, double random, double *chance);
void cpu_time_free(struct cpu_time *time);
