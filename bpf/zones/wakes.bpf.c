/* The wake-ups of the sched and lockwait zones. */
#include "bpf/zones/waits.h"

/* The two records that share a stack have it at the same place. */
#define SHARED_ARGS EVENT_ARG_COUNT(WAKEUP)

CPU_SCRATCH(waking_scratch);

/* A thread that a signal has just taken out of a futex wait still has that call in its registers, and may wake others
 * for the signal's sake. A thread that exits wakes whoever joins it, or waits for a robust mutex of its own. */
static __noinline bool wakes_by_futex(struct task_struct *waker, struct task_struct *task)
{
	struct pt_regs *regs = user_regs(waker);
	struct futex_wait own_wait;
	bool may = (waker->flags & PF_EXITING) ||
		   (in_futex_call(waker, regs) && !futex_call_waits(waker, regs, &own_wait));

	return may && !(task->signal->flags & SIGNAL_GROUP_EXIT);
}

static __always_inline __u32 wake_context(struct task_struct *waker)
{
	struct cpu_state *cpu = this_cpu();
	__u32 context = cpu ? cpu->interrupts & 3 : WAKE_TASK;

	/* The idle task wakes nobody: it was interrupted by something that has no tracepoint. */
	return context == WAKE_TASK && waker->pid == 0 ? WAKE_HARDIRQ : context;
}

static __noinline int record_wakeup(struct task_struct *task, bool is_new)
{
	struct scratch *scratch = scratch_of_cpu(&waking_scratch);
	struct task_struct *waker = bpf_get_current_task_btf();
	__u32 context = wake_context(waker);
	struct futex_wait wait = {};

	if (!scratch)
		return 0;
	if (context == WAKE_SOFTIRQ && is_woken_by_sender(task, waker))
		context = WAKE_TASK;
	bool by_task = context == WAKE_TASK, traced = by_task && in_scope(waker->tgid);
	bool exiting = waker->flags & PF_EXITING;
	bool releases = by_task && !is_new && zone_on(ZONE_LOCKWAIT) && futex_wait_of(task, &wait) &&
			(task->__state & TASK_INTERRUPTIBLE) && wakes_by_futex(waker, task);
	bool lock_stack = releases && stacks_on(ZONE_LOCKWAIT);
	bool sched_stack = zone_on(ZONE_SCHED) && stacks_on(ZONE_SCHED);
	__u32 waker_tid = by_task ? task_tid(waker) : 0, waker_pid = by_task ? task_pid(waker) : 0;

	record_begin(scratch, task_tid(task), traced ? waker_pid : task_pid(task), EV_WAKEUP, SHARED_ARGS);
	if (traced && !exiting && runs_user_code(waker) && (lock_stack || sched_stack))
		unwind_current(scratch, walk_from_kernel_entry(scratch, waker, RECORD_MAX_FRAMES));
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

/* Keeps what a record would need, should the wait be recorded after all. The last wake-up before a thread runs is the
 * one that ended its wait, even if it came before the thread had left its CPU. */
static __always_inline void note_wakeup(struct wake *wake, struct task_struct *task)
{
	struct task_struct *waker = bpf_get_current_task_btf();
	__u32 context = wake_context(waker);
	bool by_task = context == WAKE_TASK;

	wake->context = context;
	wake->tid = by_task ? task_tid(waker) : 0;
	wake->pid = by_task ? task_pid(waker) : 0;
	wake->cpu = bpf_get_smp_processor_id();
	wake->target_cpu = task->thread_info.cpu;
	wake->by_futex = by_task && wakes_by_futex(waker, task);
}

/* Whether the wait is hidden and short, or has not begun yet and may well be hidden. */
static __always_inline bool may_stay_hidden(const struct wait *wait, struct task_struct *task, __u64 now_ns)
{
	__u64 stamp = *(const volatile __u64 *)&wait->stamp;

	if (wait_is(stamp, task, WAIT_HIDDEN))
		return !wait_is_long(wait, now_ns);
	return waits_are_sampled() && wait_is(stamp, task, WAIT_NONE);
}

/* Returns whether the wake-up is to be left without a record, at least for now. */
static __always_inline bool hide_wakeup(struct task_struct *task)
{
	__u64 now_ns = bpf_ktime_get_boot_ns();
	struct wake *wake = lent_wake(task);
	__u32 long_ns = control.long_wait_ns;
	/* The wait has begun since the last wake-up, so in the usual case there is no need to look at it. */
	bool hides = wake && waits_are_sampled() && wake->long_ns == long_ns && now_ns < wake->time_ns + long_ns;

	if (!hides) {
		struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);

		if (!thread)
			return false;
		struct wait *wait = live_wait(thread, task);

		wake = wake ?: &thread->wake;
		hides = may_stay_hidden(wait, task, now_ns);
		if (!hides)
			note_quota(wait, task);
	}
	if (hides)
		note_wakeup(wake, task);
	wake->woken = task->pid;
	wake->long_ns = long_ns;
	wake->time_ns = now_ns;
	order_stores();
	wake->is_noted = hides;
	return hides;
}

static __always_inline bool is_watched(struct task_struct *task)
{
	return (control.zones & ZONES_OF_WAITS) && in_scope(task->tgid);
}

SEC("tp_btf/sched_waking")
int sched_waking(__u64 *args)
{
	struct task_struct *task = (void *)args[0];

	if (!is_watched(task))
		return 0;
	__u64 timed_ns = timing_begin();

	if (!hide_wakeup(task))
		record_wakeup(task, false);
	timing_end(WAIT_COST_ZONE, timed_ns);
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int sched_wakeup_new(__u64 *args)
{
	struct task_struct *task = (void *)args[0];

	return is_watched(task) ? record_wakeup(task, true) : 0;
}
