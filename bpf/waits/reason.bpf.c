/* Decides what a thread waits for, from its state, its syscall and the type of its descriptor. The names of kernel
 * functions would say as much, but they change from release to release. */
#include "bpf/waits/parts.h"

#define PF_MEMALLOC 0x800
#define P_PID 1
#define MAX_CHILDREN 64

struct child_search {
	struct task_struct *parent, *found;
	struct list_head *head, *node;
	__u32 pid;
};

/* From the youngest, which is the likeliest to be waited for. */
static long find_child(__u32 index __attribute__((unused)), struct child_search *search)
{
	struct list_head *node = search->node;

	node = BPF_CORE_READ(node, prev);
	search->node = node;
	if (!node || node == search->head)
		return 1;
	struct task_struct *child = CONTAINER_OF(node, struct task_struct, sibling);

	if (search->pid && pid_seen_by(child, search->parent) != search->pid)
		return 0;
	search->found = child;
	return 1;
}

/* `pid` is 0 for any child. A parent in vfork waits for its youngest. */
__noinline int describe_child(struct scratch *scratch, __u32 pid, __u32 is_youngest)
{
	if (UNUSABLE(scratch))
		return 0;
	struct wait_args *wait = &scratch->as.wait;
	struct task_struct *task = waiting_task(scratch);
	struct list_head *head = (void *)task + bpf_core_field_offset(task->children);
	struct child_search search = {.parent = task, .head = head, .node = head, .pid = pid};

	bpf_loop(MAX_CHILDREN, find_child, &search, 0);
	struct task_struct *child = search.found;
	/* Each thread has a list of its own, but waits for the children of all. */
	bool is_only = BPF_CORE_READ(head, next) == BPF_CORE_READ(head, prev) &&
		       BPF_CORE_READ(task, signal, live.counter) == 1;

	if (child && is_youngest)
		pid = pid_seen_by(child, task);
	if (child && (pid || is_only)) {
		set_holder(wait, child);
		wait->holder_tid = 0;
	}
	set_resource(scratch, RESOURCE_CHILD, child_key(task, pid));
	wait->resource.end_keys[END_PEER] = wait->resource.key;
	wait->resource.number = pid;
	return 0;
}

static __always_inline int describe_plain(struct scratch *scratch, __u32 kind, __u32 action)
{
	set_resource(scratch, kind, kind);
	scratch->as.wait.action = action;
	return 0;
}

static __always_inline int describe_sysv(struct scratch *scratch, __u32 kind, __u32 action)
{
	__u32 id = arguments_in(scratch)->at[0];

	set_resource(scratch, kind, mix(mix(kind, (__u64)BPF_CORE_READ(waiting_task(scratch), nsproxy, ipc_ns)), id));
	scratch->as.wait.resource.number = id;
	scratch->as.wait.action = action;
	return 0;
}

/* A call that copies between two descriptors waits for the source if that is a file on a device, or an empty pipe or
 * socket. Otherwise it waits for the destination. */
__noinline int waits_for_source(struct scratch *scratch, __u32 source)
{
	if (UNUSABLE(scratch))
		return false;
	struct file *file = (struct file *)descriptor_file(waiter_in(scratch)->task, source);
	__u32 type = BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT;
	void *data = BPF_CORE_READ(file, private_data);

	if (type == S_IFSOCK)
		return BPF_CORE_READ((struct socket *)data, sk, sk_receive_queue.qlen) == 0;
	if (type == S_IFIFO)
		return BPF_CORE_READ((struct pipe_inode_info *)data, head) ==
		       BPF_CORE_READ((struct pipe_inode_info *)data, tail);
	return waiter_in(scratch)->state == THREAD_UNINTERRUPTIBLE;
}

static __always_inline int describe_copy(struct scratch *scratch, __u32 source, __u32 destination)
{
	if (waits_for_source(scratch, source))
		return describe_descriptor(scratch, source, ACTION_READ);
	return describe_descriptor(scratch, destination, ACTION_WRITE);
}

