/* The records of a wait, which is any stretch that a thread spends off the CPU.
 *
 * While waits are sampled, one in control.wait_rate is chosen as it begins, and recorded as all are otherwise. So is
 * one that is expected to be long, with a weight of 1. The rest are hidden: the thread's state keeps the little that
 * cannot be found out later, and no record is made unless the wait proves long. That can happen in three places.
 *
 *  - The waker sees it, and records the wake-up with its own stack: wakes.bpf.c.
 *  - The switch that ends the wait sees it, and records the end. The beginning needs the thread's stack, which can be
 *    read only once the thread is current, so the switch has the CPU interrupt itself: long_waits.bpf.c.
 *  - The worker's periodic look finds it still in progress, and records the beginning: open_waits.bpf.c.
 *
 * Whoever records a beginning first takes it, by an atomic exchange of the stamp, so it is recorded once. Every record
 * has its own time, by which the worker puts it in its place. A wait keeps the rate and the threshold that it began
 * under, so the weights stay right however those change. */
#pragma once

#include "bpf/core/lent_waits.h"
#include "bpf/core/unwind.h"
#include "bpf/waits/reason.h"

/* The two records that share a stack have it at the same place. */
#define WAIT_ARGS EVENT_ARG_COUNT(SWITCH_OUT)
_Static_assert(RECORD_ARG_COUNT(futex) <= WAIT_ARGS, "a futex wait fits the shared arguments");

/* The zone that the cost of both is put down to. */
#define WAIT_COST_ZONE (zone_on(ZONE_SCHED) ? ZONE_SCHED : ZONE_LOCKWAIT)

#define NS_PER_SEC 1000000000ULL
#define CLOCK_MONOTONIC 1
#define TIMER_ABSTIME 0x1
#define LISTED_FUTEXES 6
/* A wake-up that comes before its wait does so by the time that the thread needs to leave its CPU. */
#define EARLY_WAKE_NS 1000000

/* An item of futex_waitv's vector. */
struct futex_waiter {
	__u64 value, address, flags;
};

/* How the program that records a wait's beginning can reach the thread's memory. */
enum reach {
	REACH_CURRENT,
	REACH_OTHER, /* from a program that may sleep */
	REACH_NONE,  /* the thread has run since: its registers and stack no longer say anything about the wait */
};

/* Has this CPU interrupt itself as soon as it can, which runs the tracepoint irq_work_entry. The worker gives each CPU
 * a perf event for this, which nobody reads: the kernel wakes an event's readers from such an interrupt. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} self_interrupts SEC(".maps") __weak;

/* The thread for which this CPU has interrupted itself. */
struct interrupt_request {
	__u64 task;
	__u64 ip, sp; /* its user registers, which show that it has not run since */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct interrupt_request);
} interrupt_requests SEC(".maps") __weak;

static __always_inline struct interrupt_request *interrupt_request_of_cpu(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&interrupt_requests, &zero);
}

static __always_inline bool waits_are_sampled(void)
{
	return control.wait_rate > 1;
}

static __always_inline bool wait_is_long(const struct wait *wait, __u64 now_ns)
{
	return now_ns >= wait->since_ns + wait->long_ns;
}

/* Whether the caller has moved the wait from that stamp to the phase, and nobody else. */
static __always_inline bool wait_take(struct wait *wait, __u64 stamp, enum wait_phase phase)
{
	return __sync_val_compare_and_swap(&wait->stamp, stamp, with_phase(stamp, phase)) == stamp;
}

/* Whether the thread has stayed off the CPU since the wait began, so that what was read of it is of that wait. */
static __always_inline bool is_still_in(const struct wait *wait, struct task_struct *task)
{
	return !is_on_cpu(task) && wait_is(wait->stamp, task, phase_of(wait->stamp));
}

/* Records from now on are of that time and CPU. */
static __always_inline void defer_to(struct scratch *scratch, __u64 time_ns, __u32 cpu)
{
	scratch->at_ns = time_ns;
	scratch->deferred_cpu = cpu + 1;
}

static __always_inline void defer_no_more(struct scratch *scratch)
{
	scratch->at_ns = 0;
	scratch->deferred_cpu = 0;
}

static __always_inline void drop_stack(struct scratch *scratch)
{
	scratch->head.frames = 0;
	scratch->head.marks = 0;
}

static __always_inline __u64 stack_used(struct thread *thread, struct task_struct *task)
{
	__u64 used = thread->stack_top - sp_of(user_regs(task));

	/* On a coroutine's or a signal handler's stack there is no telling. */
	return runs_user_code(task) && used <= (thread->stack_size ?: 1ULL << 30) ? used : 0;
}

static __always_inline bool read_waiter(void *to, __u32 size, const void *from, struct task_struct *task,
					enum reach reach)
{
	if (reach == REACH_OTHER)
		return bpf_copy_from_user_task(to, size, from, task, 0) == 0;
	return bpf_probe_read_user(to, size, from) == 0;
}

