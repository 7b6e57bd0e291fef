/* Time added up by who, why and where. All zeros is an empty ledger, and a key leaves zero what it does not use. */
#pragma once

#include "cli/model/cause.h"
#include "lib/base/map.h"

struct ledger_key {
	const struct thread *thread;
	struct cause cause;
	uint32_t site;  /* from report_site */
	uint32_t other; /* the user's own, such as the id of a thread that is not traced */
};

struct ledger_item {
	struct ledger_key key;
	uint64_t ns, count;
};

typedef VEC(struct ledger_item) ledger_list;

struct ledger {
	ledger_list items; /* in order of appearance */
	uint64_t ns, count;
	uint32_t *index; /* a hash table of their places plus one; NULL while they are few */
	size_t index_size;
};

void ledger_add(struct ledger *ledger, const struct ledger_key *key, uint64_t ns, uint64_t count);
/* The same for an interval's cause and stack. `thread` may be NULL. */
static inline struct ledger_key ledger_key_of(const struct thread *thread, const struct interval *interval,
					      uint32_t site)
{
	return (struct ledger_key){thread, cause_of(interval), site};
}
/* NULL if nothing was added under the key. */
const struct ledger_item *ledger_find(const struct ledger *ledger, const struct ledger_key *key);
void ledger_free(struct ledger *ledger);

/* The longest first, and at most `limit`. For `_cleanup_(ledger_list_free) ledger_list list = ...`. */
ledger_list ledger_sorted(const struct ledger *ledger, size_t limit);
void ledger_list_free(ledger_list *list);

/* The same order without a copy, for all the items of a ledger that can be large. The caller frees it. */
const struct ledger_item **ledger_order(const struct ledger *ledger);

/* `order` is from ledger_order. */
#define LEDGER_ORDER_FOREACH(item, order) \
	for (const struct ledger_item *const *at_##item = (order), *(item); ((item) = *at_##item); at_##item++)
