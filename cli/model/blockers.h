/* The threads that are blocked at one moment, who could end each wait, and which waits can therefore never end.
 *
 * A lock's wait can be ended by its holder. That for a pipe, a socket, a file lock or a child can be ended by any
 * thread of any process at its other end. A thread is stuck only if all of those are known, and are stuck too. */
#pragma once

#include "cli/model/libc_holders.h"
#include "cli/model/wait_graph.h"

enum need {
	NEEDS_UNKNOWN,
	NEEDS_THREAD,    /* `other` */
	NEEDS_PROCESSES, /* any thread at the other ends of its resource */
	NEEDS_THE_DEAD,  /* the lock's holder is gone */
};

struct blocked_thread {
	struct doing doing;
	const struct object *object; /* the futex, also of a join; NULL in any other wait */
	uint64_t wait_ns;
	bool longer; /* it was waiting already when it was first seen */
	bool counts; /* as in struct wait */

	enum need need;
	const struct party *other; /* the holder, or an other end; NULL if unknown */
	struct doing other_doing;  /* `thread` is NULL unless that is a live, traced thread */
	uint32_t dead_owner;       /* with NEEDS_THE_DEAD: its id, or 0 if the lock keeps none */
	bool is_deduced;           /* the holder comes from cli/model/libc_holders.h */
	struct other_end holder;   /* as in struct wait_reason */

	bool stuck;
	uint64_t left_ns; /* when it got out of the wait, past the window's end; 0 if it did not */
};

typedef VEC(struct blocked_thread) blocked_list;

struct blockers {
	struct model *model;
	struct wait_graph *graph;
	struct libc_holders libc;
	struct map threads_by_process; /* to the thread_list of its live threads */
	size_t thread_count;
};

/* Every blocked thread, by id. The `other` of one that is stuck is a stuck thread, unless its holder is gone. */
struct snapshot {
	blocked_list threads;
	struct map by_thread;
};

void blockers_thread_begin(struct blockers *blockers, const struct thread *thread);
void blockers_thread_end(struct blockers *blockers, const struct thread *thread);
/* A cheap test, which is false for nearly every thread that is not stuck. */
bool blockers_may_be_stuck(struct blockers *blockers, const struct thread *thread);
struct snapshot blockers_snapshot(struct blockers *blockers);
void blockers_free(struct blockers *blockers);

/* NULL if the thread is NULL or not blocked. */
struct blocked_thread *snapshot_find(const struct snapshot *snapshot, const struct thread *thread);
void snapshot_free(struct snapshot *snapshot);