/* The time that was asked for is in memory, so the syscall's own entry lacks it. */
static __always_inline void record_sleep(struct scratch *scratch, const struct wait *wait, struct task_struct *task,
					 enum reach reach)
{
	bool has_clock = wait->syscall == NR_CLOCK_NANOSLEEP;
	union syscall_args call;
	__u64 time[2];

	syscall_arguments(user_regs(task), false, &call);
	if (!read_waiter(time, sizeof(time), (void *)(has_clock ? call.clock_nanosleep.time : call.nanosleep.time),
			 task, reach))
		return;
	if (reach == REACH_OTHER && !is_still_in(wait, task))
		return;
	record_begin(scratch, scratch->head.tid, scratch->head.pid, EVENT_OF(SLEEP));
	scratch->as.SLEEP.requested = time[0] < ~0ULL / NS_PER_SEC ? time[0] * NS_PER_SEC + time[1] : ~0ULL;
	scratch->as.SLEEP.clock = has_clock ? (__s32)call.clock_nanosleep.clock : CLOCK_MONOTONIC;
	scratch->as.SLEEP.absolute = has_clock && (call.clock_nanosleep.flags & TIMER_ABSTIME);
	emit(scratch, 0, ZONE_SCHED);
}

static __always_inline void record_wait_vector(struct scratch *scratch, const struct wait *wait,
					       struct task_struct *task, enum reach reach)
{
	union syscall_args call;

	syscall_arguments(user_regs(task), wait->is_compat, &call);
	const struct futex_waiter *waiters = (void *)call.futex_waitv.vector;
	__u32 count = call.futex_waitv.count;

	record_begin(scratch, scratch->head.tid, scratch->head.pid, EV_WAIT_MULTI, EVENT_ARG_INDEX(WAIT_MULTI, futex0));
	scratch->as.WAIT_MULTI.object = call.futex_waitv.vector;
	scratch->as.WAIT_MULTI.count = count;
	for (__u32 i = 0; i < LISTED_FUTEXES && i < count; i++, scratch->head.args++)
		read_waiter(&scratch->word[EVENT_ARG_INDEX(WAIT_MULTI, futex0) + i], sizeof(__u64), &waiters[i].address,
			    task, reach);
	if (reach != REACH_OTHER || is_still_in(wait, task))
		emit(scratch, 0, ZONE_LOCKWAIT);
}

/* What a wait asks for, where that is in the thread's memory. */
static __always_inline void record_request(struct scratch *scratch, const struct wait *wait, struct task_struct *task,
					   enum reach reach)
{
	bool sleeps = !wait->is_compat && (wait->syscall == NR_NANOSLEEP || wait->syscall == NR_CLOCK_NANOSLEEP);

	if (wait->on_futex && wait->syscall == NR_FUTEX_WAITV && zone_on(ZONE_LOCKWAIT))
		record_wait_vector(scratch, wait, task, reach);
	else if (sleeps && wait->state == THREAD_SLEEPING && zone_on(ZONE_SCHED))
		record_sleep(scratch, wait, task, reach);
}

/* Two functions, because a program that may not sleep must not even seem to reach the helper that does. */
static __noinline __attribute__((unused)) void
record_request_of_current(struct scratch *scratch, const struct wait *wait, struct task_struct *task)
{
	record_request(scratch, wait, task, REACH_CURRENT);
}

static __noinline __attribute__((unused)) void record_request_of_other(struct scratch *scratch, const struct wait *wait,
								       struct task_struct *task)
{
	record_request(scratch, wait, task, REACH_OTHER);
}

static __always_inline bool has_sched_stack(const struct wait *wait, struct task_struct *task)
{
	return zone_on(ZONE_SCHED) && stacks_on(ZONE_SCHED) && wait->state != THREAD_RUNNABLE && runs_user_code(task) &&
	       !(task->flags & PF_EXITING);
}

/* Begins the records of a wait's beginning, with the stack that they share. */
static __always_inline void walk_waiter(struct scratch *scratch, struct thread *thread, const struct wait *wait,
					struct task_struct *task, enum reach reach)
{
	bool sched_stack = has_sched_stack(wait, task);

	record_begin(scratch, thread->tid, thread->pid, EV_SWITCH_OUT, WAIT_ARGS);
	if (reach == REACH_NONE || (!wait->on_futex && !sched_stack))
		return;
	__u32 limit = walk_from_kernel_entry(
		scratch, task, sched_stack || stacks_on(ZONE_LOCKWAIT) ? RECORD_MAX_FRAMES : LIBC_WAIT_FRAMES);

	if (reach == REACH_OTHER)
		unwind_other(scratch, task, limit);
	else
		unwind_current(scratch, limit);
}

