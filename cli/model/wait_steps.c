/* Turns an interval or a lock wait into a step: what kind of wait it is, whether it counts, and who is at its other
 * end. */
#include "cli/model/known_frames.h"
#include "cli/model/wait_graph_internal.h"

static const struct party *party_of(struct wait_graph *graph, const struct thread *thread, uint32_t pid, uint32_t tid,
				    const char name[16])
{
	if (!thread && !pid && !tid)
		return NULL;
	struct party **party = thread ? map_put(&graph->parties_by_thread, thread->index, NULL)
				      : map_put(&graph->parties_by_id, (uint64_t)pid << 32 | tid, NULL);

	if (!*party) {
		*party = xcalloc(1, sizeof(**party));
		(*party)->thread = thread;
		(*party)->pid = thread ? thread->process->pid : pid;
		(*party)->tid = thread ? thread->tid : tid;
	}
	if (name && name[0])
		memcpy((*party)->name, name, sizeof((*party)->name) - 1);
	return *party;
}

const struct party *wait_graph_party(struct wait_graph *graph, const struct thread *thread, uint32_t tid)
{
	return party_of(graph, thread, 0, tid, NULL);
}

/* Which thread of a process is meant is known only if the kernel says so, or if it has had no other. */
static const struct party *party_of_end(struct wait_graph *graph, const struct other_end *end)
{
	if (!end)
		return NULL;
	const struct thread *thread = end->tid ? model_thread(graph->model, end->tid) : NULL;
	const struct process *process = model_end_process(graph->model, end);
	const struct process_threads *threads = process ? map_get(&graph->threads_by_process, process->index) : NULL;

	if (!thread && threads && threads->count == 1)
		thread = threads->first;
	return party_of(graph, thread, end->pid, end->tid, end->name);
}

const struct party *wait_graph_end_of(struct wait_graph *graph, const struct doing *doing)
{
	return party_of_end(graph,
			    wait_other_end(&(struct wait_reason){.resource = doing->resource}, doing->thread->process));
}

void step_lead_to(struct wait_graph *graph, struct step *step, const struct party *other)
{
	step->other = other;
	step->next = other && other->thread ? history_of_thread(graph, other->thread) : NULL;
}

uint64_t semaphore_key(const struct doing *doing)
{
	if (doing->known)
		return 0;
	if (doing->cause.object && doing->cause.kind == LOCK_SEMAPHORE)
		return 2 * (uint64_t)doing->cause.object->index + 1;
	if (doing->resource && doing->resource->kind == RESOURCE_SYSV_SEMAPHORE)
		return 2 * (uint64_t)doing->resource->index + 2;
	return 0;
}

/* A semaphore that hands out work is posted by some threads and taken by others. One that is posted by a thread that
 * has waited for it is a lock. */
static void judge_semaphore(struct wait_graph *graph, struct doing *doing, const struct party *poster)
{
	uint64_t key = semaphore_key(doing);

	if (!key)
		return;
	if (poster && poster->thread && poster->thread != doing->thread &&
	    map_get(&graph->semaphore_waiters, key << 32 | poster->thread->index))
		map_put(&graph->semaphore_locks, key, NULL);
	if (map_get(&graph->semaphore_locks, key))
		doing->class = WAIT_LOCK;
	else
		map_put(&graph->semaphore_waiters, key << 32 | doing->thread->index, NULL);
}

/* Reading the output of a command that the process has just started is waiting for a reply. */
static bool reads_new_child(const struct step *step)
{
	const struct resource *resource = step->doing.resource;
	const struct thread *writer = step->other ? step->other->thread : NULL;

	if (step->doing.class != WAIT_IDLE || !resource || resource->kind != RESOURCE_PIPE || !writer)
		return false;
	return !(step->doing.flags & WAIT_AMONG_OTHERS) &&
	       writer->process->parent_pid == step->doing.thread->process->pid &&
	       writer->process->start_ns > step->doing.thread->start_ns + NS_PER_MS;
}

static bool counts(const struct history *history, const struct doing *doing, uint32_t span_flags)
{
	if (doing->class == WAIT_SLEEP)
		return history->serving;
	if (doing->class == WAIT_CHILD && doing->cause.kind != LOCK_JOIN)
		return history->serving || !(span_flags & (SPAN_NO_BEGIN | SPAN_UNFINISHED));
	return wait_class_counts(doing->class);
}

struct step step_of_futex(struct wait_graph *graph, const struct lock_wait *wait)
{
	struct step step = {
		.begin_ns = wait->span.begin_ns,
		.end_ns = wait->woken ? MAX(wait->woken_ns, wait->span.begin_ns) : wait->span.end_ns,
		.doing = classify_lock_wait(&graph->classifier, wait),
		.wake_stack = wait->release_stack,
		.weight = MAX(wait->weight, 1),
	};

