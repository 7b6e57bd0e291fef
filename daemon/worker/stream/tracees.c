#include "daemon/worker/stream/tracees.h"

#include <signal.h>

#include "daemon/worker/symbols/images.h"
#include "daemon/worker/symbols/perf_map.h"
#include "proto/events.h"

#define MAX_HANDLES (1 << 16)

void tracees_init(struct tracees *tracees, struct slicer *slicer, struct dictionary *dictionary, struct files *files)
{
	*tracees = (struct tracees){
		.slicer = slicer,
		.dictionary = dictionary,
		.files = files,
		.processes = MAP_OF(void *),
		.threads = MAP_OF(void *),
		.image_ids = MAP_OF(uint32_t),
	};
}

static void set_name(char name[16], const struct record *record)
{
	struct bytes text = record_string(record, 0);

	memset(name, 0, 16);
	memcpy(name, text.data, MIN(text.size, 15));
}

/* The arguments of PROGRAM_START are the first of SYNC_PROCESS's. */
static void emit_process(struct tracees *tracees, const struct traced_process *process, enum event_type type)
{
	slicer_emit(tracees->slicer, (struct entry){.type = type,
						    .tid = process->pid,
						    .as.SYNC_PROCESS = {.pid = process->pid,
									.parent = process->parent,
									.ns_pid = process->ns_pid,
									.start_time = process->start_time,
									.generation = process->generation,
									.peer_of = process->peer_of},
						    .arg_count = event_table[type].arg_count,
						    TEXT(process->name)});
}

/* The arguments of THREAD_START are the first of SYNC_THREAD's. */
static struct entry thread_entry(const struct traced_thread *thread, enum event_type type)
{
	return (struct entry){
		.type = type,
		.tid = thread->tid,
		.as.SYNC_THREAD = {.parent = thread->parent,
				   .pid = thread->process->pid,
				   .ns_tid = thread->ns_tid,
				   .start_time = thread->start_time,
				   .stack_size = thread->process->runs_go ? 0 : thread->stack_size,
				   .state = thread->state,
				   .syscall = thread->syscall},
		.arg_count = event_table[type].arg_count,
		TEXT(thread->name),
	};
}

void tracees_emit_thread(struct tracees *tracees, const struct traced_thread *thread)
{
	struct entry entry = thread_entry(thread, EV_SYNC_THREAD);

	entry.flags = thread->syscall >= 0 && thread->syscall_is_compat ? ENTRY_COMPAT : 0;
	entry.stack = thread->stack;
	slicer_emit(tracees->slicer, entry);
}

static void remove_thread(struct tracees *tracees, struct traced_thread *thread)
{
	slicer_emit(tracees->slicer, (struct entry){.type = EV_THREAD_EXIT, .tid = thread->tid});
	map_remove(&thread->process->threads, thread->ns_tid);
	map_remove(&tracees->threads, thread->tid);
	stall_watch_free(&thread->stalls);
	free(thread);
}

static void remove_threads(struct tracees *tracees, struct traced_process *process)
{
	VEC(struct traced_thread *) all = {};

	MAP_FOREACH(struct traced_thread *, thread, &process->threads)
		vec_push(&all, *thread);
	VEC_FOREACH(thread, &all)
		remove_thread(tracees, *thread);
	vec_free(&all);
}

static void clear_memory(struct tracees *tracees, struct traced_process *process)
{
	VEC_FOREACH(image, &process->images)
		mapped_file_release(image->file);
	vec_free(&process->images);
	map_free(&process->tids);
	map_free(&process->named);
	if (process->perf_map)
		closep(&process->perf_map_fd);
	perf_map_free(TAKE_PTR(process->perf_map));
	process->perf_map_ns = 0;
	runtime_close(&process->runtime);
	process->runs_go = false;
	process->space = ++tracees->last_space;
}

static void remove_process(struct tracees *tracees, struct traced_process *process)
{
	remove_threads(tracees, process);
	clear_memory(tracees, process);
	map_free(&process->threads);
	map_remove(&tracees->processes, process->pid);
	free(process);
}

static struct traced_process *add_process(struct tracees *tracees, const struct record *record, bool born)
{
	const union record_args *args = record_args(record);
	const struct traced_process *parent = tracees_process(tracees, args->thread.parent_pid);
	struct traced_process *process = xcalloc(1, sizeof(*process));

