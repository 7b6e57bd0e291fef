/* The switches of the sched and lockwait zones, which share their hooks and their stack walks. This is
 * what the gate leaves: see switch_gate.bpf.c. */
#include "bpf/zones/hidden_waits.h"

#define MAX_RT_PRIO 100
#define MAX_RECOVERED_NS 40000000

CPU_SCRATCH(switch_scratch);

/* Hooks hold scheduler locks, under which nothing may be allocated. */
static __always_inline struct thread *known_thread(struct task_struct *task)
{
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);

	if (!thread && !(task->flags & PF_EXITING))
		count_loss(LOSS_NO_THREAD_STATE, 1);
	take_back_wait(thread, task->pid);
	return thread && !thread->exited ? thread : NULL;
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

/* `weight` is 0 unless waits are sampled. */
static __noinline void record_wait_end(struct scratch *scratch, struct thread *thread, struct task_struct *task,
				       __u32 previous, __u32 weight)
{
	struct wake *wake = latest_wake(thread, task);

	thread->switched_epoch = control.epoch;
	record_noted_wake(scratch, thread, &thread->wait, wake);
	if (zone_on(ZONE_SCHED)) {
		record_schedule(scratch, thread, task);
		record_want_of_cpu(scratch, thread, task, wake->time_ns);
		record_begin(scratch, thread->tid, thread->pid, EV_SWITCH_IN,
			     EVENT_ARG_INDEX(SWITCH_IN, weight) + (weight != 0));
		scratch->as.SWITCH_IN.previous = previous;
		scratch->as.SWITCH_IN.priority = task->prio;
		scratch->as.SWITCH_IN.weight = weight;
		emit(scratch, 0, ZONE_SCHED);
	}
	if (thread->wait.futex_address && zone_on(ZONE_LOCKWAIT)) {
		record_begin(scratch, thread->tid, thread->pid, EV_LOCK_WAIT_END,
			     EVENT_ARG_INDEX(LOCK_WAIT_END, weight) + (weight != 0));
		scratch->as.LOCK_WAIT_END.object = thread->wait.futex_address;
		scratch->as.LOCK_WAIT_END.weight = weight;
		emit(scratch, 0, ZONE_LOCKWAIT);
	}
	if (thread->routine && zone_on(ZONE_PTHREAD)) {
		record_begin(scratch, thread->tid, thread->pid, EVENT_OF(THREAD_MAIN));
		scratch->as.THREAD_MAIN.routine = thread->routine;
		emit(scratch, 0, ZONE_PTHREAD);
	}
	thread->routine = 0;
}

/* The stack was out of reach, or the interrupt that was to read it has not come. */
static __noinline void record_begin_without_stack(struct scratch *scratch, struct thread *thread,
						  struct task_struct *task)
{
	__u64 stamp = thread->wait.stamp;

	if (phase_of(stamp) != WAIT_ENDED || !wait_take(&thread->wait, stamp, WAIT_NONE))
		return;
	walk_waiter(scratch, thread, &thread->wait, task, REACH_NONE);
	record_deferred_begin(scratch, thread, &thread->wait, task, REACH_NONE);
}

static __always_inline bool interrupt_for_stack(void *context, struct task_struct *task)
{
	struct interrupt_request *request = interrupt_request_of_cpu();
	struct pt_regs *regs = user_regs(task);

	if (!request)
		return false;
	*request = (struct interrupt_request){.task = (__u64)task, .ip = ip_of(regs), .sp = sp_of(regs)};
	if (bpf_perf_event_output(context, &self_interrupts, BPF_F_CURRENT_CPU, request, 0) == 0)
		return true;
	control.lacks_self_interrupt = true;
	return false;
}

static __always_inline void note_length(struct wait *wait, bool is_long)
{
	if (is_long && wait->place)
		wait->long_places |= place_bit(wait);
	else if (wait->weight == 1)
		wait->long_places &= ~place_bit(wait);
}

/* Ends the wait that `began` is the stamp of, apart from its phase. Returns whether its beginning has still to be
 * recorded. */
static __always_inline bool end_wait(struct scratch *scratch, struct thread *thread, struct task_struct *task,
				     struct task_struct *previous, __u64 began, __u64 now_ns)
{
	struct wait *wait = &thread->wait;
	bool is_long = wait_is_long(wait, now_ns);
	__u64 hidden = with_phase(began, WAIT_HIDDEN);
	bool was_hidden = wait->stamp == hidden && wait_take(wait, hidden, is_long ? WAIT_ENDED : WAIT_NONE);
	__u32 weight = waits_are_sampled();

