/* Thread states. An interval is handed over when the next begins, so the switch that ends it can still correct it. */
#include "cli/model/internal.h"

bool model_samples_waits(const struct model *model)
{
	return coverage_state(model->coverage, ZONE_SCHED) == ZONE_SAMPLED;
}

static void hand_over(struct model *model, struct task *task, const struct interval *interval)
{
	if (model->wants & WANT_SYSCALLS)
		syscall_see_interval(model, task, interval);
	NOTIFY(model, interval, interval);
}

static void emit_unweighed(struct model *model, struct task *task)
{
	if (!task->unweighed.thread)
		return;
	task->unweighed.weight = task->interval.weight;
	hand_over(model, task, &task->unweighed);
	task->unweighed.thread = NULL;
}

/* The weight of a short wait is known only when the thread runs again: the wait for a CPU may yet make it long. */
static bool awaits_weight(const struct model *model, const struct task *task)
{
	const struct interval *interval = &task->interval;

	return interval->activity == ACTIVITY_BLOCKED && interval->wake.seen && model->at_ns < task->long_at_ns;
}

static void emit(struct model *model, struct task *task, uint32_t flags)
{
	struct interval *interval = &task->interval;

	if (task->in_syscall && interval->activity != ACTIVITY_RUNNING)
		syscall_charge(model, task);
	emit_unweighed(model, task);
	if (!span_close(model, &interval->span, flags) || (span_ns(&interval->span) == 0 && !interval->wake.seen))
		return;
	if (awaits_weight(model, task))
		task->unweighed = *interval;
	else
		hand_over(model, task, interval);
}

static struct interval *begin(struct model *model, struct task *task, enum activity activity, uint64_t begin_ns)
{
	struct interval *interval = &task->interval;

	/* The thread may leave its CPU at any moment, unrecorded. */
	if (activity == ACTIVITY_RUNNING && model_samples_waits(model))
		activity = ACTIVITY_UNKNOWN;
	if (activity != ACTIVITY_RUNNABLE)
		task->long_at_ns = 0;
	*interval = (struct interval){
		.span.begin_ns = begin_ns,
		.thread = &task->record->thread,
		.activity = model_is_sound(model, ZONE_SCHED) ? activity : ACTIVITY_UNKNOWN,
		.cpu = interval->cpu,
		.priority = interval->priority,
		.weight = 1,
		.state = THREAD_STATE_UNKNOWN,
		.syscall = NO_SYSCALL,
	};
	task->guessed = false;
	task->newborn = false;
	return interval;
}

static struct interval *change(struct model *model, struct task *task, enum activity activity)
{
	emit(model, task, 0);
	return begin(model, task, activity, task->interval.span.end_ns);
}

void sched_begin(struct model *model, struct task *task)
{
	task->interval.cpu = ENTRY_NO_CPU;
	begin(model, task, ACTIVITY_UNKNOWN, model->at_ns)->span.flags = SPAN_NO_BEGIN;
	task->guessed = model_is_sound(model, ZONE_SCHED) && !model_samples_waits(model);
}

void sched_follow_state(struct model *model, const struct entry *entry)
{
	if (entry->as.ZONE_STATE.zone != ZONE_SCHED || !model_samples_waits(model))
		return;
	VEC_FOREACH(each, &model->live) {
		struct task *task = *each;

		if (task->interval.activity == ACTIVITY_RUNNING && !task->newborn)
			change(model, task, ACTIVITY_UNKNOWN);
		else if (task->interval.activity == ACTIVITY_RUNNING)
			task->interval.activity = ACTIVITY_UNKNOWN;
		if (task->interval.activity == ACTIVITY_UNKNOWN)
			task->guessed = false;
	}
}

