/* The growth zone's threads. The process zone tells when each of them ends. */
#include "bpf/core/unwind.h"

SEC("tp_btf/task_newtask")
int growth_thread(__u64 *args)
{
	struct task_struct *child = (void *)args[0];

	if (!zone_on(ZONE_GROWTH) || !is_target(current_tgid()) || child->pid == child->tgid)
		return 0;
	struct thread *thread = current_thread();

	if (!thread)
		return 0;
	struct scratch *scratch = thread_record(thread, EVENT_OF(THREAD_MADE));

	scratch->as.THREAD_MADE.child = task_tid(child);
	scratch->as.THREAD_MADE.stack_pointer = sp_of(user_regs(child));
	scratch->as.THREAD_MADE.weight = 1;
	record_place(scratch, ZONE_GROWTH, RECORD_MAX_FRAMES);
	return emit(scratch, 0, ZONE_GROWTH);
}
