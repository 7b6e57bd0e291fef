/* Who waits for whom. The graph classifies every wait, finds its other end, and says what that thread did meanwhile. If
 * it was itself waiting, the graph follows that wait too, to the root.
 *
 * The other end of a lock is whoever released it next, at each moment, or else its named holder. That of any other wait
 * is the thread that ended it, or else the process that the kernel's object leads to. */
#pragma once

#include "cli/model/shares.h"

/* One stretch in which a thread was blocked, or waited for a CPU. It holds only during the callback. */
struct wait {
	struct span span;
	struct doing doing;
	const struct party *other; /* NULL if unknown */
	uint32_t wake_stack;
	uint32_t weight; /* how many such waits it stands for */
	/* It cost the program time. A class that always does, a sleep while a request is being served, or a wait for a
	 * child that began and ended in the capture. The rest are set aside, unless a wait that counts needs them. */
	bool counts;
	const struct lock_wait *lock_wait; /* of a futex, else NULL; its span goes on until the thread runs */
};

/* Whether it is among the waits for locks. With `idle`, so is every other wait on a futex. */
static inline bool wait_is_for_lock(const struct wait *wait, bool idle)
{
	if (wait->doing.class == WAIT_LOCK)
		return wait->lock_wait || !wait->doing.cause.object;
	return wait->lock_wait && idle;
}

/* How long the lock was waited for. */
static inline uint64_t wait_lock_ns(const struct wait *wait)
{
	return span_ns(wait->lock_wait ? &wait->lock_wait->span : &wait->span);
}

struct wait_observer {
	void (*wait)(void *context, const struct wait *wait);
	/* A wait that counts has depended on this much more of one that did not. */
	void (*needed)(void *context, const struct doing *doing, uint64_t ns);
	/* Each of the model's intervals, once the graph has taken it in. */
	void (*interval)(void *context, const struct interval *interval);
	/* A lock with a futex had this holder for a stretch in which it was waited for. `release_stack` may be 0. */
	void (*holding)(void *context, const struct doing *waiter, const struct party *holder, struct span span,
			uint32_t release_stack);
	/* For one that explains more than the waits that count: the earliest time that it may yet ask about. */
	uint64_t (*needs_since)(void *context);
};

struct wait_graph;

/* Before the model's first entry. The model and the names outlive it. */
struct wait_graph *wait_graph_new(struct model *model, struct names *names);
void wait_graph_free(struct wait_graph *graph);
/* `observer` outlives the graph, and any of its callbacks may be NULL. */
void wait_graph_observe(struct wait_graph *graph, const struct wait_observer *observer, void *context);

/* During the `wait` callback: adds what the wait's time went to, times its weight. */
void wait_graph_explain(struct wait_graph *graph, const struct wait *wait, struct shares *shares);
/* The same for a stretch of a thread's own recent time, up to the present. */
void wait_graph_explain_thread(struct wait_graph *graph, const struct thread *thread, struct span span,
			       struct shares *shares);
/* What a live thread is doing now, waiting or not. Its span has no end yet. */
struct wait wait_graph_present(struct wait_graph *graph, const struct thread *thread);
/* A traced thread, or else one of which only the id is known. NULL if neither is. */
const struct party *wait_graph_party(struct wait_graph *graph, const struct thread *thread, uint32_t tid);
/* Who the kernel's object says is at the other end, or NULL. That is known only some time after the first wait. */
const struct party *wait_graph_end_of(struct wait_graph *graph, const struct doing *doing);
