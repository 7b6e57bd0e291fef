/* The waits, holds and calls of each lock, as `report locks` gathers them. */
#pragma once

#include "cli/model/row_store.h"
#include "cli/report/doing.h"
#include "cli/report/estimate.h"

struct contention {
	struct histogram waits;
	struct estimate time, count;
	struct ledger waiters; /* by site */
	uint64_t wakeup_ns;    /* from the release until the waiter had a CPU */
	struct shares unsettled;
	share_list shares; /* after lock_settle */
};

/* A futex, a resource such as a file lock, or all the locks of one kind that one function waits for. */
struct lock {
	const struct object *object;
	const char *name; /* of one that is no futex */
	const char *kind; /* NULL for the futex's own */
	uint32_t pid;
	bool is_idle;                  /* a condition or the like, under --idle */
	struct contention *contention; /* most locks have none */
	struct histogram holds;
	uint32_t longest_hold_site;
	/* The calls that take it. They are counted where sampling leaves no holds to count. */
	struct estimate *calls;
	enum lock_kind called_kind;
	uint32_t call_site;
};

/* If only findings are wanted, it has the totals and no locks. */
struct lock_table {
	struct report *report;
	struct row_store locks;
	VEC(uint32_t) by_object; /* this and the next two give a lock's number plus one */
	struct id_map others;    /* the locks that are no futex */
	struct id_map by_stack;  /* those of them that only a stack shows */
	VEC(char *) names;
	uint64_t wait_ns, waits, partial;
	struct estimate time, calls;
	uint64_t idle_ns[LOCK_KIND_COUNT];
	bool is_thinned; /* as in struct shares */
};

/* In the report's `start`. `table` is all zeros, and does not move. */
void lock_table_start(struct lock_table *table, struct report *report);
void lock_table_free(struct lock_table *table);
/* After the pass: works out the lock's shares. */
void lock_settle(const struct report *report, struct lock *lock);
