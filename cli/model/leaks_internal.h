/* The two kinds of evidence behind leaks.h. Each watches the model by itself. */
#pragma once

#include "cli/model/leaks.h"
#include "lib/base/map.h"

/* leaks_exact.c: the blocks of a heap zone that records every call */

struct exact_leaks;

struct exact_leaks *exact_leaks_new(struct model *model);
void exact_leaks_free(struct exact_leaks *exact);
void exact_leaks_judge(struct exact_leaks *exact, leak_list *leaks);

/* leaks_followed.c: the blocks that the worker follows while the zone is sampled */

struct followed_leaks;

struct followed_leaks *followed_leaks_new(struct model *model);
void followed_leaks_free(struct followed_leaks *followed);
void followed_leaks_judge(struct followed_leaks *followed, leak_list *leaks);

static inline uint64_t leak_key(const struct process *process, uint32_t stack, uint32_t location)
{
	return hash_mix(process->index, (uint64_t)stack << 32 | (stack ? 0 : location));
}
