/* While waits are sampled, a thread lends its struct wait to a table by thread id, if its slot is free. To find it
 * there takes no helper, and half the cache misses of the thread's own storage.
 *
 * Only the thread's own switches move it: one that needs a record takes it back first. */
#pragma once

#include "bpf/core/common.h"

#define WAIT_SLOTS 512

struct wait_slot {
	__u64 owner; /* the kernel's own id of the thread, or 0 */
	struct wait wait;
} __attribute__((aligned(64)));

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE); /* for its alignment */
	__uint(max_entries, WAIT_SLOTS);
	__type(key, __u32);
	__type(value, struct wait_slot);
} wait_slots SEC(".maps") __weak;

extern int lend_wait(struct thread *thread, __u32 id);
extern int take_back_wait(struct thread *thread, __u32 id);

static __always_inline struct wait_slot *wait_slot_of(__u32 id)
{
	__u32 index = id % WAIT_SLOTS;

	return bpf_map_lookup_elem(&wait_slots, &index);
}

/* NULL if it is not lent. */
static __always_inline struct wait *lent_wait(struct task_struct *task)
{
	struct wait_slot *slot = wait_slot_of(task->pid);

	return slot && slot->owner == (__u32)task->pid ? &slot->wait : NULL;
}

/* Where the wait is at this moment. The thread may move it at the next. */
static __always_inline struct wait *live_wait(struct thread *thread, struct task_struct *task)
{
	return lent_wait(task) ?: &thread->wait;
}

/* For a running thread that exits, or gets another id by exec. */
static __always_inline void free_wait_slot(__u32 id)
{
	struct wait_slot *slot = wait_slot_of(id);

	if (slot)
		__sync_val_compare_and_swap(&slot->owner, id, 0);
}
