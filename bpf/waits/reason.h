/* What a thread that is off its CPU waits for: the one entry point of bpf/waits/ for the scheduler's hooks and the task
 * iterator. It runs only for waits that are recorded. It takes no lock and reads the kernel's memory with the helper
 * that cannot fault, so the task need not be the current one, and may even run meanwhile. */
#pragma once

#include "bpf/core/waiting.h"

#define POLLED_WORDS 8
/* A shorter wait for a CPU is only the time that a switch takes. */
#define LEAST_CPU_WAIT_NS 100000
#define FUTEX_PRIVATE 128

/* What only the caller can read of a task. It lies in the scratch, where only a long path reaches. */
struct waiter {
	__u64 task;
	__u64 waited_ns; /* 0 unless the wait is over, and whoever was in its way no longer is */
	__u64 futex, fault_address, kernel_lock;
	__u32 state; /* enum thread_state */
	__u32 form;  /* enum wait_form */
	__u32 in_syscall;
	/* The first items of poll's array, or half each for select's sets to read and to write. */
	__u64 polled[POLLED_WORDS];
	struct {
		__u32 count, rank, writes, listens;
		__s32 fd;
	} best;
};

#define WAITER_AT (ARGUMENTS_AT - sizeof(struct waiter) / sizeof(__u64))
#define NO_RECORD (-1)

static __always_inline struct waiter *waiter_in(struct scratch *scratch)
{
	return (struct waiter *)&scratch->word[WAITER_AT];
}

/* Each completes the record that has been begun, and returns the size of its data, or NO_RECORD. */
extern int describe_wait(struct scratch *scratch);
extern int describe_want_of_cpu(struct scratch *scratch, __u64 rival_address, __u32 throttled);
extern int describe_limit(struct scratch *scratch, __u64 task);
/* `woken_fd` is -1 for a thread that waits for several descriptors. */
extern int is_sending_to(__u64 sender, __u32 sender_fd, __u64 woken, __s32 woken_fd);

static __always_inline bool has_quotas(void)
{
	return has_part(PART_REASONS) && bpf_core_field_exists(struct cfs_rq, throttle_count);
}

static __always_inline bool is_throttled(struct task_struct *task)
{
	return has_quotas() && task->se.cfs_rq->throttle_count > 0;
}

/* The thread's cgroup may run out of quota at any time until the thread gets a CPU. */
static __always_inline void note_quota(struct wait *wait, struct task_struct *task)
{
	if (!has_quotas())
		return;
	struct cfs_rq *queue = task->se.cfs_rq;

	wait->run_queue = (__u64)queue;
	wait->queue_throttled_ns = queue->throttled_clock_pelt_time;
	wait->throttled = queue->throttle_count > 0;
}

/* Whether the thread has been held back by a quota since note_quota. */
static __always_inline bool was_throttled(const struct wait *wait)
{
	struct cfs_rq *queue = (struct cfs_rq *)wait->run_queue;

	if (!has_quotas() || !queue)
		return false;
	return wait->throttled || BPF_CORE_READ(queue, throttled_clock_pelt_time) != wait->queue_throttled_ns;
}

static __always_inline void copy_from_task(void *to, __u32 size, __u64 from, struct task_struct *task, bool remote)
{
	if (remote)
		bpf_copy_from_user_task(to, size, (void *)from, task, 0);
	else
		bpf_probe_read_user(to, size, (void *)from);
}

static __always_inline __u32 wait_form_of(struct task_struct *task, __u64 number)
{
	__u64 slot = number + (in_compat_syscall(task) ? SYSCALL_SLOTS : 0);

	opaque(slot);
	if (number >= SYSCALL_SLOTS || slot >= 2 * SYSCALL_SLOTS)
		return WAITS_UNKNOWN;
	return control.syscalls[slot].wait_form;
}

/* Whether the soft interrupt that wakes the task delivers what the current task is sending to it by TCP. */
static __always_inline bool is_woken_by_sender(struct task_struct *task, struct task_struct *current)
{
	if (!has_part(PART_REASONS) || !runs_user_code(current) || !runs_user_code(task) ||
	    in_compat_syscall(current) || in_compat_syscall(task))
		return false;
	__u32 sends = wait_form_of(current, syscall_number(user_regs(current)));

	if (sends != WAITS_TO_WRITE && sends != WAITS_TO_CONNECT && sends != WAITS_IN_SENDFILE)
		return false;
	__u32 waits = wait_form_of(task, syscall_number(user_regs(task)));
	bool polls = waits >= WAITS_IN_EPOLL && waits <= WAITS_IN_SELECT;

	if (!polls && waits != WAITS_TO_READ && waits != WAITS_TO_ACCEPT)
		return false;
	return is_sending_to(bpf_get_current_task(), first_argument(user_regs(current)), address_of(task),
			     polls ? -1 : first_argument(user_regs(task)));
}

