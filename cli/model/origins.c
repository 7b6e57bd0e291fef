/* Follows the entries that make and release things, and what the capture could not see. */
#include <sys/mman.h>

#include "cli/model/origins_internal.h"

#define PAGE_BYTES (4 * KIB)
#define HUGE_PAGE_BYTES (2 * MIB)

/* The entry in hand. */
struct step {
	struct origin_table *table;
	const struct entry *entry;
	const struct process *process;
	struct process_origins *state;
};

static struct process_origins *state_of(struct origin_table *table, const struct process *process)
{
	while (table->processes.count <= process->index)
		vec_push(&table->processes, (struct process_origins){.new_stacks = MAP_OF(uint64_t)});
	return &table->processes.items[process->index];
}

static uint64_t end_of(uint64_t start, uint64_t size)
{
	return start + MIN(size, UINT64_MAX - start);
}

static void release(const struct step *step, enum growth_kind kind, uint64_t start, uint64_t size)
{
	for (struct holding *part; (part = holdings_cut(&step->state->held[kind], start, end_of(start, size)));) {
		if (part->record && !part->exited_ns)
			origins_count(part->record, step->entry->time_ns, 0, holding_amount(part));
		holding_free(part);
	}
}

static void give_up(struct origin_record *record, double amount)
{
	record->origin.unwatched += amount;
	record->origin.is_exact = false;
}

/* What was made from that time on may be released unseen. Of threads, `only_exited` spares those that run. */
static void forget(struct holdings *holdings, uint64_t since_ns, bool only_exited)
{
	holding_list held = holdings_list(holdings);

	VEC_FOREACH(each, &held) {
		struct holding *holding = *each;

		if (holding->time_ns < since_ns || (only_exited && !holding->exited_ns))
			continue;
		if (holding->record && !holding->exited_ns)
			give_up(holding->record, holding_amount(holding));
		holding_free(holdings_cut(holdings, holding->start, holding->end));
	}
	vec_free(&held);
}

/* A process that has exited keeps what it had then. */
static void forget_everywhere(struct origin_table *table, enum growth_kind kind, uint64_t since_ns, bool only_exited)
{
	for (size_t index = 0; index < table->processes.count; index++)
		if (!model_process_at(table->model, index)->exited)
			forget(&table->processes.items[index].held[kind], since_ns, only_exited);
}

static bool can_see_release(const struct step *step, enum growth_kind kind)
{
	const struct entry *entry = step->entry;

	if ((entry->flags & ENTRY_UNPAIRED) || (kind == GROWTH_PAGES && !entry->as.PAGES_MADE.address))
		return false;
	if ((kind == GROWTH_MAPPINGS || kind == GROWTH_PAGES) && step->table->states[GROWTH_MAPPINGS] != WATCH_ON)
		return false;
	return model_is_sound(step->table->model, event_table[entry->type].zone);
}

static char *name_of(const struct entry *entry)
{
	return entry->data_count && entry->data[0].size ? xstrndup(entry->data[0].data, entry->data[0].size) : NULL;
}

/* `made` has the range and its density. Whatever was in that range must have been released. */
static void make(const struct step *step, enum growth_kind kind, uint64_t type, struct holding made, uint64_t weight)
{
	const struct entry *entry = step->entry;
	struct growth_origin key = {.process = step->process,
				    .kind = kind,
				    .type = type,
				    .stack = entry->stack,
				    .location = entry->location};

	if (made.start >= made.end)
		return;
	release(step, kind, made.start, made.end - made.start);
	made.density *= (double)weight;
	made.time_ns = entry->time_ns;
	made.record = weight ? origins_record(step->table, &key) : NULL;
	if (made.record) {
		origins_count(made.record, entry->time_ns, holding_amount(&made), 0);
		made.record->origin.is_exact &= made.density == 1;
	}
	step->table->watches[kind].is_sampled |= made.density != 1;
	if (!can_see_release(step, kind)) {
		if (made.record)
			give_up(made.record, holding_amount(&made));
		return;
	}
	struct holding *holding = xcalloc(1, sizeof(*holding));

	*holding = made;
	holding->name = name_of(entry);
	holdings_add(&step->state->held[kind], holding);
}