	*process = (struct traced_process){
		.pid = record->pid,
		.parent = args->thread.parent_pid,
		.ns_pid = args->thread.ns_pid,
		.peer_of = args->thread.peer_of,
		.start_time = args->thread.process_start_time,
		.space = ++tracees->last_space,
		.threads = MAP_OF(void *),
		.tids = MAP_OF(uint32_t),
		.named = MAP_OF(bool),
	};
	set_name(process->name, record);
	if (parent && args->thread.origin == ORIGIN_FORK) {
		VEC_FOREACH(image, &parent->images) {
			mapped_file_hold(image->file);
			vec_push(&process->images, *image);
		}
		process->space = parent->perf_map || parent->runtime.type ? process->space : parent->space;
		process->runtime = runtime_of_child(&parent->runtime, process->pid);
		process->sizes_crossed = parent->sizes_crossed;
	}
	*(struct traced_process **)map_put(&tracees->processes, process->pid, NULL) = process;
	emit_process(tracees, process, born ? EV_PROGRAM_START : EV_SYNC_PROCESS);
	return process;
}

static void note_handle(struct traced_process *process, uint64_t handle, uint32_t tid)
{
	if (process->tids.count >= MAX_HANDLES + process->threads.count) {
		map_free(&process->tids);
		MAP_FOREACH(struct traced_thread *, thread, &process->threads)
			*(uint32_t *)map_put(&process->tids, (*thread)->handle, NULL) = (*thread)->tid;
	}
	if (handle)
		*(uint32_t *)map_put(&process->tids, handle, NULL) = tid;
}

static void index_thread(struct tracees *tracees, struct traced_thread *thread)
{
	*(struct traced_thread **)map_put(&tracees->threads, thread->tid, NULL) = thread;
	*(struct traced_thread **)map_put(&thread->process->threads, thread->ns_tid, NULL) = thread;
}

void tracees_add_thread(struct tracees *tracees, const struct record *record)
{
	const union record_args *args = record_args(record);
	bool born = args->thread.origin != ORIGIN_FOUND && args->thread.origin != ORIGIN_JOINED;
	struct traced_process *process = tracees_process(tracees, record->pid);

	/* The id has a new bearer, and the end of the old one was lost. */
	if (process && process->start_time != args->thread.process_start_time)
		remove_process(tracees, TAKE_PTR(process));
	struct traced_thread *thread = tracees_thread(tracees, record->tid);

	if (thread && thread->process == process && (!born || thread->start_time == args->thread.start_time))
		return;
	if (thread)
		remove_thread(tracees, thread);
	process = process ?: add_process(tracees, record, born && record->tid == record->pid);
	thread = xcalloc(1, sizeof(*thread));
	*thread = (struct traced_thread){
		.tid = record->tid,
		.ns_tid = args->thread.ns_tid,
		.process = process,
		.parent = record->tid == record->pid ? -1 : (int64_t)args->thread.parent,
		.start_time = args->thread.start_time,
		.stack_size = args->thread.stack_size,
		.handle = args->thread.handle,
		.state = THREAD_STATE_UNKNOWN,
		.syscall = -1,
	};
	set_name(thread->name, record);
	if (thread->tid == process->pid)
		set_name(process->name, record);
	index_thread(tracees, thread);
	note_handle(process, thread->handle, thread->tid);
	/* A first thread gets its handle only after exec. */
	if (args->thread.origin == ORIGIN_CLONE)
		note_handle(process, args->thread.parent_handle, args->thread.parent);
	if (born)
		slicer_emit(tracees->slicer, thread_entry(thread, EV_THREAD_START));
	else
		tracees_emit_thread(tracees, thread);
}

void tracees_end_thread(struct tracees *tracees, const struct record *record)
{
	struct traced_thread *thread = tracees_thread(tracees, record->tid);
	struct traced_process *process = tracees_process(tracees, record->pid);
	uint64_t is_last = record_args(record)->exit.is_last, status = record_args(record)->exit.status;

	if (thread)
		remove_thread(tracees, thread);
	if (!process || !is_last)
		return;
	/* The others have begun to exit too, and their records are a moment behind. */
	remove_process(tracees, process);
	slicer_emit(tracees->slicer, (struct entry){ENTRY_OF(PROGRAM_EXIT, .pid = record->pid,
							     .exit_code = status >> 8 & 0xff, .signal = status & 0x7f),
						    .tid = record->pid});
}

