/* Hands each entry to the part of the model that knows it, and ends what a loss or a zone's end makes unknowable. */
#include "cli/model/internal.h"

struct model *model_new(const struct coverage *coverage, uint64_t from_ns, uint64_t to_ns)
{
	struct model *model = xcalloc(1, sizeof(*model));

	model->from_ns = from_ns;
	model->to_ns = to_ns;
	model->coverage = coverage;
	model->threads_by_tid = MAP_OF(struct thread_record *);
	model->processes_by_pid = MAP_OF(struct process_record *);
	model->cgroups = MAP_OF(struct cgroup *);
	model->resources_by_id = MAP_OF(struct resource_record *);
	model->requests = MAP_OF(struct reply_wait);
	return model;
}

void model_free(struct model *model)
{
	if (!model)
		return;
	threads_free(model);
	counters_free(model);
	objects_free(model);
	resources_free(model);
	map_free(&model->requests);
	vec_free(&model->subscriptions);
	free(model->recent_frees);
	free(model);
}

void model_observe(struct model *model, const struct observer *observer, void *context)
{
	vec_push(&model->subscriptions, (struct subscription){.observer = observer, .context = context});
	if (observer->entry)
		model->entry_zones |= observer->entry_zones ?: ALL_ZONES;
	if (observer->syscall || observer->syscall_wait)
		model->wants |= WANT_SYSCALLS;
	if (observer->library_call)
		model->wants |= WANT_CALLS;
	if (observer->function)
		model->wants |= WANT_FUNCTIONS;
	if (observer->user_span)
		model->wants |= WANT_USER_SPANS;
	if (observer->lock_wait)
		model->wants |= WANT_WAITS;
	if (observer->hold || observer->acquire)
		model->wants |= WANT_HOLDS;
	if (observer->allocation || observer->block_begin || observer->block_end || observer->stray_free)
		model->wants |= WANT_HEAP;
}

void task_close(struct model *model, struct task *task, uint32_t zones, uint32_t flags)
{
	if (zones & ZONE_BIT(ZONE_LOCKWAIT))
		waits_close(model, task, flags);
	if (zones & ZONE_BIT(ZONE_SYSCALL))
		syscall_close(model, task, flags);
	if (zones & (ZONE_BIT(ZONE_PTHREAD) | ZONE_BIT(ZONE_HEAP)))
		calls_close(model, task, flags);
	if (zones & ZONE_BIT(ZONE_HEAP))
		blocks_close_call(model, task);
	if (zones & ZONE_BIT(ZONE_PTHREAD))
		holds_close(model, task, flags);
	if (zones & ZONE_BIT(ZONE_FUNCTION))
		functions_close(model, task, flags);
	if (zones & ZONE_BIT(ZONE_USER))
		user_spans_close(model, task, flags);
	if (zones & ZONE_BIT(ZONE_SCHED))
		sched_close(model, task, flags);
}

/* `pid` is 0 for every process. */
static void interrupt(struct model *model, uint32_t zones, uint32_t pid, uint32_t flags)
{
	VEC_FOREACH(task, &model->live) {
		struct process_record *process = (*task)->record->process;

		if (pid && process->process.pid != pid)
			continue;
		task_close(model, *task, zones, flags);
		if (zones & ZONE_BIT(ZONE_HEAP))
			blocks_forget_frees(model, process);
	}
}

static void end_sampling(struct model *model, enum zone zone)
{
	model->bursts[zone].to_ns = MIN(model->bursts[zone].to_ns, model->now_ns);
	bursts_end(model, model->now_ns + 1);
	if (zone == ZONE_SYSCALL)
		model->syscalls_whole_ns = model->now_ns;
}

