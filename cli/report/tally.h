/* Time added up by who, why and where. All zeros is an empty tally, and a key leaves zero what it does not use. */
#pragma once

#include "cli/report/cause.h"
#include "lib/base/map.h"

struct tally_key {
	const struct thread *thread;
	struct cause cause;
	uint32_t site;  /* from report_site */
	uint32_t other; /* the user's own, such as the id of a thread that is not traced */
};

struct tally_item {
	struct tally_key key;
	uint64_t ns, count;
};

struct tally {
	struct map items;
	uint64_t ns, count;
};

typedef VEC(struct tally_item) tally_list;

void tally_add(struct tally *tally, const struct tally_key *key, uint64_t ns, uint64_t count);
/* The same for an interval's cause and stack. `thread` may be NULL. */
static inline struct tally_key tally_key_of(const struct thread *thread, const struct interval *interval, uint32_t site)
{
	return (struct tally_key){thread, cause_of(interval), site};
}
/* Adds everything in `from` and empties it. */
void tally_move(struct tally *to, struct tally *from);
void tally_free(struct tally *tally);

/* The longest first, and at most `limit`. For `_cleanup_(tally_list_free) tally_list list = ...`. */
tally_list tally_sorted(const struct tally *tally, size_t limit);
void tally_list_free(tally_list *list);
