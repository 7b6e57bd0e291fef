#include "daemon/worker/stream/wait_reasons.h"

#include <time.h>

#include "daemon/worker/proc.h"

#define MAX_PARTIES 1024
#define PARTY_LIFE_NS NS_PER_SEC
/* In a process's `named`, this bit marks the addresses that the slice has a SHARED_FUTEX for. */
#define SHARED_MARK (UINT64_C(1) << 63)

struct known_party {
	struct party party;
	uint64_t until_ns;
};

void wait_reasons_init(struct wait_reasons *reasons, struct tracees *tracees, struct lookups *lookups,
		       uint64_t origin_ns)
{
	struct timespec tick = {};

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	*reasons = (struct wait_reasons){
		.tracees = tracees, .origin_ns = origin_ns, .parties = MAP_OF(struct known_party)};
	resources_init(&reasons->resources, tracees->slicer, lookups);
	requests_init(&reasons->requests, &reasons->resources, tick.tv_nsec);
}

void wait_reasons_free(struct wait_reasons *reasons)
{
	requests_free(&reasons->requests);
	resources_clear(&reasons->resources);
	map_free(&reasons->parties);
}

static struct slicer *slicer_of(const struct wait_reasons *reasons)
{
	return reasons->tracees->slicer;
}

/* All zeros if the thread is gone. */
static struct party party_of(struct wait_reasons *reasons, uint32_t tid)
{
	const struct traced_thread *thread = tracees_thread(reasons->tracees, tid);
	struct party party = {.tid = tid};

	if (thread) {
		party.pid = thread->process->pid;
		memcpy(party.name, thread->name, sizeof(party.name));
		return party;
	}
	if (reasons->parties.count >= MAX_PARTIES)
		map_free(&reasons->parties);
	struct known_party *known = map_put(&reasons->parties, tid, NULL);

	if (slicer_of(reasons)->now_ns >= known->until_ns) {
		party.pid = MAX(proc_process_of((pid_t)tid, party.name), 0);
		known->party = party.pid ? party : (struct party){};
		known->until_ns = slicer_of(reasons)->now_ns + PARTY_LIFE_NS;
	}
	return known->party;
}

static void emit_shared_futex(struct wait_reasons *reasons, struct traced_thread *thread, uint64_t id)
{
	bool is_new;

	map_put(&thread->process->named, thread->wait.object | SHARED_MARK, &is_new);
	if (is_new)
		slicer_emit(slicer_of(reasons),
			    (struct entry){ENTRY_OF(SHARED_FUTEX, .address = thread->wait.object, .resource = id),
					   .tid = thread->tid});
}

static void emit_reason(struct wait_reasons *reasons, struct traced_thread *thread)
{
	const struct traced_reason *reason = &thread->reason;
	struct resources *resources = &reasons->resources;
	struct traced_resource *resource = resources_get(resources, reason->key);

	if (!resource)
		return;
	uint64_t id = resources_use(resources, resource);
	uint64_t limit = resources_use(resources, resources_get(resources, reason->limit_key));
	struct entry entry = {
		ENTRY_OF(WAIT_FOR, .resource = id, .action = reason->action, .flags = reason->flags, .fd = reason->fd,
			 .limit = limit, .holder_pid = reason->holder.pid, .holder = reason->holder.tid),
		.tid = thread->tid,
	};

	if (resource->facts.kind == RESOURCE_SHARED_FUTEX && thread->wait.futex)
		emit_shared_futex(reasons, thread, id);
	if (reason->holder.pid)
		entry.data[entry.data_count++] = bytes_of(reason->holder.name);
	else if (!limit)
		entry.arg_count = EVENT_ARG_INDEX(WAIT_FOR, limit);
	slicer_emit(slicer_of(reasons), entry);
}

/* The owner's id in a shared mutex is the one that its own PID namespace gives it. */
static struct party shared_holder(struct wait_reasons *reasons, const struct traced_thread *thread)
{
	const struct traced_wait *wait = &thread->wait;
	bool ids_are_ours = thread->process->ns_pid == thread->process->pid;
	uint32_t tid = wait->holder;

	if (!tid && ids_are_ours && wait->owner.address && wait->owner.form == OWNER_TID)
		tid = wait->owner.value;
	return tid ? party_of(reasons, tid) : (struct party){};
}

/* Points the reason of a thread in an event loop at the request that matters, or back at the loop. Returns whether that
 * is a change. */
