#include "cli/model/blockers.h"

/* A holder that exited as lately as this may have gone with its whole process. */
#define EXIT_GRACE_NS (100 * NS_PER_MS)
/* The threads are not all read at one instant, and a wake-up takes a moment. Over TCP, data that has been sent can also
 * wait for a delayed ACK or be sent again, which takes 200 ms. */
#define SETTLED_NS (20 * NS_PER_MS)
#define TCP_SETTLED_NS (250 * NS_PER_MS)

static const thread_list no_threads;

static const thread_list *threads_of(const struct blockers *blockers, const struct process *process)
{
	const thread_list *threads = process ? map_get(&blockers->threads_by_process, process->index) : NULL;

	return threads ?: &no_threads;
}

void blockers_thread_begin(struct blockers *blockers, const struct thread *thread)
{
	blockers->threads_by_process.value_size = sizeof(thread_list);
	thread_list *threads = map_put(&blockers->threads_by_process, thread->process->index, NULL);

	vec_push(threads, thread);
	blockers->thread_count++;
}

void blockers_thread_end(struct blockers *blockers, const struct thread *thread)
{
	thread_list *threads = map_get(&blockers->threads_by_process, thread->process->index);

	for (size_t at = threads ? threads->count : 0; at-- > 0;) {
		if (threads->items[at] != thread)
			continue;
		threads->items[at] = threads->items[--threads->count];
		blockers->thread_count--;
		break;
	}
	if (threads && threads->count == 0) {
		vec_free(threads);
		map_remove(&blockers->threads_by_process, thread->process->index);
	}
}

static uint32_t dead_owner_of(const struct blockers *blockers, const struct lock_wait *wait)
{
	const struct thread *holder = wait->holder;

	if (wait->kind == LOCK_JOIN || wait->object->waking)
		return 0;
	if (holder && holder->exited && wait->object->holder_tid == holder->tid &&
	    model_now(blockers->model) >= holder->end_ns + EXIT_GRACE_NS)
		return holder->tid;
	return wait->object->holder_tid ? 0 : wait->dead_owner;
}

static void find_holder(struct blockers *blockers, const struct lock_wait *wait, struct blocked_thread *blocked)
{
	uint32_t tid = wait->object->holder_tid;
	const struct thread *holder = tid ? model_thread(blockers->model, tid) : NULL;

	blocked->other = NULL;
	if (!lock_kind_contends(wait->kind) && wait->kind != LOCK_JOIN)
		return;
	blocked->dead_owner = dead_owner_of(blockers, wait);
	if (blocked->dead_owner)
		blocked->need = NEEDS_THE_DEAD;
	if (!tid && !blocked->dead_owner && wait->kind == LOCK_LIBC_INTERNAL) {
		enum libc_holder found =
			libc_holders_find(&blockers->libc, wait, threads_of(blockers, wait->thread->process), &holder);

		blocked->is_deduced = found != LIBC_HOLDER_UNKNOWN;
		if (found == LIBC_HOLDER_GONE)
			blocked->need = NEEDS_THE_DEAD;
	}
	blocked->other = wait_graph_party(blockers->graph, holder, tid);
	/* While a woken waiter has yet to run, the lock can change hands unseen. */
	if (holder && !wait->object->waking)
		blocked->need = NEEDS_THREAD;
}

/* Whether nothing but a process at the other end can end such a wait. */
static bool has_only_ends(const struct blocked_thread *blocked)
{
	const struct doing *doing = &blocked->doing;
	bool transfers = doing->action == ACTION_READ || doing->action == ACTION_WRITE;

	/* A poll can have a timeout and other descriptors, and a socket a timeout of its own. */
	if (!doing->resource || doing->flags & (WAIT_POLLED | WAIT_TIMED) || doing->cause.state != THREAD_SLEEPING)
		return false;
	if (blocked->wait_ns < (doing->resource->kind == RESOURCE_TCP ? TCP_SETTLED_NS : SETTLED_NS))
		return false;
	switch (doing->resource->kind) {
	case RESOURCE_PIPE:
		/* Anybody may open a FIFO later. A server that waits for that often keeps both ends open. */
		return transfers && resource_is_unnamed_pipe(doing->resource);
	case RESOURCE_UNIX:
	case RESOURCE_TCP:
		return transfers;
	case RESOURCE_FILE_LOCK:
	case RESOURCE_CHILD:
		return true;
	default:
		return false;
	}
}

static bool has_all_ends(const struct blocked_thread *blocked)
{
	const struct resource *resource = blocked->doing.resource;

	if (resource->kind == RESOURCE_CHILD && blocked->holder.pid)
		return true;
	/* Those that listen at its address need not be the ones that have the connection. */
	if (resource->traits & RESOURCE_BY_LISTENER)
		return false;
	return resource->ends.count > 0 && resource->ends.count == resource->end_count;
}

/* From 0 until NULL. */
static const struct other_end *end_at(const struct blocked_thread *blocked, size_t index)
{
	const struct resource *resource = blocked->doing.resource;

	if (resource->kind == RESOURCE_CHILD && blocked->holder.pid)
		return index == 0 ? &blocked->holder : NULL;
	return index < resource->ends.count ? &resource->ends.items[index] : NULL;
}

static const thread_list *threads_at(const struct blockers *blockers, const struct other_end *end)
{
	return threads_of(blockers, model_end_process(blockers->model, end));
}