static __always_inline int describe_syscall(struct scratch *scratch)
{
	const __u64 *arg = arguments_in(scratch)->at;
	bool killable_only = waiter_in(scratch)->state == THREAD_UNINTERRUPTIBLE;

	switch (waiter_in(scratch)->form) {
	case WAITS_TO_READ:
		return describe_descriptor(scratch, arg[0], ACTION_READ);
	case WAITS_TO_WRITE:
		return describe_descriptor(scratch, arg[0], ACTION_WRITE);
	case WAITS_TO_SYNC:
		return describe_descriptor(scratch, arg[0], ACTION_SYNC);
	case WAITS_TO_ACCEPT:
		return describe_descriptor(scratch, arg[0], ACTION_ACCEPT);
	case WAITS_TO_CONNECT:
		return describe_descriptor(scratch, arg[0], ACTION_CONNECT);
	case WAITS_ON_DESCRIPTOR:
	case WAITS_IN_EPOLL:
	case WAITS_IN_URING:
		return describe_descriptor(scratch, arg[0], ACTION_WAIT);
	case WAITS_IN_SENDFILE:
		return describe_copy(scratch, arg[1], arg[0]);
	case WAITS_IN_SPLICE:
		return describe_copy(scratch, arg[0], arg[2]);
	case WAITS_IN_FLOCK:
		return describe_file_lock(scratch, arg[0], true);
	case WAITS_IN_FCNTL:
		return killable_only ? describe_descriptor(scratch, arg[0], ACTION_WAIT)
				     : describe_file_lock(scratch, arg[0], false);
	case WAITS_IN_POLL:
	case WAITS_IN_SELECT:
		return describe_poll(scratch);
	case WAITS_IN_SLEEP:
		return describe_plain(scratch, RESOURCE_TIMER, ACTION_SLEEP);
	case WAITS_FOR_SIGNAL:
		return describe_plain(scratch, RESOURCE_SIGNAL, ACTION_WAIT);
	case WAITS_IN_WAIT4:
		return describe_child(scratch, (__s32)arg[0] > 0 ? arg[0] : 0, false);
	case WAITS_IN_WAITID:
		return describe_child(scratch, (__u32)arg[0] == P_PID ? arg[1] : 0, false);
	case WAITS_IN_VFORK:
		return scratch->as.wait.flags & WAIT_IO ? 0 : describe_child(scratch, 0, true);
	case WAITS_IN_SEMOP:
		return describe_sysv(scratch, RESOURCE_SYSV_SEMAPHORE, ACTION_LOCK);
	case WAITS_ON_QUEUE:
		return describe_sysv(scratch, RESOURCE_SYSV_QUEUE, ACTION_WAIT);
	case WAITS_IN_MSYNC:
		return describe_mapping(scratch, arg[0], ACTION_SYNC);
	case WAITS_IN_SYNC:
		return describe_plain(scratch, RESOURCE_DISK, ACTION_SYNC);
	default:
		return 0;
	}
}

/* What holds a thread up inside the kernel, whatever it came there for. */
static __always_inline int describe_obstacle(struct scratch *scratch, struct task_struct *task)
{
	struct wait_args *wait = &scratch->as.wait;
	bool reclaims = BPF_CORE_READ(task, flags) & PF_MEMALLOC;
	int size = NO_RECORD;

	if (!(wait->flags & WAIT_IO))
		size = describe_kernel_lock(scratch);
	if (size != NO_RECORD)
		return size;
	/* Past memory.high, a thread is made to sleep. */
	if (reclaims || !(wait->flags & WAIT_IO))
		size = describe_memory_limit(scratch, (__u64)task, !reclaims);
	if (size == NO_RECORD && reclaims)
		size = describe_plain(scratch, RESOURCE_MEMORY, ACTION_RECLAIM);
	if (size != NO_RECORD)
		wait->action = ACTION_RECLAIM;
	return size;
}

static __always_inline void clear_wait(struct wait_args *wait)
{
	__builtin_memset(wait, 0, sizeof(*wait));
	wait->fd = -1;
}

__noinline int describe_want_of_cpu(struct scratch *scratch, __u64 rival_address, __u32 throttled)
{
	struct task_struct *rival = (struct task_struct *)rival_address;

	if (UNUSABLE(scratch))
		return NO_RECORD;
	clear_wait(&scratch->as.wait);
	scratch->as.wait.action = ACTION_RUN;
	if (throttled)
		return describe_quota(scratch);
	/* The idle task takes the CPU from nobody. */
	if (BPF_CORE_READ(rival, pid) == 0)
		return NO_RECORD;
	set_holder(&scratch->as.wait, rival);
	return describe_plain(scratch, RESOURCE_CPU, ACTION_RUN);
}

__noinline int describe_wait(struct scratch *scratch)
{
	if (UNUSABLE(scratch))
		return NO_RECORD;
	struct wait_args *wait = &scratch->as.wait;
	struct waiter *waiter = waiter_in(scratch);
	struct task_struct *task = waiting_task(scratch);
	int size;

	clear_wait(wait);
	if (waiter->futex)
		return describe_shared_futex(scratch);
	if (waiter->state == THREAD_UNINTERRUPTIBLE) {
		wait->flags = waits_for_device(task) ? WAIT_IO : 0;
		size = describe_obstacle(scratch, task);
		if (size != NO_RECORD)
			return size;
	}
	if (!waiter->in_syscall)
		return describe_mapping(scratch, waiter->fault_address, ACTION_FAULT);
	size = describe_syscall(scratch);
	if (wait->resource.key)
		return size;
	return wait->flags & WAIT_IO ? describe_plain(scratch, RESOURCE_DISK, ACTION_WAIT) : NO_RECORD;
}

__noinline int describe_limit(struct scratch *scratch, __u64 task)
{
	if (UNUSABLE(scratch))
		return NO_RECORD;
	record_begin(scratch, scratch->head.tid, scratch->head.pid, RECORD_LIMIT, RECORD_ARG_COUNT(wait));
	clear_wait(&scratch->as.wait);
	return describe_memory_limit(scratch, task, false);
}
