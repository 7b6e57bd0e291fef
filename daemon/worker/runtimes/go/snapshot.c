/* Snapshots of a process's goroutines, by stack and state.
 *
 * The runtime's list of goroutines only grows, and the slot of one that has ended is used again. Of a long list, a
 * snapshot reads both ends as they were when the capture began, since a program's long-lived goroutines tend to be
 * there, a sample of what is between, and another of the slots that were added since. The same slots are read each
 * time, so a count that does not change has an estimate that does not either. Goroutines that wait for a mutex, or did
 * so lately, are read apart from that, and then passed over in the samples. */
#include "daemon/worker/runtimes/go/go.h"
#include "daemon/worker/symbols/images.h"
#include "daemon/worker/symbols/locations.h"

#define SLOTS_IN_SAMPLE UINT64_C(256)
#define SLOTS_AT_END UINT64_C(128)
#define LONGEST_WHOLE_LIST (2 * SLOTS_IN_SAMPLE + 2 * SLOTS_AT_END)
#define MAX_SLOTS (UINT64_C(1) << 28)
#define SLOTS_READ_AT_ONCE 512
/* The pause is a hundred times as long as reading takes, and varies so that it keeps step with nothing. */
#define LEAST_PERIOD_NS (80 * NS_PER_MS)
#define PERIOD_SPREAD_NS (40 * NS_PER_MS)
#define PERIOD_FOR_EACH_SLOT_NS (400 * NS_PER_US)
#define MAX_MUTEXES 16
#define MAX_DECODINGS 32
#define MAX_HOLDER_SEARCHES 64
#define MAX_BAD_SNAPSHOTS 5

struct seen {
	uint64_t address, weight;
	uint64_t mutex, holds;
	uint32_t stack; /* if it is from a CPU sample */
	struct goroutine *goroutine;
};

struct snapshot {
	struct runtime *runtime;
	struct locator *locator;
	struct traced_process *process;
	uint64_t list, slots;
	uint64_t pointers[SLOTS_READ_AT_ONCE], pointers_from, pointer_count;
	uint64_t read, unrecognised;
	bool has_creator;      /* some goroutine has; with a wrong offset, all could seem to have none */
	struct map read_apart; /* by address */
	VEC(struct seen) seen;
	struct go_mutex mutexes[MAX_MUTEXES];
	size_t mutex_count;
};

struct group {
	const struct seen *example;
	uint64_t count, seen, stack_bytes;
};

static void snapshot_free(struct snapshot *snapshot)
{
	VEC_FOREACH(seen, &snapshot->seen)
		free(seen->goroutine);
	vec_free(&snapshot->seen);
	map_free(&snapshot->read_apart);
}

static uint64_t pointer_in(struct snapshot *snapshot, uint64_t slot, uint64_t stride)
{
	if (slot - snapshot->pointers_from >= snapshot->pointer_count) {
		snapshot->pointers_from = slot;
		snapshot->pointer_count =
			stride < SLOTS_READ_AT_ONCE ? MIN(snapshot->slots - slot, SLOTS_READ_AT_ONCE) : 1;
		if (!runtime_read(snapshot->runtime, snapshot->list + slot * sizeof(uint64_t), snapshot->pointers,
				  snapshot->pointer_count * sizeof(uint64_t)))
			return snapshot->pointer_count = 0;
	}
	return snapshot->pointers[slot - snapshot->pointers_from];
}

static void note_mutex(struct snapshot *snapshot, struct go_mutex mutex)
{
	for (size_t i = 0; i < snapshot->mutex_count; i++)
		if (snapshot->mutexes[i].address == mutex.address && snapshot->mutexes[i].taker == mutex.taker)
			return;
	if (mutex.address && snapshot->mutex_count < MAX_MUTEXES)
		snapshot->mutexes[snapshot->mutex_count++] = mutex;
}

