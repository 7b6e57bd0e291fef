/* Keeps the histories as the model goes on, and tells observers of each wait. */
#include "cli/model/wait_graph_internal.h"

/* The histories share this many steps, within these limits for each. */
#define ALL_STEPS 262144
#define FEWEST_STEPS 32
#define MOST_STEPS 4096
#define FEW_LOCKS 8192
#define MOST_SAMPLES 4096
/* The waits that a thread ends as it exits are over by then. */
#define ENDED_GRACE_NS NS_PER_SEC
/* Entries can come this much out of order. */
#define HORIZON_MARGIN_NS (20 * NS_PER_MS)

#define TELL(graph, callback, ...)                \
	VEC_FOREACH(to_, &(graph)->subscriptions) \
		if (to_->observer->callback)      \
	to_->observer->callback(to_->context, __VA_ARGS__)

struct history *history_of_thread(struct wait_graph *graph, const struct thread *thread)
{
	while (graph->threads.count <= thread->index)
		vec_push(&graph->threads, NULL);
	struct history **history = &graph->threads.items[thread->index];

	if (!*history) {
		*history = xcalloc(1, sizeof(**history));
		(*history)->thread = thread;
		(*history)->end_ns = thread->start_ns;
	}
	return *history;
}

struct history *history_of_lock(struct wait_graph *graph, const struct object *object)
{
	struct history **history = map_put(&graph->locks, object->index, NULL);

	if (!*history)
		*history = xcalloc(1, sizeof(**history));
	return *history;
}

/* A lock's history is reached only from the waits for it: those in progress, and those among the threads' steps. */
static void drop_unused_locks(struct wait_graph *graph)
{
	size_t looked_at = graph->threads.count;

	VEC_FOREACH(history, &graph->threads) {
		if (!*history)
			continue;
		const struct lock_wait *open = model_open_wait((*history)->thread);

		if (open)
			history_of_lock(graph, open->object)->is_in_use = true;
		VEC_FOREACH(step, &(*history)->steps)
			if (step->next)
				step->next->is_in_use = true;
		looked_at += (*history)->steps.count;
	}
	_cleanup_(map_free) struct map all = TAKE(graph->locks, MAP_OF(struct history *));

	MAP_FOREACH(struct history *, lock, &all) {
		if (TAKE((*lock)->is_in_use, false)) {
			*(struct history **)map_put(&graph->locks, map_key(lock), NULL) = *lock;
			continue;
		}
		graph->busy_histories -= (*lock)->steps.items != NULL;
		history_free(*lock);
	}
	/* The more there is to look at, the more rarely this is done. */
	graph->locks_in_use = graph->locks.count + looked_at / 32;
}

static size_t step_limit(const struct wait_graph *graph)
{
	return MIN(MAX(ALL_STEPS / MAX(graph->busy_histories, 1), FEWEST_STEPS), MOST_STEPS);
}

static void move_horizon(struct wait_graph *graph);

/* Takes the part of the step that lies past the history's end. */
static void add_step(struct wait_graph *graph, struct history *history, struct step step)
{
	step.begin_ns = MAX(step.begin_ns, history->end_ns);
	if (step.end_ns <= step.begin_ns)
		return;
	step.needed_ns = TAKE(history->open_needed_ns, 0);
	graph->busy_histories += !history->steps.items;
	vec_push(&history->steps, step);
	history->end_ns = step.end_ns;
	graph->steps_since_horizon++;
	if (history->steps.count < step_limit(graph))
		return;
	/* It takes a look at every thread, so it is moved only as often as that is cheap. */
	if (graph->steps_since_horizon >= graph->threads.count)
		move_horizon(graph);
	history_fold(graph, history, history->steps.count - step_limit(graph) / 2);
}

static struct doing unknown_doing(const struct thread *thread)
{
	return (struct doing){.thread = thread, .cause.syscall = NO_SYSCALL};
}

