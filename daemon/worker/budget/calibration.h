/* Uprobes on tracerd's own code: what they cost on this machine, and whether they are safe on this kernel.
 * The caller closes the links, after its own attaching, which would have to wait for that. */
#pragma once

#include "daemon/worker/attach/links.h"
#include "daemon/worker/load/kernel.h"

/* Sets the cost of a record. The rings must be in place, and no tracepoint attached. */
void calibration_record_costs(struct kernel *kernel);
/* Sets the costs of traps. Fails if this kind of uprobe cannot be attached. */
int calibration_trap_costs(struct kernel *kernel, bool multi, link_list *links);
/* Likewise for return probes, afterwards. */
int calibration_return_cost(struct kernel *kernel, link_list *links);
/* The time of a syscall that does nothing. */
uint32_t calibration_syscall_ns(void);
/* The CPU time that a thread takes to go to sleep and to wake. */
uint64_t calibration_sleep_ns(void);
/* What a tick of the profile clock takes from a thread, before any program runs. */
uint32_t calibration_tick_ns(void);
/* 0 if a child with a seccomp allow-list survives a return probe; -ECANCELED if it is killed. */
int calibration_return_under_seccomp(struct kernel *kernel, link_list *links);
