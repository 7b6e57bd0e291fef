/* Finds waits that can never end: cycles in the graph of who waits for whom, and locks whose holder has exited.
 *
 * The graph is looked at when a wait ends without a release. If the capture ended it, what is there is a deadlock.
 * Otherwise the wait may just have timed out, and it is one only if a signal then ended the threads.
 * What is there at the window's end is one unless the rest of the capture shows a thread getting out. */
#pragma once

#include "cli/report/report.h"

struct stuck_thread {
	const struct thread *thread;
	const struct object *object;
	enum lock_kind kind;
	uint32_t holder_tid, site;
	uint64_t wait_ns;
	uint64_t left_ns; /* when it got out of the wait, past the window's end; 0 if it did not */
	bool longer;      /* it was waiting already when it was first seen */
};

struct knot {
	uint32_t dead_owner; /* 0 for a cycle */
	/* In a cycle each waits for the next, and the last for the first. Otherwise, those that wait for the lock. */
	VEC(struct stuck_thread) members;
	VEC(struct stuck_thread) behind;
	uint64_t seen_ns;
	bool lasted, signalled;
	bool seen_to_exit; /* otherwise the dead owner may live on in the process that forked this one */
};

/* A lock that is waited for at the end, and has been for long, though its holder may yet release it. */
struct jam {
	struct stuck_thread longest;
	uint64_t waiters;
	struct ledger_key holder; /* its thread, if that is traced, and what it is doing */
};

/* All zeros, with `report` set, is an empty one. */
struct knots {
	struct report *report;
	VEC(struct knot) found;
	VEC(struct jam) jams;
	struct map jam_by_object;              /* one more than the index in `jams` */
	VEC(struct stuck_thread) sleepers;     /* in a long wait at the end, on something that is no lock */
	uint64_t live_threads, jammed_threads; /* at the end */
	struct map waiting;                    /* by index, the threads that wait for something that has a holder */
	uint64_t holderless;                   /* lock waits at the end whose holder is unknown */
};

void knots_wait_change(struct knots *knots, const struct lock_wait *wait, uint32_t entry_type);
void knots_thread_end(struct knots *knots, const struct thread *thread);
/* Takes the entries of the process zone. */
void knots_entry(struct knots *knots, const struct entry *entry, const struct thread *thread);
/* Leaves in `found` only those that are certain, and sorts them and the jams. */
void knots_later_entry(struct knots *knots, const struct entry *entry);
void knots_conclude(struct knots *knots);
void knots_free(struct knots *knots);
