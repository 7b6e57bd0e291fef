#include "cli/report/path.h"

#define MAX_STEPS 2048

void path_restart(struct path *path, uint64_t begin_ns)
{
	ledger_free(&path->totals);
	path->steps.count = 0;
	path->begin_ns = path->totals_end_ns = path->end_ns = begin_ns;
	path->estimated = false;
}

static void fold(struct path *path, size_t count)
{
	if (count == 0)
		return;
	for (const struct path_step *step = path->steps.items; step < path->steps.items + count; step++) {
		ledger_add(&path->totals, &step->key, step->end_ns - path->totals_end_ns, 1);
		path->totals_end_ns = step->end_ns;
	}
	path->steps.count -= count;
	memmove(path->steps.items, path->steps.items + count, path->steps.count * sizeof(*path->steps.items));
}

void path_total(struct path *path)
{
	fold(path, path->steps.count);
}

void path_extend(struct path *path, const struct ledger_key *key, uint64_t end_ns)
{
	if (end_ns <= path->end_ns)
		return;
	if (path->steps.count == MAX_STEPS)
		fold(path, MAX_STEPS / 2);
	vec_push(&path->steps, (struct path_step){*key, end_ns});
	path->end_ns = end_ns;
}

/* The order within the totals is gone, so a part of them has a share of each. */
static void follow_totals(struct path *path, const struct path *other, uint64_t end_ns)
{
	uint64_t part_ns = end_ns - path->end_ns, seen_ns = 0, given_ns = 0;

	path_total(path);
	path->estimated |= other->estimated || part_ns < other->totals.ns;
	MAP_FOREACH(struct ledger_item, item, &other->totals.items) {
		seen_ns += item->ns;
		uint64_t due_ns = (uint64_t)((__uint128_t)seen_ns * part_ns / other->totals.ns);

		if (due_ns > given_ns)
			ledger_add(&path->totals, &item->key, due_ns - given_ns, 1);
		given_ns = due_ns;
	}
	path->totals_end_ns = path->end_ns = end_ns;
}

void path_follow(struct path *path, const struct path *other, uint64_t end_ns)
{
	size_t first = other->steps.count;

	if (path->end_ns < MIN(other->totals_end_ns, end_ns))
		follow_totals(path, other, MIN(other->totals_end_ns, end_ns));
	while (first > 0 && other->steps.items[first - 1].end_ns > path->end_ns)
		first--;
	for (size_t i = first; i < other->steps.count; i++)
		path_extend(path, &other->steps.items[i].key, MIN(other->steps.items[i].end_ns, end_ns));
}

void path_free(struct path *path)
{
	ledger_free(&path->totals);
	vec_free(&path->steps);
}
