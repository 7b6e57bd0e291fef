/* The time of a switch, for less than the clock costs.
 *
 * To read the clock takes several calls into code and data that a busy server keeps cold. The scheduler has just read
 * a clock of its own into the CPU's run queue, so it is enough to know how far the two are apart. */
#pragma once

#include "bpf/core/common.h"

/* An offset is used if it is this close to one that is at least this old, which it is not while the clock is slewed
 * fast. */
#define OFFSET_TOLERANCE_NS 5000ULL
#define LEAST_OFFSET_AGE_NS 1000000
#define OFFSET_LIFE_NS 8000000

/* The scheduler does not read its clock again for a switch that a wake-up has asked for. That is usual for a thread
 * that is preempted. For one that blocks it is rare, and the time is then early by as long as the thread has stayed in
 * the kernel since, up to a tick. An offset that is taken twice at such switches makes others late by as much. Only
 * the highest threshold of a long wait leaves room for that.
 *
 * `blocks` is 1 if the task that leaves the CPU does, and else 0. So is the result. */
static __always_inline __u64 may_use_queue_clock(__u64 blocks)
{
	__u64 may = blocks * bpf_core_field_exists(struct cfs_rq, rq) * fixed.has_short_tick *
		    (control.long_wait_ns / MOST_LONG_WAIT_NS);

	opaque(may);
	return may;
}

static __always_inline __u64 switch_time_error_ns(__u64 blocks)
{
	return may_use_queue_clock(blocks) * SHORT_TICK_NS;
}

static __always_inline void renew_offset(struct cpu_state *cpu, __u64 queue_ns, __u64 now_ns)
{
	__u64 offset_ns = now_ns - queue_ns;

	if (queue_ns < cpu->offset_taken_ns + LEAST_OFFSET_AGE_NS)
		return;
	if (offset_ns - cpu->clock_offset_ns + OFFSET_TOLERANCE_NS <= 2 * OFFSET_TOLERANCE_NS)
		cpu->offset_until_ns = queue_ns + OFFSET_LIFE_NS;
	cpu->clock_offset_ns = offset_ns;
	cpu->offset_taken_ns = queue_ns;
}

static __always_inline __u64 time_of_switch(struct cpu_state *cpu, struct task_struct *task, __u64 blocks)
{
	__u64 queue_ns = bpf_core_field_exists(struct cfs_rq, rq) ? task->se.cfs_rq->rq->clock : 0;
	__u64 now_ns = queue_ns + cpu->clock_offset_ns, is_usable = may_use_queue_clock(blocks);

	if (queue_ns >= cpu->offset_until_ns * is_usable) {
		now_ns = bpf_ktime_get_boot_ns();
		if (is_usable)
			renew_offset(cpu, queue_ns, now_ns);
	}
	return now_ns;
}
