/* What the parts of origins.h share. All four kinds are kept alike, as ranges that do not overlap: of addresses, of
 * descriptor numbers, and for a thread the one byte at which its stack began. */
#pragma once

#include "cli/model/holdings.h"
#include "cli/model/internal.h"
#include "cli/model/origins.h"

struct origin_record {
	struct growth_origin origin;     /* until the end, each point of its history has only its own amounts */
	uint64_t point_ns;               /* the time that a point covers */
	double stranded, stranded_bytes; /* threads: see is_stranded */
	struct origin_record *next;      /* with the same hash */
};

struct process_origins {
	struct holdings held[GROWTH_KIND_COUNT];
	uint64_t break_end; /* as the vm zone last gave it */
	uint64_t killed_ns;
	struct map new_stacks; /* by size, when a thread last needed a new mapping for its stack */
};

struct origin_table {
	struct model *model;
	VEC(struct process_origins) processes; /* by index */
	struct map records_by_hash;
	VEC(struct origin_record *) records;
	struct map stack_of_tid; /* of each thread that runs, to its holding's start */
	growth_origin_list lists[GROWTH_KIND_COUNT];

	enum watch_state states[GROWTH_KIND_COUNT];
	struct growth_watch watches[GROWTH_KIND_COUNT];
	bool has_begun, has_states, is_recording;
	uint64_t counted_ns; /* `watches` have the time up to here */
	uint64_t checked_ns; /* when the descriptors were last checked */
};

/* origins_totals.c */

struct origin_record *origins_record(struct origin_table *table, const struct growth_origin *key);
/* Adds to the totals and the history. A negative amount takes back what was added for that time. */
void origins_count(struct origin_record *record, uint64_t time_ns, double made, double released);
/* Makes items of what is still held, and completes each origin. */
void origins_conclude(struct origin_table *table);
