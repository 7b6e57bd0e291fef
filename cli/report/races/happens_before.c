#include "cli/report/races/happens_before.h"

#include "proto/events.h"

#define NO_SLOT UINT32_MAX

struct runner {
	vector_clock clock;
	uint32_t slot;
	uint32_t holes;   /* those of the ordering that it has made up for */
	uint32_t awaited; /* the AFTER type of the call that it is in, or 0 */
	uint64_t round;   /* of the barrier that it waits at */
};

struct sync_object {
	vector_clock released;
	vector_clock second;    /* what an rwlock's readers released; what a barrier had when it last opened */
	uint64_t inside;        /* readers, or arrivals in this round */
	uint64_t round, quorum; /* a barrier's; quorum is 0 if its rounds cannot be told apart */
};

struct ordering ordering_new(void)
{
	return (struct ordering){.threads = MAP_OF(struct runner *), .objects = MAP_OF(struct sync_object), .holes = 1};
}

static void runner_free(struct runner *runner)
{
	vec_free(&runner->clock);
	free(runner);
}

static void object_free(struct sync_object *object)
{
	vec_free(&object->released);
	vec_free(&object->second);
}

void ordering_free(struct ordering *ordering)
{
	MAP_FOREACH(struct runner *, runner, &ordering->threads)
		runner_free(*runner);
	MAP_FOREACH(struct sync_object, object, &ordering->objects)
		object_free(object);
	map_free(&ordering->threads);
	map_free(&ordering->objects);
	vec_free(&ordering->released);
}

static void widen(vector_clock *clock, size_t count)
{
	while (clock->count < count)
		vec_push(clock, 0);
}

static void merge(vector_clock *into, const vector_clock *from)
{
	widen(into, from->count);
	for (size_t i = 0; i < from->count; i++)
		into->items[i] = MAX(into->items[i], from->items[i]);
}

static void release(struct ordering *ordering, struct runner *runner, vector_clock *into)
{
	merge(into, &runner->clock);
	merge(&ordering->released, &runner->clock);
	if (runner->slot != NO_SLOT)
		runner->clock.items[runner->slot]++;
}

static struct runner *find_runner(const struct ordering *ordering, uint64_t tid)
{
	struct runner **runner = map_get(&ordering->threads, tid);

	return runner ? *runner : NULL;
}

static void forget_runner(struct ordering *ordering, uint64_t tid)
{
	struct runner *runner = find_runner(ordering, tid);

	if (runner)
		runner_free(runner);
	map_remove(&ordering->threads, tid);
}

/* A call that began before the capture or in a hole, or that was cancelled, ends without an entry. It is over by the
 * thread's next entry, and cannot have acquired more than all that was released by then. */
static struct runner *runner_at(struct ordering *ordering, uint32_t tid, uint32_t type)
{
	struct runner **slot = map_put(&ordering->threads, tid, NULL);

	if (!*slot) {
		*slot = xcalloc(1, sizeof(**slot));
		(*slot)->slot = NO_SLOT;
	}
	struct runner *runner = *slot;

	if (runner->holes != ordering->holes || (runner->awaited && runner->awaited != type))
		merge(&runner->clock, &ordering->released);
	runner->holes = ordering->holes;
	runner->awaited = 0;
	return runner;
}

void ordering_interrupt(struct ordering *ordering)
{
	ordering->holes++;
	MAP_FOREACH(struct sync_object, object, &ordering->objects)
		object->inside = object->quorum = 0;
}

struct epoch ordering_access(struct ordering *ordering, uint32_t tid, const vector_clock **seen)
{
	struct runner *runner = runner_at(ordering, tid, 0);

	if (runner->slot == NO_SLOT) {
		runner->slot = ordering->slot_count++;
		widen(&runner->clock, runner->slot);
		vec_push(&runner->clock, 1);
	}
	*seen = &runner->clock;
	return (struct epoch){.slot = runner->slot, .count = runner->clock.items[runner->slot]};
}

static void start_thread(struct ordering *ordering, const struct entry *entry)
{
	forget_runner(ordering, entry->tid);
	struct runner *parent = find_runner(ordering, entry->as.THREAD_START.parent);

	if (!parent)
		return;
	struct runner *child = runner_at(ordering, entry->tid, 0);

	vec_free(&child->clock);
	release(ordering, runner_at(ordering, entry->as.THREAD_START.parent, 0), &child->clock);
}

/* The child's THREAD_EXIT may come later than this, so its clock is taken as it stands. */
static void join_thread(struct ordering *ordering, struct runner *runner, uint64_t tid)
{
	struct runner *child = find_runner(ordering, tid);

	if (child && child != runner) {
		release(ordering, child, &runner->clock);
		forget_runner(ordering, tid);
	} else if (tid == 0) {
		MAP_FOREACH(struct runner *, any, &ordering->threads)
			if (*any != runner)
				release(ordering, *any, &runner->clock);
	}
}

/* It holds until the next call. */
static struct sync_object *object_at(struct ordering *ordering, uint64_t address)
{
	return map_put(&ordering->objects, address, NULL);
}

/* The lock, condition, barrier, semaphore or variable of a call or an access is its first argument, whatever the type.
 */
static struct sync_object *object_of(struct ordering *ordering, const struct entry *entry)
{
	return object_at(ordering, *entry->arg);
}

