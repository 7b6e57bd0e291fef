/* The sched and lockwait zones, which share their hooks and their stack walks. */
#include "bpf/core/unwind.h"
#include "bpf/core/waiting.h"

/* The two records that share a stack have it at the same place. */
#define SHARED_ARGS 4
_Static_assert(sizeof(struct futex_wait) == SHARED_ARGS * sizeof(__u64), "a wait fills the shared arguments");
_Static_assert(EVENT_ARG_INDEX(SWITCH_OUT, syscall) == SHARED_ARGS && EVENT_ARG_COUNT(WAKEUP) == SHARED_ARGS, "so do these");

#define NS_PER_SEC 1000000000ULL
#define CLOCK_MONOTONIC 1
#define TIMER_ABSTIME 0x1
#define LISTED_FUTEXES 6

/* An item of futex_waitv's vector. */
struct futex_waiter {
	__u64 value, address, flags;
};

#define MAX_RT_PRIO 100
#define MAX_RECOVERED_NS 40000000

CPU_SCRATCH(switch_scratch);
CPU_SCRATCH(waking_scratch);
CPU_SCRATCH(migrate_scratch);
CPU_SCRATCH(inherit_scratch);

/* Hooks hold scheduler locks, under which nothing may be allocated. */
static __always_inline struct thread *known_thread(struct task_struct *task)
{
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);

	if (!thread && !(task->flags & PF_EXITING))
		count_loss(LOSS_NO_THREAD_STATE, 1);
	return thread && !thread->exited ? thread : NULL;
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

/* No tracepoint tells of such a change, so it is noticed at the thread's next switch. */
static __always_inline void record_schedule(struct scratch *scratch, struct thread *thread, struct task_struct *task)
{
	struct schedule now = schedule_of(task), old = thread->schedule;

	if (now.priority == old.priority && now.policy == old.policy && now.quantum_ns == old.quantum_ns)
		return;
	thread->schedule = now;
	record_begin(scratch, thread->tid, thread->pid, EVENT_OF(PRIORITY_CHANGE));
	scratch->as.PRIORITY_CHANGE.priority = (__s32)now.priority;
	scratch->as.PRIORITY_CHANGE.old_priority = (__s32)old.priority;
	scratch->as.PRIORITY_CHANGE.policy = now.policy;
	scratch->as.PRIORITY_CHANGE.quantum = now.quantum_ns;
	emit(scratch, 0, ZONE_SCHED);
}

/* The time that was asked for is in memory, so the syscall's own entry lacks it. */
__noinline int record_sleep(struct scratch *scratch, __u32 tid, __u32 pid)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *regs = user_regs(task);
	bool has_clock = syscall_number(regs) == NR_CLOCK_NANOSLEEP;
	union syscall_args call;
	__u64 time[2];

	if (!scratch || (!has_clock && syscall_number(regs) != NR_NANOSLEEP) || in_compat_syscall(task))
		return 0;
	syscall_arguments(regs, false, &call);
	if (bpf_probe_read_user(time, sizeof(time),
				(void *)(has_clock ? call.clock_nanosleep.time : call.nanosleep.time)) != 0)
		return 0;
	record_begin(scratch, tid, pid, EVENT_OF(SLEEP));
	scratch->as.SLEEP.requested = time[0] < ~0ULL / NS_PER_SEC ? time[0] * NS_PER_SEC + time[1] : ~0ULL;
	scratch->as.SLEEP.clock = has_clock ? (__s32)call.clock_nanosleep.clock : CLOCK_MONOTONIC;
	scratch->as.SLEEP.absolute = has_clock && (call.clock_nanosleep.flags & TIMER_ABSTIME);
	return emit(scratch, 0, ZONE_SCHED);
}

