/* What the parts of the wait graph share: wait_steps.c makes steps, wait_graph.c keeps them in histories, and
 * wait_walk.c reads those.
 *
 * Each thread has a history of what it did, and each lock one of who held it. A step only points at its other end, and
 * is followed when somebody asks, so a wait that nobody asks about costs next to nothing. Old steps are dropped, or, if
 * a wait in progress reaches back to them, followed once and kept as totals. That bounds the memory. */
#pragma once

#include "cli/model/wait_graph.h"

struct history;

struct step {
	uint64_t begin_ns, end_ns;
	struct doing doing; /* all zeros in a lock's history */
	const struct party *other;
	struct history *next; /* where to look for what the time went to, or NULL */
	uint32_t wake_stack, weight;
	bool counts;
	uint64_t needed_ns; /* as much of it as observers have been told of */
};

struct cpu_sample {
	uint64_t time_ns, period_ns;
	uint32_t stack;
};

/* Steps whose order has been given up. */
struct chunk {
	uint64_t begin_ns, end_ns;
	uint64_t ns; /* less than that, for a lock that was not waited for all the time */
	struct shares shares;
};

struct history {
	const struct thread *thread; /* NULL for a lock */
	VEC(struct chunk) chunks;
	VEC(struct step) steps;
	uint64_t end_ns;
	bool on_path; /* the walk is inside it, so coming to it again would go round in a circle */

	/* A thread's. */
	VEC(struct cpu_sample) samples;
	struct history *creator;
	uint64_t open_needed_ns; /* `needed_ns` of the step in progress */
	uint64_t futex_end_ns;   /* until then, its blocked time has been given as lock waits */
	bool ended, serving;

	/* A lock's. */
	uint32_t waiters;
	bool is_in_use;             /* only within drop_unused_locks */
	const struct party *holder; /* as a waiter last saw it, and NULL after a release */
};

struct process_threads {
	uint32_t count;
	const struct thread *first;
};

struct wait_subscription {
	const struct wait_observer *observer;
	void *context;
};

struct wait_graph {
	struct model *model;
	struct classifier classifier;
	VEC(struct wait_subscription) subscriptions;
	VEC(struct history *) threads; /* by index; each may be NULL */
	struct map locks;              /* to pointers, by the index of the object */
	size_t locks_in_use;           /* when the others were last dropped */
	VEC(struct history *) ended;   /* of threads that have exited lately, the earliest first */
	size_t busy_histories;         /* how many have steps */
	struct map parties_by_thread;  /* to pointers */
	struct map parties_by_id;      /* the same, of those that are not traced */
	struct map threads_by_process; /* to struct process_threads */
	struct map semaphore_waiters, semaphore_locks;
	uint64_t horizon_ns; /* nobody will ask about an earlier time */
	size_t steps_since_horizon;
	struct step current; /* of the wait that observers are being told of */
};

/* wait_steps.c */

void step_lead_to(struct wait_graph *graph, struct step *step, const struct party *other);
/* 0 unless the wait is for a semaphore. */
uint64_t semaphore_key(const struct doing *doing);
struct step step_of_futex(struct wait_graph *graph, const struct lock_wait *wait);
struct step step_of_interval(struct wait_graph *graph, const struct interval *interval);
/* The step that a live thread is in. */
struct step step_at_present(struct wait_graph *graph, const struct thread *thread);
struct wait step_as_wait(const struct step *step, uint32_t flags, const struct lock_wait *futex);
/* Whether a wait in progress may count when it ends, and lead to another thread. */
bool step_may_be_explained(const struct step *step);

/* wait_graph.c */

/* Each is made if there is none. */
struct history *history_of_thread(struct wait_graph *graph, const struct thread *thread);
struct history *history_of_lock(struct wait_graph *graph, const struct object *object);
/* What is in progress at the end of a history, from there on. */
struct step history_open_step(struct wait_graph *graph, struct history *history);

/* wait_walk.c */

/* Turns the `count` oldest steps into totals, or drops those that lie before the horizon. */
void history_fold(struct wait_graph *graph, struct history *history, size_t count);
void history_free(struct history *history);