static void forget_object(struct ordering *ordering, uint64_t address)
{
	object_free(object_at(ordering, address));
	map_remove(&ordering->objects, address);
}

/* A thread that has left a barrier may be back at it before a slower one's AFTER, which must not see that. */
static void leave_barrier(struct runner *runner, struct sync_object *barrier)
{
	if (runner->round == barrier->round) {
		if (barrier->inside != barrier->quorum)
			barrier->quorum = 0;
		barrier->inside = 0;
		merge(&barrier->second, &barrier->released);
		barrier->round++;
	}
	merge(&runner->clock, barrier->quorum ? &barrier->second : &barrier->released);
}

static void add_before(struct ordering *ordering, struct runner *runner, const struct entry *entry)
{
	struct sync_object *object = object_of(ordering, entry);

	switch (entry->type) {
	case EV_BEFORE_PTHREAD_COND_WAIT:
	case EV_BEFORE_PTHREAD_COND_TIMEDWAIT:
		release(ordering, runner, &object_at(ordering, entry->as.BEFORE_PTHREAD_COND_WAIT.mutex)->released);
		runner->awaited = entry->type + 1;
		break;
	case EV_BEFORE_PTHREAD_RWLOCK_UNLOCK:
		release(ordering, runner, object->inside > 0 ? &object->second : &object->released);
		object->inside -= object->inside > 0;
		break;
	case EV_BEFORE_PTHREAD_BARRIER_WAIT:
		runner->round = object->round;
		object->inside++;
		/* fall through */
	default:
		release(ordering, runner, &object->released);
	}
}

static void add_after(struct ordering *ordering, struct runner *runner, const struct entry *entry)
{
	struct sync_object *object = object_of(ordering, entry);

	if (entry->type == EV_AFTER_PTHREAD_RWLOCK_WRLOCK) {
		merge(&runner->clock, &object->second);
		object->inside = 0;
	}
	object->inside += entry->type == EV_AFTER_PTHREAD_RWLOCK_RDLOCK;
	merge(&runner->clock, &object->released);
}

static bool succeeded(const struct entry *entry)
{
	int index = event_arg_index(&event_table[entry->type], "result");

	return index < 0 || (int)entry->arg[index] == 0 || (int)entry->arg[index] == EOWNERDEAD;
}

void ordering_add(struct ordering *ordering, const struct entry *entry)
{
	if (entry->type == EV_THREAD_START) {
		start_thread(ordering, entry);
		return;
	}
	struct runner *runner = runner_at(ordering, entry->tid, entry->type);

	switch (entry->type) {
	case EV_BEFORE_MEM_WRITE:
	case EV_BEFORE_ATOMIC_INST:
	case EV_BEFORE_PTHREAD_MUTEX_UNLOCK:
	case EV_BEFORE_PTHREAD_RWLOCK_UNLOCK:
	case EV_BEFORE_PTHREAD_COND_SIGNAL:
	case EV_BEFORE_PTHREAD_COND_BROADCAST:
	case EV_BEFORE_PTHREAD_COND_WAIT:
	case EV_BEFORE_PTHREAD_COND_TIMEDWAIT:
	case EV_BEFORE_PTHREAD_BARRIER_WAIT:
	case EV_BEFORE_SEM_POST:
		add_before(ordering, runner, entry);
		break;
	case EV_AFTER_PTHREAD_COND_WAIT:
	case EV_AFTER_PTHREAD_COND_TIMEDWAIT:
		merge(&runner->clock, &object_at(ordering, entry->as.AFTER_PTHREAD_COND_WAIT.mutex)->released);
		/* fall through */
	case EV_BEFORE_MEM_READ: /* Maple's recorder writes no AFTER for it */
	case EV_AFTER_MEM_READ:
	case EV_AFTER_ATOMIC_INST:
	case EV_AFTER_PTHREAD_MUTEX_LOCK:
	case EV_AFTER_PTHREAD_MUTEX_TRYLOCK:
	case EV_AFTER_PTHREAD_MUTEX_TIMEDLOCK:
	case EV_AFTER_PTHREAD_RWLOCK_RDLOCK:
	case EV_AFTER_PTHREAD_RWLOCK_WRLOCK:
	case EV_AFTER_SEM_WAIT:
		if (succeeded(entry))
			add_after(ordering, runner, entry);
		break;
	case EV_AFTER_PTHREAD_BARRIER_INIT:
		forget_object(ordering, entry->as.AFTER_PTHREAD_BARRIER_INIT.barrier);
		object_at(ordering, entry->as.AFTER_PTHREAD_BARRIER_INIT.barrier)->quorum =
			entry->as.AFTER_PTHREAD_BARRIER_INIT.count;
		break;
	case EV_AFTER_PTHREAD_BARRIER_WAIT:
		leave_barrier(runner, object_at(ordering, entry->as.AFTER_PTHREAD_BARRIER_WAIT.barrier));
		break;
	case EV_AFTER_PTHREAD_JOIN:
		if (succeeded(entry))
			join_thread(ordering, runner, entry->as.AFTER_PTHREAD_JOIN.child);
		break;
	case EV_AFTER_PTHREAD_MUTEX_DESTROY:
		if (succeeded(entry))
			forget_object(ordering, entry->as.AFTER_PTHREAD_MUTEX_DESTROY.mutex);
		break;
	default:
		break;
	}
}
