/* While waits are sampled, a thread lends its struct wait to a table by thread id, if its slot is free. To find it
 * there takes no helper, and half the cache misses of the thread's own storage.
 *
 * Only the thread's own switches move it: one that needs a record takes it back first.
 *
 * Meanwhile its wake-ups are kept in a second table. A waker is often on another CPU, and a cache line that passes
 * between the two would cost more than all the rest of a switch's program. */
#pragma once

#include "bpf/core/common.h"

#define WAIT_SLOTS 512

struct wait_slot {
	__u64 owner; /* the kernel's own id of the thread, or 0 */
	struct wait wait;
} __attribute__((aligned(64)));

struct wake_slot {
	__u64 owner; /* a copy */
	struct wake wake;
} __attribute__((aligned(64)));

/* Plain variables are found without a branch. They are words, because the worker sees their type. */
#define SLOT_TABLE(name, slot) __u64 name[WAIT_SLOTS * sizeof(struct slot) / sizeof(__u64)] __attribute__((aligned(64)))

extern SLOT_TABLE(wait_slots, wait_slot);
extern SLOT_TABLE(wake_slots, wake_slot);

extern int lend_wait(struct thread *thread, __u32 id);
extern int take_back_wait(struct thread *thread, __u32 id);

static __always_inline struct wait_slot *wait_slot_of(__u32 id)
{
	return (struct wait_slot *)wait_slots + id % WAIT_SLOTS;
}

static __always_inline struct wake_slot *wake_slot_of(__u32 id)
{
	return (struct wake_slot *)wake_slots + id % WAIT_SLOTS;
}

/* Where a waker writes while the wait is lent; otherwise NULL. */
static __always_inline struct wake *lent_wake(struct task_struct *task)
{
	struct wake_slot *slot = wake_slot_of(task->pid);
	struct wake *wake = slot->owner == (__u32)task->pid ? &slot->wake : NULL;

	opaque(wake);
	return wake;
}

/* A wake-up stays where it was written, even once the wait has moved. */
static __always_inline struct wake *latest_wake(struct thread *thread, struct task_struct *task)
{
	struct wake_slot *slot = wake_slot_of(task->pid);

	if (slot->wake.woken == (__u32)task->pid && slot->wake.time_ns > thread->wake.time_ns)
		return &slot->wake;
	return &thread->wake;
}

/* Where the wait is at this moment. The thread may move it at the next. */
static __always_inline struct wait *live_wait(struct thread *thread, struct task_struct *task)
{
	struct wait_slot *slot = wait_slot_of(task->pid);

	return slot->owner == (__u32)task->pid ? &slot->wait : &thread->wait;
}

/* Also for a running thread that exits, or gets another id by exec. */
static __always_inline void free_wait_slot(__u32 id)
{
	struct wait_slot *slot = wait_slot_of(id);
	struct wake_slot *wakes = wake_slot_of(id);

	if (slot->owner != id)
		return;
	wakes->owner = 0;
	order_stores();
	slot->owner = 0;
}