/* A launched command is running already. Any other new thread is about to be woken. */
void sched_born(struct model *model, struct task *task)
{
	if (!task->guessed && !model_samples_waits(model))
		return;
	begin(model, task, ACTIVITY_RUNNING, task->interval.span.begin_ns);
	task->guessed = !model_samples_waits(model);
	task->newborn = model_is_sound(model, ZONE_SCHED);
}

void sched_resync(struct model *model, struct task *task, const struct entry *entry)
{
	uint64_t state = entry->as.SYNC_THREAD.state;

	if (task->interval.activity != ACTIVITY_UNKNOWN || !model_is_sound(model, ZONE_SCHED) || state >= THREAD_DEAD ||
	    entry->arg_count <= EVENT_ARG_INDEX(SYNC_THREAD, state))
		return;
	enum activity activity = state == THREAD_RUNNING    ? ACTIVITY_RUNNING
				 : state == THREAD_RUNNABLE ? ACTIVITY_RUNNABLE
							    : ACTIVITY_BLOCKED;

	if (activity == ACTIVITY_RUNNING && model_samples_waits(model))
		return;
	struct interval *interval = change(model, task, activity);

	interval->span.flags = SPAN_NO_BEGIN;
	task->guessed = true;
	if (activity != ACTIVITY_BLOCKED)
		return;
	interval->state = state;
	interval->stack = entry->stack;
	interval->syscall =
		entry->arg_count > EVENT_ARG_INDEX(SYNC_THREAD, syscall) && entry->as.SYNC_THREAD.syscall <= INT32_MAX
			? (int)entry->as.SYNC_THREAD.syscall
			: NO_SYSCALL;
	interval->abi = entry_syscall_abi(entry);
}

/* A switch tells what the thread did before it. That settles a guess; a known state that disagrees was wrong. */
static void settle(struct task *task, enum activity activity)
{
	struct interval *interval = &task->interval;

	if (interval->activity == activity)
		return;
	interval->activity = task->guessed ? activity : ACTIVITY_UNKNOWN;
	interval->stack = 0;
	interval->syscall = NO_SYSCALL;
	interval->object = NULL;
	interval->reason = (struct wait_reason){};
}

static void switch_out(struct model *model, struct task *task, const struct entry *entry)
{
	struct thread *thread = &task->record->thread;
	bool runnable = entry->as.SWITCH_OUT.state <= THREAD_RUNNABLE;

	if (task->waiting)
		waits_abandon(model, task);
	thread->stack_used = MAX(thread->stack_used, entry->as.SWITCH_OUT.stack_used);
	settle(task, ACTIVITY_RUNNING);
	task->interval.cpu = entry->cpu;
	task->interval.priority = (int)entry->as.SWITCH_OUT.priority;
	struct interval *interval = change(model, task, runnable ? ACTIVITY_RUNNABLE : ACTIVITY_BLOCKED);

	interval->preempted = runnable;
	task->long_at_ns = model->at_ns + coverage_wait_sampling(model->coverage, ZONE_SCHED).long_wait_ns;
	if (runnable)
		return;
	interval->state = MIN(entry->as.SWITCH_OUT.state, THREAD_STATE_UNKNOWN);
	interval->stack = entry->stack;
	if (entry->arg_count > EVENT_ARG_INDEX(SWITCH_OUT, syscall)) {
		interval->syscall =
			entry->as.SWITCH_OUT.syscall <= INT32_MAX ? (int)entry->as.SWITCH_OUT.syscall : NO_SYSCALL;
		interval->abi = entry_syscall_abi(entry);
	} else if (task->in_syscall && task->syscall_entry.as.SYSCALL_ENTRY.number <= INT32_MAX) {
		interval->syscall = (int)task->syscall_entry.as.SYSCALL_ENTRY.number;
		interval->abi = entry_syscall_abi(&task->syscall_entry);
	}
}

/* The wake-up overtook the switch that it ends, so the thread was runnable all the time. */
static void apply_early_wake(struct model *model, struct task *task)
{
	uint64_t at_ns = model->at_ns;

	model->at_ns = task->interval.span.begin_ns;
	task->interval.wake = task->early_wake;
	change(model, task, ACTIVITY_RUNNABLE)->wake = task->early_wake;
	model->at_ns = at_ns;
}

