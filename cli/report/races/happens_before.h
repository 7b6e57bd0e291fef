/* Happens-before among the threads of one process, by vector clocks over the recorded synchronisation.
 * A release counts from its BEFORE entry and an acquisition from its AFTER, so the capture's order never misses a real
 * edge. Where an edge is in doubt it is assumed: a race may then be missed, but none is made up. */
#pragma once

#include "lib/base/map.h"
#include "lib/base/vec.h"
#include "lib/trace/entry.h"

/* A stretch of one thread's run between two of its releases. */
struct epoch {
	uint32_t slot, count;
};

/* By slot, the latest epoch of each thread that is known to be over. Only threads that touch memory have a slot. */
typedef VEC(uint32_t) vector_clock;

struct ordering {
	struct map threads, objects;
	vector_clock released; /* every release so far */
	uint32_t slot_count;
	uint32_t holes;
};

struct ordering ordering_new(void);
void ordering_free(struct ordering *ordering);

/* THREAD_START, the pthread zone, and the memory zone's entries for a variable that is used atomically. */
void ordering_add(struct ordering *ordering, const struct entry *entry);
/* Some synchronisation is missing here. The caller compares no access before this with one after it. */
void ordering_interrupt(struct ordering *ordering);

/* The thread's epoch at an access, and in *seen its clock, which holds until the next call. */
struct epoch ordering_access(struct ordering *ordering, uint32_t tid, const vector_clock **seen);

static inline bool epoch_precedes(struct epoch epoch, const vector_clock *clock)
{
	return epoch.slot < clock->count && epoch.count <= clock->items[epoch.slot];
}
