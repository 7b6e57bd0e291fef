#include "cli/diagnosis/costs.h"

#include "cli/model/known_frames.h"

/* A wait is a finding if it keeps a tenth of a thread waiting, and is a good part of the useful time. Removing less
 * than that would hardly show. Among many busy threads a small part will do, if it comes to half a thread. */
#define MIN_LOAD 0.10
#define MIN_SHARE 0.15
#define LARGE_LOAD 0.5
#define MIN_SHARE_OF_LARGE 0.05
#define MIN_NS (10 * NS_PER_MS)
#define MIN_SAMPLES 20
/* A thread that has waited for fewer commands than this supervises them. With more, they are its way of working. */
#define MIN_COMMANDS 5

struct grouper {
	struct evidence *evidence;
	cost_group_list groups;
	struct map by_key; /* to an index plus one */
};

/* 0 if the wait has no object that is worth telling from others. */
static uint64_t object_key(const struct doing *doing)
{
	if (doing->class == WAIT_PAGING)
		return 1;
	if (doing->class == WAIT_SLEEP)
		return 0;
	if (doing->cause.object)
		return hash_mix(1, (doing->cause.object->merged_into ?: doing->cause.object)->index);
	if (doing->resource && doing->resource->kind != RESOURCE_DISK)
		return hash_text(doing_is_nagle(doing), doing->resource->name);
	return doing->known ? hash_text(2, doing->known->name) : 0;
}

/* One place may wait for a lock in each of many objects, or for many files. Peers are kept apart, since one of them can
 * be slow while the others are not. */
static uint64_t place_key(const struct report *report, const struct doing *doing)
{
	if (doing->class == WAIT_PEER && doing->resource && resource_is_socket(doing->resource))
		return 0;
	if (doing->class == WAIT_DISK && doing->stack)
		return hash_text(0, site_function(report, doing->stack) ?: "");
	return doing->stack || !object_key(doing) ? hash_mix(3, doing->stack) : 0;
}

static size_t *slot_of(struct grouper *grouper, enum wait_class class, uint64_t key, bool is_place)
{
	return map_put(&grouper->by_key, hash_mix(class * 2 + is_place, key), NULL);
}

static struct cost_group *group_of(struct grouper *grouper, const struct doing *doing)
{
	uint64_t object = object_key(doing), place = place_key(grouper->evidence->report, doing);
	size_t by_object = object ? *slot_of(grouper, doing->class, object, false) : 0;
	size_t index = by_object;

	if (!index && place)
		index = *slot_of(grouper, doing->class, place, true);
	if (!index) {
		vec_push(&grouper->groups, (struct cost_group){.class = doing->class, .doing = *doing});
		index = grouper->groups.count;
	}
	struct cost_group *group = &grouper->groups.items[index - 1];

	if (object && !by_object) {
		*slot_of(grouper, doing->class, object, false) = index;
		group->objects++;
	}
	if (place && !*slot_of(grouper, doing->class, place, true))
		*slot_of(grouper, doing->class, place, true) = index;
	if (!group->doing.limit)
		group->doing.limit = doing->limit;
	return group;
}

static bool stays_in_process(const struct share *share, const struct wait_row *row)
{
	const struct thread *other = share->other ? share->other->thread : NULL;

	return other && other->process == row->doing.thread->process && share->root.thread &&
	       share->root.class != WAIT_IDLE && !doing_is_nagle(&row->doing);
}

/* Returns how much of the row's time was for threads of its own process. */
static uint64_t pass_on(struct grouper *grouper, const struct wait_row *row)
{
	uint64_t ns = 0;

	VEC_FOREACH(share, &row->shares) {
		if (!stays_in_process(share, row))
			continue;
		ns += share->ns;
		if (share->root.class == WAIT_NONE || share->root.class == WAIT_NO_CPU ||
		    share->root.class == WAIT_THROTTLED)
			continue;
		struct cost_group *group = group_of(grouper, &share->root);

		if (group->behind_ns == 0)
			group->behind = row->doing;
		group->behind_ns += share->ns;
	}
	return ns;
}

static void add_row(struct grouper *grouper, const struct wait_row *row)
{
	bool is_for_another = row->doing.class == WAIT_PEER || row->doing.class == WAIT_CHILD;

	if (is_for_another && pass_on(grouper, row) > row->ns / 2)
		return;
	bool is_of_many = row->fold && row->fold->kind == FOLD_BY_PLACE && row->fold->objects > 0;
	struct cost_group *group = group_of(grouper, &row->doing);
	const uint64_t *slow_ns = map_get(&grouper->evidence->slow_replies, row->doing.stack);

	group->ns += row->ns;
	if (object_key(&row->doing) == object_key(&group->doing))
		group->first_object_ns += is_of_many ? row->fold->longest_ns : row->ns;
	if (is_of_many)
		group->objects += row->fold->objects - 1;
	group->count += row->count;
	group->max_ns = MAX(group->max_ns, row->max_ns);
	if (slow_ns && row->max_ns >= SLOW_REPLY_NS)
		group->slow_ns += MIN(*slow_ns, row->ns);
	estimate_merge(&group->time, &row->time);
	VEC_FOREACH(item, &row->threads.items)
		ledger_add(&group->threads, &item->key, item->ns, item->count);
	VEC_FOREACH(share, &row->shares)
		vec_push(&group->shares, *share);
}