/* A thread's history has no gaps. */
static void add_thread_step(struct wait_graph *graph, struct history *history, const struct step *step)
{
	if (step->begin_ns > history->end_ns)
		add_step(graph, history,
			 (struct step){.end_ns = step->begin_ns, .doing = unknown_doing(history->thread)});
	add_step(graph, history, *step);
}

static void move_horizon(struct wait_graph *graph)
{
	uint64_t now_ns = model_now(graph->model), horizon_ns = now_ns - MIN(now_ns, HORIZON_MARGIN_NS);

	VEC_FOREACH(to, &graph->subscriptions)
		if (to->observer->needs_since)
			horizon_ns = MIN(horizon_ns, to->observer->needs_since(to->context));
	for (size_t i = 0; i < graph->threads.count && graph->subscriptions.count > 0; i++) {
		const struct history *history = graph->threads.items[i];

		if (!history || history->ended)
			continue;
		const struct lock_wait *futex = model_open_wait(history->thread);
		struct step step = futex ? step_of_futex(graph, futex) : step_at_present(graph, history->thread);

		/* A short, sampled wait is handed over only when its thread has a CPU again. */
		if (step_may_be_explained(&step))
			horizon_ns = MIN(horizon_ns, futex ? step.begin_ns : MIN(step.begin_ns, history->end_ns));
	}
	graph->horizon_ns = horizon_ns;
	graph->steps_since_horizon = 0;
}

struct step history_open_step(struct wait_graph *graph, struct history *history)
{
	struct step step = {.weight = 1};

	if (!history->thread) {
		step_lead_to(graph, &step, history->holder);
	} else if (history->ended) {
		/* It wakes its joiner or its parent in its last moments. */
		step.doing = unknown_doing(history->thread);
		if (history->steps.count > 0 &&
		    history->steps.items[history->steps.count - 1].doing.cause.activity == ACTIVITY_RUNNING)
			step.doing.cause.activity = ACTIVITY_RUNNING;
	} else {
		step = step_at_present(graph, history->thread);
	}
	step.begin_ns = history->end_ns;
	step.end_ns = UINT64_MAX;
	step.needed_ns = history->open_needed_ns;
	return step;
}

static void tell_wait(struct wait_graph *graph, const struct step *step, uint32_t flags, const struct lock_wait *futex)
{
	struct wait wait = step_as_wait(step, flags, futex);

	graph->current = *step;
	TELL(graph, wait, &wait);
}

/* A thread serves a request from the moment that it is handed one until it next runs out of work. */
static void track_serving(struct wait_graph *graph, struct history *history, const struct step *step,
			  const struct wake *wake)
{
	if (classify_takes_requests(&graph->classifier, &step->doing))
		history->serving = wake->seen && wake->context != WAKE_TIMER;
}

static void on_interval(void *context, const struct interval *interval)
{
	struct wait_graph *graph = context;
	struct history *history = history_of_thread(graph, interval->thread);
	const struct lock_wait *futex = model_open_wait(interval->thread);
	bool blocked = interval->activity == ACTIVITY_BLOCKED;

	if (blocked && futex) {
		/* Observers hear of it when the lock wait ends. The release may come just after this wake-up. */
		struct step step = step_of_futex(graph, futex);

		if (!futex->woken && interval->wake.thread && (!step.next || step.next->thread))
			step_lead_to(graph, &step, wait_graph_party(graph, interval->wake.thread, 0));
		step.begin_ns = interval->span.begin_ns;
		step.end_ns = interval->span.end_ns;
		step.weight = MAX(interval->weight, 1);
		add_thread_step(graph, history, &step);
	} else {
		struct step step = step_of_interval(graph, interval);

		add_thread_step(graph, history, &step);
		if (blocked)
			step.begin_ns = MAX(step.begin_ns, history->futex_end_ns);
		if (step.doing.class != WAIT_NONE && step.begin_ns < step.end_ns)
			tell_wait(graph, &step, interval->span.flags, NULL);
		track_serving(graph, history, &step, &interval->wake);
	}
	TELL(graph, interval, interval);
}