static bool follow_requests(struct wait_reasons *reasons, struct traced_reason *reason)
{
	const struct traced_request *request = requests_of_loop(&reasons->requests, reason->loop_key);
	uint64_t key = request ? request->resource_key : reason->loop_key;
	uint32_t flags = request ? request->seen.flags | WAIT_AMONG_OTHERS : WAIT_POLLED;

	if (key == reason->key && flags == reason->flags)
		return false;
	reason->key = key;
	reason->flags = flags;
	reason->action = request ? request->seen.action : ACTION_WAIT;
	reason->fd = request ? request->seen.fd : reason->loop_fd;
	return true;
}

static void add_wait(struct wait_reasons *reasons, struct traced_thread *thread, const struct record *record)
{
	const struct wait_args *wait = &record_args(record)->wait;
	struct resource_facts facts = wait->resource;
	struct traced_reason *reason = &thread->reason;

	/* A lock can have several futexes. */
	if (facts.kind == RESOURCE_SHARED_FUTEX) {
		facts.amount -= thread->wait.futex - thread->wait.object;
		facts.key = hash_mix(facts.key, facts.amount);
	}
	resources_see(&reasons->resources, &facts, record)->waiter_tid = thread->tid;
	*reason = (struct traced_reason){
		.key = facts.key,
		.since_ns = slicer_of(reasons)->time_ns,
		.action = wait->action,
		.flags = wait->flags,
		.fd = wait->fd,
		.holder = {.pid = wait->holder_pid, .tid = wait->holder_tid},
	};
	memcpy(reason->holder.name, wait->holder_name, sizeof(reason->holder.name) - 1);
	if (facts.kind == RESOURCE_SHARED_FUTEX) {
		reason->holder = shared_holder(reasons, thread);
	} else if (facts.kind == RESOURCE_FILE_LOCK && wait->holder_pid) {
		reason->holder = party_of(reasons, wait->holder_pid);
		reason->holder.tid = 0;
	} else if (facts.kind == RESOURCE_POLL) {
		reason->loop_key = facts.key;
		reason->loop_fd = wait->fd;
		follow_requests(reasons, reason);
	}
	emit_reason(reasons, thread);
}

static void add_limit(struct wait_reasons *reasons, struct traced_thread *thread, const struct record *record)
{
	if (!thread->reason.key)
		return;
	thread->reason.limit_key =
		resources_see(&reasons->resources, &record_args(record)->wait.resource, record)->facts.key;
	emit_reason(reasons, thread);
}

/* NULL unless the last thread to wait for the resource is still traced. */
static struct traced_thread *last_waiter(const struct wait_reasons *reasons, uint64_t key)
{
	const struct traced_resource *resource = resources_get(&reasons->resources, key);

	return resource ? tracees_thread(reasons->tracees, resource->waiter_tid) : NULL;
}

static void add_connection(struct wait_reasons *reasons, const struct record *record)
{
	const struct connection_args *connection = &record_args(record)->connection;
	uint64_t key = resources_see(&reasons->resources, &connection->resource, record)->facts.key;
	struct traced_thread *reader = last_waiter(reasons, key), *loop = last_waiter(reasons, connection->loop_key);
	uint32_t nagle = connection->flags & NAGLE_FLAGS;

	if (reader && reader->reason.key == key && !reader->reason.loop_key && (nagle & ~reader->reason.flags)) {
		reader->reason.flags |= nagle | (connection->flags & WAIT_FOR_REPLY);
		emit_reason(reasons, reader);
	}
	if (connection->flags & WAIT_POLLED)
		requests_see(&reasons->requests, connection, loop ? loop->tid : reader ? reader->tid : record->tid);
}

static void update_loop(struct wait_reasons *reasons, struct traced_thread *thread)
{
	if (thread && thread->reason.key && thread->reason.loop_key && follow_requests(reasons, &thread->reason))
		emit_reason(reasons, thread);
}

/* The tick sees to the other threads that share an epoll set, and to the loops that no longer await anything. */
static void end_look(struct wait_reasons *reasons, const struct record *record)
{
	requests_end_look(&reasons->requests, record_args(record)->look.since_last_ns);
	MAP_FOREACH(uint64_t, loop, &reasons->requests.by_loop)
		update_loop(reasons, last_waiter(reasons, map_key(loop)));
}

