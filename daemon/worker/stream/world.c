#include "daemon/worker/stream/world.h"

#include "daemon/worker/symbols/images.h"
#include "daemon/worker/symbols/perf_map.h"

#define MAX_HANDLES (1 << 16)

void world_init(struct world *world, struct output *output, struct dictionary *dictionary, struct files *files)
{
	*world = (struct world){output, dictionary, files, MAP_OF(void *), MAP_OF(void *), MAP_OF(uint32_t)};
}

static void set_name(char name[16], const struct record *record)
{
	struct bytes text = record_string(record, 0);

	memset(name, 0, 16);
	memcpy(name, text.data, MIN(text.size, 15));
}

static void emit_process(struct world *world, const struct world_process *process, enum event_type type)
{
	output_emit(world->output, (struct entry){.type = type,
						  .tid = process->pid,
						  ARGS(process->pid, process->parent, process->ns_pid,
						       process->start_time, process->generation),
						  TEXT(process->name)});
}

static struct entry thread_entry(const struct world_thread *thread, enum event_type type)
{
	return (struct entry){
		.type = type,
		.tid = thread->tid,
		ARGS(thread->parent, thread->process->pid, thread->ns_tid, thread->start_time,
		     thread->process->runs_go ? 0 : thread->stack_size),
		TEXT(thread->name),
	};
}

void world_emit_thread(struct world *world, const struct world_thread *thread)
{
	struct entry entry = thread_entry(thread, EV_SYNC_THREAD);

	entry.arg[entry.arg_count++] = thread->state;
	entry.arg[entry.arg_count++] = thread->syscall;
	entry.flags = thread->syscall >= 0 && thread->syscall_is_compat ? ENTRY_COMPAT : 0;
	entry.stack = thread->stack;
	output_emit(world->output, entry);
}

static void remove_thread(struct world *world, struct world_thread *thread)
{
	output_emit(world->output, (struct entry){.type = EV_THREAD_EXIT, .tid = thread->tid});
	map_remove(&thread->process->threads, thread->ns_tid);
	map_remove(&world->threads, thread->tid);
	free(thread);
}

static void remove_threads(struct world *world, struct world_process *process)
{
	VEC(struct world_thread *) all = {};

	MAP_FOREACH(struct world_thread *, thread, &process->threads)
		vec_push(&all, *thread);
	VEC_FOREACH(thread, &all)
		remove_thread(world, *thread);
	vec_free(&all);
}

static void clear_memory(struct world *world, struct world_process *process)
{
	vec_free(&process->images);
	map_free(&process->tids);
	map_free(&process->named);
	if (process->perf_map)
		closep(&process->perf_map_fd);
	perf_map_free(TAKE_PTR(process->perf_map));
	process->perf_map_ns = 0;
	process->runs_go = false;
	process->space = ++world->last_space;
}

static void remove_process(struct world *world, struct world_process *process)
{
	remove_threads(world, process);
	clear_memory(world, process);
	map_free(&process->threads);
	map_remove(&world->processes, process->pid);
	free(process);
}

static struct world_process *add_process(struct world *world, const struct record *record, bool born)
{
	const union record_args *args = record_args(record);
	const struct world_process *parent = world_process(world, args->thread.parent_pid);
	struct world_process *process = xcalloc(1, sizeof(*process));

	*process = (struct world_process){
		.pid = record->pid,
		.parent = args->thread.parent_pid,
		.ns_pid = args->thread.ns_pid,
		.start_time = args->thread.process_start_time,
		.space = ++world->last_space,
		.threads = MAP_OF(void *),
		.tids = MAP_OF(uint32_t),
		.named = MAP_OF(bool),
	};
	set_name(process->name, record);
	if (parent && args->thread.origin == ORIGIN_FORK) {
		VEC_FOREACH(image, &parent->images)
			vec_push(&process->images, *image);
		process->space = parent->perf_map ? process->space : parent->space;
	}
	*(struct world_process **)map_put(&world->processes, process->pid, NULL) = process;
	emit_process(world, process, born ? EV_PROGRAM_START : EV_SYNC_PROCESS);
	return process;
}

static void note_handle(struct world_process *process, uint64_t handle, uint32_t tid)
{
	if (process->tids.count >= MAX_HANDLES + process->threads.count) {
		map_free(&process->tids);
		MAP_FOREACH(struct world_thread *, thread, &process->threads)
			*(uint32_t *)map_put(&process->tids, (*thread)->handle, NULL) = (*thread)->tid;
	}
	if (handle)
		*(uint32_t *)map_put(&process->tids, handle, NULL) = tid;
}

static void index_thread(struct world *world, struct world_thread *thread)
{
	*(struct world_thread **)map_put(&world->threads, thread->tid, NULL) = thread;
	*(struct world_thread **)map_put(&thread->process->threads, thread->ns_tid, NULL) = thread;
}

