/* The rows of a table that can have millions: one for each lock, or for each stack. A row that is being added to is an
 * ordinary struct of a kilobyte or two. Once there are many, those that have not been used lately are packed into some
 * tens of bytes each, and unpacked when they are needed again. Nothing is lost by that. */
#pragma once

#include "cli/model/packer.h"

/* A store with up to so many rows packs none. */
#define ROW_STORE_FEW 32768
#define ROW_RANK_KEYS 7

struct row_type {
	size_t size;
	size_t most_open; /* in a store that packs */
	size_t rank_keys; /* how many of a row_rank's it uses */
	/* Both ways, as packer.h describes. `context` is the store's. */
	void (*pack)(struct packer *packer, void *row, void *context);
	void (*free)(void *row); /* what the row owns; may be NULL */
};

/* All zeros, with `type` and `context` set, is an empty one. Rows are numbered from 0. */
struct row_store {
	const struct row_type *type;
	void *context;
	VEC(uintptr_t) slots;
	VEC(uint32_t) open; /* those that may be packed */
	size_t hand;        /* the next of those to look at */
	void *peeked;
	struct packer packer;
};

static inline size_t row_store_count(const struct row_store *store)
{
	return store->slots.count;
}

static inline bool row_store_packs(const struct row_store *store)
{
	return store->slots.count > ROW_STORE_FEW;
}

/* A row to change. The number after the last makes a new one, of zeros. It holds until row_store_trim. */
void *row_store_open(struct row_store *store, uint32_t number) __attribute__((returns_nonnull));
/* Packs the rows that are too many. */
void row_store_trim(struct row_store *store);
/* A row to read. If it is packed, this is a copy that holds until the next call. */
void *row_store_peek(struct row_store *store, uint32_t number) __attribute__((returns_nonnull));
/* Leaves an empty store. */
void row_store_free(struct row_store *store);

/* The larger comes first, and of equal ones the row that was made first. */
struct row_rank {
	uint64_t keys[ROW_RANK_KEYS];
};

/* Negative if `a` comes first. */
int row_rank_compare(struct row_rank a, struct row_rank b);

typedef VEC(uint32_t) row_order;
/* False for a row that is to be left out. */
typedef bool row_ranker(void *context, void *row, struct row_rank *rank);

/* The numbers of the rows, of which at least the first `wanted`, and ROW_STORE_FEW, are in order. `ranker` sees each
 * row once. The caller frees the result with vec_free. */
row_order row_store_rank(struct row_store *store, size_t wanted, row_ranker *ranker, void *context);
