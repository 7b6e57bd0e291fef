/* The waits that count, grouped by what is to blame for them. A thread that waits for another thread of its own process
 * has not found a cause yet, so that time goes to whatever the other thread was waiting for. */
#pragma once

#include "cli/diagnosis/evidence.h"

struct cost_group {
	enum wait_class class;
	struct doing doing; /* of its longest part */
	uint64_t ns, count, max_ns;
	struct estimate time;
	struct ledger threads;    /* who waited, by thread */
	share_list shares;        /* what the time went to */
	uint32_t objects;         /* how many locks or files */
	uint64_t first_object_ns; /* of those, the time for the one in `doing` */
	uint64_t slow_ns;         /* in replies of SLOW_REPLY_NS or more */
	uint64_t running_ns;      /* the kernel's work on a CPU for the same thing; it is in `ns` */

	/* Threads that waited behind those. */
	uint64_t behind_ns;
	struct doing behind;

	bool is_explained; /* a finding has it */
	/* It stops an otherwise quick thread this often, for up to this long. */
	uint64_t stalls, stall_max_ns;
};

typedef VEC(struct cost_group) cost_group_list;

/* The longest first. It corrects the evidence's useful time, where a wait counts after all or does not. */
cost_group_list costs_of(struct evidence *evidence);
void cost_group_list_free(cost_group_list *list);

/* The group that has this wait, or NULL. */
struct cost_group *costs_find(const struct report *report, const cost_group_list *list, const struct doing *doing);
/* Whether no one lock or file has nearly all of its waiting. */
static inline bool cost_group_has_many_objects(const struct cost_group *group)
{
	return group->objects > 1 && share_of(group->first_object_ns, group->ns - group->running_ns) < 0.8;
}

/* Whether it is large and certain enough for a finding, and has none yet. */
bool cost_group_stands_out(const struct evidence *evidence, const struct cost_group *group);

/* Whether it would stand out if it rested on more samples. */
bool cost_group_is_doubtful(const struct evidence *evidence, const struct cost_group *group);

/* sleep.c: whether a sleep that was not seen to serve a request is a part of a thread's work all the same. */
bool sleep_is_in_work(const struct evidence *evidence, const struct wait_row *row);

/* handoffs.c: whether a wait that looks idle is a part of a thread's work. */
bool handoff_counts(const struct evidence *evidence, const struct wait_row *row);
/* Such a row as one that counts. The caller frees its `shares`, and nothing else. */
struct wait_row handoff_row(const struct evidence *evidence, const struct wait_row *row);
/* The part of a row's time that these threads ended, or any thread if that is NULL. */
uint64_t row_time_ended_by(const struct wait_row *row, const struct ledger *threads);
