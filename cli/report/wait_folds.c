/* Adds up the short rows of a very large wait table, so that the diagnosis has thousands to judge and not millions. The
 * folds follow the way in which it groups waits: by an object that a longer row has too, and else by place. */
#include "cli/diagnosis/frames.h"
#include "cli/model/known_frames.h"
#include "cli/report/wait_table.h"

#define MOST_NEW_FOLDS 2048

struct folder {
	const struct report *report;
	struct wait_table *table;
	struct map folds;     /* by key, to a pointer; NULL for a key of the leading rows that has no fold yet */
	size_t new_folds[2];  /* by kind: those whose key no leading row has */
	VEC(bool) seen_locks; /* by index */
	struct id_map seen_resources;
};

static bool has_object(const struct doing *doing)
{
	return doing->class != WAIT_SLEEP && (doing->cause.object || doing->resource || doing->known);
}

static uint64_t key_of(const struct folder *folder, const struct wait_row *row, unsigned kind)
{
	const struct doing *doing = &row->doing;
	bool is_target = report_is_about(folder->report, doing->thread->process);
	uint64_t hash = hash_mix(0, kind << 2 | row->counts << 1 | is_target);
	struct doing key = *doing;

	if (kind == FOLD_OF_REST)
		return hash_mix(hash, doing->class);
	if (kind == FOLD_BY_OBJECT) {
		key.stack = 0;
		return doing_hash(hash_text(hash, doing->known ? doing->known->name : ""), &key);
	}
	key.cause.object = NULL;
	/* One peer can be slow while the others are not. */
	if (doing->class != WAIT_PEER)
		key.resource = NULL;
	if (doing->class == WAIT_DISK && doing->stack)
		hash = hash_text(hash, site_function(folder->report, TAKE(key.stack, 0)) ?: "");
	return doing_hash(hash, &key);
}

/* Whether the row's object is seen for the first time. */
static bool see_object(struct folder *folder, const struct doing *doing)
{
	const struct object *lock = doing->cause.object;

	if (lock) {
		lock = lock->merged_into ?: lock;
		while (folder->seen_locks.count <= lock->index)
			vec_push(&folder->seen_locks, false);
		return !TAKE(folder->seen_locks.items[lock->index], true);
	}
	if (!doing->resource)
		return false;
	uint32_t id = folder->seen_resources.count + 1;

	return id_map_intern(&folder->seen_resources, hash_text(0, doing->resource->name), id) == id;
}

static unsigned choose_kind(struct folder *folder, const struct wait_row *row)
{
	bool by_object = has_object(&row->doing);

	if (by_object && map_get(&folder->folds, key_of(folder, row, FOLD_BY_OBJECT)))
		return FOLD_BY_OBJECT;
	if (map_get(&folder->folds, key_of(folder, row, FOLD_BY_PLACE)) ||
	    folder->new_folds[FOLD_BY_PLACE]++ < MOST_NEW_FOLDS)
		return FOLD_BY_PLACE;
	return by_object && folder->new_folds[FOLD_BY_OBJECT]++ < MOST_NEW_FOLDS ? FOLD_BY_OBJECT : FOLD_OF_REST;
}

static struct wait_row *fold_for(struct folder *folder, const struct wait_row *row)
{
	unsigned kind = choose_kind(folder, row);
	struct wait_row **sum = map_put(&folder->folds, key_of(folder, row, kind), NULL);

	if (!*sum) {
		*sum = xcalloc(1, sizeof(**sum));
		(*sum)->fold = xcalloc(1, sizeof(struct wait_fold));
		(*sum)->fold->kind = kind;
		(*sum)->counts = row->counts;
		vec_push(&folder->table->rows, *sum);
	}
	return *sum;
}

/* Without what the members of the fold differ in. */
static struct doing common_part(struct doing doing, const struct wait_fold *fold)
{
	if (fold->kind != FOLD_BY_OBJECT)
		doing.cause.object = NULL;
	if (fold->kind != FOLD_BY_PLACE)
		doing.stack = 0;
	if (fold->kind == FOLD_OF_REST) {
		doing.resource = NULL;
		doing.known = NULL;
	}
	return doing;
}

static void add_row(struct folder *folder, const struct wait_row *row)
{
	struct wait_row *sum = fold_for(folder, row);
	struct wait_fold *fold = sum->fold;
	const struct resource *limit = sum->doing.limit ?: row->doing.limit;

	if (row->ns >= fold->longest_ns) {
		fold->longest_ns = row->ns;
		sum->doing = fold->kind == FOLD_BY_PLACE ? row->doing : common_part(row->doing, fold);
	}
	sum->doing.limit = limit;
	fold->objects += see_object(folder, &row->doing);
	sum->ns += row->ns;
	sum->count += row->count;
	sum->needed_ns += row->needed_ns;
	sum->max_ns = MAX(sum->max_ns, row->max_ns);
	estimate_merge(&sum->time, &row->time);
	estimate_merge(&sum->number, &row->number);
	VEC_FOREACH(item, &row->threads.items)
		ledger_add(&sum->threads, &item->key, item->ns, item->count);
	VEC_FOREACH(item, &row->shares) {
		struct share share = *item;

		if (doing_hash(0, &share.root) == doing_hash(0, &row->doing))
			share.root = common_part(share.root, fold);
		shares_add(&sum->unsettled, &share);
	}
}

void wait_folds_add(const struct report *report, struct wait_table *table, const uint32_t *numbers, size_t count)
{
	struct folder folder = {.report = report, .table = table, .folds = MAP_OF(struct wait_row *)};

	VEC_FOREACH(row, &table->rows) {
		see_object(&folder, &(*row)->doing);
		map_put(&folder.folds, key_of(&folder, *row, FOLD_BY_PLACE), NULL);
		if (has_object(&(*row)->doing))
			map_put(&folder.folds, key_of(&folder, *row, FOLD_BY_OBJECT), NULL);
	}
	for (size_t i = 0; i < count; i++)
		add_row(&folder, wait_table_row(report, numbers[i]));
	VEC_FOREACH(row, &table->rows) {
		table->is_thinned |= (*row)->unsettled.is_thinned;
		wait_row_settle(report, *row);
	}
	map_free(&folder.folds);
	vec_free(&folder.seen_locks);
	id_map_free(&folder.seen_resources);
}
