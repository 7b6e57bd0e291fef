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

/* A dead holder and its waiters count as one too. */
struct cycle {
	uint32_t dead_owner; /* 0 for a cycle */
	/* In a cycle each waits for the next, and the last for the first. Otherwise, those that wait for the lock. */
	VEC(struct stuck_thread) members;
	VEC(struct stuck_thread) behind;
	uint64_t seen_ns;
	bool lasted, signalled;
	bool seen_to_exit; /* otherwise the dead owner may live on in the process that forked this one */
};

/* A lock that is waited for at the end, and has been for long, though its holder may yet release it. */
struct long_wait {
	struct stuck_thread longest;
	uint64_t waiters;
	struct ledger_key holder; /* its thread, if that is traced, and what it is doing */
};

/* All zeros, with `report` set, is an empty one. */
struct cycles {
	struct report *report;
	VEC(struct cycle) found;
	VEC(struct long_wait) long_waits;
	struct map long_wait_by_object;        /* one more than the index in `long_waits` */
	VEC(struct stuck_thread) sleepers;     /* in a long wait at the end, on something that is no lock */
	uint64_t live_threads, queued_threads; /* at the end */
	struct map waiting;                    /* by index, the threads that wait for something that has a holder */
	uint64_t holderless;                   /* lock waits at the end whose holder is unknown */
};

void cycles_wait_change(struct cycles *cycles, const struct lock_wait *wait, uint32_t entry_type);
void cycles_thread_end(struct cycles *cycles, const struct thread *thread);
/* Takes the entries of the process zone. */
void cycles_entry(struct cycles *cycles, const struct entry *entry, const struct thread *thread);
void cycles_later_entry(struct cycles *cycles, const struct entry *entry);
/* Leaves in `found` only those that are certain, and sorts them and the long waits. */
void cycles_conclude(struct cycles *cycles);
void cycles_free(struct cycles *cycles);