static bool row_counts(const struct evidence *evidence, const struct wait_row *row)
{
	if (row->doing.class == WAIT_CHILD)
		return row->counts && row->count >= MIN_COMMANDS;
	if (row->doing.class == WAIT_SLEEP && !row->counts)
		return sleep_is_in_work(evidence, row);
	return row->counts;
}

/* Reclaim runs on a CPU, and so does much of the work of a fast disk. */
static void add_kernel_work(struct grouper *grouper, const struct thread_evidence *thread)
{
	const struct report *report = grouper->evidence->report;

	VEC_FOREACH(item, &thread->samples.items) {
		enum kernel_work work = site_kernel_work(report, item->key.site);

		if (work != KERNEL_DISK && work != KERNEL_PAGING)
			continue;
		struct doing doing = {.thread = thread->thread,
				      .cause = {.activity = ACTIVITY_RUNNING, .syscall = NO_SYSCALL},
				      .stack = item->key.site,
				      .class = work == KERNEL_DISK ? WAIT_DISK : WAIT_PAGING};
		struct cost_group *group = group_of(grouper, &doing);

		group->ns += item->ns;
		group->running_ns += item->ns;
		ledger_add(&group->threads, &(struct ledger_key){.thread = thread->thread}, item->ns, 0);
		for (uint64_t i = 0; i < item->count; i++)
			estimate_add_tick(&group->time, (double)item->ns / (double)item->count);
	}
}

static int longest_first(const void *a, const void *b)
{
	const struct cost_group *x = a, *y = b;

	if (x->ns + x->behind_ns != y->ns + y->behind_ns)
		return COMPARE(y->ns + y->behind_ns, x->ns + x->behind_ns);
	return COMPARE(doing_hash(0, &x->doing), doing_hash(0, &y->doing));
}

static void note_class(struct evidence *evidence, const struct wait_row *row, enum wait_class class)
{
	*(enum wait_class *)map_put(&evidence->recounted, (uintptr_t)row, NULL) = class;
}

cost_group_list costs_of(struct evidence *evidence)
{
	struct grouper grouper = {.evidence = evidence, .by_key = MAP_OF(size_t)};

	VEC_FOREACH(item, &evidence->waits->rows) {
		const struct wait_row *row = *item;
		enum wait_class class = row->doing.class;

		if (!evidence_is_target(evidence, row->doing.thread) || class == WAIT_NO_CPU || class == WAIT_THROTTLED)
			continue;
		if (handoff_counts(evidence, row)) {
			struct wait_row counted = handoff_row(evidence, row);

			evidence_recount(evidence, &counted, true);
			note_class(evidence, row, counted.doing.class);
			add_row(&grouper, &counted);
			share_list_free(&counted.shares);
			continue;
		}
		bool counts = row_counts(evidence, row);

		if (counts != row->counts) {
			evidence_recount(evidence, row, counts);
			note_class(evidence, row, counts ? class : WAIT_IDLE);
		}
		if (counts && !(row->fold && row->fold->kind == FOLD_OF_REST))
			add_row(&grouper, row);
	}
	THREADS_FOREACH(thread, evidence)
	add_kernel_work(&grouper, thread);
	map_free(&grouper.by_key);
	vec_sort(&grouper.groups, longest_first);
	return grouper.groups;
}

void cost_group_list_free(cost_group_list *list)
{
	VEC_FOREACH(group, list) {
		ledger_free(&group->threads);
		share_list_free(&group->shares);
	}
	vec_free(list);
}

struct cost_group *costs_find(const struct report *report, const cost_group_list *list, const struct doing *doing)
{
	uint64_t object = object_key(doing), place = place_key(report, doing);

	VEC_FOREACH(group, list) {
		if (group->class != doing->class)
			continue;
		if ((object && object_key(&group->doing) == object) ||
		    (place && place_key(report, &group->doing) == place))
			return group;
	}
	return NULL;
}

static bool is_large(const struct evidence *evidence, uint64_t ns)
{
	double load = evidence_load(evidence, ns), share = share_of(ns, evidence->useful_ns);

	return (load >= MIN_LOAD && share >= MIN_SHARE) || (load >= LARGE_LOAD && share >= MIN_SHARE_OF_LARGE);
}

/* One long wait among many sampled short ones widens the interval. Its low end can be large all the same. */
static bool is_certain(const struct evidence *evidence, const struct cost_group *group)
{
	if (estimate_is_firm(&group->time))
		return true;
	return group->time.samples >= MIN_SAMPLES &&
	       is_large(evidence, (uint64_t)estimate_total(&group->time, NULL).low);
}

bool cost_group_stands_out(const struct evidence *evidence, const struct cost_group *group)
{
	if (group->is_explained || group->ns < MIN_NS || !is_certain(evidence, group))
		return false;
	return group->stalls > 0 || is_large(evidence, group->ns + group->behind_ns);
}

bool cost_group_is_doubtful(const struct evidence *evidence, const struct cost_group *group)
{
	return !group->is_explained && is_large(evidence, group->ns) && !is_certain(evidence, group);
}