/* What the thread waits for. A thread that is current, but whose wait is deferred, has been woken since. */
static __always_inline void record_reason(struct scratch *scratch, struct thread *thread, const struct wait *wait,
					  struct task_struct *task, enum reach reach)
{
	if (wait->state == THREAD_RUNNABLE && reach != REACH_NONE && is_throttled(task))
		emit_reason(scratch, describe_runnable(scratch, thread, task, 0, true));
	if (reach == REACH_NONE)
		return;
	__u64 waited_ns = reach == REACH_CURRENT && scratch->deferred_cpu ? wait->ended_ns - wait->since_ns : 0;
	int size = describe_blocked(scratch, thread, task, wait->state, waited_ns, reach == REACH_OTHER);

	if (size == NO_RECORD || (reach == REACH_OTHER && !is_still_in(wait, task)))
		return;
	emit_reason(scratch, size);
	if (may_be_limited(scratch))
		emit_reason(scratch, describe_limit(scratch, address_of(task)));
}

/* Follows walk_waiter. The beginning of every recorded wait goes through here. */
static __always_inline void record_wait_begin(struct scratch *scratch, struct thread *thread, const struct wait *wait,
					      struct task_struct *task, enum reach reach)
{
	if (zone_on(ZONE_SCHED)) {
		__u8 frames = scratch->head.frames, marks = scratch->head.marks;

		if (!has_sched_stack(wait, task))
			drop_stack(scratch);
		scratch->head.flags = wait->is_compat ? ENTRY_COMPAT : 0;
		scratch->as.SWITCH_OUT.state = wait->state;
		scratch->as.SWITCH_OUT.next = wait->next;
		scratch->as.SWITCH_OUT.stack_used = reach == REACH_NONE ? 0 : stack_used(thread, task);
		scratch->as.SWITCH_OUT.priority = task->prio;
		scratch->as.SWITCH_OUT.syscall = wait->syscall;
		emit(scratch, 0, ZONE_SCHED);
		scratch->head.flags = 0;
		scratch->head.frames = frames;
		scratch->head.marks = marks;
	}
	if (wait->on_futex && zone_on(ZONE_LOCKWAIT)) {
		scratch->as.futex = wait->futex;
		scratch->head.type = EV_LOCK_WAIT_BEGIN;
		emit(scratch, 0, ZONE_LOCKWAIT);
	}
	if (reach == REACH_OTHER)
		record_request_of_other(scratch, wait, task);
	else if (reach == REACH_CURRENT)
		record_request_of_current(scratch, wait, task);
	record_reason(scratch, thread, wait, task, reach);
}

/* For a hidden wait that the caller has taken. */
static __always_inline void record_deferred_begin(struct scratch *scratch, struct thread *thread,
						  const struct wait *wait, struct task_struct *task, enum reach reach)
{
	struct cpu_state *cpu = this_cpu();

	if (cpu)
		cpu->long_waits++;
	defer_to(scratch, wait->since_ns, wait->cpu);
	record_wait_begin(scratch, thread, wait, task, reach);
	defer_no_more(scratch);
}

/* Records the wake-up that was only noted, because the wait was hidden and short then, or had not begun. It has no
 * stack. */
static __always_inline void record_noted_wake(struct scratch *scratch, struct thread *thread, const struct wait *wait,
					      struct wake *wake)
{
	if (!wake->is_noted || !__sync_lock_test_and_set(&wake->is_noted, false))
		return;
	__u64 time_ns = wake->time_ns, at_ns = scratch->at_ns;

	if (time_ns <= wait->ran_ns || time_ns + EARLY_WAKE_NS < wait->since_ns || wait->state == THREAD_RUNNABLE)
		return;
	defer_to(scratch, time_ns > wait->since_ns ? time_ns : wait->since_ns + 1, wake->cpu);
	if (zone_on(ZONE_SCHED)) {
		record_begin(scratch, thread->tid, thread->pid, EVENT_OF(WAKEUP));
		scratch->as.WAKEUP.context = wake->context;
		scratch->as.WAKEUP.waker = wake->tid;
		scratch->as.WAKEUP.waker_pid = wake->pid;
		scratch->as.WAKEUP.target_cpu = wake->target_cpu;
		emit(scratch, 0, ZONE_SCHED);
	}
	if (wait->on_futex && wake->by_futex && zone_on(ZONE_LOCKWAIT)) {
		record_begin(scratch, thread->tid, thread->pid, EVENT_OF(LOCK_WAKE));
		scratch->as.LOCK_WAKE.object = wait->futex.address;
		scratch->as.LOCK_WAKE.releaser = wake->tid;
		emit(scratch, 0, ZONE_LOCKWAIT);
	}
	defer_no_more(scratch);
	scratch->at_ns = at_ns;
}
