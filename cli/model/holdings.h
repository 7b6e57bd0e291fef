/* Ranges that were made and are still there, none of which overlap, in a balanced tree. */
#pragma once

#include "lib/base/vec.h"

struct origin_record;

struct holding {
	uint64_t start, end;
	double density;               /* the amount for each unit of the range */
	struct origin_record *record; /* NULL for a thread that is not in the sample */
	uint64_t time_ns;
	uint64_t touched; /* pages */
	char *name;
	uint32_t tid; /* threads */
	uint64_t stack_bytes;
	uint64_t exited_ns; /* a thread that has exited counts as released, until it proves to be unjoined */
};

struct holdings {
	void *tree; /* of tsearch */
};

typedef VEC(struct holding *) holding_list;

/* One that overlaps the range, or NULL. */
struct holding *holdings_find(const struct holdings *holdings, uint64_t start, uint64_t end);
/* Takes it over. Nothing may overlap it. */
void holdings_add(struct holdings *holdings, struct holding *holding);
/* Takes out a part that lies within the range, for the caller to free. NULL when there is none left. */
struct holding *holdings_cut(struct holdings *holdings, uint64_t start, uint64_t end);
/* In the order of their ranges. The caller frees the list. */
holding_list holdings_list(const struct holdings *holdings);
void holdings_free(struct holdings *holdings);
void holding_free(struct holding *holding);

static inline double holding_amount(const struct holding *holding)
{
	return (double)(holding->end - holding->start) * holding->density;
}