void wait_reasons_add(struct wait_reasons *reasons, struct traced_thread *thread, const struct record *record)
{
	/* In a flood, the beginning of a long wait can come after its end. */
	bool is_overtaken = thread && slicer_of(reasons)->time_ns < thread->resumed_ns;

	if (record->type == RECORD_CONNECTION)
		add_connection(reasons, record);
	else if (record->type == RECORD_LOOK_END)
		end_look(reasons, record);
	else if (thread && !is_overtaken && record->type == RECORD_WAIT_FOR)
		add_wait(reasons, thread, record);
	else if (thread && !is_overtaken)
		add_limit(reasons, thread, record);
}

void wait_reasons_resync(struct wait_reasons *reasons)
{
	resources_begin_slice(&reasons->resources);
	MAP_FOREACH(struct traced_thread *, thread, &reasons->tracees->threads)
		emit_reason(reasons, *thread);
	requests_emit_pending(&reasons->requests);
}

static void set_holder(struct wait_reasons *reasons, struct traced_thread *thread, struct party holder)
{
	struct party *old = &thread->reason.holder;

	if (old->pid == holder.pid && old->tid == holder.tid && streq(old->name, holder.name))
		return;
	*old = holder;
	emit_reason(reasons, thread);
}

/* A file lock can change hands with no wake-up for those further back in its queue. The process that took it may have
 * left it to a child and ended. And a child that is waited for may have called exec. */
static void check_holder(struct wait_reasons *reasons, struct traced_thread *thread,
			 const struct traced_resource *resource)
{
	const struct found_end *chosen = resource->end_count == 1 ? resource->ends.items : NULL;
	struct party holder = {};

	VEC_FOREACH(end, &resource->ends)
		if (end->pid == thread->reason.holder.pid)
			chosen = end;
	if (chosen) {
		holder.pid = chosen->pid;
		memcpy(holder.name, chosen->name, sizeof(holder.name));
	}
	if (thread->reason.holder.pid)
		set_holder(reasons, thread, holder);
}

static void take_answers(struct wait_reasons *reasons, uint64_t until_ns)
{
	struct map fresh = MAP_OF(uint64_t); /* when each resource's ends were found */
	struct traced_resource *resource;
	uint64_t found_ns;

	while (resources_take_answer(&reasons->resources, until_ns, &resource, &found_ns))
		if (resource && (resource->facts.kind == RESOURCE_FILE_LOCK || resource->facts.kind == RESOURCE_CHILD))
			*(uint64_t *)map_put(&fresh, resource->facts.key, NULL) = found_ns;
	if (fresh.count == 0)
		return;
	MAP_FOREACH(struct traced_thread *, thread, &reasons->tracees->threads) {
		const struct traced_reason *reason = &(*thread)->reason;
		const uint64_t *when_ns = map_get(&fresh, reason->key);

		if (when_ns && *when_ns >= reasons->origin_ns + reason->since_ns)
			check_holder(reasons, *thread, resources_get(&reasons->resources, reason->key));
	}
	map_free(&fresh);
}

static void refresh(struct wait_reasons *reasons, bool now)
{
	MAP_FOREACH(struct traced_thread *, each, &reasons->tracees->threads) {
		struct traced_thread *thread = *each;
		struct traced_resource *resource = resources_get(&reasons->resources, thread->reason.key);

		if (!resource)
			continue;
		resources_refresh(&reasons->resources, resource, now);
		update_loop(reasons, thread);
		if (resource->facts.kind == RESOURCE_SHARED_FUTEX && thread->wait.futex)
			set_holder(reasons, thread, shared_holder(reasons, thread));
	}
}

void wait_reasons_tick(struct wait_reasons *reasons)
{
	take_answers(reasons, reasons->origin_ns + slicer_of(reasons)->now_ns);
	refresh(reasons, false);
}

void wait_reasons_finish(struct wait_reasons *reasons)
{
	take_answers(reasons, UINT64_MAX);
	refresh(reasons, true);
	if (reasons->resources.lookups)
		lookups_finish(reasons->resources.lookups);
	take_answers(reasons, UINT64_MAX);
	requests_emit_pending(&reasons->requests);
}

uint32_t wait_reasons_other_pid(const struct wait_reasons *reasons, const struct traced_thread *thread)
{
	const struct traced_resource *resource = resources_get(&reasons->resources, thread->reason.key);
	uint32_t own_pid = thread->process->pid;

	if (!resource || resource->facts.kind == RESOURCE_CPU)
		return 0;
	if (thread->reason.holder.pid)
		return thread->reason.holder.pid == own_pid ? 0 : thread->reason.holder.pid;
	VEC_FOREACH(end, &resource->ends)
		if (end->pid != own_pid)
			return end->pid;
	return 0;
}
