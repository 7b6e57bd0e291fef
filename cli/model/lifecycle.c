/* The lives of threads and processes: starts, resyncs, execs and exits, and ids that are used again. */
#include "cli/model/internal.h"

static void copy_name(char name[NAME_BYTES], const struct entry *entry)
{
	if (entry->data_count == 0 || entry->data[0].size == 0)
		return;
	size_t size = MIN(entry->data[0].size, NAME_BYTES - 1);

	memcpy(name, entry->data[0].data, size);
	name[size] = '\0';
}

struct thread_record *threads_find(const struct model *model, uint32_t tid)
{
	struct thread_record **record = map_get(&model->threads_by_tid, tid);

	return record ? *record : NULL;
}

struct process_record *processes_find(const struct model *model, uint32_t pid)
{
	struct process_record **record = map_get(&model->processes_by_pid, pid);

	return record ? *record : NULL;
}

static void task_free(struct task *task)
{
	vec_free(&task->syscall_strings);
	vec_free(&task->calls);
	vec_free(&task->functions);
	VEC_FOREACH(span, &task->user_spans)
		free((char *)span->name);
	vec_free(&task->user_spans);
	vec_free(&task->holds);
	vec_free(&task->hold_depths);
	free(task);
}

static void retire_record(struct model *model, struct thread_record *record, bool exited)
{
	record->thread.end_ns = model->at_ns;
	record->thread.exited = exited;
	record->losses = model->losses;
	record->task = NULL;
	record->process->live_threads--;
	NOTIFY(model, thread_end, &record->thread);
}

static void end_task(struct model *model, struct task *task, uint32_t flags, bool exited)
{
	struct task *last = model->live.items[--model->live.count];

	task_close(model, task, ALL_ZONES, flags);
	retire_record(model, task->record, exited);
	last->live_index = task->live_index;
	model->live.items[last->live_index] = last;
	task_free(task);
}

static void end_tasks_of(struct model *model, struct process_record *process, const struct task *spared)
{
	for (size_t i = model->live.count; i-- > 0 && process->live_threads > (spared ? 1 : 0);) {
		struct task *task = model->live.items[i];

		if (task->record->process == process && task != spared)
			end_task(model, task, SPAN_UNFINISHED, true);
	}
}

static void end_address_space(struct model *model, struct process_record *process, enum block_fate fate)
{
	blocks_end_all(model, process, fate);
	objects_forget(process);
}

static void end_process(struct model *model, struct process_record *process)
{
	if (!process || process->process.exited)
		return;
	end_tasks_of(model, process, NULL);
	end_address_space(model, process, BLOCK_LEFT);
	process->process.exited = true;
}

static struct process_record *new_process(struct model *model, uint32_t pid)
{
	struct process_record *process = xcalloc(1, sizeof(*process));

	end_process(model, processes_find(model, pid));
	*process = (struct process_record){
		.process = {.index = model->processes.count, .pid = pid, .start_ns = model->at_ns},
		.losses = model->losses,
		.images = MAP_OF(struct mapped_image),
	};
	blocks_forget_frees(model, process);
	vec_push(&model->processes, process);
	*(struct process_record **)map_put(&model->processes_by_pid, pid, NULL) = process;
	return process;
}

static struct process_record *get_process(struct model *model, uint32_t pid)
{
	struct process_record *process = processes_find(model, pid);

	return process && !process->process.exited ? process : new_process(model, pid);
}

/* Gives the task a record under this id. */
static struct thread_record *new_record(struct model *model, struct task *task, uint32_t tid,
					struct process_record *process)
{
	struct thread_record *record = xcalloc(1, sizeof(*record));

	*record = (struct thread_record){
		.thread = {.index = model->threads.count,
			   .tid = tid,
			   .process = &process->process,
			   .start_ns = model->at_ns},
		.process = process,
		.task = task,
		.losses = model->losses,
	};
	memcpy(record->thread.name, process->process.name, NAME_BYTES);
	process->live_threads++;
	task->record = record;
	task->last_ns = model->at_ns;
	vec_push(&model->threads, record);
	*(struct thread_record **)map_put(&model->threads_by_tid, tid, NULL) = record;
	model->recent = record;
	return record;
}

