/* A hit is one run of a program for a thread's own syscall or uprobe. These two functions go round its work: they keep
 * it within a burst, and charge what it costs. */
#pragma once

#include "bpf/core/common.h"

extern int burst_hit_begin(struct thread *thread, __u32 trap_ns);
extern int timed_hit_end(struct thread *thread, __u32 zone);

static __always_inline bool in_burst(__u32 zone)
{
	return control.burst.zones & ZONE_BIT(zone);
}

/* Whether the hit is to be recorded. `trap_ns` is what the way here and back costs, which the caller has charged. */
static __always_inline bool hit_begin(struct thread *thread, __u32 zone, __u32 trap_ns)
{
	if (in_burst(zone))
		return burst_hit_begin(thread, trap_ns);
	thread->hit.in_burst = false;
	thread->hit.began_ns = timing_begin();
	return true;
}

static __always_inline int hit_end(struct thread *thread, __u32 zone)
{
	return thread->hit.began_ns ? timed_hit_end(thread, zone) : 0;
}

/* NULL if the burst has too many threads. What those threads lose is then left out. */
static __always_inline struct burst_thread *burst_thread_of(struct thread *thread)
{
	__u64 slot = thread->hit.burst_slot;

	if (slot >= BURST_THREADS)
		return NULL;
	opaque(slot);
	return &control.burst.threads[slot % BURST_THREADS];
}