	note_length(wait, is_long);
	if (was_hidden && !is_long) {
		wait->ran_ns = now_ns;
		wait->futex_address = 0;
		if (weight)
			return false;
		/* Sampling is over: the wait stays hidden, but that the thread now runs is recorded. */
	} else if (was_hidden) {
		wait->ended_ns = now_ns;
	} else if (wait->stamp != with_phase(began, WAIT_RECORDED)) {
		latest_wake(thread, task)->is_noted = false;
		wait->state = THREAD_STATE_UNKNOWN;
	} else if (wait->weight && !is_long) {
		weight = wait->weight;
	}
	if (!was_hidden)
		wait->stamp = with_phase(began, WAIT_NONE);
	record_wait_end(scratch, thread, task, previous ? task_tid(previous) : 0, weight);
	wait->ran_ns = now_ns ?: scratch->head.time_ns;
	wait->futex_address = 0;
	return was_hidden && is_long;
}

static __always_inline void switch_in(void *context, struct scratch *scratch, struct task_struct *task,
				      struct task_struct *previous)
{
	struct thread *thread = known_thread(task);

	if (!thread)
		return;
	__u64 now_ns = thread->wait.weight ? bpf_ktime_get_boot_ns() : 0;

	if (end_wait(scratch, thread, task, previous, wait_stamp(task, WAIT_NONE), now_ns) &&
	    (thread->wait.state == THREAD_RUNNABLE || !interrupt_for_stack(context, task)))
		record_begin_without_stack(scratch, thread, task);
	if (waits_are_sampled())
		lend_wait(thread, task->pid);
}

/* Some kernels run no hook while certain tasks are current, and so hide a switch from one of those. The scheduler's
 * own accounts say when it was, if the thread is of the fair class and the merge can still put it in its place. */
static __noinline void finish_last_wait(struct scratch *scratch, struct thread *thread, struct task_struct *task)
{
	__u64 age_ns = task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;
	__u64 began = wait_stamp(task, WAIT_NONE) - (1 << WAIT_PHASE_BITS);

	if (phase_of(thread->wait.stamp) != WAIT_ENDED && task->prio >= MAX_RT_PRIO && age_ns < MAX_RECOVERED_NS) {
		scratch->at_ns = bpf_ktime_get_boot_ns() - age_ns;
		end_wait(scratch, thread, task, NULL, began, scratch->at_ns);
		scratch->at_ns = 0;
	}
	record_begin_without_stack(scratch, thread, task);
	thread->wait.futex_address = 0;
}

static __noinline void record_switch_out(struct scratch *scratch, struct thread *thread, struct task_struct *task)
{
	thread->switched_epoch = control.epoch;
	if (zone_on(ZONE_SCHED))
		record_schedule(scratch, thread, task);
	walk_waiter(scratch, thread, &thread->wait, task, REACH_CURRENT);
	record_wait_begin(scratch, thread, &thread->wait, task, REACH_CURRENT);
}

static __always_inline void switch_out(struct scratch *scratch, struct cpu_state *cpu, __u64 *args)
{
	struct task_struct *task = (void *)args[1];
	struct thread *thread = known_thread(task);

	if (!thread)
		return;
	struct wait *wait = &thread->wait;

	if (phase_of(wait->stamp) != WAIT_NONE)
		finish_last_wait(scratch, thread, task);
	if (cpu->fault_address)
		thread->clues.fault_address = cpu->fault_address;
	if (begin_hidden_wait(wait, cpu, args))
		return;
	cpu->random = next_random(cpu) + (wait->weight > 1 ? bpf_get_prandom_u32() : 0);
	cpu->waits++;
	cpu->chosen_waits += wait->weight > 1;
	cpu->long_waits += wait->weight == 1;
	record_switch_out(scratch, thread, task);
	wait->since_ns = scratch->head.time_ns;
	note_quota(wait, task);
	wait->stamp = wait_stamp(task, WAIT_RECORDED);
}

SEC("tp_btf/sched_switch")
int sched_switch(__u64 *args)
{
	struct task_struct *previous = (void *)args[1], *next = (void *)args[2];
	struct scratch *scratch = scratch_of_cpu(&switch_scratch);
	struct cpu_state *cpu = this_cpu();

	if (!cpu || !scratch)
		return 0;
	__u32 halves = halves_in_scope(previous, next) & ~cpu->settled_halves;
	__u64 timed_ns = halves ? timing_begin() : 0;

	if (halves & SWITCH_OUT_HALF)
		switch_out(scratch, cpu, args);
	cpu->fault_address = 0;
	if (halves & SWITCH_IN_HALF)
		switch_in(args, scratch, next, previous);
	timing_end(WAIT_COST_ZONE, timed_ns);
	return 0;
}