__noinline int record_wait_vector(struct scratch *scratch, __u32 tid, __u32 pid)
{
	struct task_struct *task = bpf_get_current_task_btf();
	union syscall_args call;

	if (!scratch)
		return 0;
	syscall_arguments(user_regs(task), in_compat_syscall(task), &call);
	const struct futex_waiter *waiters = (void *)call.futex_waitv.vector;
	__u32 count = call.futex_waitv.count;

	record_begin(scratch, tid, pid, EV_WAIT_MULTI, EVENT_ARG_INDEX(WAIT_MULTI, futex0));
	scratch->as.WAIT_MULTI.object = call.futex_waitv.vector;
	scratch->as.WAIT_MULTI.count = count;
	for (__u32 i = 0; i < LISTED_FUTEXES && i < count; i++, scratch->head.args++)
		bpf_probe_read_user(&scratch->word[EVENT_ARG_INDEX(WAIT_MULTI, futex0) + i], sizeof(__u64),
				    &waiters[i].address);
	return emit(scratch, 0, ZONE_LOCKWAIT);
}

static __noinline void switch_in(struct scratch *scratch, struct task_struct *task, __u32 previous)
{
	struct thread *thread = known_thread(task);

	if (!thread)
		return;
	thread->switched_epoch = control.epoch;
	thread->off_cpu = false;
	if (zone_on(ZONE_SCHED)) {
		record_schedule(scratch, thread, task);
		record_begin(scratch, thread->tid, thread->pid, EV_SWITCH_IN, EVENT_ARG_INDEX(SWITCH_IN, weight));
		scratch->as.SWITCH_IN.previous = previous;
		scratch->as.SWITCH_IN.priority = task->prio;
		emit(scratch, 0, ZONE_SCHED);
	}
	if (thread->wait_address && zone_on(ZONE_LOCKWAIT)) {
		record_begin(scratch, thread->tid, thread->pid, EV_LOCK_WAIT_END, EVENT_ARG_INDEX(LOCK_WAIT_END, weight));
		scratch->as.LOCK_WAIT_END.object = thread->wait_address;
		emit(scratch, 0, ZONE_LOCKWAIT);
	}
	if (thread->routine && zone_on(ZONE_PTHREAD)) {
		record_begin(scratch, thread->tid, thread->pid, EVENT_OF(THREAD_MAIN));
		scratch->as.THREAD_MAIN.routine = thread->routine;
		emit(scratch, 0, ZONE_PTHREAD);
	}
	thread->wait_address = 0;
	thread->routine = 0;
}

/* Some kernels run no hook while certain tasks are current, and so hide a switch from one of those. The scheduler's
 * own accounts say when it was, if the thread is of the fair class and the merge can still put it in its place. */
static __always_inline void recover_switch_in(struct scratch *scratch, struct thread *thread, struct task_struct *task)
{
	__u64 age_ns = task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;

	scratch->at_ns = bpf_ktime_get_boot_ns() - age_ns;
	if (task->prio >= MAX_RT_PRIO && age_ns < MAX_RECOVERED_NS)
		switch_in(scratch, task, 0);
	scratch->at_ns = 0;
	thread->wait_address = 0;
}

