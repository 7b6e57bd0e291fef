/* Finds waits that can never end: cycles in the graph of who waits for whom, and locks whose holder is gone.
 *
 * The graph is looked at when the window ends. What is there then is a deadlock, unless the rest of the capture shows a
 * thread getting out. It is also looked at when a wait ends without a release. That may just be a timeout, so what is
 * there is a deadlock only if a signal then ended the threads. */
#pragma once

#include "cli/model/blockers.h"

/* A dead holder and its waiters count as one too. */
struct cycle {
	/* In a cycle each waits for the next, and the last for the first. Otherwise, those that wait for the lock. */
	blocked_list members;
	blocked_list behind;
	uint64_t seen_ns;
	bool lasted, signalled;
	bool seen_to_exit; /* otherwise a dead holder may live on in the process that forked this one */
};

static inline bool cycle_has_dead_holder(const struct cycle *cycle)
{
	return cycle->members.items[0].need == NEEDS_THE_DEAD;
}

struct cycles {
	struct blockers blockers;
	VEC(struct cycle) found;
	struct snapshot last; /* at the window's end */
	bool ended;
};

/* Before the model's first entry. It must not move afterwards. */
void cycles_start(struct cycles *cycles, struct model *model, struct wait_graph *graph,
		  const struct dictionary *dictionary, struct names *names);
/* Leaves in `found` only those that are certain, the largest first. */
void cycles_conclude(struct cycles *cycles);
/* Whether the thread is in one of those, or stuck behind it. */
bool cycles_involve(const struct cycles *cycles, const struct thread *thread);
void cycles_remove(struct cycles *cycles, size_t at);
void cycles_free(struct cycles *cycles);
