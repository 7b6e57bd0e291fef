/* Where growth comes from: for each process, the stacks that made its mappings, descriptors, threads and new resident
 * pages within the window, and what became of those. It reads the growth zone, or the vm zone of a capture without it.
 *
 * Amounts are bytes for mappings and pages, and counts for descriptors and threads. They are weighted, so they are
 * estimates unless `is_exact`. What existed before the window belongs to no origin, and neither does its release. */
#pragma once

#include "cli/model/model.h"
#include "lib/base/vec.h"

struct growth_origin;

/* Something that was made and is still there, at the end of the window or when its process exited. */
struct growth_item {
	uint64_t time_ns;
	double amount;
	uint64_t address, size; /* of a mapping or of pages; the address of pages is the very one touched, or 0 */
	const char *name;       /* raw text: a path, a socket's peer or the like; NULL if it has none */
	const struct growth_origin *mapping; /* of pages: what mapped them, if that was recorded */
	bool is_unjoined;                    /* a thread that has exited, and whose stack stays */
};

/* The totals up to a time. */
struct growth_point {
	uint64_t time_ns;
	double made, released;
};

/* The part of `net` that refers to one thing. */
struct growth_subject {
	const char *name; /* raw text */
	double amount;
};

/* What one stack has made of one kind, and of one type within it. */
struct growth_origin {
	const struct process *process;
	enum growth_kind kind;
	uint32_t type; /* enum memory_kind for mappings and pages, enum resource_kind for descriptors, 0 for threads */
	uint32_t stack, location;

	/* made = released + unwatched + net. What is `unwatched` may have been released unseen, so it is never a leak.
	 * Pages are released when they are unmapped or given back, and not when an allocator frees a block in them. */
	double made, released, unwatched, net;
	double unjoined; /* threads: the part of `net` that has exited, and was neither joined nor detached */
	double resident; /* mappings: the net new pages within what is left of them */
	bool is_exact;   /* nothing was sampled or unwatched, though origins_watch may say that some time was missed */

	VEC(struct growth_item) items;       /* they add up to `net`, oldest first; their count is the sample's size */
	VEC(struct growth_subject) subjects; /* of the items that have a name, the largest first */
	VEC(struct growth_point) history;    /* at most one point in 50 ms */
};

typedef VEC(const struct growth_origin *) growth_origin_list;

/* How one kind was watched within the window. To keep the overhead limit, a kind whose hooks are expensive for this
 * target is watched only while the counters show it rising. */
struct growth_watch {
	uint64_t watched_ns; /* a rate is an amount divided by this; 0 if it was never watched */
	bool is_whole;       /* all the time, with nothing lost; busy stacks may still have been sampled */
	bool is_sampled;     /* some weight is above 1 */
	bool misses_returns; /* pages: madvise may have given some back unseen, so `net` can be too high */
};

struct origin_table;

/* Observes the model, so call it before the first entry. Free it after the model's last use. */
struct origin_table *origins_new(struct model *model);
void origins_free(struct origin_table *table);
DEFINE_CLEANUP(struct origin_table *, origins_free)

/* These two are for after model_finish. The list has the origins of all processes, the largest `net` first. */
const growth_origin_list *origins_of(const struct origin_table *table, enum growth_kind kind);
struct growth_watch origins_watch(const struct origin_table *table, enum growth_kind kind);

/* The part of `net` that was made in [from_ns, to_ns). A leak keeps some of every stretch, and churn only of the last.
 */
double origin_kept(const struct growth_origin *origin, uint64_t from_ns, uint64_t to_ns);
/* "anonymous", "tcp"; "thread" for threads. */
const char *origin_type_name(const struct growth_origin *origin);