	if (wait->woken)
		step_lead_to(graph, &step, wait_graph_party(graph, wait->releaser, wait->releaser_tid));
	else
		step_lead_to(graph, &step, wait_graph_party(graph, wait->holder, wait->holder_tid));
	judge_semaphore(graph, &step.doing, step.other);
	if (step.doing.class == WAIT_LOCK && step.doing.cause.object)
		step.next = history_of_lock(graph, wait->object);
	step.counts = counts(history_of_thread(graph, wait->thread), &step.doing, wait->span.flags);
	return step;
}

static const struct party *other_end_of(struct wait_graph *graph, const struct interval *interval,
					const struct doing *doing)
{
	const struct wake *wake = &interval->wake;

	if (interval->activity == ACTIVITY_RUNNABLE)
		return doing->class == WAIT_NO_CPU ? party_of_end(graph, &interval->reason.holder) : NULL;
	if (doing->class == WAIT_SLEEP || doing->class == WAIT_STOPPED)
		return NULL;
	if (wake->thread && wake->thread != interval->thread)
		return wait_graph_party(graph, wake->thread, 0);
	/* The kernel's workers only bring the news from the device. */
	if (doing->class == WAIT_DISK || doing->class == WAIT_PAGING)
		return NULL;
	if (wake->tid && !wake->thread)
		return party_of(graph, NULL, wake->pid, wake->tid, wake->name);
	if (wake->seen && wake->context == WAKE_TIMER && !wait_class_counts(doing->class))
		return NULL;
	return party_of_end(graph, wait_other_end(&interval->reason, interval->thread->process));
}

struct step step_of_interval(struct wait_graph *graph, const struct interval *interval)
{
	struct step step = {
		.begin_ns = interval->span.begin_ns,
		.end_ns = interval->span.end_ns,
		.doing = classify_interval(&graph->classifier, interval),
		.weight = 1,
	};

	if (step.doing.class == WAIT_NONE)
		return step;
	step.weight = MAX(interval->weight, 1);
	step_lead_to(graph, &step, other_end_of(graph, interval, &step.doing));
	/* A thread that takes the CPU is not waited for, nor is a peer whose reply only Nagle's algorithm holds back.
	 */
	if (interval->activity == ACTIVITY_RUNNABLE || doing_is_nagle(&step.doing))
		step.next = NULL;
	if (step.next && interval->wake.thread == step.other->thread)
		step.wake_stack = interval->wake.stack;
	judge_semaphore(graph, &step.doing, step.other);
	if (reads_new_child(&step))
		step.doing.class = WAIT_PEER;
	step.counts = counts(history_of_thread(graph, interval->thread), &step.doing, interval->span.flags);
	return step;
}

struct step step_at_present(struct wait_graph *graph, const struct thread *thread)
{
	const struct lock_wait *futex = model_open_wait(thread);
	struct interval interval = *model_open_interval(thread);

	if (futex && !futex->woken)
		return step_of_futex(graph, futex);
	interval.thread = thread;
	interval.span.flags |= SPAN_UNFINISHED;
	if (interval.activity == ACTIVITY_UNKNOWN)
		interval.syscall = NO_SYSCALL;
	return step_of_interval(graph, &interval);
}

struct wait step_as_wait(const struct step *step, uint32_t flags, const struct lock_wait *futex)
{
	return (struct wait){
		.span = {.begin_ns = step->begin_ns, .end_ns = step->end_ns, .flags = flags},
		.doing = step->doing,
		.other = step->other,
		.wake_stack = step->wake_stack,
		.weight = step->weight,
		.counts = step->counts,
		.lock_wait = futex,
	};
}

struct wait wait_graph_present(struct wait_graph *graph, const struct thread *thread)
{
	const struct lock_wait *futex = model_open_wait(thread);
	struct step step = step_at_present(graph, thread);

	if (futex && !futex->woken)
		return step_as_wait(&step, futex->span.flags, futex);
	return step_as_wait(&step, model_open_interval(thread)->span.flags, NULL);
}

bool step_may_be_explained(const struct step *step)
{
	const struct doing *doing = &step->doing;

	if (doing->class == WAIT_CHILD)
		return doing->cause.kind != LOCK_JOIN;
	if (doing->class == WAIT_IDLE && doing->resource && doing->resource->kind == RESOURCE_PIPE)
		return !doing->resource->looked_up || step->next;
	return wait_class_counts(doing->class) || semaphore_key(doing);
}
