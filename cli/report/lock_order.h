/* Lock-order inversions: locks that threads take in opposite orders, which can hang although they have not yet. */
#pragma once

#include "cli/report/report.h"

#define ORDER_MAX_GATES 4
#define ORDER_MAX_CYCLE 4

/* One lock was taken while another was held. */
struct order_edge {
	uint64_t from, to; /* a lock's index and life */
	const struct object *held, *taken;
	bool held_shared, taken_shared; /* every time */
	const struct thread *thread;    /* the first that did it, */
	uint32_t site;                  /* and where */
	bool several_threads;
	uint64_t count;
	uint64_t gates[ORDER_MAX_GATES]; /* the other locks that were held every time */
	uint32_t gate_count;
	uint64_t born_ns;                 /* when the oldest of the threads that did it began */
	uint64_t last_ns;                 /* the last time, */
	const struct thread *last_thread; /* and who did it then */
};

struct inversion {
	const struct order_edge *edges[ORDER_MAX_CYCLE]; /* each takes what the next holds */
	size_t length;
};

/* All zeros, with `report` set, is an empty one. */
struct lock_order {
	struct report *report;
	struct map edges;
	VEC(struct order_edge) sorted;
	VEC(struct inversion) inversions;
	bool has_doubtful;      /* a cycle was left out, because a lock in it may be two variables on a stack */
	bool has_unseen_blocks; /* or because it may be two blocks of the heap */
	bool cut_short;         /* there was too much to look at */
};

void order_acquire(struct lock_order *order, const struct hold *taken, const struct hold *held, size_t held_count);
/* Fills `inversions`, the shortest first. */
void order_conclude(struct lock_order *order);
void order_free(struct lock_order *order);
