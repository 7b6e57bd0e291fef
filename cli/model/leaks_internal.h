/* The two kinds of evidence behind leaks.h. Each watches the model by itself. */
#pragma once

#include "cli/model/leaks.h"
#include "lib/base/map.h"

/* leaks_exact.c: the blocks of a heap zone that records every call */

struct exact_leaks;

struct exact_leaks *exact_leaks_new(struct model *model);
void exact_leaks_free(struct exact_leaks *exact);
void exact_leaks_judge(struct exact_leaks *exact, leak_visitor *visit, void *context);

/* leaks_followed.c: the blocks that the worker follows while the zone is sampled */

struct followed_leaks;

struct followed_leaks *followed_leaks_new(struct model *model);
void followed_leaks_free(struct followed_leaks *followed);
void followed_leaks_judge(struct followed_leaks *followed, leak_list *leaks);

static inline uint64_t leak_key(const struct process *process, uint32_t stack, uint32_t location)
{
	return hash_mix(process->index, (uint64_t)stack << 32 | (stack ? 0 : location));
}

/* The sizes that a stack has asked for in turn, to tell whether they are those of one block that keeps growing. */
struct enlargement {
	uint64_t first_size, last_size, first_ns, last_ns;
	uint64_t steps;
	bool has_shrunk;
};

#define ENLARGEMENT_LEAST_STEPS 3

static inline void enlargement_add(struct enlargement *sizes, uint64_t size, uint64_t time_ns)
{
	if (sizes->last_size == 0)
		*sizes = (struct enlargement){.first_size = size, .last_size = size, .first_ns = time_ns};
	sizes->has_shrunk |= size < sizes->last_size;
	sizes->steps += size > sizes->last_size;
	sizes->last_size = size;
	sizes->last_ns = time_ns;
}

static inline bool enlargement_is_steady(const struct enlargement *sizes, uint64_t least_ns)
{
	return !sizes->has_shrunk && sizes->steps >= ENLARGEMENT_LEAST_STEPS &&
	       sizes->last_ns > sizes->first_ns + least_ns;
}

/* In bytes a second, of a steady one. */
static inline double enlargement_rate(const struct enlargement *sizes)
{
	return (double)(sizes->last_size - sizes->first_size) * NS_PER_SEC / (double)(sizes->last_ns - sizes->first_ns);
}
