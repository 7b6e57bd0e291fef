#include "cli/report/ledger.h"

/* Of indexes, not of pointers, so that the order of equal items is the same in every run. */
static uint64_t key_hash(const struct ledger_key *key)
{
	uint64_t hash = cause_hash(hash_mix(0, key->thread ? key->thread->index + 1 : 0), &key->cause);

	return hash_mix(hash, (uint64_t)key->site << 32 | key->other);
}

void ledger_add(struct ledger *ledger, const struct ledger_key *key, uint64_t ns, uint64_t count)
{
	ledger->items.value_size = sizeof(struct ledger_item);
	struct ledger_item *item = map_put(&ledger->items, key_hash(key), NULL);

	item->key = *key;
	item->ns += ns;
	item->count += count;
	ledger->ns += ns;
	ledger->count += count;
}

void ledger_move(struct ledger *to, struct ledger *from)
{
	MAP_FOREACH(struct ledger_item, item, &from->items)
		ledger_add(to, &item->key, item->ns, item->count);
	ledger_free(from);
}

const struct ledger_item *ledger_find(const struct ledger *ledger, const struct ledger_key *key)
{
	return map_get(&ledger->items, key_hash(key));
}

void ledger_free(struct ledger *ledger)
{
	map_free(&ledger->items);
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

	MAP_FOREACH(struct ledger_item, item, &ledger->items)
		vec_push(&list, *item);
	vec_sort(&list, longest_first);
	list.count = MIN(list.count, limit);
	return list;
}

void ledger_list_free(ledger_list *list)
{
	vec_free(list);
}