void world_add_thread(struct world *world, const struct record *record)
{
	const union record_args *args = record_args(record);
	bool born = args->thread.origin != ORIGIN_FOUND && args->thread.origin != ORIGIN_JOINED;
	struct world_process *process = world_process(world, record->pid);

	/* The id has a new bearer, and the end of the old one was lost. */
	if (process && process->start_time != args->thread.process_start_time)
		remove_process(world, TAKE_PTR(process));
	struct world_thread *thread = world_thread(world, record->tid);

	if (thread && thread->process == process && (!born || thread->start_time == args->thread.start_time))
		return;
	if (thread)
		remove_thread(world, thread);
	process = process ?: add_process(world, record, born && record->tid == record->pid);
	thread = xcalloc(1, sizeof(*thread));
	*thread = (struct world_thread){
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
	index_thread(world, thread);
	note_handle(process, thread->handle, thread->tid);
	/* A first thread gets its handle only after exec. */
	if (args->thread.origin == ORIGIN_CLONE)
		note_handle(process, args->thread.parent_handle, args->thread.parent);
	if (born)
		output_emit(world->output, thread_entry(thread, EV_THREAD_START));
	else
		world_emit_thread(world, thread);
}

void world_end_thread(struct world *world, const struct record *record)
{
	struct world_thread *thread = world_thread(world, record->tid);
	struct world_process *process = world_process(world, record->pid);
	uint64_t is_last = record_args(record)->exit.is_last, status = record_args(record)->exit.status;

	if (thread)
		remove_thread(world, thread);
	if (!process || !is_last)
		return;
	/* The others have begun to exit too, and their records are a moment behind. */
	remove_process(world, process);
	output_emit(world->output, (struct entry){.type = EV_PROGRAM_EXIT,
						  .tid = record->pid,
						  ARGS(record->pid, status >> 8 & 0xff, status & 0x7f)});
}

void world_exec(struct world *world, const struct record *record)
{
	const union record_args *args = record_args(record);
	struct world_thread *thread = world_thread(world, args->exec.old_tid);
	struct world_process *process = world_process(world, record->pid);

	if (!thread || thread->process != process)
		return;
	map_remove(&world->threads, thread->tid);
	map_remove(&process->threads, thread->ns_tid);
	remove_threads(world, process);
	clear_memory(world, process);
	thread->tid = process->pid;
	thread->ns_tid = process->ns_pid;
	thread->start_time = process->start_time;
	thread->parent = -1;
	thread->stack_size = args->exec.stack_size;
	thread->handle = 0;
	set_name(thread->name, record);
	set_name(process->name, record);
	index_thread(world, thread);
	process->generation++;
	output_emit(world->output, (struct entry){.type = EV_PROCESS_EXEC,
						  .tid = process->pid,
						  ARGS(process->pid, args->exec.old_tid, process->generation),
						  .data = {record_string(record, 0), record_string(record, 1)},
						  .data_count = 2});
}

void world_rename(struct world *world, const struct record *record)
{
	struct world_thread *thread = world_thread(world, record->tid);

	bool only_if_news = record->args && record_args(record)->name.only_if_new;

	if (!thread ||
	    (only_if_news && strncmp(thread->name, (const char *)record_data(record).data, sizeof(thread->name)) == 0))
		return;
	set_name(thread->name, record);
	if (thread->tid == thread->process->pid)
		set_name(thread->process->name, record);
	output_emit(world->output, (struct entry){.type = EV_THREAD_NAME, .tid = thread->tid, TEXT(thread->name)});
}

void world_forget_thread(struct world_thread *thread, uint32_t zones)
{
	if (zones & ZONE_BIT(ZONE_SCHED)) {
		thread->state = THREAD_STATE_UNKNOWN;
		thread->stack = 0;
	}
	if (zones & ZONE_BIT(ZONE_LOCKWAIT))
		thread->wait = (struct world_wait){};
	if (zones & ZONE_BIT(ZONE_SYSCALL)) {
		thread->syscall = -1;
		thread->syscall_since_ns = 0;
	}
}

void world_forget_states(struct world *world, uint32_t zones)
{
	MAP_FOREACH(struct world_thread *, thread, &world->threads)
		world_forget_thread(*thread, zones);
}

void world_resync(struct world *world)
{
	MAP_FOREACH(struct world_process *, each, &world->processes) {
		struct world_process *process = *each;

		map_free(&process->named);
		emit_process(world, process, EV_SYNC_PROCESS);
		MAP_FOREACH(struct world_thread *, thread, &process->threads)
			world_emit_thread(world, *thread);
		images_resync(world, process);
	}
}

void world_free(struct world *world)
{
	for (struct world_process **process; (process = map_next(&world->processes, NULL));)
		remove_process(world, *process);
	map_free(&world->processes);
	map_free(&world->threads);
	map_free(&world->image_ids);
}