static void on_lock_wait(void *context, const struct lock_wait *wait)
{
	struct wait_graph *graph = context;
	struct history *history = history_of_thread(graph, wait->thread);
	struct step step = step_of_futex(graph, wait);

	add_thread_step(graph, history, &step);
	history->futex_end_ns = wait->span.end_ns;
	tell_wait(graph, &step, wait->span.flags, wait);
}

/* Gives the lock's time since its last step to this holder. */
static void end_holding(struct wait_graph *graph, struct history *lock, const struct doing *waiter,
			const struct party *holder, uint32_t stack, uint64_t end_ns)
{
	struct step step = {.end_ns = end_ns, .wake_stack = stack, .weight = 1};

	if (holder && end_ns > lock->end_ns) {
		TELL(graph, holding, waiter, holder, (struct span){.begin_ns = lock->end_ns, .end_ns = end_ns}, stack);
	}
	step_lead_to(graph, &step, holder);
	add_step(graph, lock, step);
}

/* The kernel names a holder only when a waiter blocks, so the time up to a release goes to the releaser. */
static void on_lock_change(void *context, const struct lock_wait *wait, uint32_t entry_type)
{
	struct wait_graph *graph = context;
	uint64_t now_ns = model_now(graph->model);

	if (wait->kind == LOCK_JOIN || wait->kind == LOCK_BARRIER || (entry_type == EV_LOCK_WAIT_END && wait->woken))
		return;
	struct doing doing = classify_lock_wait(&graph->classifier, wait);

	if (!doing.cause.object || (doing.class != WAIT_LOCK && !semaphore_key(&doing)))
		return;
	if (entry_type == EV_LOCK_WAIT_BEGIN && graph->locks.count > graph->locks_in_use + FEW_LOCKS)
		drop_unused_locks(graph);
	struct history *lock = history_of_lock(graph, wait->object);

	if (entry_type == EV_LOCK_WAIT_BEGIN && lock->waiters++ == 0) {
		lock->end_ns = MAX(lock->end_ns, MAX(wait->span.begin_ns, model_window(graph->model).begin_ns));
		lock->holder = NULL;
	}
	if (entry_type == EV_LOCK_WAIT_BEGIN || entry_type == EV_LOCK_HOLDER) {
		const struct party *holder = wait_graph_party(graph, wait->holder, wait->holder_tid);

		if (holder && lock->holder && holder != lock->holder)
			end_holding(graph, lock, &doing, lock->holder, 0, now_ns);
		if (holder)
			lock->holder = holder;
		return;
	}
	lock->waiters -= lock->waiters > 0;
	if (entry_type == EV_LOCK_WAKE) {
		end_holding(graph, lock, &doing, wait_graph_party(graph, wait->releaser, wait->releaser_tid),
			    wait->release_stack, wait->woken_ns);
		lock->holder = NULL;
	} else if (lock->waiters == 0) {
		end_holding(graph, lock, &doing, lock->holder, 0, wait->span.end_ns);
	}
}

static void add_sample(struct wait_graph *graph, struct history *history, const struct entry *entry)
{
	if (history->samples.count > 0 && entry->time_ns < history->samples.items[history->samples.count - 1].time_ns)
		return;
	/* A thread that never blocks has no steps to fold its samples with, so its run is cut here. */
	if (history->samples.count >= MOST_SAMPLES) {
		struct step step = history_open_step(graph, history);

		step.end_ns = entry->time_ns;
		add_step(graph, history, step);
		move_horizon(graph);
		if (history->steps.count > 0)
			history_fold(graph, history, history->steps.count);
	}
	vec_push(&history->samples, (struct cpu_sample){.time_ns = entry->time_ns,
							.period_ns = entry->as.CPU_SAMPLE.period,
							.stack = entry->stack});
}

