/* A thread's critical path over a stretch of time: what it did itself, and while it was blocked, the path of the
 * thread that woke it. Recent steps are kept in order and older ones only as totals, which bounds the memory. */
#pragma once

#include "cli/report/ledger.h"

struct path_step {
	struct ledger_key key;
	uint64_t end_ns; /* it begins where the one before it ends */
};

/* It covers begin_ns to end_ns without a gap. */
struct path {
	uint64_t begin_ns, totals_end_ns, end_ns;
	struct ledger totals;
	VEC(struct path_step) steps;
	bool estimated; /* totals were divided in proportion somewhere along it */
};

/* Empties it, to begin at this time. */
void path_restart(struct path *path, uint64_t begin_ns);
/* Does nothing unless that is past its end. */
void path_extend(struct path *path, const struct ledger_key *key, uint64_t end_ns);
/* Extends it with the part of `other` that lies between its own end and `end_ns`. Both have the same beginning. */
void path_follow(struct path *path, const struct path *other, uint64_t end_ns);
/* Moves all of it to `totals`. */
void path_total(struct path *path);
void path_free(struct path *path);