static void watch(struct go_runtime *go, uint64_t address)
{
	for (size_t i = 0; i < ARRAY_SIZE(go->watched); i++)
		if (go->watched[i] == address)
			return;
	go->watched[go->next_watched++ % ARRAY_SIZE(go->watched)] = address;
}

/* Returns whether it is a goroutine, live or not. */
static bool read_goroutine(struct snapshot *snapshot, uint64_t address, uint64_t weight)
{
	struct goroutine goroutine;
	enum goroutine_reading reading = go_read_goroutine(snapshot->runtime, address, &goroutine);

	snapshot->has_creator |= reading == GOROUTINE_READ && goroutine.creator;
	if (reading != GOROUTINE_READ || goroutine.is_runtimes)
		return reading != GOROUTINE_UNRECOGNISED;
	struct go_mutex mutex = go_awaited_mutex(snapshot->runtime, &goroutine);

	note_mutex(snapshot, mutex);
	vec_push(&snapshot->seen,
		 (struct seen){.address = address,
			       .weight = weight,
			       .mutex = mutex.address,
			       .goroutine = memcpy(xreallocarray(NULL, 1, sizeof(goroutine)), &goroutine,
						   offsetof(struct goroutine, frames) +
							   goroutine.depth * sizeof(goroutine.frames[0]))});
	return true;
}

static void read_apart(struct snapshot *snapshot, const uint64_t *addresses, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		bool added = false;

		if (addresses[i])
			map_put(&snapshot->read_apart, addresses[i], &added);
		if (added)
			read_goroutine(snapshot, addresses[i], 1);
	}
}

static void read_slot(struct snapshot *snapshot, uint64_t slot, uint64_t weight)
{
	uint64_t address = pointer_in(snapshot, slot, weight);

	snapshot->read++;
	if (!map_get(&snapshot->read_apart, address) && !read_goroutine(snapshot, address, weight))
		snapshot->unrecognised++;
}

/* One slot in each run of `stride`, which is a power of two. It is one of the two that half the stride would choose.
 * Programs start goroutines in patterns, so it is not the same one in each run. */
static uint64_t slot_in_run(uint64_t from, uint64_t stride)
{
	for (; stride > 1; stride /= 2)
		from += hash_mix(hash_mix(stride, from), 0) & 1 ? stride / 2 : 0;
	return from;
}

static void read_sample(struct snapshot *snapshot, uint64_t from, uint64_t to)
{
	uint64_t stride = 1;

	while (from + stride * SLOTS_IN_SAMPLE < to)
		stride *= 2;
	for (uint64_t run = from; run < to; run += stride) {
		uint64_t slot = slot_in_run(run, stride);

		if (slot < to)
			read_slot(snapshot, slot, stride);
	}
}

static void read_list(struct snapshot *snapshot, uint64_t now_ns)
{
	struct go_runtime *go = snapshot->runtime->state;
	uint64_t waiters[GO_MAX_WAITERS];
	uint64_t old_slots = MIN(MAX(go->first_slots ?: snapshot->slots, 2 * SLOTS_AT_END), snapshot->slots);

	if (snapshot->slots <= LONGEST_WHOLE_LIST) {
		for (uint64_t slot = 0; slot < snapshot->slots; slot++)
			read_slot(snapshot, slot, 1);
		return;
	}
	read_apart(snapshot, waiters, go_find_waiters(snapshot->runtime, hash_mix(0, now_ns) >> 1, waiters));
	read_apart(snapshot, go->watched, ARRAY_SIZE(go->watched));
	read_apart(snapshot, &go->holder, 1);
	read_sample(snapshot, 0, SLOTS_AT_END);
	read_sample(snapshot, SLOTS_AT_END, old_slots - SLOTS_AT_END);
	read_sample(snapshot, old_slots - SLOTS_AT_END, old_slots);
	read_sample(snapshot, old_slots, snapshot->slots);
}