static void unmap(const struct step *step, uint64_t address, uint64_t size)
{
	release(step, GROWTH_MAPPINGS, address, size);
	release(step, GROWTH_PAGES, address, size);
	release(step, GROWTH_THREADS, address, size);
}

static void map(const struct step *step, uint64_t address, uint64_t size, uint64_t type, uint64_t weight)
{
	unmap(step, address, size);
	make(step, GROWTH_MAPPINGS, type,
	     (struct holding){.start = address, .end = end_of(address, size), .density = 1}, MAX(weight, 1));
}

static void move_kind(const struct step *step, enum growth_kind kind, uint64_t from, uint64_t to, uint64_t size)
{
	holding_list moved = {};

	for (struct holding *part; (part = holdings_cut(&step->state->held[kind], from, from + size));)
		vec_push(&moved, part);
	release(step, kind, to, size);
	VEC_FOREACH(part, &moved) {
		(*part)->start += to - from;
		(*part)->end += to - from;
		(*part)->touched += to - from;
		holdings_add(&step->state->held[kind], *part);
	}
	vec_free(&moved);
}

static void move(const struct step *step, uint64_t from, uint64_t to, uint64_t size)
{
	size = MIN(size, UINT64_MAX - MAX(from, to));
	move_kind(step, GROWTH_MAPPINGS, from, to, size);
	move_kind(step, GROWTH_PAGES, from, to, size);
}

/* Only the page that was touched is known to be among them, unless it is a huge one. */
static void add_pages(const struct step *step, const struct args_of_PAGES_MADE *pages)
{
	uint64_t length = pages->size == HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : PAGE_BYTES;
	uint64_t start = pages->address / length * length;
	struct holding made = {.start = start,
			       .end = end_of(start, length),
			       .density = (double)pages->size / (double)length,
			       .touched = pages->address};

	if (pages->size)
		make(step, GROWTH_PAGES, pages->kind, made, MAX(pages->weight, 1));
}

/* A stack from the C library's cache belongs to the thread that has it now, and not to the one that it was mapped for.
 */
static void take_over_stack(const struct step *step, const struct holding *mapping, uint64_t weight)
{
	struct holding stack = {.start = mapping->start, .end = mapping->end, .density = mapping->density};

	if (weight)
		make(step, GROWTH_MAPPINGS, MEMORY_STACK, stack, weight);
	else
		release(step, GROWTH_MAPPINGS, stack.start, stack.end - stack.start);
}

static void add_thread(const struct step *step, const struct args_of_THREAD_MADE *thread)
{
	struct holdings *held = step->state->held;
	const struct thread *child = model_thread(step->table->model, thread->child);
	struct holding made = {.start = thread->stack_pointer,
			       .end = end_of(thread->stack_pointer, 1),
			       .density = 1,
			       .tid = thread->child,
			       .stack_bytes = child ? child->stack_size : 0};
	const struct holding *mapping = holdings_find(&held[GROWTH_MAPPINGS], made.start - 1, made.start);

	if (mapping && !holdings_find(&held[GROWTH_THREADS], made.start, made.end)) {
		uint64_t *latest_ns = map_put(&step->state->new_stacks, made.stack_bytes, NULL);

		*latest_ns = MAX(*latest_ns, mapping->time_ns);
	} else if (mapping && mapping->record->origin.type == MEMORY_STACK) {
		take_over_stack(step, mapping, thread->weight);
	}
	make(step, GROWTH_THREADS, 0, made, thread->weight);
	*(uint64_t *)map_put(&step->table->stack_of_tid, thread->child, NULL) = made.start;
}

