/* Which thread holds which lock, from the pthread zone's calls. */
#include "cli/model/internal.h"

#define NOT_HELD SIZE_MAX

/* A lock in shared memory may have another address in each process. */
static size_t find_object(const struct task *task, const struct object_record *record)
{
	for (size_t at = task->holds.count; record && at-- > 0;)
		if (task->holds.items[at].object == &record->object)
			return at;
	return NOT_HELD;
}

static size_t find_hold(const struct model *model, const struct task *task, uint64_t address)
{
	return task->holds.count ? find_object(task, objects_find(model, task->record->process, address)) : NOT_HELD;
}

static void end_hold(struct model *model, struct task *task, size_t at, uint32_t flags)
{
	struct hold hold = task->holds.items[at];

	vec_remove(&task->holds, at);
	vec_remove(&task->hold_depths, at);
	if (!hold.shared)
		((struct object_record *)hold.object)->owner = NULL;
	if (span_close(model, &hold.span, flags))
		NOTIFY(model, hold, &hold);
}

void holds_close(struct model *model, struct task *task, uint32_t flags)
{
	while (task->holds.count > 0)
		end_hold(model, task, task->holds.count - 1, flags);
}

static void acquire(struct model *model, struct task *task, const struct entry *entry, uint64_t address,
		    enum lock_kind kind, struct hold hold)
{
	size_t at = find_hold(model, task, address);

	if (at != NOT_HELD) {
		task->hold_depths.items[at]++;
		return;
	}
	struct object_record *record = objects_get(model, task->record->process, address);

	/* Its unlock went unseen: a longjmp, a robust mutex whose owner died, a lock that libc releases itself. */
	if (record->owner)
		end_hold(model, record->owner, find_object(record->owner, record), SPAN_UNFINISHED);
	if (task->holds.count == MAX_OPEN_HOLDS)
		holds_close(model, task, SPAN_CUT_BY_LOSS);
	lock_lives_see(task->record->process, record, address);
	record->object.kind = kind;
	record->owner = hold.shared ? NULL : task;
	hold.span.begin_ns = model->at_ns;
	hold.thread = &task->record->thread;
	hold.object = &record->object;
	hold.location = entry->location;
	hold.stack = entry->stack;
	if (model_in_window(model))
		NOTIFY(model, acquire, &hold, task->holds.items, task->holds.count);
	vec_push(&task->holds, hold);
	vec_push(&task->hold_depths, 1);
}

static void release(struct model *model, struct task *task, uint64_t address)
{
	size_t at = find_hold(model, task, address);

	if (at == NOT_HELD) {
		/* glibc lets any thread unlock an ordinary mutex. */
		struct object_record *record = objects_find(model, task->record->process, address);

		if (record && record->owner)
			end_hold(model, record->owner, find_object(record->owner, record), 0);
	} else if (--task->hold_depths.items[at] == 0) {
		end_hold(model, task, at, 0);
	}
}

/* A condition wait unlocks once, so a recursive mutex that was taken twice stays held. */
static void park(struct model *model, struct task *task, uint64_t address)
{
	if (find_hold(model, task, address) != NOT_HELD)
		release(model, task, address);
}

void holds_renew(struct model *model, struct object_record *record)
{
	if (record->owner)
		end_hold(model, record->owner, find_object(record->owner, record), SPAN_UNFINISHED);
	record->object.life++;
}

static void renew(struct model *model, struct task *task, uint64_t address)
{
	struct object_record *record = objects_find(model, task->record->process, address);

	if (record)
		holds_renew(model, record);
}

static bool took(uint64_t result)
{
	return result == 0 || result == EOWNERDEAD;
}

void holds_add(struct model *model, struct task *task, const struct entry *entry)
{
	if (model_weight(model, ZONE_PTHREAD) > 1 || !model_is_sound(model, ZONE_PTHREAD) ||
	    (entry->flags & ENTRY_IN_BURST))
		return;
	switch (entry->type) {
	case EV_AFTER_PTHREAD_MUTEX_LOCK:
	case EV_AFTER_PTHREAD_MUTEX_TRYLOCK:
	case EV_AFTER_PTHREAD_MUTEX_TIMEDLOCK:
		if (took(entry->as.AFTER_PTHREAD_MUTEX_LOCK.result))
			acquire(model, task, entry, entry->as.AFTER_PTHREAD_MUTEX_LOCK.mutex, LOCK_MUTEX,
				(struct hold){.tried = entry->type != EV_AFTER_PTHREAD_MUTEX_LOCK});
		break;
	case EV_AFTER_PTHREAD_RWLOCK_RDLOCK:
	case EV_AFTER_PTHREAD_RWLOCK_WRLOCK:
		if (entry->as.AFTER_PTHREAD_RWLOCK_RDLOCK.result == 0)
			acquire(model, task, entry, entry->as.AFTER_PTHREAD_RWLOCK_RDLOCK.rwlock, LOCK_RWLOCK,
				(struct hold){.shared = entry->type == EV_AFTER_PTHREAD_RWLOCK_RDLOCK,
					      .tried = entry->as.AFTER_PTHREAD_RWLOCK_RDLOCK.form != CALL_BLOCKING});
		break;
	case EV_BEFORE_PTHREAD_MUTEX_UNLOCK:
	case EV_BEFORE_PTHREAD_RWLOCK_UNLOCK:
		release(model, task, entry->as.BEFORE_PTHREAD_MUTEX_UNLOCK.mutex);
		break;
	case EV_BEFORE_PTHREAD_COND_WAIT:
	case EV_BEFORE_PTHREAD_COND_TIMEDWAIT:
		park(model, task, entry->as.BEFORE_PTHREAD_COND_WAIT.mutex);
		break;
	case EV_AFTER_PTHREAD_COND_WAIT:
	case EV_AFTER_PTHREAD_COND_TIMEDWAIT:
		if (entry->as.AFTER_PTHREAD_COND_WAIT.result != EPERM &&
		    entry->as.AFTER_PTHREAD_COND_WAIT.result != ENOTRECOVERABLE)
			acquire(model, task, entry, entry->as.AFTER_PTHREAD_COND_WAIT.mutex, LOCK_MUTEX,
				(struct hold){0});
		break;
	case EV_AFTER_PTHREAD_MUTEX_DESTROY:
		if (entry->as.AFTER_PTHREAD_MUTEX_DESTROY.result == 0)
			renew(model, task, entry->as.AFTER_PTHREAD_MUTEX_DESTROY.mutex);
		break;
	case EV_BEFORE_PTHREAD_MUTEX_INIT:
		renew(model, task, entry->as.BEFORE_PTHREAD_MUTEX_INIT.mutex);
		break;
	default:
		break;
	}
}
