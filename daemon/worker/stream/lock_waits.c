#include "daemon/worker/stream/lock_waits.h"

#include <linux/futex.h>

#include "daemon/worker/proc.h"
#include "proto/events.h"

#define FIRST_CHECK_NS (20 * NS_PER_MS)

static uint32_t thread_by_handle(const struct tracees *tracees, const struct traced_process *process,
				 const struct lock_owner *owner)
{
	uint64_t handle;

	for (unsigned i = 0; (handle = lock_owner_handle(owner, i)); i++) {
		const uint32_t *tid = map_get(&process->tids, handle);
		const struct traced_thread *thread = tid ? tracees_thread(tracees, *tid) : NULL;

		if (thread && thread->process == process)
			return thread->tid;
	}
	return 0;
}

static void find_holder(const struct tracees *tracees, const struct traced_process *process, struct traced_wait *wait)
{
	if (wait->owner.form != OWNER_TID) {
		wait->holder = thread_by_handle(tracees, process, &wait->owner);
		return;
	}
	struct traced_thread **own = map_get(&process->threads, wait->owner.value);
	const struct traced_thread *holder = own ? *own : NULL;

	if (!holder && wait->shared && process->ns_pid == process->pid)
		holder = tracees_thread(tracees, wait->owner.value);
	bool is_gone = !holder && wait->owner.is_certain && !wait->shared && !tracees->lossy;

	wait->holder = holder ? holder->tid : 0;
	wait->dead_owner = is_gone ? wait->owner.value : 0;
}

/* The arguments of LOCK_WAIT_BEGIN and LOCK_HOLDER are the first of SYNC_WAIT's. */
static void emit_wait(struct lock_waits *waits, struct traced_thread *thread, enum event_type type)
{
	const struct traced_wait *wait = &thread->wait;
	struct entry entry = {
		.type = type,
		.tid = thread->tid,
		.stack = wait->stack,
		.as.SYNC_WAIT = {.object = wait->object,
				 .kind = wait->kind,
				 .holder = wait->holder,
				 .dead_owner = wait->dead_owner,
				 .since = wait->since_ns},
		.arg_count = event_table[type].arg_count,
	};

	if (wait->of_runtime.name[0])
		locator_name_object(waits->locator, thread, wait->object, wait->of_runtime.name);
	else
		locator_emit_object(waits->locator, thread, wait->object);
	slicer_emit(waits->locator->tracees->slicer, entry);
}

static struct runtime_lock ask_runtime(struct traced_thread *thread, const struct record *record,
				       struct lock_identity *lock)
{
	struct runtime *runtime = &thread->process->runtime;
	const uint64_t *words = record_frames(record);
	struct runtime_wait wait = {
		.thread = thread, .futex = &record_args(record)->futex, .words = words, .count = record->frames};
	struct runtime_lock answer = {};

	if (!runtime->type || !runtime->type->identify_wait || !runtime_is_ready(runtime))
		return answer;
	for (unsigned i = 0; i + 1 < wait.count && !wait.first; i += word_begins_pair(words[i]) ? 2 : 1)
		if (TAG_OF(words[i]) == TAG_WAIT) {
			wait.first = UNTAGGED(words[i]);
			wait.second = words[i + 1];
		}
	runtime->type->identify_wait(runtime, &wait, lock, &answer);
	return answer;
}

static void begin(struct lock_waits *waits, struct traced_thread *thread, const struct record *record, uint32_t stack)
{
	const struct futex_wait *futex = &record_args(record)->futex;
	_free_ char *warning = NULL;
	struct lock_identity lock = futexes_identify(&waits->futexes, thread->process, record, &warning);
	struct runtime_lock of_runtime = ask_runtime(thread, record, &lock);
	struct tracees *tracees = waits->locator->tracees;

	if (warning)
		locator_warn(waits->locator, ZONE_LOCKWAIT, warning);
	if (lock.kind == LOCK_LIBC_INTERNAL)
		stack = locator_add_called_function(waits->locator, thread->process, record, stack);
	thread->wait = (struct traced_wait){
		.futex = futex->address,
		.object = lock.object,
		.owner = lock.owner,
		.since_ns = tracees->slicer->time_ns,
		.check_ns = tracees->slicer->time_ns + FIRST_CHECK_NS,
		.stack = tracees->slicer->settings->stacks & ZONE_BIT(ZONE_LOCKWAIT) ? stack : 0,
		.kind = lock.kind,
		.of_runtime = of_runtime,
		.shared = !(futex->op & FUTEX_PRIVATE_FLAG),
	};
	find_holder(tracees, thread->process, &thread->wait);
	emit_wait(waits, thread, record->type);
}

