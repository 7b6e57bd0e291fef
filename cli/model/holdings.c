#include "cli/model/holdings.h"

#include <search.h>

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
	const struct holding *a = left, *b = right;

	if (a->end <= b->start)
		return -1;
	return a->start >= b->end;
}

struct holding *holdings_find(const struct holdings *holdings, uint64_t start, uint64_t end)
{
	struct holding range = {.start = start, .end = end};
	struct holding **node = start < end ? tfind(&range, &holdings->tree, compare_ranges) : NULL;

	return node ? *node : NULL;
}

void holdings_add(struct holdings *holdings, struct holding *holding)
{
	if (!tsearch(holding, &holdings->tree, compare_ranges))
		abort();
}

static void keep_part(struct holdings *holdings, const struct holding *whole, uint64_t start, uint64_t end)
{
	struct holding *part = xcalloc(1, sizeof(*part));

	*part = *whole;
	part->start = start;
	part->end = end;
	part->name = whole->name ? xstrdup(whole->name) : NULL;
	holdings_add(holdings, part);
}

struct holding *holdings_cut(struct holdings *holdings, uint64_t start, uint64_t end)
{
	struct holding *holding = holdings_find(holdings, start, end);

	if (!holding)
		return NULL;
	tdelete(holding, &holdings->tree, compare_ranges);
	if (holding->start < start)
		keep_part(holdings, holding, holding->start, start);
	if (holding->end > end)
		keep_part(holdings, holding, end, holding->end);
	holding->start = MAX(holding->start, start);
	holding->end = MIN(holding->end, end);
	return holding;
}

/* twalk has no context, so this asks for each next range in turn. */
static struct holding *first_from(const struct holdings *holdings, uint64_t start)
{
	struct holding *first = NULL;

	for (struct holding *found; (found = holdings_find(holdings, start, first ? first->start : UINT64_MAX));)
		first = found;
	return first;
}

holding_list holdings_list(const struct holdings *holdings)
{
	holding_list list = {};

	for (struct holding *holding = first_from(holdings, 0); holding; holding = first_from(holdings, holding->end))
		vec_push(&list, holding);
	return list;
}

void holding_free(struct holding *holding)
{
	free(holding->name);
	free(holding);
}

void holdings_free(struct holdings *holdings)
{
	for (struct holding *holding; (holding = holdings_cut(holdings, 0, UINT64_MAX));)
		holding_free(holding);
}
