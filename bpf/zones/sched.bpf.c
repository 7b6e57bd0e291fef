/* The switches of the sched and lockwait zones, which share their hooks and their stack walks. */
#include "bpf/zones/waits.h"

#define MAX_RT_PRIO 100
#define MAX_RECOVERED_NS 40000000

CPU_SCRATCH(switch_scratch);

/* Hooks hold scheduler locks, under which nothing may be allocated. */
static __always_inline struct thread *known_thread(struct task_struct *task)
{
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);

	if (!thread && !(task->flags & PF_EXITING))
		count_loss(LOSS_NO_THREAD_STATE, 1);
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
	thread->switched_epoch = control.epoch;
	record_noted_wake(scratch, thread);
	if (zone_on(ZONE_SCHED)) {
		record_schedule(scratch, thread, task);
		record_want_of_cpu(scratch, thread, task);
		record_begin(scratch, thread->tid, thread->pid, EV_SWITCH_IN,
			     EVENT_ARG_INDEX(SWITCH_IN, weight) + (weight != 0));
		scratch->as.SWITCH_IN.previous = previous;
		scratch->as.SWITCH_IN.priority = task->prio;
		scratch->as.SWITCH_IN.weight = weight;
		emit(scratch, 0, ZONE_SCHED);
	}
	if (thread->wait_address && zone_on(ZONE_LOCKWAIT)) {
		record_begin(scratch, thread->tid, thread->pid, EV_LOCK_WAIT_END,
			     EVENT_ARG_INDEX(LOCK_WAIT_END, weight) + (weight != 0));
		scratch->as.LOCK_WAIT_END.object = thread->wait_address;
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

static __always_inline __u32 *long_place_of(struct wait *wait)
{
	__u64 slot = wait->place * GOLDEN_RATIO_64 >> 60;

	opaque(slot);
	return &wait->long_places[slot % LONG_PLACES];
}

/* A wait where the last one was long will probably be long too, and then is cheaper to record at once. */
static __always_inline bool is_expected_long(struct wait *wait)
{
	return wait->place && *long_place_of(wait) == wait->place;
}

static __always_inline void note_length(struct wait *wait, bool is_long)
{
	if (is_long && wait->place)
		*long_place_of(wait) = wait->place;
	else if (wait->weight == 1)
		*long_place_of(wait) = 0;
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
		wait->wake.time_ns = 0;
		thread->wait_address = 0;
		if (weight)
			return false;
		/* Sampling is over: the wait stays hidden, but that the thread now runs is recorded. */
	} else if (was_hidden) {
		wait->ended_ns = now_ns;
	} else if (wait->stamp != with_phase(began, WAIT_RECORDED)) {
		wait->wake.time_ns = 0;
	} else if (wait->weight && !is_long) {
		weight = wait->weight;
	}
	if (!was_hidden)
		wait->stamp = with_phase(began, WAIT_NONE);
	record_wait_end(scratch, thread, task, previous ? task_tid(previous) : 0, weight);
	thread->wait_address = 0;
	return was_hidden && is_long;
}

static __always_inline void switch_in(void *context, struct scratch *scratch, struct task_struct *task,
				      struct task_struct *previous, __u64 now_ns)
{
	struct thread *thread = known_thread(task);

	if (!thread)
		return;
	if (!now_ns && thread->wait.weight)
		now_ns = bpf_ktime_get_boot_ns();
	if (!end_wait(scratch, thread, task, previous, wait_stamp(task, WAIT_NONE), now_ns))
		return;
	if (thread->wait.state == THREAD_RUNNABLE || !interrupt_for_stack(context, task))
		record_begin_without_stack(scratch, thread, task);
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
	thread->wait_address = 0;
}

/* The words beside a futex name the holder, who has let go by the time that the wait proves long. */
static __noinline bool note_futex(struct wait *wait, struct task_struct *task, struct pt_regs *regs)
{
	struct futex_words words = {};

	if (!futex_call_waits(task, regs, &wait->futex))
		return false;
	void *address = (void *)wait->futex.address;

	if (futex_may_have_owner(&wait->futex) && bpf_probe_read_user(&words, sizeof(words), address) != 0)
		bpf_probe_read_user(&words, sizeof(words.at[0]), address);
	futex_wait_set_words(&wait->futex, &words);
	return true;
}