/* Whether the owner that was read is new. */
static bool holder_differs(const struct tracees *tracees, const struct traced_thread *thread, uint64_t owner,
			   struct traced_wait *fresh)
{
	*fresh = thread->wait;
	fresh->owner.value = owner;
	find_holder(tracees, thread->process, fresh);
	return fresh->holder != thread->wait.holder || fresh->dead_owner != thread->wait.dead_owner;
}

static uint64_t weight_of(const struct record *end)
{
	return end->args > EVENT_ARG_INDEX(LOCK_WAIT_END, weight) ? record_args(end)->LOCK_WAIT_END.weight : 0;
}

void lock_waits_add(struct lock_waits *waits, struct traced_thread *thread, const struct record *record, uint32_t stack)
{
	struct tracees *tracees = waits->locator->tracees;
	struct traced_wait *wait = &thread->wait, fresh;
	const union record_args *args = record_args(record);
	uint64_t futex = args->futex.address; /* every record of the zone begins with it */
	bool current = wait->futex == futex;
	uint64_t object = current ? wait->object : futex;

	switch (record->type) {
	case EV_LOCK_WAKE:
		wait->woken |= current;
		slicer_emit(tracees->slicer,
			    (struct entry){ENTRY_OF(LOCK_WAKE, .object = object, .releaser = args->LOCK_WAKE.releaser),
					   .tid = thread->tid, .stack = stack});
		break;
	case EV_LOCK_WAIT_END:
		*wait = (struct traced_wait){};
		slicer_emit(tracees->slicer,
			    (struct entry){.type = EV_LOCK_WAIT_END,
					   .as.LOCK_WAIT_END = {.object = object, .weight = weight_of(record)},
					   .arg_count = record->args,
					   .tid = thread->tid});
		break;
	case EV_LOCK_HOLDER:
		if (current && !wait->woken && wait->since_ns == args->owner.wait_began_ns &&
		    holder_differs(tracees, thread, args->owner.owner, &fresh)) {
			*wait = fresh;
			emit_wait(waits, thread, EV_LOCK_HOLDER);
		}
		break;
	default:
		begin(waits, thread, record, stack);
	}
}

void lock_waits_resync(struct lock_waits *waits)
{
	MAP_FOREACH(struct traced_thread *, thread, &waits->locator->tracees->threads)
		if ((*thread)->wait.futex)
			emit_wait(waits, *thread, EV_SYNC_WAIT);
}

/* The memory that was opened last in a tick, which the next waiter often shares. */
struct open_memory {
	const struct traced_process *process;
	int fd;
};

static bool read_owner(struct open_memory *memory, const struct traced_thread *thread, uint64_t *owner)
{
	const struct traced_wait *wait = &thread->wait;
	struct runtime *runtime = &thread->process->runtime;
	size_t size = lock_owner_bytes(&wait->owner);
	uint64_t bytes = 0;

	if (wait->of_runtime.has_owner)
		return runtime->state && runtime->type->read_owner(runtime, thread, owner);
	if (memory->process != thread->process) {
		closep(&memory->fd);
		memory->process = thread->process;
		memory->fd = proc_open_memory_of((pid_t)thread->process->pid);
	}
	if (memory->fd < 0 || !proc_read_memory(memory->fd, wait->owner.address, &bytes, size))
		return false;
	*owner = lock_owner_value(&wait->owner, bytes);
	return true;
}

/* The translator is behind the present, so what is read goes round through the inbox to its place in time. */
static void check_holder(struct lock_waits *waits, struct open_memory *memory, const struct traced_thread *thread)
{
	const struct traced_wait *wait = &thread->wait;
	struct traced_wait fresh;
	uint64_t owner;

	if (read_owner(memory, thread, &owner) && holder_differs(waits->locator->tracees, thread, owner, &fresh))
		inbox_add(waits->inbox,
			  (struct record){.type = EV_LOCK_HOLDER, .tid = thread->tid, .args = RECORD_ARG_COUNT(owner)},
			  &(union record_args){
				  .owner = {.futex = wait->futex, .owner = owner, .wait_began_ns = wait->since_ns}},
			  NULL);
}

void lock_waits_tick(struct lock_waits *waits)
{
	uint64_t now_ns = waits->locator->tracees->slicer->now_ns;
	struct open_memory memory = {.fd = -1};

	MAP_FOREACH(struct traced_thread *, thread, &waits->locator->tracees->threads) {
		struct traced_wait *wait = &(*thread)->wait;

		if (!(wait->owner.address || wait->of_runtime.has_owner) || wait->woken || now_ns < wait->check_ns)
			continue;
		wait->check_ns = now_ns + MIN(now_ns - wait->since_ns, WAITS_CHECK_NS);
		check_holder(waits, &memory, *thread);
	}
	closep(&memory.fd);
}
