#include "bpf/core/lent_waits.h"
#include "bpf/core/waiting.h"

SLOT_TABLE(wait_slots, wait_slot);
SLOT_TABLE(wake_slots, wake_slot);

/* A wait whose beginning has still to be recorded stays with its thread. */
__noinline int lend_wait(struct thread *thread, __u32 id)
{
	struct wait_slot *slot = wait_slot_of(id);
	struct wake_slot *wakes = wake_slot_of(id);

	if (!thread || slot->owner || phase_of(thread->wait.stamp) != WAIT_NONE)
		return 0;
	if (__sync_val_compare_and_swap(&slot->owner, 0, id) != 0)
		return 0;
	if (!control.user_regs_offset) {
		struct task_struct *task = bpf_get_current_task_btf();

		control.user_regs_offset = address_of(user_regs(task)) - (__u64)BPF_CORE_READ(task, stack);
	}
	slot->wait = thread->wait;
	wakes->owner = id;
	return 0;
}

/* The stamp goes first, so that nobody can take the wait in both places. */
__noinline int take_back_wait(struct thread *thread, __u32 id)
{
	struct wait_slot *slot = wait_slot_of(id);

	if (!thread || slot->owner != id)
		return 0;
	__u64 stamp = __sync_lock_test_and_set(&slot->wait.stamp, 0);

	thread->wait = slot->wait;
	order_stores();
	thread->wait.stamp = stamp;
	free_wait_slot(id);
	return 0;
}
