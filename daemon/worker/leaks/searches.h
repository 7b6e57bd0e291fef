/* Begins a search for a leak when a process's anonymous memory rises, and ends it when that is level again.
 * One thread uses it. */
#pragma once

#include "daemon/worker/leaks/search.h"

/* All zeros, but for `shared`, is an empty one. */
struct searches {
	struct search_shared shared;
	VEC(struct watched_process) processes;
	size_t turn;
};

/* Reads the process's memory counters. */
void searches_look(struct searches *searches, pid_t pid, uint64_t now_ns);
/* A search that has planned its next burst, or NULL. They take turns. */
struct search *searches_plan(struct searches *searches, uint64_t now_ns);
/* Checks the followed blocks that are due. */
void searches_tick(struct searches *searches, uint64_t now_ns);
void searches_end(struct searches *searches);