/* The caller announces it, once it has its name. */
static struct thread_record *new_thread(struct model *model, uint32_t tid, uint32_t pid)
{
	struct thread_record *old = threads_find(model, tid);
	struct task *task = xcalloc(1, sizeof(*task));

	if (old && old->task)
		end_task(model, old->task, SPAN_CUT_BY_LOSS, true);
	new_record(model, task, tid, get_process(model, pid));
	task->live_index = model->live.count;
	vec_push(&model->live, task);
	sched_begin(model, task);
	return task->record;
}

struct task *threads_task(struct model *model, const struct entry *entry)
{
	struct thread_record *record = threads_find(model, entry->tid);

	/* A thread still runs for a moment after its exit. Only a loss can have hidden the start of another. */
	if (!record ||
	    (!record->task && record->losses != model->losses && model->at_ns > record->thread.end_ns + NS_PER_SEC)) {
		record = new_thread(model, entry->tid, entry->pid);
		NOTIFY(model, thread_begin, &record->thread);
	}
	model->recent = record;
	return record->task;
}

/* Whether a resync speaks of a newer bearer of an id, whose start was lost. */
static bool is_successor(const struct model *model, uint64_t losses, uint64_t known_start, uint64_t start)
{
	return losses != model->losses && known_start && start && known_start != start;
}

static void add_process(struct model *model, const struct entry *entry)
{
	struct process_record *process = processes_find(model, entry->as.PROGRAM_START.pid);
	const struct process_record *parent = processes_find(model, entry->as.PROGRAM_START.parent);

	if (!process || process->process.exited || entry->type == EV_PROGRAM_START ||
	    is_successor(model, process->losses, process->start_time, entry->as.PROGRAM_START.start_time))
		process = new_process(model, entry->as.PROGRAM_START.pid);
	else if (process->losses != model->losses && process->process.generation != entry->as.PROGRAM_START.generation)
		end_address_space(model, process, BLOCK_EXECED);
	if (parent && parent != process && entry->type == EV_PROGRAM_START)
		objects_inherit(process, parent);
	if (entry->type == EV_SYNC_PROCESS)
		process->process.peer_of = entry->as.SYNC_PROCESS.peer_of;
	else
		counters_process_born(model, &process->process);
	process->process.parent_pid = entry->as.PROGRAM_START.parent;
	process->start_time = entry->as.PROGRAM_START.start_time;
	process->process.generation = entry->as.PROGRAM_START.generation;
	copy_name(process->process.name, entry);
}

static const struct thread *add_thread(struct model *model, const struct entry *entry)
{
	struct thread_record *record = threads_find(model, entry->tid);
	bool is_new = !record || !record->task || entry->type == EV_THREAD_START ||
		      is_successor(model, record->losses, record->start_time, entry->as.THREAD_START.start_time);

	if (is_new)
		record = new_thread(model, entry->tid, entry->as.THREAD_START.pid ?: entry->pid);
	record->start_time = entry->as.THREAD_START.start_time;
	record->thread.stack_size = entry->as.THREAD_START.stack_size ?: record->thread.stack_size;
	copy_name(record->thread.name, entry);
	if (entry->type == EV_THREAD_START)
		counters_thread_born(model, &record->thread);
	if (is_new)
		NOTIFY(model, thread_begin, &record->thread);
	if (entry->type == EV_THREAD_START)
		sched_born(model, record->task);
	else
		sched_resync(model, record->task, entry);
	return &record->thread;
}

