/* Where a thread's stack is, and how large.
 *
 * The mapping that holds the stack pointer is only a first answer. It merges with its neighbours unless a guard page of
 * another protection lies between them, and from Linux 6.13 glibc can make guards that leave the mapping whole. A stack
 * may also be a part of the heap. So the C library's own record is used where it can be found. */
#pragma once

#include "bpf/abi/libc.h"
#include "bpf/core/common.h"

static long note_stack(struct task_struct *task __attribute__((unused)), struct vm_area_struct *vma, __u64 *bounds)
{
	bounds[0] = vma->vm_start;
	bounds[1] = vma->vm_end;
	return 0;
}

struct stack_search {
	struct task_struct *task;
	__u64 sp, descriptor;
	struct libc_stack words;
};

static __always_inline void *searched_address(const struct stack_search *search, __u64 index)
{
	return (void *)(search->descriptor + LIBC_STACK_SEARCH_FROM + index * sizeof(__u64));
}

/* These end the loop at the words that fit, or where the memory ends. */
static inline long search_own_memory(__u32 index, struct stack_search *search)
{
	return bpf_probe_read_user(&search->words, sizeof(search->words), searched_address(search, index)) != 0 ||
	       libc_stack_fits(&search->words, search->sp, search->descriptor);
}

static inline long search_other_memory(__u32 index, struct stack_search *search)
{
	return bpf_copy_from_user_task(&search->words, sizeof(search->words), searched_address(search, index),
				       search->task, 0) != 0 ||
	       libc_stack_fits(&search->words, search->sp, search->descriptor);
}

/* search_other_memory is for sleepable programs only. */
static __always_inline void ask_libc_for_stack(struct thread *thread, struct task_struct *task, void *step)
{
	struct stack_search search = {.task = task, .sp = sp_of(user_regs(task)), .descriptor = thread_pointer(task)};

	if (task->pid == task->tgid || search.descriptor <= search.sp)
		return;
	bpf_loop(LIBC_STACK_SEARCH_WORDS, step, &search, 0);
	if (!libc_stack_fits(&search.words, search.sp, search.descriptor))
		return;
	thread->stack_top = search.words.start + search.words.bytes;
	thread->stack_size = search.words.bytes - search.words.guard_bytes;
}

/* `viewer` shares the task's memory. */
static __always_inline void find_stack(struct thread *thread, struct task_struct *task, struct task_struct *viewer)
{
	bool first = task->pid == task->tgid;
	__u64 sp = first ? task->mm->start_stack : sp_of(user_regs(task));
	__u64 bounds[2] = {sp, sp};

	bpf_find_vma(viewer, sp - 1, note_stack, bounds, 0);
	/* Whatever is mapped above the thread's descriptor is not its stack. */
	__u64 descriptor = thread_pointer(task);

	if (!first && descriptor > sp && descriptor < bounds[1])
		bounds[1] = ((descriptor >> PAGE_BITS) + 1) << PAGE_BITS;
	thread->stack_top = bounds[1];
	thread->stack_size = first ? task->signal->rlim[RLIMIT_STACK].rlim_cur : bounds[1] - bounds[0];
	if (!sp || thread->stack_size == ~0ULL)
		thread->stack_size = 0;
	if (sp && task->mm == bpf_get_current_task_btf()->mm)
		ask_libc_for_stack(thread, task, search_own_memory);
}
