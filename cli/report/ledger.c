#include "cli/report/ledger.h"

#define FEW_ITEMS 4

/* Of indexes, not of pointers, so that the order of equal items is the same in every run. */
static uint64_t key_hash(const struct ledger_key *key)
{
	uint64_t hash = cause_hash(hash_mix(0, key->thread ? key->thread->index + 1 : 0), &key->cause);

	return hash_mix(hash, (uint64_t)key->site << 32 | key->other);
}

static bool keys_equal(const struct ledger_key *a, const struct ledger_key *b)
{
	return a->site == b->site && a->thread == b->thread && a->other == b->other &&
	       cause_hash(0, &a->cause) == cause_hash(0, &b->cause);
}

/* The key's slot in the index, or the free one where it belongs. */
static uint32_t *slot_of(const struct ledger *ledger, const struct ledger_key *key)
{
	for (size_t at = key_hash(key);; at++) {
		uint32_t *slot = &ledger->index[at & (ledger->index_size - 1)];

		if (*slot == 0 || keys_equal(&ledger->items.items[*slot - 1].key, key))
			return slot;
	}
}

const struct ledger_item *ledger_find(const struct ledger *ledger, const struct ledger_key *key)
{
	if (ledger->index) {
		uint32_t place = *slot_of(ledger, key);

		return place ? &ledger->items.items[place - 1] : NULL;
	}
	VEC_FOREACH(item, &ledger->items)
		if (keys_equal(&item->key, key))
			return item;
	return NULL;
}

static struct ledger_item *add_item(struct ledger *ledger, const struct ledger_key *key)
{
	size_t unlisted = ledger->items.count;

	vec_push(&ledger->items, (struct ledger_item){.key = *key});
	if (ledger->items.count > FEW_ITEMS && 2 * ledger->items.count > ledger->index_size) {
		ledger->index_size = MAX(2 * ledger->index_size, 4 * FEW_ITEMS);
		free(ledger->index);
		ledger->index = xcalloc(ledger->index_size, sizeof(*ledger->index));
		unlisted = 0;
	}
	for (; ledger->index && unlisted < ledger->items.count; unlisted++)
		*slot_of(ledger, &ledger->items.items[unlisted].key) = unlisted + 1;
	return &ledger->items.items[ledger->items.count - 1];
}

void ledger_add(struct ledger *ledger, const struct ledger_key *key, uint64_t ns, uint64_t count)
{
	struct ledger_item *item = (struct ledger_item *)ledger_find(ledger, key) ?: add_item(ledger, key);

	item->ns += ns;
	item->count += count;
	ledger->ns += ns;
	ledger->count += count;
}

void ledger_free(struct ledger *ledger)
{
	vec_free(&ledger->items);
	free(ledger->index);
	*ledger = (struct ledger){0};
}

static int longest_first(const void *a, const void *b)
{
	const struct ledger_item *x = a, *y = b;

	return COMPARE(y->ns, x->ns) ?: COMPARE(y->count, x->count) ?: COMPARE(key_hash(&x->key), key_hash(&y->key));
}

ledger_list ledger_sorted(const struct ledger *ledger, size_t limit)
{
	ledger_list list = {0};

	VEC_FOREACH(item, &ledger->items) {
		vec_push(&list, *item);
		if (list.count / 2 > limit) {
			vec_sort(&list, longest_first);
			list.count = limit;
		}
	}
	vec_sort(&list, longest_first);
	list.count = MIN(list.count, limit);
	return list;
}

void ledger_list_free(ledger_list *list)
{
	vec_free(list);
}

static int longest_pointed_at_first(const void *a, const void *b)
{
	return longest_first(*(const void *const *)a, *(const void *const *)b);
}

const struct ledger_item **ledger_order(const struct ledger *ledger)
{
	const struct ledger_item **order = xcalloc(ledger->items.count + 1, sizeof(void *));

	for (size_t i = 0; i < ledger->items.count; i++)
		order[i] = &ledger->items.items[i];
	qsort(order, ledger->items.count, sizeof(void *), longest_pointed_at_first);
	return order;
}
