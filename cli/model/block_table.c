/* The index has linear probing. Removal shifts its run back, and moves the last block into the gap. */
#include "cli/model/block_table.h"

#include "lib/base/map.h"

#define MAX_WEIGHT INT32_MAX

static size_t home_of(const struct block_table *table, uint64_t address)
{
	return hash_mix(0, address) & (table->index_size - 1);
}

/* The address's slot in the index, or the free one where it belongs. */
static size_t slot_of(const struct block_table *table, uint64_t address)
{
	size_t at = home_of(table, address);

	while (table->index[at] && table->blocks.items[table->index[at] - 1].address != address)
		at = (at + 1) & (table->index_size - 1);
	return at;
}

static void grow_index(struct block_table *table)
{
	free(table->index);
	table->index_size = MAX(2 * table->index_size, 16);
	table->index = xcalloc(table->index_size, sizeof(*table->index));
	for (size_t i = 0; i < table->blocks.count; i++)
		table->index[slot_of(table, table->blocks.items[i].address)] = i + 1;
}

void block_table_add(struct block_table *table, const struct block *block)
{
	if (2 * table->blocks.count >= table->index_size)
		grow_index(table);
	size_t slot = slot_of(table, block->address);

	vec_push(&table->blocks, (struct stored_block){.address = block->address,
						       .size = block->size,
						       .time_ns = block->time_ns,
						       .thread = block->thread->index,
						       .stack = block->stack,
						       .location = block->location,
						       .weight = MIN(block->weight, MAX_WEIGHT),
						       .before_baseline = block->before_baseline});
	table->index[slot] = table->blocks.count;
}

struct block block_table_at(const struct block_table *table, const struct model *model, size_t place)
{
	const struct stored_block *stored = &table->blocks.items[place];

	return (struct block){.thread = model_thread_at(model, stored->thread),
			      .address = stored->address,
			      .size = stored->size,
			      .time_ns = stored->time_ns,
			      .stack = stored->stack,
			      .location = stored->location,
			      .weight = stored->weight,
			      .before_baseline = stored->before_baseline};
}

static void clear_slot(struct block_table *table, size_t hole)
{
	size_t mask = table->index_size - 1;

	for (size_t next = (hole + 1) & mask; table->index[next]; next = (next + 1) & mask) {
		size_t home = home_of(table, table->blocks.items[table->index[next] - 1].address);

		if (((next - home) & mask) >= ((next - hole) & mask)) {
			table->index[hole] = table->index[next];
			hole = next;
		}
	}
	table->index[hole] = 0;
}

bool block_table_take(struct block_table *table, const struct model *model, uint64_t address, struct block *block)
{
	if (table->blocks.count == 0)
		return false;
	size_t slot = slot_of(table, address), place = table->index[slot];

	if (place == 0)
		return false;
	*block = block_table_at(table, model, place - 1);
	clear_slot(table, slot);
	if (place < table->blocks.count) {
		const struct stored_block *last = &table->blocks.items[table->blocks.count - 1];

		table->index[slot_of(table, last->address)] = place;
		table->blocks.items[place - 1] = *last;
	}
	table->blocks.count--;
	return true;
}

void block_table_mark_baseline(struct block_table *table)
{
	VEC_FOREACH(block, &table->blocks)
		block->before_baseline = true;
}

void block_table_free(struct block_table *table)
{
	vec_free(&table->blocks);
	free(table->index);
	*table = (struct block_table){0};
}