static void end_thread(const struct step *step)
{
	struct origin_table *table = step->table;
	const uint64_t *start = map_get(&table->stack_of_tid, step->entry->tid);
	struct holding *thread = start ? holdings_find(&step->state->held[GROWTH_THREADS], *start, *start + 1) : NULL;

	map_remove(&table->stack_of_tid, step->entry->tid);
	if (!thread || thread->tid != step->entry->tid)
		return;
	if (table->states[GROWTH_MAPPINGS] != WATCH_ON) {
		release(step, GROWTH_THREADS, thread->start, 1);
		return;
	}
	thread->exited_ns = MAX(step->entry->time_ns, 1);
	if (thread->record)
		origins_count(thread->record, thread->exited_ns, 0, holding_amount(thread));
}

static void name_descriptor(const struct step *step, uint64_t fd)
{
	struct holding *descriptor = holdings_find(&step->state->held[GROWTH_DESCRIPTORS], fd, fd + 1);

	if (!descriptor)
		return;
	free(descriptor->name);
	descriptor->name = name_of(step->entry);
}

static uint64_t whole_pages(uint64_t size)
{
	return end_of(size, PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

static enum memory_kind kind_of_flags(uint64_t flags)
{
	if (!(flags & MAP_ANONYMOUS))
		return MEMORY_FILE;
	if (flags & MAP_SHARED)
		return MEMORY_SHARED;
	return flags & MAP_STACK ? MEMORY_STACK : MEMORY_ANONYMOUS;
}

static void resize(const struct step *step, uint64_t old_end, uint64_t new_end, enum memory_kind kind)
{
	if (new_end > old_end)
		map(step, old_end, new_end - old_end, kind, step->entry->weight);
	else
		unmap(step, new_end, old_end - new_end);
}

static void add_vm_entry(const struct step *step)
{
	const union event_args *args = &step->entry->as;
	uint64_t address = args->VM_UNMAP.address, size = whole_pages(args->VM_UNMAP.size);

	if (step->entry->type == EV_VM_MAP) {
		map(step, address, size, kind_of_flags(args->VM_MAP.flags), step->entry->weight);
	} else if (step->entry->type == EV_VM_UNMAP) {
		unmap(step, address, size);
	} else if (step->entry->type == EV_VM_REMAP) {
		uint64_t old_size = whole_pages(args->VM_REMAP.old_size);

		move(step, args->VM_REMAP.old_address, address, old_size);
		resize(step, end_of(address, old_size), end_of(address, size), MEMORY_ANONYMOUS);
	} else if (step->entry->type == EV_VM_BREAK) {
		uint64_t end = whole_pages(end_of(address, args->VM_BREAK.size));

		resize(step, TAKE(step->state->break_end, end) ?: end, end, MEMORY_BREAK);
	}
}

/* A descriptor's close is seen at once only while the kind is watched all the time, and else at the next check. */
static uint64_t unchecked_since_ns(const struct origin_table *table)
{
	return table->states[GROWTH_DESCRIPTORS] == WATCH_ON ? UINT64_MAX : table->checked_ns;
}

static void add_process_entry(const struct step *step)
{
	const union event_args *args = &step->entry->as;

	switch (step->entry->type) {
	case EV_MAPPING_MADE:
		map(step, args->MAPPING_MADE.address, args->MAPPING_MADE.size, args->MAPPING_MADE.kind,
		    args->MAPPING_MADE.weight);
		break;
	case EV_MAPPING_GONE:
		unmap(step, args->MAPPING_GONE.address, args->MAPPING_GONE.size);
		break;
	case EV_MAPPING_MOVED:
		move(step, args->MAPPING_MOVED.old_address, args->MAPPING_MOVED.address, args->MAPPING_MOVED.size);
		break;
	case EV_DESCRIPTOR_MADE:
		make(step, GROWTH_DESCRIPTORS, args->DESCRIPTOR_MADE.kind,
		     (struct holding){
			     .start = args->DESCRIPTOR_MADE.fd, .end = args->DESCRIPTOR_MADE.fd + 1, .density = 1},
		     MAX(args->DESCRIPTOR_MADE.weight, 1));
		break;
	case EV_DESCRIPTOR_GONE:
		release(step, GROWTH_DESCRIPTORS, args->DESCRIPTOR_GONE.fd, args->DESCRIPTOR_GONE.count);
		break;
	case EV_DESCRIPTOR_PEER:
		name_descriptor(step, args->DESCRIPTOR_PEER.fd);
		break;
	case EV_THREAD_MADE:
		add_thread(step, &args->THREAD_MADE);
		break;
	case EV_THREAD_EXIT:
		end_thread(step);
		break;
	case EV_PAGES_MADE:
		add_pages(step, &args->PAGES_MADE);
		break;
	case EV_PAGES_GONE:
		release(step, GROWTH_PAGES, args->PAGES_GONE.address, args->PAGES_GONE.size);
		break;
	case EV_PROCESS_EXEC:
		unmap(step, 0, UINT64_MAX);
		forget(&step->state->held[GROWTH_DESCRIPTORS], 0, false);
		step->state->break_end = 0;
		break;
	case EV_PROGRAM_EXIT:
		forget(&step->state->held[GROWTH_DESCRIPTORS], unchecked_since_ns(step->table), false);
		step->state->killed_ns = args->PROGRAM_EXIT.signal ? step->entry->time_ns : 0;
		break;
	default:
		add_vm_entry(step);
	}
}

static enum zone source_zone(const struct origin_table *table)
{
	return coverage_was_on(table->model->coverage, ZONE_GROWTH) ? ZONE_GROWTH : ZONE_VM;
}

static void count_time(struct origin_table *table, uint64_t time_ns)
{
	uint64_t passed_ns = time_ns - MIN(time_ns, table->counted_ns);
	bool has_all_kinds = source_zone(table) == ZONE_GROWTH;

	for (enum growth_kind kind = 0; kind < GROWTH_KIND_COUNT && passed_ns; kind++) {
		struct growth_watch *watch = &table->watches[kind];
		bool is_watched = table->is_recording && table->states[kind] != WATCH_OFF &&
				  (has_all_kinds || kind == GROWTH_MAPPINGS);

		watch->watched_ns += is_watched ? passed_ns : 0;
		watch->is_whole &= is_watched && table->states[kind] == WATCH_ON;
	}
	table->counted_ns += passed_ns;
}

static void add_states(struct origin_table *table, const struct entry *entry)
{
	enum watch_state mappings = MIN(entry->as.GROWTH_WATCH.mappings, WATCH_INTERMITTENT);
	bool loses_mappings = mappings != WATCH_ON && table->states[GROWTH_MAPPINGS] == WATCH_ON;

	/* The first of a window stands for the short time before it too. */
	if (table->has_states)
		count_time(table, entry->time_ns);
	table->has_states = true;
	table->checked_ns = entry->time_ns;
	table->states[GROWTH_MAPPINGS] = mappings;
	table->states[GROWTH_DESCRIPTORS] = MIN(entry->as.GROWTH_WATCH.descriptors, WATCH_INTERMITTENT);
	table->states[GROWTH_PAGES] = MIN(entry->as.GROWTH_WATCH.pages, WATCH_INTERMITTENT);
	if (loses_mappings) {
		forget_everywhere(table, GROWTH_MAPPINGS, 0, false);
		forget_everywhere(table, GROWTH_PAGES, 0, false);
		forget_everywhere(table, GROWTH_THREADS, 0, true);
	}
	if (table->watches[GROWTH_PAGES].watched_ns || table->states[GROWTH_PAGES] != WATCH_OFF)
		table->watches[GROWTH_PAGES].misses_returns |= table->states[GROWTH_PAGES] != WATCH_ON;
}

static void follow_coverage(struct origin_table *table, uint64_t time_ns)
{
	const struct coverage *coverage = table->model->coverage;
	enum zone zone = source_zone(table);

	count_time(table, time_ns);
	table->is_recording = coverage_is_reliable(coverage, zone, UINT64_MAX - 1);
	VEC_FOREACH(change, coverage_changes(coverage)) {
		const struct hole *hole = &change->hole;

		if (!change->begins || !(hole->zones & ZONE_BIT(zone)) || hole->cause == HOLE_GAP ||
		    hole->cause == HOLE_SAMPLING)
			continue;
		for (enum growth_kind kind = 0; kind < GROWTH_KIND_COUNT; kind++) {
			forget_everywhere(table, kind, 0, false);
			table->watches[kind].is_whole &= hole->cause != HOLE_LOSS && hole->cause != HOLE_DAMAGE;
		}
	}
}

/* The process whose mappings, descriptors or threads the entry changes, or NULL. */
static const struct process *process_of(const struct origin_table *table, const struct entry *entry,
					const struct thread *thread, enum zone zone)
{
	const struct process_record *record;

	switch (entry->type) {
	case EV_DESCRIPTOR_GONE:
	case EV_DESCRIPTOR_PEER:
	case EV_PROCESS_EXEC:
	case EV_PROGRAM_EXIT:
		record = processes_find(table->model, entry->as.PROGRAM_EXIT.pid); /* the first argument of each */
		return record && (!record->process.exited || entry->type == EV_PROGRAM_EXIT) ? &record->process : NULL;
	default:
		if (!thread || thread->process->exited)
			return NULL;
		return entry->type == EV_THREAD_EXIT || zone == source_zone(table) ? thread->process : NULL;
	}
}

static void see_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct origin_table *table = context;
	enum zone zone = event_table[entry->type].zone;
	bool is_first = !table->has_begun;

	table->has_begun = true;
	if (is_first)
		table->counted_ns = entry->time_ns;
	if (is_first || entry->type == EV_ZONE_STATE || coverage_changes(table->model->coverage)->count)
		follow_coverage(table, entry->time_ns);
	if (entry->type == EV_GROWTH_WATCH) {
		add_states(table, entry);
		return;
	}
	if (zone != ZONE_GROWTH && zone != ZONE_VM && zone != ZONE_PROCESS)
		return;
	const struct process *process = process_of(table, entry, thread, zone);

	if (process)
		add_process_entry(&(struct step){
			.table = table, .entry = entry, .process = process, .state = state_of(table, process)});
}

static void see_ending(void *context)
{
	struct origin_table *table = context;

	count_time(table, model_now(table->model));
	forget_everywhere(table, GROWTH_DESCRIPTORS, unchecked_since_ns(table), false);
	origins_conclude(table);
}

struct origin_table *origins_new(struct model *model)
{
	static const struct observer observer = {.entry = see_entry, .ending = see_ending};
	struct origin_table *table = xcalloc(1, sizeof(*table));

	table->model = model;
	table->records_by_hash = MAP_OF(struct origin_record *);
	table->stack_of_tid = MAP_OF(uint64_t);
	for (enum growth_kind kind = 0; kind < GROWTH_KIND_COUNT; kind++) {
		table->states[kind] = WATCH_ON;
		table->watches[kind].is_whole = true;
	}
	model_observe(model, &observer, table);
	return table;
}

void origins_free(struct origin_table *table)
{
	if (!table)
		return;
	for (enum growth_kind kind = 0; kind < GROWTH_KIND_COUNT; kind++) {
		VEC_FOREACH(process, &table->processes)
			holdings_free(&process->held[kind]);
		vec_free(&table->lists[kind]);
	}
	VEC_FOREACH(record, &table->records) {
		vec_free(&(*record)->origin.items);
		vec_free(&(*record)->origin.subjects);
		vec_free(&(*record)->origin.history);
		free(*record);
	}
	VEC_FOREACH(process, &table->processes)
		map_free(&process->new_stacks);
	vec_free(&table->records);
	vec_free(&table->processes);
	map_free(&table->records_by_hash);
	map_free(&table->stack_of_tid);
	free(table);
}

struct growth_watch origins_watch(const struct origin_table *table, enum growth_kind kind)
{
	struct growth_watch watch = table->watches[kind];

	watch.is_whole &= watch.watched_ns > 0;
	return watch;
}
