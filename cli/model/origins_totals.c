/* The origins themselves: their totals and history, and at the end their items. */
#include "cli/model/origins_internal.h"

#define FIRST_POINT_NS (50 * NS_PER_MS)
#define MOST_POINTS 512
#define STACK_CACHE_BYTES (40 * MIB)
#define LEAST_STRANDED 4
/* The threads of a process that a signal kills exit within this time of its end. */
#define DYING_NS (250 * NS_PER_MS)

static bool is_same(const struct growth_origin *a, const struct growth_origin *b)
{
	return a->process == b->process && a->kind == b->kind && a->type == b->type && a->stack == b->stack &&
	       a->location == b->location;
}

struct origin_record *origins_record(struct origin_table *table, const struct growth_origin *key)
{
	uint64_t hash = hash_mix(hash_mix(key->process->index, (uint64_t)key->kind << 32 | key->type),
				 (uint64_t)key->stack << 32 | key->location);
	struct origin_record **first = map_put(&table->records_by_hash, hash, NULL), *record;

	for (record = *first; record; record = record->next)
		if (is_same(&record->origin, key))
			return record;
	record = xcalloc(1, sizeof(*record));
	*record = (struct origin_record){.origin = *key, .point_ns = FIRST_POINT_NS, .next = *first};
	record->origin.is_exact = true;
	*first = record;
	vec_push(&table->records, record);
	return record;
}

/* Points are at the ends of the times that they cover. */
static uint64_t point_time(const struct origin_record *record, uint64_t time_ns)
{
	return (MAX(time_ns, 1) - 1) / record->point_ns * record->point_ns + record->point_ns;
}

static void halve_history(struct origin_record *record)
{
	struct growth_point *points = record->origin.history.items;
	size_t kept = 0;

	record->point_ns *= 2;
	VEC_FOREACH(point, &record->origin.history) {
		point->time_ns = point_time(record, point->time_ns);
		if (kept == 0 || points[kept - 1].time_ns != point->time_ns) {
			points[kept++] = *point;
			continue;
		}
		points[kept - 1].made += point->made;
		points[kept - 1].released += point->released;
	}
	record->origin.history.count = kept;
}

void origins_count(struct origin_record *record, uint64_t time_ns, double made, double released)
{
	struct growth_origin *origin = &record->origin;

	if (origin->history.count >= MOST_POINTS && record->point_ns < UINT64_MAX / 2)
		halve_history(record);
	uint64_t at_ns = point_time(record, time_ns);
	size_t at = origin->history.count;

	if (at == 0 || origin->history.items[at - 1].time_ns < at_ns)
		at = vec_push(&origin->history, (struct growth_point){.time_ns = at_ns}) + 1;
	while (at > 1 && origin->history.items[at - 2].time_ns >= at_ns)
		at--;
	origin->history.items[at - 1].made += made;
	origin->history.items[at - 1].released += released;
	origin->made += made;
	origin->released += released;
}

/* glibc keeps the stacks of joined and detached threads for new ones, so a stack that stays proves nothing. But if a
 * later thread needed a new stack of that size, this one was not to be had. */
static bool is_stranded(const struct process_origins *process, const struct holding *thread)
{
	const uint64_t *new_stack_ns = map_get(&process->new_stacks, thread->stack_bytes);

	return thread->exited_ns && new_stack_ns && thread->exited_ns < *new_stack_ns;
}

static void count_stranded(const struct process_origins *process, const struct holding *holding)
{
	if (!is_stranded(process, holding))
		return;
	holding->record->stranded += holding_amount(holding);
	holding->record->stranded_bytes += holding_amount(holding) * (double)holding->stack_bytes;
}

/* A batch of threads may have been joined since. So they must be too many for the cache, or most of their origin's. */
static bool is_unjoined(const struct process_origins *process, const struct holding *thread)
{
	const struct origin_record *record = thread->record;

	return is_stranded(process, thread) &&
	       (record->stranded_bytes > STACK_CACHE_BYTES ||
		(record->stranded >= LEAST_STRANDED && 2 * record->stranded > record->origin.made));
}

