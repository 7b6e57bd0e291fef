/* The live blocks of one process, by address, in about 50 bytes each. All zeros is an empty one. */
#pragma once

#include "cli/model/model.h"

struct stored_block {
	uint64_t address, size, time_ns;
	uint32_t thread; /* its index */
	uint32_t stack, location;
	uint32_t weight : 31, before_baseline : 1;
};

struct block_table {
	VEC(struct stored_block) blocks;
	uint32_t *index; /* a hash table of their places plus one */
	size_t index_size;
};

/* Its address must be new. It is from no burst. */
void block_table_add(struct block_table *table, const struct block *block);
/* Takes the block at this address out. False if there is none. */
bool block_table_take(struct block_table *table, const struct model *model, uint64_t address, struct block *block);
/* From 0 to the count of `blocks`, in no particular order. */
struct block block_table_at(const struct block_table *table, const struct model *model, size_t place);
void block_table_mark_baseline(struct block_table *table);
void block_table_free(struct block_table *table);
