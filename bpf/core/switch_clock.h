/* The time of a switch, for less than the clock costs.
 *
 * To read the clock takes several calls into code and data that a busy server keeps cold. The scheduler has just read
 * a clock of its own into the CPU's run queue, so it is enough to know how far the two are apart. */
#pragma once

#include "bpf/core/common.h"

/* The two clocks drift apart by at most 0.05%, and the scheduler's is a little old when it is compared. */
#define OFFSET_LIFE_NS 8000000
#define OFFSET_TOLERANCE_NS 5000ULL

/* A preempted task is runnable whatever state it was about to enter, and so is one that a signal kept awake. */
static __always_inline bool leaves_runnable(__u64 *switch_args)
{
	return (bool)switch_args[0] || ((struct task_struct *)switch_args[1])->__state == 0;
}

/* The scheduler does not always read its clock again for a switch that a wake-up has asked for, so only a thread that
 * blocks can do without the true one. An offset is used once two readings in a row agree on it. */
static __always_inline __u64 time_of_switch(struct cpu_state *cpu, __u64 *switch_args)
{
	if (!bpf_core_field_exists(struct cfs_rq, rq) || leaves_runnable(switch_args))
		return bpf_ktime_get_boot_ns();
	__u64 queue_ns = ((struct task_struct *)switch_args[1])->se.cfs_rq->rq->clock;

	if (queue_ns < cpu->offset_until_ns)
		return queue_ns + cpu->clock_offset_ns;
	__u64 now_ns = bpf_ktime_get_boot_ns(), offset_ns = now_ns - queue_ns;

	if (offset_ns - cpu->clock_offset_ns + OFFSET_TOLERANCE_NS <= 2 * OFFSET_TOLERANCE_NS)
		cpu->offset_until_ns = queue_ns + OFFSET_LIFE_NS;
	cpu->clock_offset_ns = offset_ns;
	return now_ns;
}