static void add_item(const struct process_origins *process, const struct holding *holding)
{
	struct growth_origin *origin = &holding->record->origin;
	struct growth_item item = {
		.time_ns = holding->time_ns, .amount = holding_amount(holding), .name = holding->name};

	if (holding->exited_ns) {
		item.is_unjoined = is_unjoined(process, holding);
		if (!item.is_unjoined && (!process->killed_ns || holding->exited_ns + DYING_NS < process->killed_ns))
			return;
		origins_count(holding->record, holding->exited_ns, 0, -item.amount);
		origin->unjoined += item.is_unjoined ? item.amount : 0;
	}
	if (origin->kind == GROWTH_MAPPINGS || origin->kind == GROWTH_PAGES) {
		item.address = holding->start;
		item.size = holding->end - holding->start;
	}
	if (origin->kind == GROWTH_PAGES) {
		struct holding *mapping = holdings_find(&process->held[GROWTH_MAPPINGS], holding->start, holding->end);

		if (holding->touched >= holding->start && holding->touched < holding->end)
			item.address = holding->touched;
		if (mapping) {
			item.mapping = &mapping->record->origin;
			mapping->record->origin.resident += item.amount;
		}
	}
	origin->net += item.amount;
	vec_push(&origin->items, item);
}

static int compare_item_names(const void *left, const void *right)
{
	const struct growth_item *a = left, *b = right;

	return strcmp(a->name ?: "", b->name ?: "");
}

static int compare_item_times(const void *left, const void *right)
{
	const struct growth_item *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->address, b->address);
}

static int compare_subjects(const void *left, const void *right)
{
	const struct growth_subject *a = left, *b = right;

	return COMPARE(b->amount, a->amount) ?: strcmp(a->name, b->name);
}

static int compare_origins(const void *left, const void *right)
{
	const struct growth_origin *a = *(const void *const *)left, *b = *(const void *const *)right;

	return COMPARE(b->net, a->net) ?: COMPARE(b->made, a->made) ?: COMPARE(a->stack, b->stack);
}

static void list_subjects(struct growth_origin *origin)
{
	vec_sort(&origin->items, compare_item_names);
	VEC_FOREACH(item, &origin->items) {
		if (!item->name)
			continue;
		if (!origin->subjects.count ||
		    !streq(origin->subjects.items[origin->subjects.count - 1].name, item->name))
			vec_push(&origin->subjects, (struct growth_subject){.name = item->name});
		origin->subjects.items[origin->subjects.count - 1].amount += item->amount;
	}
	vec_sort(&origin->subjects, compare_subjects);
}

static void complete(struct growth_origin *origin)
{
	list_subjects(origin);
	vec_sort(&origin->items, compare_item_times);
	for (size_t i = 1; i < origin->history.count; i++) {
		origin->history.items[i].made += origin->history.items[i - 1].made;
		origin->history.items[i].released += origin->history.items[i - 1].released;
	}
}

void origins_conclude(struct origin_table *table)
{
	VEC_FOREACH(process, &table->processes)
		for (enum growth_kind kind = 0; kind < GROWTH_KIND_COUNT; kind++) {
			holding_list held = holdings_list(&process->held[kind]);

			VEC_FOREACH(holding, &held)
				if ((*holding)->record)
					count_stranded(process, *holding);
			VEC_FOREACH(holding, &held)
				if ((*holding)->record)
					add_item(process, *holding);
			vec_free(&held);
		}
	VEC_FOREACH(record, &table->records) {
		complete(&(*record)->origin);
		vec_push(&table->lists[(*record)->origin.kind], &(*record)->origin);
	}
	for (enum growth_kind kind = 0; kind < GROWTH_KIND_COUNT; kind++)
		vec_sort(&table->lists[kind], compare_origins);
}

const growth_origin_list *origins_of(const struct origin_table *table, enum growth_kind kind)
{
	return &table->lists[kind];
}

double origin_kept(const struct growth_origin *origin, uint64_t from_ns, uint64_t to_ns)
{
	double kept = 0;

	VEC_FOREACH(item, &origin->items)
		if (item->time_ns >= from_ns && item->time_ns < to_ns)
			kept += item->amount;
	return kept;
}

const char *origin_type_name(const struct growth_origin *origin)
{
	if (origin->kind == GROWTH_THREADS)
		return "thread";
	return arg_value_name(origin->kind == GROWTH_DESCRIPTORS ? ARG_RESOURCE_KIND : ARG_MEMORY_KIND, origin->type)
		       ?: "other";
}
