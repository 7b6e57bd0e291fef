/* Where a thread's stack is, and how large. */
#pragma once

#include "bpf/common.h"

static long note_stack(struct task_struct *task __attribute__((unused)), struct vm_area_struct *vma, __u64 *bounds)
{
	bounds[0] = vma->vm_start;
	bounds[1] = vma->vm_end;
	return 0;
}

/* `viewer` shares the task's memory. */
static __always_inline void find_stack(struct thread *thread, struct task_struct *task, struct task_struct *viewer)
{
	bool first = task->pid == task->tgid;
	__u64 sp = first ? task->mm->start_stack : user_regs(task)->sp;
	__u64 bounds[2] = {sp, sp};

	bpf_find_vma(viewer, sp - 1, note_stack, bounds, 0);
	/* A stack's mapping can merge with the one above it. C libraries keep the thread's descriptor at the top. */
	__u64 descriptor = task->thread.fsbase;

	if (!first && descriptor > sp && descriptor < bounds[1])
		bounds[1] = ((descriptor >> PAGE_BITS) + 1) << PAGE_BITS;
	thread->stack_top = bounds[1];
	thread->stack_size = first ? task->signal->rlim[RLIMIT_STACK].rlim_cur : bounds[1] - bounds[0];
	if (!sp || thread->stack_size == ~0ULL)
		thread->stack_size = 0;
}
