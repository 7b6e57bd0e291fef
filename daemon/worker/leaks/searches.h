/* Begins a search for a leak when a process's anonymous memory rises, and ends it when that is level again.
 * One thread uses it. */
#pragma once

#include "daemon/worker/leaks/search.h"

/* All zeros, but for `shared`, is an empty one. */
struct searches {
	struct search_shared shared;
	VEC(struct watched_process) processes;
};

/* Reads the process's memory counters. Returns its search, or NULL if it has none. That holds until the next call. */
struct search *searches_update(struct searches *searches, pid_t pid, uint64_t now_ns);
/* Checks the followed blocks that are due. */
void searches_tick(struct searches *searches, uint64_t now_ns);
void searches_end(struct searches *searches);