/* A thread that calls exec goes on under the leader's id, still in its syscall. */
static void take_over_leader(struct model *model, struct task *task, uint32_t pid)
{
	struct thread_record *old = task->record, *other = threads_find(model, pid);

	if (other && other->task)
		end_task(model, other->task, SPAN_CUT_BY_LOSS, true);
	sched_close(model, task, 0);
	retire_record(model, old, true);
	new_record(model, task, pid, old->process);
	task->syscall.thread = &task->record->thread;
	sched_begin(model, task);
	NOTIFY(model, thread_begin, &task->record->thread);
	sched_born(model, task);
}

static void add_exec(struct model *model, const struct entry *entry)
{
	uint32_t pid = entry->as.PROCESS_EXEC.pid, old_tid = entry->as.PROCESS_EXEC.old_tid ?: pid;
	struct process_record *process = get_process(model, pid);
	struct thread_record *caller = threads_find(model, old_tid);
	struct task *task = caller && caller->process == process ? caller->task : NULL;

	end_tasks_of(model, process, task);
	process->process.generation = entry->as.PROCESS_EXEC.generation;
	copy_name(process->process.name, entry);
	if (task) {
		task_close(model, task, ALL_ZONES & ~(ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_SCHED)), SPAN_UNFINISHED);
		if (old_tid != pid)
			take_over_leader(model, task, pid);
		copy_name(task->record->thread.name, entry);
		task->record->thread.stack_used = 0;
	} else {
		struct thread_record *leader = new_thread(model, pid, pid);

		NOTIFY(model, thread_begin, &leader->thread);
	}
	end_address_space(model, process, BLOCK_EXECED);
}

static const struct thread *add_thread_event(struct model *model, const struct entry *entry)
{
	struct task *task = threads_task(model, entry);
	struct thread *thread = &model->recent->thread;

	if (task && entry->type == EV_THREAD_EXIT)
		end_task(model, task, SPAN_UNFINISHED, true);
	else if (task && entry->type == EV_SHARED_FUTEX)
		objects_share(model, task, entry);
	else if (entry->type == EV_THREAD_NAME)
		copy_name(thread->name, entry);
	return thread;
}

const struct thread *threads_add(struct model *model, const struct entry *entry)
{
	switch (entry->type) {
	case EV_PROGRAM_START:
	case EV_SYNC_PROCESS:
		add_process(model, entry);
		return NULL;
	case EV_PROGRAM_EXIT:
		end_process(model, processes_find(model, entry->as.PROGRAM_EXIT.pid));
		return NULL;
	case EV_PROCESS_EXEC:
		add_exec(model, entry);
		return NULL;
	case EV_IMAGE_LOAD:
	case EV_IMAGE_UNLOAD:
	case EV_SYNC_IMAGE:
	case EV_OBJECT_NAME: {
		struct process_record *process = processes_find(model, entry->pid ?: entry->tid);

		if (process && !process->process.exited)
			objects_add(model, process, entry);
		return NULL;
	}
	case EV_THREAD_START:
	case EV_SYNC_THREAD:
		return add_thread(model, entry);
	default:
		return entry->tid ? add_thread_event(model, entry) : NULL;
	}
}

void threads_finish(struct model *model, uint32_t flags)
{
	/* Waits first, so that their observers still see every other thread as it was. */
	VEC_FOREACH(task, &model->live)
		waits_close(model, *task, flags);
	while (model->live.count > 0)
		end_task(model, model->live.items[model->live.count - 1], flags, false);
	VEC_FOREACH(process, &model->processes)
		blocks_end_all(model, *process, BLOCK_LIVE);
}

void threads_free(struct model *model)
{
	VEC_FOREACH(task, &model->live)
		task_free(*task);
	VEC_FOREACH(thread, &model->threads)
		free(*thread);
	VEC_FOREACH(process, &model->processes) {
		objects_forget(*process);
		block_table_free(&(*process)->blocks);
		free(*process);
	}
	vec_free(&model->live);
	vec_free(&model->threads);
	vec_free(&model->processes);
	map_free(&model->threads_by_tid);
	map_free(&model->processes_by_pid);
}
