#include "daemon/worker/stream/waits.h"

#include <linux/futex.h>
#include <sys/uio.h>

#define FIRST_CHECK_NS (20 * NS_PER_MS)

static uint32_t thread_by_handle(const struct world *world, const struct world_process *process,
				 const struct lock_owner *owner)
{
	uint64_t handle;

	for (unsigned i = 0; (handle = lock_owner_handle(owner, i)); i++) {
		const uint32_t *tid = map_get(&process->tids, handle);
		const struct world_thread *thread = tid ? world_thread(world, *tid) : NULL;

		if (thread && thread->process == process)
			return thread->tid;
	}
	return 0;
}

static void find_holder(const struct world *world, const struct world_process *process, struct world_wait *wait)
{
	if (wait->owner.form != OWNER_TID) {
		wait->holder = thread_by_handle(world, process, &wait->owner);
		return;
	}
	struct world_thread **own = map_get(&process->threads, wait->owner.value);
	const struct world_thread *holder = own ? *own : NULL;

	if (!holder && wait->shared && process->ns_pid == process->pid)
		holder = world_thread(world, wait->owner.value);
	bool is_gone = !holder && wait->owner.is_certain && !wait->shared && !world->lossy;

	wait->holder = holder ? holder->tid : 0;
	wait->dead_owner = is_gone ? wait->owner.value : 0;
}

/* Not through the inbox: a short capture could end before the warning came round. */
static void warn(struct waits *waits, const char *text)
{
	struct entry note = {.type = EV_NOTE, ARGS(NOTE_WARNING, ZONE_LOCKWAIT), TEXT(text)};

	if (standing_add(waits->standing, &note))
		output_emit(waits->names->world->output, note);
}

static void emit_wait(struct waits *waits, struct world_thread *thread, enum event_type type)
{
	const struct world_wait *wait = &thread->wait;
	struct entry entry = {.type = type,
			      .tid = thread->tid,
			      .stack = wait->stack,
			      ARGS(wait->object, wait->kind, wait->holder, wait->dead_owner)};

	if (type == EV_SYNC_WAIT)
		entry.arg[entry.arg_count++] = wait->since_ns;
	names_emit_object(waits->names, thread, wait->object);
	output_emit(waits->names->world->output, entry);
}

static void begin(struct waits *waits, struct world_thread *thread, const struct record *record, uint32_t stack)
{
	const struct futex_wait *futex = &record_args(record)->futex;
	_free_ char *warning = NULL;
	struct lock_identity lock = futexes_identify(&waits->futexes, thread->process, record, &warning);
	struct world *world = waits->names->world;

	if (warning)
		warn(waits, warning);
	thread->wait = (struct world_wait){
		.futex = futex->address,
		.object = lock.object,
		.owner = lock.owner,
		.since_ns = world->output->time_ns,
		.check_ns = world->output->time_ns + FIRST_CHECK_NS,
		.stack = world->output->settings->stacks & ZONE_BIT(ZONE_LOCKWAIT) ? stack : 0,
		.kind = lock.kind,
		.shared = !(futex->op & FUTEX_PRIVATE_FLAG),
	};
	find_holder(world, thread->process, &thread->wait);
	emit_wait(waits, thread, record->type);
}

/* Whether the owner that was read is news. */
static bool holder_differs(const struct world *world, const struct world_thread *thread, uint64_t owner,
			   struct world_wait *fresh)
{
	*fresh = thread->wait;
	fresh->owner.value = owner;
	find_holder(world, thread->process, fresh);
	return fresh->holder != thread->wait.holder || fresh->dead_owner != thread->wait.dead_owner;
}

void waits_add(struct waits *waits, struct world_thread *thread, const struct record *record, uint32_t stack)
{
	struct world *world = waits->names->world;
	struct world_wait *wait = &thread->wait, fresh;
	const union record_args *args = record_args(record);
	uint64_t futex = args->futex.address; /* every record of the zone begins with it */
	bool current = wait->futex == futex;
	uint64_t object = current ? wait->object : futex;

	switch (record->type) {
	case EV_LOCK_WAKE:
		wait->woken |= current;
		output_emit(world->output,
			    (struct entry){ENTRY_OF(LOCK_WAKE, .object = object, .releaser = args->LOCK_WAKE.releaser),
					   .tid = thread->tid, .stack = stack});
		break;
	case EV_LOCK_WAIT_END:
		*wait = (struct world_wait){};
		output_emit(world->output, (struct entry){.type = EV_LOCK_WAIT_END, .tid = thread->tid, ARGS(object)});
		break;
	case EV_LOCK_HOLDER:
		if (current && !wait->woken && wait->since_ns == args->owner.wait_began_ns &&
		    holder_differs(world, thread, args->owner.owner, &fresh)) {
			*wait = fresh;
			emit_wait(waits, thread, EV_LOCK_HOLDER);
		}
		break;
	default:
		begin(waits, thread, record, stack);
	}
}

void waits_resync(struct waits *waits)
{
	MAP_FOREACH(struct world_thread *, thread, &waits->names->world->threads)
		if ((*thread)->wait.futex)
			emit_wait(waits, *thread, EV_SYNC_WAIT);
}

/* The world is behind the present, so what is read goes round through the inbox to its place in time. */
static void check_holder(struct waits *waits, const struct world_thread *thread)
{
	const struct world_wait *wait = &thread->wait;
	struct world_wait fresh;
	size_t size = lock_owner_bytes(&wait->owner);
	uint64_t owner = 0;

	if (process_vm_readv((pid_t)thread->tid, &(struct iovec){&owner, size}, 1,
			     &(struct iovec){(void *)wait->owner.address, size}, 1, 0) != (ssize_t)size)
		return;
	owner = lock_owner_value(&wait->owner, owner);
	if (holder_differs(waits->names->world, thread, owner, &fresh))
		inbox_add(waits->inbox,
			  (struct record){.type = EV_LOCK_HOLDER, .tid = thread->tid, .args = RECORD_ARG_COUNT(owner)},
			  &(union record_args){
				  .owner = {.futex = wait->futex, .owner = owner, .wait_began_ns = wait->since_ns}},
			  NULL);
}

void waits_tick(struct waits *waits)
{
	uint64_t now_ns = waits->names->world->output->now_ns;

	MAP_FOREACH(struct world_thread *, thread, &waits->names->world->threads) {
		struct world_wait *wait = &(*thread)->wait;

		if (!wait->owner.address || wait->woken || now_ns < wait->check_ns)
			continue;
		wait->check_ns = now_ns + MIN(now_ns - wait->since_ns, WAITS_CHECK_NS);
		check_holder(waits, *thread);
	}
}