static __noinline void switch_out(struct scratch *scratch, struct task_struct *task, __u32 state, __u32 next)
{
	struct thread *thread = known_thread(task);
	struct futex_wait wait = {};

	if (!thread)
		return;
	bool waits = zone_on(ZONE_LOCKWAIT) && state == THREAD_SLEEPING && futex_wait_of(task, &wait);
	bool sched_stack = zone_on(ZONE_SCHED) && stacks_on(ZONE_SCHED) && state != THREAD_RUNNABLE &&
			   runs_user_code(task) && !(task->flags & PF_EXITING);

	if (thread->off_cpu)
		recover_switch_in(scratch, thread, task);
	thread->switched_epoch = control.epoch;
	thread->off_cpu = true;
	if (zone_on(ZONE_SCHED))
		record_schedule(scratch, thread, task);
	record_begin(scratch, thread->tid, thread->pid, EV_SWITCH_OUT, SHARED_ARGS);
	if (waits || sched_stack) {
		__u32 limit = sched_stack || stacks_on(ZONE_LOCKWAIT) ? RECORD_MAX_FRAMES : LIBC_WAIT_FRAMES;

		unwind_current(scratch, walk_from_kernel_entry(scratch, task, limit),
			       waits ? ZONE_LOCKWAIT : ZONE_SCHED);
	}
	if (zone_on(ZONE_SCHED)) {
		__u8 frames = scratch->head.frames, marks = scratch->head.marks;

		if (!sched_stack)
			drop_stack(scratch);
		scratch->as.SWITCH_OUT.state = state;
		scratch->as.SWITCH_OUT.next = next;
		scratch->as.SWITCH_OUT.stack_used = stack_used(thread, task);
		scratch->as.SWITCH_OUT.priority = task->prio;
		emit(scratch, 0, ZONE_SCHED);
		scratch->head.frames = frames;
		scratch->head.marks = marks;
	}
	if (waits) {
		struct futex_words words = {};
		bool several = waits_on_vector(task);

		if (!several && bpf_probe_read_user(&words, sizeof(words), (void *)wait.address) != 0)
			bpf_probe_read_user(&words, sizeof(words.at[0]), (void *)wait.address);
		futex_wait_set_words(&wait, &words);
		scratch->as.futex = wait;
		scratch->head.type = EV_LOCK_WAIT_BEGIN;
		thread->wait_address = wait.address;
		emit(scratch, 0, ZONE_LOCKWAIT);
		if (several)
			record_wait_vector(scratch, thread->tid, thread->pid);
	} else if (zone_on(ZONE_SCHED) && state == THREAD_SLEEPING && runs_user_code(task)) {
		record_sleep(scratch, thread->tid, thread->pid);
	}
}

SEC("tp_btf/sched_switch")
int sched_switch(__u64 *args)
{
	struct task_struct *previous = (void *)args[1], *next = (void *)args[2];
	bool out = in_scope(previous->tgid), in = in_scope(next->tgid);
	struct cpu_state *cpu = this_cpu();

	/* No interrupt is in progress here, whatever exit we may have missed. */
	if (cpu)
		cpu->interrupts = 0;
	if (!control.zones || (!out && !in))
		return 0;
	struct scratch *scratch = scratch_of_cpu(&switch_scratch);
	/* A preempted task is runnable whatever state it was about to enter, and so is one that a signal kept awake. */
	bool runnable = (bool)args[0] || previous->__state == 0;

	if (scratch && out)
		switch_out(scratch, previous, runnable ? THREAD_RUNNABLE : state_of(args[3]), task_tid(next));
	if (scratch && in)
		switch_in(scratch, next, task_tid(previous));
	return 0;
}

/* A thread that a signal has just taken out of a futex wait still has that call in its registers, and may wake others
 * for the signal's sake. A thread that exits wakes whoever joins it, or waits for a robust mutex of its own. */
static __always_inline bool wakes_by_futex(struct task_struct *waker, struct task_struct *task)
{
	struct futex_wait own_wait;

	if (task->signal->flags & SIGNAL_GROUP_EXIT)
		return false;
	if (waker->flags & PF_EXITING)
		return true;
	return in_futex_call(waker, user_regs(waker)) && !futex_wait_of(waker, &own_wait);
}