static __always_inline void note_wait(struct thread *thread, struct task_struct *task, __u32 state)
{
	struct wait *wait = &thread->wait;

	wait->state = state;
	wait->syscall = NO_SYSCALL;
	wait->place = 0;
	wait->is_compat = wait->on_futex = false;
	if (state == THREAD_RUNNABLE || !task->mm)
		return;
	struct pt_regs *regs = user_regs(task);

	if (!ip_of(regs) || (task->flags & PF_EXITING))
		return;
	wait->place = sp_of(regs);
	wait->syscall = (__s32)syscall_number(regs);
	wait->is_compat = in_compat_syscall(task);
	wait->on_futex = zone_on(ZONE_LOCKWAIT) && state == THREAD_SLEEPING && in_futex_call(task, regs) &&
			 note_futex(wait, task, regs);
	if (wait->on_futex)
		thread->wait_address = wait->futex.address;
}

static __noinline void record_switch_out(struct scratch *scratch, struct thread *thread, struct task_struct *task)
{
	thread->switched_epoch = control.epoch;
	if (zone_on(ZONE_SCHED))
		record_schedule(scratch, thread, task);
	walk_waiter(scratch, thread, &thread->wait, task, REACH_CURRENT);
	record_wait_begin(scratch, thread, &thread->wait, task, REACH_CURRENT);
}

/* One in `rate`, by Knuth's linear congruential generator: the kernel's own random numbers cost as much as the clock.
 */
static __always_inline bool is_chosen(struct wait *wait, __u32 rate)
{
	if (!wait->random)
		wait->random = bpf_get_prandom_u32();
	wait->random = wait->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return (wait->random >> 32) * rate >> 32 == 0;
}

/* Returns the time, if it had to read the clock. */
static __always_inline __u64 switch_out(struct scratch *scratch, struct cpu_state *cpu, struct task_struct *task,
					__u32 state, struct task_struct *next)
{
	struct thread *thread = known_thread(task);
	__u32 rate = control.wait_rate;

	if (!thread)
		return 0;
	struct wait *wait = &thread->wait;

	if (phase_of(wait->stamp) != WAIT_NONE)
		finish_last_wait(scratch, thread, task);
	cpu->waits++;
	if (cpu->fault_address)
		thread->clues.fault_address = cpu->fault_address;
	note_wait(thread, task, state);
	wait->next = task_tid(next);
	wait->long_ns = control.long_wait_ns;
	wait->weight = rate > 1 ? rate : 0;
	if (rate > 1 && is_expected_long(wait))
		wait->weight = 1;
	if (wait->weight <= 1 || is_chosen(wait, rate)) {
		cpu->chosen_waits += wait->weight > 1;
		cpu->long_waits += wait->weight == 1;
		record_switch_out(scratch, thread, task);
		wait->since_ns = scratch->head.time_ns;
		note_switch_out(thread, task);
		wait->stamp = wait_stamp(task, WAIT_RECORDED);
		return 0;
	}
	wait->cpu = bpf_get_smp_processor_id();
	wait->since_ns = bpf_ktime_get_boot_ns();
	note_switch_out(thread, task);
	order_stores();
	wait->stamp = wait_stamp(task, WAIT_HIDDEN);
	if (!control.has_hidden_waits)
		control.has_hidden_waits = true;
	return wait->since_ns;
}

SEC("tp_btf/sched_switch")
int sched_switch(__u64 *args)
{
	struct task_struct *previous = (void *)args[1], *next = (void *)args[2];
	bool out = in_scope(previous->tgid), in = in_scope(next->tgid);
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return 0;
	/* No interrupt is in progress here, whatever exit we may have missed. */
	cpu->interrupts = 0;
	if (!control.zones || !out)
		cpu->fault_address = 0;
	if (!control.zones || (!out && !in))
		return 0;
	struct scratch *scratch = scratch_of_cpu(&switch_scratch);
	/* A preempted task is runnable whatever state it was about to enter, and so is one that a signal kept awake. */
	bool runnable = (bool)args[0] || previous->__state == 0;
	__u64 now_ns = 0, timed_ns = timing_begin();

	if (scratch && out)
		now_ns = switch_out(scratch, cpu, previous, runnable ? THREAD_RUNNABLE : state_of(args[3]), next);
	cpu->fault_address = 0;
	if (scratch && in)
		switch_in(args, scratch, next, previous, now_ns);
	timing_end(WAIT_COST_ZONE, timed_ns);
	return 0;
}
