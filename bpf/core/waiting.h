/* What a thread's saved registers and state say about why it is not running. */
#pragma once

#include "bpf/abi/libc.h"
#include "bpf/core/common.h"

#define FUTEX_COMMAND_MASK 0x7f
#define FUTEX_WAIT 0
#define FUTEX_WAIT_BITSET 9
/* WAIT, LOCK_PI, WAIT_BITSET, WAIT_REQUEUE_PI and LOCK_PI2 */
#define FUTEX_WAITING_COMMANDS (1 << 0 | 1 << 6 | 1 << 9 | 1 << 11 | 1 << 13)

#define WAIT_PHASE_BITS 2

static __always_inline enum wait_phase phase_of(__u64 stamp)
{
	return stamp % (1 << WAIT_PHASE_BITS);
}

static __always_inline __u64 with_phase(__u64 stamp, enum wait_phase phase)
{
	return stamp - phase_of(stamp) + phase;
}

/* The kernel counts a switch just before its tracepoint. */
static __always_inline __u64 wait_stamp(struct task_struct *task, enum wait_phase phase)
{
	return (task->nvcsw + task->nivcsw) << WAIT_PHASE_BITS | phase;
}

/* False too if the stamp is stale: the thread has left a CPU since, unseen. */
static __always_inline bool wait_is(__u64 stamp, struct task_struct *task, enum wait_phase phase)
{
	return stamp == wait_stamp(task, phase);
}

static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline __u32 state_of(__u32 bits)
{
	if (bits & __TASK_TRACED)
		return THREAD_TRACED;
	if (bits & __TASK_STOPPED)
		return THREAD_STOPPED;
	if (bits & (TASK_INTERRUPTIBLE | TASK_NOLOAD))
		return THREAD_SLEEPING;
	return bits ? THREAD_UNINTERRUPTIBLE : THREAD_RUNNABLE;
}

/* For a 64-bit syscall: true of every number but NR_FUTEX for which in_futex_call can be. */
static __always_inline bool may_be_other_futex_call(__u32 number)
{
	return number == NR_RESTART_SYSCALL || number - NR_FUTEX_WAITV <= NR_FUTEX_REQUEUE - NR_FUTEX_WAITV;
}

static __always_inline bool in_futex_call(struct task_struct *task, struct pt_regs *regs)
{
	if (syscall_number(regs) == NR_FUTEX_WAITV ||
	    (syscall_number(regs) >= NR_FUTEX_WAKE && syscall_number(regs) <= NR_FUTEX_REQUEUE))
		return true;
	if (in_compat_syscall(task))
		return syscall_number(regs) == NR32_FUTEX || syscall_number(regs) == NR32_FUTEX_TIME64;
	/* A timed wait that was interrupted goes on as restart_syscall, with its registers as they were. */
	if (syscall_number(regs) == NR_RESTART_SYSCALL)
		return (__u64)task->restart_block.futex.uaddr == first_argument(regs) &&
		       task->restart_block.futex.val == (__u32)third_argument(regs);
	return syscall_number(regs) == NR_FUTEX;
}

static __always_inline bool waits_on_vector(struct task_struct *task)
{
	return syscall_number(user_regs(task)) == NR_FUTEX_WAITV;
}

/* Fills in the address, operation and value, if the futex call that the task is in is a wait. A wait on several is put
 * down to their vector: to name one of them would be a guess. */
static __always_inline bool futex_call_waits(struct task_struct *task, struct pt_regs *regs, struct futex_wait *wait)
{
	union syscall_args call;

	syscall_arguments(regs, in_compat_syscall(task), &call);
	if (syscall_number(regs) >= NR_FUTEX_WAITV) {
		bool single = syscall_number(regs) == NR_FUTEX_WAIT;

		*wait = (struct futex_wait){.address = call.futex.address,
					    .op = FUTEX_WAIT_BITSET,
					    .value = single ? call.futex_wait.value : 0};
		return single || syscall_number(regs) == NR_FUTEX_WAITV;
	}
	*wait = (struct futex_wait){.address = call.futex.address, .op = call.futex.op, .value = call.futex.value};
	return (wait->op & FUTEX_COMMAND_MASK) < 32 && (FUTEX_WAITING_COMMANDS >> (wait->op & 31) & 1);
}

static __always_inline bool futex_wait_of(struct task_struct *task, struct futex_wait *wait)
{
	struct pt_regs *regs = user_regs(task);

	return task->mm && ip_of(regs) && in_futex_call(task, regs) && futex_call_waits(task, regs, wait);
}

/* A lock that has an owner is never 0, and only the calls for priority inheritance do not say what they expect. */
static __always_inline bool futex_may_have_owner(const struct futex_wait *wait)
{
	__u32 command = wait->op & FUTEX_COMMAND_MASK;

	return wait->value != 0 || (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET);
}
