/* Reads what the target has used, and what tracing has added to that. One thread uses it. */
#pragma once

#include <stdatomic.h>

#include "daemon/worker/budget/cpu_time.h"
#include "daemon/worker/zone_switcher.h"

/* To change a running program's code, the kernel interrupts its CPUs. As measured for uprobes and for tracepoints, a
 * busy CPU loses this part of the CPU time that attaching takes, detaching included. */
#define ATTACH_DISTURBANCE 0.45

struct meter {
	struct zone_switcher *switcher;
	unsigned online_cpus;
	struct cpu_time cpu_time;
	uint64_t charged_ns[ZONE_COUNT]; /* what no BPF program can see, such as attaching */
	/* Two counts, and what each has cost. The costs are summed as they come, since a calibration can be repeated.
	 */
	uint64_t foreign_syscalls, others_ns;
};

/* All but the CPU time. It makes no system call. */
struct usage meter_read_costs(struct meter *meter);
struct usage meter_read(struct meter *meter);
void meter_free(struct meter *meter);