/* A running goroutine's stack cannot be read, so its thread's last CPU sample stands for it. */
static uint32_t take_sample(struct snapshot *snapshot, const struct goroutine *running, struct goroutine *sampled)
{
	const struct runtime *runtime = snapshot->runtime;
	const struct go_runtime *go = runtime->state;
	const struct dictionary *dictionary = snapshot->locator->tracees->dictionary;
	const struct traced_image *image = images_find(snapshot->process, go->table->header.text_start + runtime->bias);
	uint64_t tid = running->thread ? runtime_read_word(runtime, running->thread + go->version->m_tid) : 0;
	struct traced_thread **thread = map_get(&snapshot->process->threads, tid);
	const struct stack *stack = thread && image ? dictionary_stack(dictionary, (*thread)->sampled_stack) : NULL;
	struct go_function function;

	memcpy(sampled, running, offsetof(struct goroutine, frames));
	sampled->depth = 0;
	for (uint32_t i = 0; stack && i < stack->depth && sampled->depth < ARRAY_SIZE(sampled->frames); i++) {
		const struct location *location = dictionary_location(dictionary, stack->frames[i]);

		if (location && location->image == image->id &&
		    go_function_holding(go->table, location->offset - location->is_return, &function))
			sampled->frames[sampled->depth++] =
				(struct go_frame){.ip = location->offset + !location->is_return + runtime->bias,
						  .function = function.start + runtime->bias};
	}
	return stack ? (*thread)->sampled_stack : 0;
}

static void find_holder(struct snapshot *snapshot, struct seen *seen)
{
	struct go_mutex others[MAX_MUTEXES];
	struct goroutine sampled;
	size_t count = 0;
	uint32_t stack = seen->goroutine->is_running ? take_sample(snapshot, seen->goroutine, &sampled) : 0;

	for (size_t i = 0; i < snapshot->mutex_count; i++)
		if (snapshot->mutexes[i].address != seen->mutex)
			others[count++] = snapshot->mutexes[i];
	if (count > 0)
		seen->holds = go_held_mutex(snapshot->runtime, stack ? &sampled : seen->goroutine, others, count);
	seen->stack = seen->holds ? stack : 0;
}

static uint64_t stack_hash(const struct goroutine *goroutine)
{
	uint64_t hash = hash_text(hash_mix(goroutine->is_incomplete, goroutine->creator), goroutine->state);

	for (unsigned i = 0; i < goroutine->depth; i++)
		hash = hash_mix(hash, goroutine->frames[i].ip);
	return hash;
}

/* A holder is seldom one of a crowd, so only so many with one stack are looked at. */
static void find_holders(struct snapshot *snapshot)
{
	struct go_runtime *go = snapshot->runtime->state;
	_cleanup_(map_free) struct map searches = MAP_OF(unsigned);

	go->decodings_left = MAX_DECODINGS;
	VEC_FOREACH(seen, &snapshot->seen) {
		if (++*(unsigned *)map_put(&searches, stack_hash(seen->goroutine), NULL) <= MAX_HOLDER_SEARCHES)
			find_holder(snapshot, seen);
		if (seen->holds)
			go->holder = seen->address;
		else if (seen->mutex)
			watch(go, seen->address);
	}
}

static uint32_t add_stack(struct snapshot *snapshot, const struct goroutine *goroutine)
{
	uint64_t words[ARRAY_SIZE(goroutine->frames)];

	for (unsigned i = 0; i < goroutine->depth; i++)
		words[i] = goroutine->frames[i].ip;
	return locator_add_stack(snapshot->locator, snapshot->process, words, goroutine->depth,
				 goroutine->is_incomplete);
}

static void emit_group(struct snapshot *snapshot, const struct group *group)
{
	const struct seen *seen = group->example;
	const struct goroutine *goroutine = seen->goroutine;
	_free_ char *name = seen->mutex ? locator_variable_name(snapshot->process, seen->mutex) : NULL;
	struct entry entry = {ENTRY_OF(GOROUTINES, .pid = snapshot->process->pid, .count = group->count,
				       .seen = group->seen, .stack_bytes = group->stack_bytes, .mutex = seen->mutex,
				       .holds = seen->holds),
			      .stack = seen->stack ?: add_stack(snapshot, goroutine),
			      .data = {bytes_of(goroutine->state), bytes_of(name)}, .data_count = name ? 2 : 1};

	if (goroutine->creator)
		entry.location = locator_add_location(snapshot->locator, snapshot->process, goroutine->creator);
	slicer_emit(snapshot->locator->tracees->slicer, entry);
}