/* Ends what the holes that the entry of this time tells of make unknowable. */
static void follow_coverage(struct model *model, uint64_t time_ns)
{
	VEC_FOREACH(change, coverage_changes(model->coverage)) {
		const struct hole *hole = &change->hole;

		/* Damage lies before the entry, and began with the one before it. */
		if (hole->cause != HOLE_DAMAGE) {
			if (time_ns > model->to_ns)
				return;
			model->now_ns = MAX(model->now_ns, time_ns);
		}
		model->at_ns = model->now_ns;
		model->losses += hole->cause != HOLE_GAP && change->begins && (hole->zones & ZONE_BIT(ZONE_PROCESS));
		/* A syscall or a function is sampled whole, but a lock and its unlock are sampled apart. */
		if (hole->cause == HOLE_SAMPLING)
			interrupt(model, ZONE_BIT(ZONE_PTHREAD) | ZONE_BIT(ZONE_HEAP), 0, SPAN_CUT_BY_LOSS);
		else if (change->begins)
			interrupt(model, hole->zones, hole->pid,
				  hole->cause == HOLE_BURSTS ? SPAN_SAMPLED : SPAN_CUT_BY_LOSS);
		if (change->begins && (hole->cause == HOLE_BURSTS || hole->cause == HOLE_SHED) &&
		    (hole->zones & ZONE_BIT(ZONE_HEAP)))
			blocks_unwatch(model);
		if (change->ends && hole->cause == HOLE_BURSTS)
			end_sampling(model, __builtin_ctz(hole->zones));
	}
}

static const struct thread *add_process_entry(struct model *model, const struct entry *entry)
{
	switch (entry->type) {
	case EV_ZONE_STATE:
		sched_follow_state(model, entry);
		return NULL;
	case EV_DATA_LOSS:
	case EV_COVERAGE_GAP:
	case EV_SETTINGS:
		return NULL;
	case EV_RESOURCE:
	case EV_OTHER_END:
		resources_add(model, entry);
		return NULL;
	case EV_BURST:
		bursts_begin(model, entry);
		return NULL;
	case EV_MARK:
		if (entry->as.MARK.baseline)
			blocks_baseline(model);
		return NULL;
	default:
		return threads_add(model, entry);
	}
}

static void add_to_task(struct model *model, struct task *task, const struct entry *entry, enum zone zone)
{
	if (entry->time_ns < task->last_ns) {
		/* The thread's later entries have been paired without this one. */
		model->at_ns = model->now_ns;
		task_close(model, task, ZONE_BIT(zone), SPAN_CUT_BY_LOSS);
		if (zone != ZONE_HEAP)
			return;
	}
	task->last_ns = model->at_ns;
	if (model->wants & WANT_HOLDS)
		lock_lives_add(model, task->record->process, entry);
	switch (zone) {
	case ZONE_SCHED:
		if (entry->type == EV_WAIT_FOR)
			resources_explain(model, task, entry);
		else if (entry->type == EV_REPLY_WAIT)
			replies_add(model, task, entry);
		else
			sched_add(model, task, entry);
		break;
	case ZONE_LOCKWAIT:
		waits_see(model, task, entry);
		break;
	case ZONE_SYSCALL:
		if (task->interval.activity > ACTIVITY_RUNNING)
			sched_prove_running(model, task, entry->type == EV_SYSCALL_EXIT);
		syscall_add(model, task, entry);
		break;
	case ZONE_PTHREAD:
	case ZONE_HEAP:
		if (model->wants & WANT_CALLS)
			calls_add(model, task, entry);
		if (zone == ZONE_PTHREAD && (model->wants & WANT_HOLDS))
			holds_add(model, task, entry);
		if (zone == ZONE_HEAP && (model->wants & WANT_HEAP))
			blocks_add(model, task, entry);
		break;
	case ZONE_FUNCTION:
		if (model->wants & WANT_FUNCTIONS)
			functions_add(model, task, entry);
		break;
	case ZONE_USER:
		if (model->wants & WANT_USER_SPANS)
			user_spans_add(model, task, entry);
		break;
	default:
		break;
	}
}

static void notify_entry(struct model *model, const struct entry *entry, const struct thread *thread, enum zone zone)
{
	VEC_FOREACH(to, &model->subscriptions)
		if (to->observer->entry && ((to->observer->entry_zones ?: ALL_ZONES) & ZONE_BIT(zone)))
			to->observer->entry(to->context, entry, thread);
}

