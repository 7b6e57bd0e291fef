/* The kernel's own sleeping locks: mutexes and read-write semaphores. */
#include "bpf/waits/parts.h"

#define LCB_F_READ 0x2
#define LCB_F_WRITE 0x4
#define LCB_F_MUTEX 0x20

/* A lock's address has its type in the low bits, as in task->blocker. */
#define TYPE_MASK 0x3ULL
#define TYPE_MUTEX 0
#define TYPE_SEMAPHORE 1
#define TYPE_RWSEM 2

#define OWNER_FLAGS 0x7ULL
#define RWSEM_READER_OWNED 0x1

static __always_inline void note_lock(__u64 lock)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = in_scope(task->tgid) ? bpf_task_storage_get(&threads, task, NULL, 0) : NULL;

	if (thread)
		thread->clues.kernel_lock = lock;
}

/* Every contended spinlock on the machine comes here too, so those leave first. */
SEC("tp_btf/contention_begin")
int note_contention(__u64 *args)
{
	__u32 flags = args[1];

	if (flags == LCB_F_MUTEX)
		note_lock(address_of((void *)args[0]) | TYPE_MUTEX);
	else if (flags == LCB_F_READ || flags == LCB_F_WRITE)
		note_lock(address_of((void *)args[0]) | TYPE_RWSEM);
	return 0;
}

SEC("tp_btf/contention_end")
int note_contention_end(__u64 *args)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = in_scope(task->tgid) ? bpf_task_storage_get(&threads, task, NULL, 0) : NULL;

	if (thread)
		charge_short_run(ZONE_SCHED);
	if (thread && thread->clues.kernel_lock &&
	    (thread->clues.kernel_lock & ~TYPE_MASK) == address_of((void *)args[0]))
		thread->clues.kernel_lock = 0;
	return 0;
}

static __always_inline struct task_struct *owner_of(__u64 lock, bool is_mutex)
{
	__u64 owner = is_mutex ? BPF_CORE_READ((struct mutex *)lock, owner.counter)
			       : BPF_CORE_READ((struct rw_semaphore *)lock, owner.counter);

	/* Of readers the lock remembers only one, which may have left. */
	return !is_mutex && (owner & RWSEM_READER_OWNED) ? NULL : (struct task_struct *)(owner & ~OWNER_FLAGS);
}

__noinline int describe_kernel_lock(struct scratch *scratch)
{
	if (UNUSABLE(scratch))
		return NO_RECORD;
	struct wait_args *wait = &scratch->as.wait;
	struct waiter *waiter = waiter_in(scratch);
	struct task_struct *task = waiting_task(scratch);
	__u64 typed = waiter->kernel_lock;

	/* Where the kernel keeps it, it is known also of a wait that began before the capture. */
	if (!typed && bpf_core_field_exists(task->blocker))
		typed = BPF_CORE_READ(task, blocker);
	__u64 lock = typed & ~TYPE_MASK;
	bool is_mutex = (typed & TYPE_MASK) == TYPE_MUTEX;

	if (!lock || (typed & TYPE_MASK) == TYPE_SEMAPHORE)
		return NO_RECORD;
	struct task_struct *owner = owner_of(lock, is_mutex);

	set_resource(scratch, RESOURCE_KERNEL_LOCK, mix(RESOURCE_KERNEL_LOCK, lock));
	wait->action = ACTION_LOCK;
	wait->resource.form = is_mutex ? FORM_MUTEX : FORM_RWSEM;
	if (owner && owner != task && !waiter->waited_ns)
		set_holder(wait, owner);
	if (lock == (__u64)BPF_CORE_READ(task, mm) + bpf_core_field_offset(struct mm_struct, mmap_lock))
		wait->resource.form = FORM_MMAP_LOCK;
	if (waiter->form == WAITS_UNKNOWN || waiter->form > WAITS_IN_URING)
		return 0;
	__u32 fd = arguments_in(scratch)->at[0];
	__u64 file = descriptor_file(waiter->task, fd);

	if (lock == (__u64)BPF_CORE_READ((struct file *)file, f_inode) + bpf_core_field_offset(struct inode, i_rwsem))
		wait->resource.form = FORM_INODE_LOCK;
	else if (lock == file + bpf_core_field_offset(struct file, f_pos_lock))
		wait->resource.form = FORM_POSITION_LOCK;
	else
		return 0;
	wait->fd = fd;
	return record_file_path(scratch, file);
}
