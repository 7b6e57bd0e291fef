/* Whom the waiters for a lock waited for, and what that thread was doing meanwhile. Time counts once for each waiter.
 *
 * The wait up to a release goes to the releaser. The kernel names a holder only when a waiter blocks, so after a
 * release the thread that was woken is presumed to hold the lock, and what it does is kept only if it is the next to
 * release. */
#pragma once

#include "cli/report/report.h"

/* Of one lock. All zeros is a new one. */
struct blame {
	struct ledger holders; /* by thread, or its id in `other`, and the site of its release */
	struct ledger doing;   /* by cause and site; it adds up to less where that is unknown */

	uint32_t waiters;
	uint64_t since_ns;
	const struct thread *holder;
	uint32_t holder_tid;
	bool presumed;
	uint64_t pending_ns;
	struct ledger pending_doing;
	struct blame *next_of_holder;
};

/* The locks that each thread is thought to hold while others wait. */
struct blame_board {
	struct report *report;
	VEC(struct blame *) by_thread;
};

void blame_wait_change(struct blame_board *board, struct blame *blame, const struct lock_wait *wait,
		       uint32_t entry_type);
void blame_interval(struct blame_board *board, const struct interval *interval);
void blame_free(struct blame *blame);