static bool describe(struct blockers *blockers, const struct thread *thread, struct blocked_thread *blocked)
{
	const struct lock_wait *futex = model_open_wait(thread);
	const struct interval *interval = model_open_interval(thread);
	uint64_t now_ns = model_now(blockers->model);

	if (futex ? futex->woken : interval->activity != ACTIVITY_BLOCKED)
		return false;
	struct wait wait = wait_graph_present(blockers->graph, thread);

	*blocked = (struct blocked_thread){
		.doing = wait.doing,
		.object = futex ? futex->object : NULL,
		.wait_ns = now_ns - MIN(now_ns, wait.span.begin_ns),
		.longer = wait.span.flags & (SPAN_NO_BEGIN | SPAN_CLIPPED),
		.counts = wait.counts,
		.other = wait.other,
		.holder = interval->reason.holder,
	};
	if (futex)
		find_holder(blockers, futex, blocked);
	else if (has_only_ends(blocked) && has_all_ends(blocked))
		blocked->need = NEEDS_PROCESSES;
	return true;
}

bool blockers_may_be_stuck(struct blockers *blockers, const struct thread *thread)
{
	const struct thread *start = thread;

	for (size_t steps = 0; steps <= blockers->thread_count; steps++) {
		struct blocked_thread blocked;

		if (!describe(blockers, thread, &blocked) || blocked.need == NEEDS_UNKNOWN)
			return false;
		if (blocked.need == NEEDS_THE_DEAD)
			return true;
		if (blocked.need == NEEDS_THREAD) {
			thread = blocked.other->thread;
		} else {
			const thread_list *threads = threads_at(blockers, end_at(&blocked, 0));

			if (threads->count == 0)
				return false;
			thread = threads->items[0];
		}
		if (thread == start)
			break;
	}
	return true;
}

struct blocked_thread *snapshot_find(const struct snapshot *snapshot, const struct thread *thread)
{
	const size_t *at = thread ? map_get(&snapshot->by_thread, thread->index) : NULL;

	return at ? &snapshot->threads.items[*at] : NULL;
}

static bool is_stuck(const struct snapshot *snapshot, const struct thread *thread)
{
	const struct blocked_thread *blocked = snapshot_find(snapshot, thread);

	return blocked && blocked->stuck;
}

static bool can_be_freed(const struct blockers *blockers, const struct snapshot *snapshot,
			 const struct blocked_thread *blocked)
{
	const struct other_end *end;

	if (blocked->need == NEEDS_THREAD)
		return !is_stuck(snapshot, blocked->other->thread);
	for (size_t i = 0; blocked->need == NEEDS_PROCESSES && (end = end_at(blocked, i)); i++) {
		const thread_list *threads = threads_at(blockers, end);

		if (threads->count == 0)
			return true;
		VEC_FOREACH(thread, threads)
			if (!is_stuck(snapshot, *thread))
				return true;
	}
	return false;
}

/* Of all the threads that a stuck one waits for, the one to show: of another process, not itself, and not one that only
 * joins another. */
static const struct thread *most_telling(const struct blockers *blockers, const struct snapshot *snapshot,
					 const struct blocked_thread *blocked)
{
	const struct thread *own = blocked->doing.thread, *best = NULL;
	const struct other_end *end;
	unsigned best_rank = 0;

	for (size_t i = 0; (end = end_at(blocked, i)); i++) {
		VEC_FOREACH(thread, threads_at(blockers, end)) {
			bool joins = snapshot_find(snapshot, *thread)->doing.cause.kind == LOCK_JOIN;
			unsigned rank = 1 + 8 * ((*thread)->process != own->process) +
					4 * ((*thread)->tid == end->tid) + 2 * !joins + (*thread != own);

			if (rank > best_rank || (rank == best_rank && best && (*thread)->tid < best->tid)) {
				best = *thread;
				best_rank = rank;
			}
		}
	}
	return best;
}

static int by_tid(const void *a, const void *b)
{
	const struct blocked_thread *x = a, *y = b;

	return COMPARE(x->doing.thread->tid, y->doing.thread->tid);
}

struct snapshot blockers_snapshot(struct blockers *blockers)
{
	struct snapshot snapshot = {.by_thread = MAP_OF(size_t)};
	struct blocked_thread described;

	MAP_FOREACH(thread_list, threads, &blockers->threads_by_process)
		VEC_FOREACH(thread, threads)
			if (describe(blockers, *thread, &described))
				vec_push(&snapshot.threads, described);
	vec_sort(&snapshot.threads, by_tid);
	VEC_FOREACH(blocked, &snapshot.threads) {
		*(size_t *)map_put(&snapshot.by_thread, blocked->doing.thread->index, NULL) =
			blocked - snapshot.threads.items;
		blocked->stuck = blocked->need != NEEDS_UNKNOWN;
	}
	for (bool changed = true; changed;) {
		changed = false;
		VEC_FOREACH(blocked, &snapshot.threads) {
			if (blocked->stuck && can_be_freed(blockers, &snapshot, blocked)) {
				blocked->stuck = false;
				changed = true;
			}
		}
	}
	VEC_FOREACH(blocked, &snapshot.threads) {
		if (blocked->stuck && blocked->need == NEEDS_PROCESSES)
			blocked->other =
				wait_graph_party(blockers->graph, most_telling(blockers, &snapshot, blocked), 0);
		const struct thread *other = blocked->other ? blocked->other->thread : NULL;

		if (other && model_thread(blockers->model, other->tid) == other)
			blocked->other_doing = wait_graph_present(blockers->graph, other).doing;
	}
	return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
	vec_free(&snapshot->threads);
	map_free(&snapshot->by_thread);
}

void blockers_free(struct blockers *blockers)
{
	MAP_FOREACH(thread_list, threads, &blockers->threads_by_process)
		vec_free(threads);
	map_free(&blockers->threads_by_process);
	libc_holders_free(&blockers->libc);
}