static void finish(struct model *model, uint64_t end_ns, uint32_t flags)
{
	if (model->finished)
		return;
	bursts_end(model, end_ns);
	model->finished = true;
	model->at_ns = model->now_ns = MAX(model->now_ns, end_ns);
	replies_finish(model, flags);
	NOTIFY(model, ending);
	threads_finish(model, flags);
}

void model_add(struct model *model, const struct entry *entry)
{
	if (model->open_bursts && !model->finished)
		bursts_end(model, MIN(entry->time_ns, model->to_ns));
	if (!model->finished)
		follow_coverage(model, entry->time_ns);
	if (entry->time_ns > model->to_ns)
		finish(model, model->to_ns, SPAN_UNFINISHED | SPAN_CLIPPED);
	if (model->finished) {
		NOTIFY(model, later_entry, entry);
		return;
	}
	enum zone zone = event_table[entry->type].zone;
	const struct thread *thread = NULL;

	model->now_ns = MAX(model->now_ns, entry->time_ns);
	if (zone == ZONE_PROCESS) {
		model->at_ns = model->now_ns;
		thread = add_process_entry(model, entry);
	} else if (zone == ZONE_COUNTERS) {
		thread = counters_add(model, entry);
	} else if (entry->tid) {
		model->at_ns = entry->time_ns;
		struct task *task =
			model->recent && model->recent->thread.tid == entry->tid ? model->recent->task : NULL;

		task = task ?: threads_task(model, entry);
		thread = &model->recent->thread;
		if (task)
			add_to_task(model, task, entry, zone);
	}
	if ((model->entry_zones & ZONE_BIT(zone)) && entry->time_ns >= model->from_ns)
		notify_entry(model, entry, thread, zone);
}

void model_finish(struct model *model, uint64_t end_ns)
{
	/* Nothing is known of the threads in a damaged end, not even that they lived. */
	VEC_FOREACH(change, coverage_changes(model->coverage))
		if (change->hole.cause == HOLE_DAMAGE && change->hole.from_ns >= model->now_ns)
			end_ns = MIN(end_ns, change->hole.from_ns);
	finish(model, MIN(end_ns, model->to_ns), SPAN_UNFINISHED | (end_ns > model->to_ns ? SPAN_CLIPPED : 0));
}

struct span model_window(const struct model *model)
{
	return (struct span){model->from_ns, model->to_ns};
}

uint64_t model_now(const struct model *model)
{
	return model->now_ns;
}

uint32_t model_weight(const struct model *model, enum zone zone)
{
	return coverage_weight(model->coverage, zone);
}

const struct thread *model_thread_at(const struct model *model, size_t index)
{
	return index < model->threads.count ? &model->threads.items[index]->thread : NULL;
}

const struct process *model_process_at(const struct model *model, size_t index)
{
	return index < model->processes.count ? &model->processes.items[index]->process : NULL;
}

const struct thread *model_thread(const struct model *model, uint32_t tid)
{
	const struct thread_record *record = threads_find(model, tid);

	return record && record->task ? &record->thread : NULL;
}

bool model_thread_exited(const struct model *model, const struct process *process, uint32_t tid)
{
	const struct thread_record *record = threads_find(model, tid);

	return record && record->thread.process == process && record->thread.exited;
}

static const struct task *task_of(const struct thread *thread)
{
	static const struct task ended;

	return ((const struct thread_record *)thread)->task ?: &ended;
}

const struct interval *model_open_interval(const struct thread *thread)
{
	return &task_of(thread)->interval;
}

const struct lock_wait *model_open_wait(const struct thread *thread)
{
	return task_of(thread)->waiting ? &task_of(thread)->wait : NULL;
}

uint32_t model_open_function(const struct thread *thread, uint32_t depth)
{
	const struct task *task = task_of(thread);

	return depth < task->functions.count ? task->functions.items[depth].location : 0;
}
