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

/* The candidates for the first places. Their keys are stored apart, and only as many as the rows have. */
struct ranking {
	size_t key_count;
	VEC(uint64_t) keys;
	VEC(uint32_t) numbers;
};

static struct row_rank rank_at(const struct ranking *ranking, size_t at)
{
	struct row_rank rank = {0};

	memcpy(rank.keys, &ranking->keys.items[at * ranking->key_count], ranking->key_count * sizeof(uint64_t));
	return rank;
}

static void ranking_add(struct ranking *ranking, struct row_rank rank, uint32_t number)
{
	for (size_t i = 0; i < ranking->key_count; i++)
		vec_push(&ranking->keys, rank.keys[i]);
	vec_push(&ranking->numbers, number);
}

static void ranking_free(struct ranking *ranking)
{
	vec_free(&ranking->keys);
	vec_free(&ranking->numbers);
}

static int highest_first(const void *left, const void *right, void *context)
{
	const struct ranking *ranking = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return row_rank_compare(rank_at(ranking, a), rank_at(ranking, b))
		       ?: COMPARE(ranking->numbers.items[a], ranking->numbers.items[b]);
}

/* The candidates' places, with the best first. The caller frees them. */
static uint32_t *ranking_sort(struct ranking *ranking)
{
	uint32_t *places = xcalloc(ranking->numbers.count, sizeof(*places));

	for (size_t i = 0; i < ranking->numbers.count; i++)
		places[i] = i;
	qsort_r(places, ranking->numbers.count, sizeof(*places), highest_first, ranking);
	return places;
}

/* Leaves the best `kept` in order, and moves the others to `rest`. */
static void ranking_cut(struct ranking *ranking, size_t kept, row_order *rest)
{
	_free_ uint32_t *places = ranking_sort(ranking);
	struct ranking best = {.key_count = ranking->key_count};

	for (size_t i = 0; i < ranking->numbers.count; i++) {
		if (i < kept)
			ranking_add(&best, rank_at(ranking, places[i]), ranking->numbers.items[places[i]]);
		else
			vec_push(rest, ranking->numbers.items[places[i]]);
	}
	ranking_free(ranking);
	*ranking = best;
}

row_order row_store_rank(struct row_store *store, size_t wanted, row_ranker *ranker, void *context)
{
	size_t kept = MIN(MAX(wanted, ROW_STORE_FEW), store->slots.count);
	_cleanup_(ranking_free) struct ranking best = {.key_count = store->type->rank_keys};
	row_order order = {0};

	assert(best.key_count > 0 && best.key_count <= ROW_RANK_KEYS);
	for (uint32_t number = 0; number < store->slots.count; number++) {
		struct row_rank rank = {0};

		if (!ranker(context, row_store_peek(store, number), &rank))
			continue;
		/* Once a row has been dropped, the first `kept` are in order. */
		if (order.count > 0 && row_rank_compare(rank, rank_at(&best, kept - 1)) >= 0)
			vec_push(&order, number);
		else
			ranking_add(&best, rank, number);
		if (best.numbers.count == 2 * kept)
			ranking_cut(&best, kept, &order);
	}
	_free_ uint32_t *places = ranking_sort(&best);
	size_t count = best.numbers.count;

	vec_reserve(&order, count);
	memmove(order.items + count, order.items, order.count * sizeof(*order.items));
	for (size_t i = 0; i < count; i++)
		order.items[i] = best.numbers.items[places[i]];
	order.count += count;
	return order;
}