static void emit(struct snapshot *snapshot, uint64_t period_ns)
{
	_cleanup_(map_free) struct map groups = MAP_OF(struct group);

	slicer_emit(snapshot->locator->tracees->slicer,
		    (struct entry){ENTRY_OF(GOROUTINE_SNAPSHOT, .pid = snapshot->process->pid, .slots = snapshot->slots,
					    .read = snapshot->read, .stands_for = period_ns)});
	VEC_FOREACH(seen, &snapshot->seen) {
		uint64_t key = hash_mix(hash_mix(stack_hash(seen->goroutine), seen->mutex), seen->holds);
		struct group *group = map_put(&groups, hash_mix(key, seen->stack), NULL);

		group->example = seen;
		group->count += seen->weight;
		group->seen++;
		group->stack_bytes += seen->weight * (seen->goroutine->stack_high - seen->goroutine->stack_low);
	}
	MAP_FOREACH(struct group, group, &groups)
		emit_group(snapshot, group);
}

/* The processes of one capture share the time. */
static uint64_t period_after(const struct snapshot *snapshot, uint64_t now_ns)
{
	uint64_t processes = 0;

	MAP_FOREACH(struct traced_process *, process, &snapshot->locator->tracees->processes)
		processes += (*process)->runtime.type == snapshot->runtime->type;
	return LEAST_PERIOD_NS + hash_mix(0, now_ns) % PERIOD_SPREAD_NS +
	       (snapshot->read + snapshot->read_apart.count) * processes * PERIOD_FOR_EACH_SLOT_NS;
}

static void give_up_in_time(struct snapshot *snapshot)
{
	struct go_runtime *go = snapshot->runtime->state;

	if (++go->bad_snapshots < MAX_BAD_SNAPSHOTS)
		return;
	_free_ char *text = xasprintf("%s: goroutines are left out, because they are not laid out as in Go 1.%u",
				      snapshot->runtime->file->path, go->table->version);

	locator_warn(snapshot->locator, ZONE_LOCKWAIT, text);
	go->next_snapshot_ns = UINT64_MAX;
}

void go_tick(struct runtime *runtime, struct locator *locator, struct traced_process *process, uint32_t zones)
{
	struct go_runtime *go = runtime->state;
	uint64_t now_ns = locator->tracees->slicer->now_ns, slice[2];

	if (!(zones & ZONE_BIT(ZONE_LOCKWAIT)) || now_ns < go->next_snapshot_ns)
		return;
	go->next_snapshot_ns = now_ns + LEAST_PERIOD_NS;
	if (!runtime_read(runtime, go->list, slice, sizeof(slice)) || !slice[1])
		return;
	_cleanup_(snapshot_free) struct snapshot snapshot = {.runtime = runtime,
							     .locator = locator,
							     .process = process,
							     .list = slice[0],
							     .slots = slice[1] <= MAX_SLOTS ? slice[1] : 0};

	read_list(&snapshot, now_ns);
	/* A few may have been caught as they began or ended. Most are, if the list has moved or the process is gone. */
	if (4 * snapshot.unrecognised >= snapshot.read || !snapshot.has_creator) {
		give_up_in_time(&snapshot);
		return;
	}
	uint64_t period_ns = period_after(&snapshot, now_ns);

	go->bad_snapshots = 0;
	go->first_slots = go->first_slots ?: snapshot.slots;
	go->next_snapshot_ns = now_ns + period_ns;
	if (snapshot.mutex_count > 0)
		find_holders(&snapshot);
	emit(&snapshot, period_ns);
}