void tracees_exec(struct tracees *tracees, const struct record *record)
{
	const union record_args *args = record_args(record);
	struct traced_thread *thread = tracees_thread(tracees, args->exec.old_tid);
	struct traced_process *process = tracees_process(tracees, record->pid);

	if (!thread || thread->process != process)
		return;
	map_remove(&tracees->threads, thread->tid);
	map_remove(&process->threads, thread->ns_tid);
	remove_threads(tracees, process);
	clear_memory(tracees, process);
	thread->tid = process->pid;
	thread->ns_tid = process->ns_pid;
	thread->start_time = process->start_time;
	thread->parent = -1;
	thread->stack_size = args->exec.stack_size;
	thread->handle = 0;
	thread->has_event_loop = false;
	stall_watch_free(&thread->stalls);
	thread->stalls = (struct stall_watch){};
	set_name(thread->name, record);
	set_name(process->name, record);
	index_thread(tracees, thread);
	process->generation++;
	slicer_emit(tracees->slicer,
		    (struct entry){ENTRY_OF(PROCESS_EXEC, .pid = process->pid, .old_tid = args->exec.old_tid,
					    .generation = process->generation),
				   .tid = process->pid, .data = {record_string(record, 0), record_string(record, 1)},
				   .data_count = 2});
}

void tracees_rename(struct tracees *tracees, const struct record *record)
{
	struct traced_thread *thread = tracees_thread(tracees, record->tid);

	bool only_if_new = record->args && record_args(record)->name.only_if_new;

	if (!thread ||
	    (only_if_new && strncmp(thread->name, (const char *)record_data(record).data, sizeof(thread->name)) == 0))
		return;
	set_name(thread->name, record);
	if (thread->tid == thread->process->pid)
		set_name(thread->process->name, record);
	slicer_emit(tracees->slicer, (struct entry){.type = EV_THREAD_NAME, .tid = thread->tid, TEXT(thread->name)});
}

void tracees_forget_thread(struct traced_thread *thread, uint32_t zones)
{
	if (zones & ZONE_BIT(ZONE_SCHED)) {
		thread->state = THREAD_STATE_UNKNOWN;
		thread->stack = 0;
		thread->off_cpu = (struct off_cpu){};
		thread->reason.key = 0;
	}
	if (zones & ZONE_BIT(ZONE_LOCKWAIT))
		thread->wait = (struct traced_wait){};
	if (zones & ZONE_BIT(ZONE_SYSCALL)) {
		thread->syscall = thread->off_cpu.blocked_ns ? thread->off_cpu.syscall : -1;
		thread->syscall_since_ns = 0;
	}
}

void tracees_forget_states(struct tracees *tracees, uint32_t zones)
{
	MAP_FOREACH(struct traced_thread *, thread, &tracees->threads)
		tracees_forget_thread(*thread, zones);
}

void tracees_forget_running(struct tracees *tracees)
{
	MAP_FOREACH(struct traced_thread *, thread, &tracees->threads)
		if ((*thread)->state == THREAD_RUNNING)
			(*thread)->state = THREAD_STATE_UNKNOWN;
}

void tracees_remove_vanished(struct tracees *tracees)
{
	VEC(struct traced_process *) vanished = {};

	MAP_FOREACH(struct traced_process *, process, &tracees->processes) {
		bool is_gone = kill((pid_t)(*process)->pid, 0) < 0 && errno == ESRCH;

		if (is_gone && (*process)->was_gone)
			vec_push(&vanished, *process);
		(*process)->was_gone = is_gone;
	}
	VEC_FOREACH(process, &vanished)
		remove_process(tracees, *process);
	vec_free(&vanished);
}

void tracees_resync(struct tracees *tracees)
{
	MAP_FOREACH(struct traced_process *, each, &tracees->processes) {
		struct traced_process *process = *each;

		map_free(&process->named);
		emit_process(tracees, process, EV_SYNC_PROCESS);
		MAP_FOREACH(struct traced_thread *, thread, &process->threads)
			tracees_emit_thread(tracees, *thread);
		images_resync(tracees, process);
	}
}

void tracees_free(struct tracees *tracees)
{
	for (struct traced_process **process; (process = map_next(&tracees->processes, NULL));)
		remove_process(tracees, *process);
	map_free(&tracees->processes);
	map_free(&tracees->threads);
	map_free(&tracees->image_ids);
}
