/* A slot is a pointer, with flags in its low bits. The clock algorithm chooses the rows to pack. */
#include "cli/model/row_store.h"

#include <assert.h>

#define SLOT_PACKED 1U
#define SLOT_USED 2U
#define SLOT_FLAGS ((uintptr_t)(SLOT_PACKED | SLOT_USED))
/* A larger row would cost more time to pack again and again than its memory is worth. */
#define MOST_PACKED_BYTES 2048

static void *pointer_in(uintptr_t slot)
{
	return (void *)(slot & ~SLOT_FLAGS); /* NOLINT(performance-no-int-to-ptr) */
}

static void free_row(const struct row_store *store, void *row)
{
	if (row && store->type->free)
		store->type->free(row);
	free(row);
}

static void *unpack(struct row_store *store, uintptr_t slot)
{
	void *row = xcalloc(1, store->type->size);

	packer_begin(&store->packer, pointer_in(slot));
	store->type->pack(&store->packer, row, store->context);
	return row;
}

static void pack(struct row_store *store, uintptr_t *slot)
{
	void *row = pointer_in(*slot);

	packer_begin(&store->packer, NULL);
	store->type->pack(&store->packer, row, store->context);
	size_t size = store->packer.bytes.count;

	if (size > MOST_PACKED_BYTES)
		return;
	*slot = (uintptr_t)memcpy(xreallocarray(NULL, size, 1), store->packer.bytes.items, size) | SLOT_PACKED;
	free_row(store, row);
}

void *row_store_open(struct row_store *store, uint32_t number)
{
	assert(number <= store->slots.count);
	if (number == store->slots.count) {
		vec_push(&store->slots, (uintptr_t)xcalloc(1, store->type->size));
		vec_push(&store->open, number);
	}
	uintptr_t *slot = &store->slots.items[number];

	if (*slot & SLOT_PACKED) {
		void *row = unpack(store, *slot);

		free(pointer_in(*slot));
		*slot = (uintptr_t)row;
		vec_push(&store->open, number);
	}
	*slot |= SLOT_USED;
	return pointer_in(*slot);
}

void row_store_trim(struct row_store *store)
{
	while (row_store_packs(store) && store->open.count > store->type->most_open) {
		store->hand = store->hand + 1 < store->open.count ? store->hand + 1 : 0;
		uintptr_t *slot = &store->slots.items[store->open.items[store->hand]];

		if (*slot & SLOT_USED) {
			*slot &= ~(uintptr_t)SLOT_USED;
			continue;
		}
		pack(store, slot);
		store->open.items[store->hand] = store->open.items[--store->open.count];
	}
}

void *row_store_peek(struct row_store *store, uint32_t number)
{
	assert(number < store->slots.count);
	uintptr_t slot = store->slots.items[number];

	if (!(slot & SLOT_PACKED))
		return pointer_in(slot);
	free_row(store, store->peeked);
	store->peeked = unpack(store, slot);
	return store->peeked;
}

void row_store_free(struct row_store *store)
{
	VEC_FOREACH(slot, &store->slots) {
		if (*slot & SLOT_PACKED)
			free(pointer_in(*slot));
		else
			free_row(store, pointer_in(*slot));
	}
	free_row(store, store->peeked);
	vec_free(&store->slots);
	vec_free(&store->open);
	packer_free(&store->packer);
	*store = (struct row_store){.type = store->type, .context = store->context};
}

int row_rank_compare(struct row_rank a, struct row_rank b)
{
	for (size_t i = 0; i < ARRAY_SIZE(a.keys); i++)
		if (a.keys[i] != b.keys[i])
			return COMPARE(b.keys[i], a.keys[i]);
	return 0;
}

struct ranked {
	struct row_rank rank;
	uint32_t number;
};

static int highest_first(const void *a, const void *b)
{
	const struct ranked *x = a, *y = b;

	return row_rank_compare(x->rank, y->rank) ?: COMPARE(x->number, y->number);
}

row_order row_store_rank(struct row_store *store, size_t wanted, row_ranker *ranker, void *context)
{
	size_t kept = MIN(MAX(wanted, ROW_STORE_FEW), store->slots.count);
	VEC(struct ranked) best = {0};
	row_order order = {0};

	for (uint32_t number = 0; number < store->slots.count; number++) {
		struct ranked row = {.number = number};

		if (!ranker(context, row_store_peek(store, number), &row.rank))
			continue;
		/* Once a row has been dropped, the first `kept` are in order. */
		if (order.count > 0 && highest_first(&row, &best.items[kept - 1]) > 0) {
			vec_push(&order, number);
			continue;
		}
		vec_push(&best, row);
		if (best.count < 2 * kept)
			continue;
		vec_sort(&best, highest_first);
		while (best.count > kept)
			vec_push(&order, best.items[--best.count].number);
	}
	vec_sort(&best, highest_first);
	vec_reserve(&order, best.count);
	memmove(order.items + best.count, order.items, order.count * sizeof(*order.items));
	for (size_t i = 0; i < best.count; i++)
		order.items[i] = best.items[i].number;
	order.count += best.count;
	vec_free(&best);
	return order;
}