static void switch_in(struct model *model, struct task *task, const struct entry *entry)
{
	uint64_t weight = entry->as.SWITCH_IN.weight;

	if (task->interval.activity != ACTIVITY_BLOCKED)
		settle(task, ACTIVITY_RUNNABLE);
	else if (task->early_wake.seen)
		apply_early_wake(model, task);
	task->early_wake.seen = false;
	if (task->interval.activity != ACTIVITY_UNKNOWN)
		task->interval.weight = wait_weight(weight);
	task->long_at_ns = 0;
	struct interval *interval = change(model, task, weight ? ACTIVITY_UNKNOWN : ACTIVITY_RUNNING);

	interval->cpu = entry->cpu;
	interval->priority = (int)entry->as.SWITCH_IN.priority;
}

static struct wake read_wake(const struct model *model, const struct entry *entry)
{
	struct wake wake = {.seen = true, .context = MIN(entry->as.WAKEUP.context, WAKE_HARDIRQ)};

	if (wake.context != WAKE_TASK)
		return wake;
	const struct thread_record *waker = threads_find(model, entry->as.WAKEUP.waker);

	wake.tid = entry->as.WAKEUP.waker;
	wake.pid = entry->as.WAKEUP.waker_pid;
	wake.stack = entry->stack;
	/* An exiting thread wakes its joiner. An ended one of another process has only lent its id. */
	if (waker && wake.tid && (waker->task || waker->thread.process->pid == wake.pid))
		wake.thread = &waker->thread;
	if (entry->data_count > 0 && entry->data[0].size > 0)
		memcpy(wake.name, entry->data[0].data, MIN(entry->data[0].size, sizeof(wake.name) - 1));
	return wake;
}

static void wake_up(struct model *model, struct task *task, const struct entry *entry)
{
	struct wake wake = read_wake(model, entry);
	bool newborn = task->newborn;

	if (newborn)
		task->interval.activity = ACTIVITY_RUNNABLE;
	else if (task->interval.activity == ACTIVITY_UNKNOWN)
		settle(task, ACTIVITY_BLOCKED);
	if (task->interval.activity == ACTIVITY_RUNNING ||
	    (task->interval.activity == ACTIVITY_UNKNOWN && model_samples_waits(model))) {
		task->early_wake = wake;
	} else if (newborn) {
		task->interval.wake = wake;
		task->newborn = false;
	} else if (task->interval.activity != ACTIVITY_RUNNABLE) {
		task->early_wake.seen = false;
		task->interval.wake = wake;
		change(model, task, ACTIVITY_RUNNABLE)->wake = wake;
	}
}

void sched_add(struct model *model, struct task *task, const struct entry *entry)
{
	if (entry->type == EV_SWITCH_OUT)
		switch_out(model, task, entry);
	else if (entry->type == EV_SWITCH_IN)
		switch_in(model, task, entry);
	else if (entry->type == EV_WAKEUP)
		wake_up(model, task, entry);
}

void sched_prove_running(struct model *model, struct task *task, bool returns)
{
	if (task->guessed)
		return;
	if (task->waiting)
		waits_abandon(model, task);
	/* A thread that left its CPU within the syscall got it back a moment ago. Otherwise there is no telling when.
	 */
	if (!returns || !task->in_syscall)
		settle(task, ACTIVITY_RUNNING);
	task->early_wake.seen = false;
	change(model, task, ACTIVITY_RUNNING);
}

void sched_close(struct model *model, struct task *task, uint32_t flags)
{
	task->early_wake.seen = false;
	task->long_at_ns = 0;
	emit(model, task, flags);
	begin(model, task, ACTIVITY_UNKNOWN, task->interval.span.end_ns);
}