static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct wait_graph *graph = context;

	if (!thread)
		return;
	if (entry->type == EV_CPU_SAMPLE) {
		add_sample(graph, history_of_thread(graph, thread), entry);
	} else if (entry->type == EV_WAKEUP) {
		/* The creator is the first to wake a thread. */
		const struct interval *open = model_open_interval(thread);

		if (open->span.begin_ns == thread->start_ns && open->wake.thread && open->wake.thread != thread)
			history_of_thread(graph, thread)->creator = history_of_thread(graph, open->wake.thread);
	} else if (entry->type == EV_SYSCALL_EXIT && (int64_t)entry->as.SYSCALL_EXIT.result > 0 &&
		   classify_call_brings_request(&graph->classifier, entry->as.SYSCALL_EXIT.number,
						entry_syscall_abi(entry))) {
		/* An overloaded server always finds a request ready, and never waits for one. */
		history_of_thread(graph, thread)->serving = true;
	}
}

static void on_thread_begin(void *context, const struct thread *thread)
{
	struct wait_graph *graph = context;
	struct process_threads *threads = map_put(&graph->threads_by_process, thread->process->index, NULL);

	history_of_thread(graph, thread);
	if (threads->count++ == 0)
		threads->first = thread;
}

static void on_thread_end(void *context, const struct thread *thread)
{
	struct wait_graph *graph = context;
	struct history *history = history_of_thread(graph, thread);

	history->ended = true;
	vec_push(&graph->ended, history);
	while (graph->ended.items[0]->thread->end_ns + ENDED_GRACE_NS < thread->end_ns) {
		struct history *old = graph->ended.items[0];

		vec_remove(&graph->ended, 0);
		if (old->steps.count > 0)
			history_fold(graph, old, old->steps.count);
		graph->busy_histories -= old->steps.items != NULL;
		vec_free(&old->steps);
		vec_free(&old->samples);
	}
}

struct wait_graph *wait_graph_new(struct model *model, struct names *names)
{
	static const struct observer observer = {
		.entry = on_entry,
		.entry_zones = ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_PROFILE) | ZONE_BIT(ZONE_SYSCALL),
		.thread_begin = on_thread_begin,
		.thread_end = on_thread_end,
		.interval = on_interval,
		.lock_wait = on_lock_wait,
		.lock_wait_change = on_lock_change,
	};
	struct wait_graph *graph = xcalloc(1, sizeof(*graph));

	graph->model = model;
	graph->classifier.names = names;
	graph->locks = MAP_OF(struct history *);
	graph->parties_by_thread = MAP_OF(struct party *);
	graph->parties_by_id = MAP_OF(struct party *);
	graph->threads_by_process = MAP_OF(struct process_threads);
	model_observe(model, &observer, graph);
	return graph;
}

void wait_graph_observe(struct wait_graph *graph, const struct wait_observer *observer, void *context)
{
	vec_push(&graph->subscriptions, (struct wait_subscription){.observer = observer, .context = context});
}

void wait_graph_free(struct wait_graph *graph)
{
	if (!graph)
		return;
	VEC_FOREACH(history, &graph->threads)
		history_free(*history);
	MAP_FOREACH(struct history *, history, &graph->locks)
		history_free(*history);
	MAP_FOREACH(struct party *, party, &graph->parties_by_thread)
		free(*party);
	MAP_FOREACH(struct party *, party, &graph->parties_by_id)
		free(*party);
	vec_free(&graph->threads);
	map_free(&graph->locks);
	vec_free(&graph->ended);
	vec_free(&graph->subscriptions);
	map_free(&graph->parties_by_thread);
	map_free(&graph->parties_by_id);
	map_free(&graph->threads_by_process);
	map_free(&graph->semaphore_waiters);
	map_free(&graph->semaphore_locks);
	classifier_free(&graph->classifier);
	free(graph);
}
