/* Puts records into time order. Those with the same time keep the order in which they were added. */
#pragma once

#include "daemon/worker/stream/record_list.h"

/* Records of one list that are in order already. */
struct run {
	uint64_t time_ns, sequence;
	const struct record *next, *end;
	struct chunk *chunk;
};

/* All zeros is an empty one. */
struct merge {
	VEC(struct run) heap;
	uint64_t sequence;
	size_t bytes;
	struct chunk *spent;
};

/* Takes the list over. It need not be in order, but is merged fastest if it nearly is. */
void merge_add(struct merge *merge, record_list list);
/* The oldest record if it is older than `before_ns`, or NULL. It lasts until the next call. */
const struct record *merge_next(struct merge *merge, uint64_t before_ns);
void merge_free(struct merge *merge);