static __always_inline int record_wakeup(struct task_struct *task, bool is_new)
{
	if (!(control.zones & (ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT))) || !in_scope(task->tgid))
		return 0;
	struct scratch *scratch = scratch_of_cpu(&waking_scratch);
	struct task_struct *waker = bpf_get_current_task_btf();
	struct cpu_state *cpu = this_cpu();
	struct futex_wait wait = {};

	if (!scratch || !cpu)
		return 0;
	__u32 context = cpu->interrupts & 3;

	/* The idle task wakes nobody: it was interrupted by something that has no tracepoint. */
	if (context == WAKE_TASK && waker->pid == 0)
		context = WAKE_HARDIRQ;
	bool by_task = context == WAKE_TASK, traced = by_task && in_scope(waker->tgid);
	bool exiting = waker->flags & PF_EXITING;
	bool releases = by_task && !is_new && zone_on(ZONE_LOCKWAIT) && futex_wait_of(task, &wait) &&
			(task->__state & TASK_INTERRUPTIBLE) && wakes_by_futex(waker, task);
	bool lock_stack = releases && stacks_on(ZONE_LOCKWAIT);
	bool sched_stack = zone_on(ZONE_SCHED) && stacks_on(ZONE_SCHED);
	__u32 waker_tid = by_task ? task_tid(waker) : 0, waker_pid = by_task ? task_pid(waker) : 0;

	record_begin(scratch, task_tid(task), traced ? waker_pid : task_pid(task), EV_WAKEUP, SHARED_ARGS);
	if (traced && !exiting && runs_user_code(waker) && (lock_stack || sched_stack))
		unwind_current(scratch, walk_from_kernel_entry(scratch, waker, RECORD_MAX_FRAMES),
			       lock_stack ? ZONE_LOCKWAIT : ZONE_SCHED);
	__u8 frames = scratch->head.frames, marks = scratch->head.marks;

	if (zone_on(ZONE_SCHED)) {
		if (!sched_stack)
			drop_stack(scratch);
		scratch->as.WAKEUP.context = context;
		scratch->as.WAKEUP.waker = waker_tid;
		scratch->as.WAKEUP.waker_pid = waker_pid;
		scratch->as.WAKEUP.target_cpu = task->thread_info.cpu;
		emit(scratch, by_task && !traced ? record_name(scratch, SHARED_ARGS, waker->comm) : 0, ZONE_SCHED);
	}
	if (releases) {
		scratch->head.type = EV_LOCK_WAKE; /* the worker keeps two arguments */
		scratch->head.frames = lock_stack ? frames : 0;
		scratch->head.marks = lock_stack ? marks : 0;
		scratch->as.LOCK_WAKE.object = wait.address;
		scratch->as.LOCK_WAKE.releaser = waker_tid;
		emit(scratch, 0, ZONE_LOCKWAIT);
	}
	return 0;
}

SEC("tp_btf/sched_waking")
int sched_waking(__u64 *args)
{
	return record_wakeup((void *)args[0], false);
}

SEC("tp_btf/sched_wakeup_new")
int sched_wakeup_new(__u64 *args)
{
	return record_wakeup((void *)args[0], true);
}

SEC("tp_btf/sched_migrate_task")
int sched_migrate(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	__u32 from = task->thread_info.cpu, to = args[1];

	if (!zone_on(ZONE_SCHED) || !in_scope(task->tgid) || from == to)
		return 0;
	struct scratch *scratch = scratch_of_cpu(&migrate_scratch);

	if (!scratch)
		return 0;
	record_begin(scratch, task_tid(task), task_pid(task), EVENT_OF(MIGRATE));
	scratch->as.MIGRATE.from_cpu = from;
	scratch->as.MIGRATE.to_cpu = to;
	return emit(scratch, 0, ZONE_SCHED);
}

/* The kernel is about to give the task the better of its own priority and the donor's. */
SEC("tp_btf/sched_pi_setprio")
int sched_inherit(__u64 *args)
{
	struct task_struct *task = (void *)args[0], *donor = (void *)args[1];

	if (!zone_on(ZONE_SCHED) || !in_scope(task->tgid) || (task->flags & PF_EXITING))
		return 0;
	struct scratch *scratch = scratch_of_cpu(&inherit_scratch);
	__s32 priority = task->normal_prio;
	__u32 donor_tid = 0;

	if (donor && donor->prio < priority) {
		priority = donor->prio;
		donor_tid = task_tid(donor);
	}
	if (!scratch || priority == task->prio)
		return 0;
	record_begin(scratch, task_tid(task), task_pid(task), EVENT_OF(PRIORITY_INHERIT));
	scratch->as.PRIORITY_INHERIT.priority = priority;
	scratch->as.PRIORITY_INHERIT.old_priority = task->prio;
	scratch->as.PRIORITY_INHERIT.donor = donor_tid;
	return emit(scratch, 0, ZONE_SCHED);
}