static __always_inline void begin_reason(struct scratch *scratch, struct thread *thread, struct task_struct *task)
{
	record_begin(scratch, thread->tid, thread->pid, RECORD_WAIT_FOR, RECORD_ARG_COUNT(wait));
	waiter_in(scratch)->task = (__u64)task;
}

/* Builds the record of a thread that waits or has waited for a CPU, which the task at `rival` had. */
static __always_inline int describe_runnable(struct scratch *scratch, struct thread *thread, struct task_struct *task,
					     __u64 rival, bool throttled)
{
	if (!has_part(PART_REASONS) || !zone_on(ZONE_SCHED))
		return NO_RECORD;
	begin_reason(scratch, thread, task);
	return describe_want_of_cpu(scratch, rival, throttled);
}

/* Builds the record of a thread that is blocked, or still has the registers with which it was. With `remote` the task
 * is not the current one, and the program may sleep. Returns as describe_wait. */
static __always_inline int describe_blocked(struct scratch *scratch, struct thread *thread, struct task_struct *task,
					    __u32 state, __u64 waited_ns, bool remote)
{
	struct waiter *waiter = waiter_in(scratch);
	union syscall_args *call = arguments_in(scratch);
	struct pt_regs *regs = user_regs(task);

	if (!has_part(PART_REASONS) || (state != THREAD_SLEEPING && state != THREAD_UNINTERRUPTIBLE) ||
	    !runs_user_code(task) || (task->flags & PF_EXITING))
		return NO_RECORD;
	bool on_futex = state == THREAD_SLEEPING && in_futex_call(task, regs);

	syscall_arguments(regs, in_compat_syscall(task), call);
	/* Most waits are for a private futex, of which the lockwait zone says all that there is to say. */
	if (on_futex ? syscall_number(regs) < NR_FUTEX_WAITV && (call->futex.op & FUTEX_PRIVATE) : !zone_on(ZONE_SCHED))
		return NO_RECORD;
	begin_reason(scratch, thread, task);
	waiter->state = state;
	waiter->in_syscall = (__s32)syscall_number(regs) != NO_SYSCALL;
	waiter->futex = on_futex ? call->futex.address : 0;
	waiter->waited_ns = waited_ns;
	waiter->fault_address = thread->clues.fault_address;
	waiter->kernel_lock = thread->clues.kernel_lock;
	waiter->form = wait_form_of(task, syscall_number(regs));
	if (waiter->form == WAITS_IN_RESTART)
		waiter->form = (__u64)BPF_CORE_READ(task, restart_block.poll.ufds) == call->poll.items ? WAITS_IN_POLL
												       : WAITS_IN_SLEEP;
	if (waiter->form == WAITS_IN_POLL) {
		__u64 count = (__u32)call->poll.count;

		opaque(count);
		if (count > POLLED_WORDS)
			count = POLLED_WORDS;
		copy_from_task(waiter->polled, count * sizeof(__u64), call->poll.items, task, remote);
	} else if (waiter->form == WAITS_IN_SELECT) {
		copy_from_task(waiter->polled, sizeof(waiter->polled) / 2, call->select.to_read, task, remote);
		copy_from_task(waiter->polled + POLLED_WORDS / 2, sizeof(waiter->polled) / 2, call->select.to_write,
			       task, remote);
	}
	return describe_wait(scratch);
}

/* Whether the wait just described could be due to a memory limit. */
static __always_inline bool may_be_limited(struct scratch *scratch)
{
	struct wait_args *wait = &scratch->as.wait;

	return wait->action == ACTION_FAULT || (wait->action == ACTION_READ && (wait->flags & WAIT_IO));
}

static __always_inline void emit_reason(struct scratch *scratch, int size)
{
	if (size != NO_RECORD)
		emit(scratch, size, ZONE_SCHED);
}

/* Comes before the SWITCH_IN of a thread that gets the CPU from the current task. */
static __always_inline void record_want_of_cpu(struct scratch *scratch, struct thread *thread, struct task_struct *task,
					       __u64 woken_ns)
{
	const struct wait *wait = &thread->wait;
	__u64 since_ns = wait->state == THREAD_RUNNABLE && wait->since_ns >= wait->ran_ns ? wait->since_ns : woken_ns;

	/* That wake-up was of an earlier wait, or has overtaken the switch. */
	if (since_ns < wait->since_ns || since_ns < wait->ran_ns)
		return;
	/* A switch that is only found out later has a time already, and it is not known who had the CPU. */
	if (!since_ns || scratch->at_ns || bpf_ktime_get_boot_ns() < since_ns + LEAST_CPU_WAIT_NS)
		return;
	emit_reason(scratch,
		    describe_runnable(scratch, thread, task, bpf_get_current_task(), was_throttled(&thread->wait)));
}
