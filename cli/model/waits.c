/* Lock waits: from the block on a futex to the waiter's next run, with who held the lock and who released it. */
#include "cli/model/internal.h"

/* A wake-up that comes before its wait does so by the time that the waiter needs to leave its CPU. */
#define EARLY_RELEASE_LIMIT_NS (10 * NS_PER_MS)
#define WAKE_TO_RUN_LIMIT_NS (100 * NS_PER_MS)

static struct object *object_of(const struct lock_wait *wait)
{
	return (struct object *)wait->object;
}

static void end_wait(struct model *model, struct task *task, uint32_t flags)
{
	bool in_window = span_close(model, &task->wait.span, flags);

	NOTIFY(model, lock_wait_change, &task->wait, EV_LOCK_WAIT_END);
	if (in_window && (model->wants & WANT_WAITS)) {
		task->wait.woken_ns = task->wait.woken ? MAX(task->wait.woken_ns, task->wait.span.begin_ns) : 0;
		NOTIFY(model, lock_wait, &task->wait);
	}
	/* A woken waiter has taken the lock, or will name its holder when it blocks again. At the end it has done
	 * neither. */
	if (task->wait.woken && !model->finished) {
		object_of(&task->wait)->waking--;
		object_of(&task->wait)->holder_tid = 0;
	}
	task->waiting = false;
}

void waits_close(struct model *model, struct task *task, uint32_t flags)
{
	task->early_release.woken = false;
	if (!task->waiting)
		return;
	/* A waiter that was woken long ago has run since, by a switch that the kernel did not report. */
	if (flags == SPAN_UNFINISHED && task->wait.woken && model->at_ns > task->wait.woken_ns + WAKE_TO_RUN_LIMIT_NS)
		waits_abandon(model, task);
	else
		end_wait(model, task, flags);
}

void waits_abandon(struct model *model, struct task *task)
{
	uint64_t at_ns = model->at_ns;

	model->at_ns = task->wait.woken ? task->wait.woken_ns : task->wait.span.begin_ns;
	end_wait(model, task, SPAN_CUT_BY_LOSS);
	model->at_ns = at_ns;
}

void waits_move(struct model *model, struct task *task, struct object *object)
{
	task->wait.object = object;
	if (task->wait.woken) {
		object->waking++;
		return;
	}
	object->holder_tid = task->wait.holder_tid;
	NOTIFY(model, lock_wait_change, &task->wait, EV_LOCK_HOLDER);
}

static void set_holder(struct model *model, struct task *task, const struct entry *entry)
{
	struct lock_wait *wait = &task->wait;

	wait->holder_tid = entry->as.LOCK_WAIT_BEGIN.holder;
	wait->holder = wait->holder_tid ? model_thread(model, wait->holder_tid) : NULL;
	wait->dead_owner = entry->as.LOCK_WAIT_BEGIN.dead_owner;
	object_of(wait)->holder_tid = wait->holder_tid;
}

static void begin_wait(struct model *model, struct task *task, const struct entry *entry)
{
	struct object *object = &objects_get(model, task->record->process, entry->as.LOCK_WAIT_BEGIN.object)->object;

	if (task->waiting)
		waits_abandon(model, task);
	object->kind = entry->as.LOCK_WAIT_BEGIN.kind < LOCK_KIND_COUNT ? entry->as.LOCK_WAIT_BEGIN.kind : LOCK_FUTEX;
	task->waiting = true;
	task->wait = (struct lock_wait){
		.span = {model->at_ns, .flags = entry->type == EV_LOCK_WAIT_BEGIN ? 0 : SPAN_NO_BEGIN},
		.thread = &task->record->thread,
		.object = object,
		.kind = object->kind,
		.weight = 1,
		.stack = entry->stack,
	};
	set_holder(model, task, entry);
	if (task->interval.activity == ACTIVITY_BLOCKED) {
		task->interval.object = object;
		task->interval.stack = task->interval.stack ?: entry->stack;
	}
	NOTIFY(model, lock_wait_change, &task->wait, EV_LOCK_WAIT_BEGIN);
	if (!model_is_sound(model, ZONE_LOCKWAIT))
		end_wait(model, task, SPAN_CUT_BY_LOSS);
}

static void release(struct model *model, struct task *task, const struct lock_wait *by)
{
	struct lock_wait *wait = &task->wait;

	wait->woken = true;
	wait->woken_ns = by->woken_ns;
	wait->releaser_tid = by->releaser_tid;
	wait->releaser = by->releaser;
	wait->release_stack = by->release_stack;
	object_of(wait)->holder_tid = 0;
	object_of(wait)->waking++;
	NOTIFY(model, lock_wait_change, wait, EV_LOCK_WAKE);
}

static void add_wake(struct model *model, struct task *task, const struct entry *entry, bool on_object)
{
	const struct thread_record *releaser =
		entry->as.LOCK_WAKE.releaser ? threads_find(model, entry->as.LOCK_WAKE.releaser) : NULL;
	struct lock_wait by = {
		.woken = true,
		.woken_ns = model->at_ns,
		.releaser_tid = entry->as.LOCK_WAKE.releaser,
		.releaser = releaser && (releaser->task || releaser->process == task->record->process)
				    ? &releaser->thread
				    : NULL,
		.release_stack = entry->stack,
	};

	if (!task->waiting)
		task->early_release = by;
	else if (on_object && !task->wait.woken)
		release(model, task, &by);
}

static void add_end(struct model *model, struct task *task, const struct entry *entry)
{
	const struct lock_wait *early = &task->early_release;

	if (!task->wait.woken && early->woken && task->wait.span.begin_ns <= early->woken_ns + EARLY_RELEASE_LIMIT_NS)
		release(model, task, early);
	task->wait.weight = wait_weight(entry->as.LOCK_WAIT_END.weight);
	waits_close(model, task, 0);
}

void waits_see(struct model *model, struct task *task, const struct entry *entry)
{
	const struct object_record *named =
		objects_find(model, task->record->process, entry->as.LOCK_WAIT_BEGIN.object);
	bool on_object = task->waiting && named && task->wait.object == &named->object;

	switch (entry->type) {
	case EV_LOCK_WAIT_BEGIN:
		begin_wait(model, task, entry);
		break;
	case EV_SYNC_WAIT:
		if (!on_object)
			begin_wait(model, task, entry);
		break;
	case EV_LOCK_HOLDER:
		if (!on_object) {
			begin_wait(model, task, entry);
		} else if (!task->wait.woken) {
			set_holder(model, task, entry);
			NOTIFY(model, lock_wait_change, &task->wait, EV_LOCK_HOLDER);
		}
		break;
	case EV_LOCK_WAKE:
		add_wake(model, task, entry, on_object);
		break;
	case EV_LOCK_WAIT_END:
		if (on_object)
			add_end(model, task, entry);
		else if (task->waiting)
			waits_abandon(model, task);
		break;
	default:
		break;
	}
}
