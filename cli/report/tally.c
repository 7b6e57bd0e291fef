#include "cli/report/tally.h"

/* Of indexes, not of pointers, so that the order of equal items is the same in every run. */
static uint64_t key_hash(const struct tally_key *key)
{
	const struct cause *cause = &key->cause;
	uint64_t who = (uint64_t)(key->thread ? key->thread->index + 1 : 0) << 32 | (cause->object ? cause->object->index + 1 : 0);
	uint64_t why = (uint64_t)(uint16_t)cause->syscall << 32 | (uint64_t)cause->activity << 24 | cause->state << 16 |
		       cause->kind << 8 | cause->preempted << 1 | cause->compat;

	return hash_mix(hash_mix(hash_mix(0, who), why), (uint64_t)key->site << 32 | key->other);
}

void tally_add(struct tally *tally, const struct tally_key *key, uint64_t ns, uint64_t count)
{
	tally->items.value_size = sizeof(struct tally_item);
	struct tally_item *item = map_put(&tally->items, key_hash(key), NULL);

	item->key = *key;
	item->ns += ns;
	item->count += count;
	tally->ns += ns;
	tally->count += count;
}

void tally_move(struct tally *to, struct tally *from)
{
	MAP_FOREACH(struct tally_item, item, &from->items)
		tally_add(to, &item->key, item->ns, item->count);
	tally_free(from);
}

void tally_free(struct tally *tally)
{
	map_free(&tally->items);
	*tally = (struct tally){0};
}

static int longest_first(const void *a, const void *b)
{
	const struct tally_item *x = a, *y = b;

	return COMPARE(y->ns, x->ns) ?: COMPARE(y->count, x->count) ?: COMPARE(key_hash(&x->key), key_hash(&y->key));
}

tally_list tally_sorted(const struct tally *tally, size_t limit)
{
	tally_list list = {0};

	MAP_FOREACH(struct tally_item, item, &tally->items)
		vec_push(&list, *item);
	vec_sort(&list, longest_first);
	list.count = MIN(list.count, limit);
	return list;
}

void tally_list_free(tally_list *list)
{
	vec_free(list);
}
