/* The waits of the selected threads, added up by class, object and stack, with what each row's time went to. It is
 * worked out once in a pass, for `report waits` and the summary. */
#pragma once

#include "cli/model/row_store.h"
#include "cli/report/doing.h"
#include "cli/report/estimate.h"

/* What short rows were added up by. Those of one object have no stack. Those of one place have the `doing` of the
 * longest. The rest have only their class in common. */
struct wait_fold {
	enum {
		FOLD_BY_OBJECT,
		FOLD_BY_PLACE,
		FOLD_OF_REST
	} kind;
	uint64_t longest_ns;
	uint32_t objects; /* of one place: how many no other row has counted */
};

/* Every `stack` in a row and in its shares is a site, as from report_site. Times and counts are weighted. */
struct wait_row {
	struct doing doing; /* `thread` is the one that waited longest */
	bool counts;        /* as in struct wait; rows that differ only in this are apart */
	uint64_t ns, count, max_ns;
	struct estimate time;   /* `ns` again, for its interval and for estimate_is_firm */
	struct estimate number; /* likewise `count` */
	uint64_t needed_ns;     /* of a row that does not count: the part that counted waits depended on */
	struct ledger threads;  /* who waited, by thread */
	/* What the time went to, the longest first; share_list_by regroups them.
	 * A row that does not count is not followed: its shares have only the other ends. */
	share_list shares;
	struct shares unsettled;
	bool is_settled;
	struct wait_fold *fold; /* NULL unless it stands for many short rows */
};

/* Where one thread's time went. */
struct thread_time {
	const struct thread *thread;
	uint64_t running_ns;
	uint64_t unknown_ns; /* while waits are sampled, this is what the weighted waits leave: mostly running */
	uint64_t counted_ns[WAIT_CLASS_COUNT];
	uint64_t needed_ns; /* in waits that do not count themselves, but that counted waits depended on */
	uint64_t idle_ns;   /* in the other waits that do not count */
};

struct wait_table {
	/* After wait_table_gather: the longest first, whether they count or not. Of more than ROW_STORE_FEW, only the
	 * longest are here as they are, and folds of all the others follow them. */
	VEC(struct wait_row *) rows;
	size_t folded_rows;
	VEC(struct thread_time) threads; /* by index; `thread` is NULL if it is not selected or did not live */
	struct thread_time total;
	struct estimate counted;    /* the time of all the rows that count */
	bool sampled;               /* some waits stand for several */
	bool estimated, is_thinned; /* as in struct shares */
};

/* In a report's `start`. */
void wait_table_want(struct report *report);
/* In its `conclude`, or later. The pass owns the table. */
const struct wait_table *wait_table_of(const struct report *report);
/* The same, with its `rows`. */
const struct wait_table *wait_table_gather(const struct report *report);
/* Every row, however many there are, for row_store_rank. */
struct row_store *wait_table_store(const struct report *report);
/* One of those by its number, with its `shares`. It holds until the next one is asked for. */
const struct wait_row *wait_table_row(const struct report *report, uint32_t number);
/* Notes what was merged to save memory, if anything was. */
void wait_table_note_merging(struct report *report);
void wait_table_free(struct wait_table *table);

/* For wait_folds.c */
void wait_row_settle(const struct report *report, struct wait_row *row);
/* Appends to the table's `rows` the folds of the rows with these numbers. */
void wait_folds_add(const struct report *report, struct wait_table *table, const uint32_t *numbers, size_t count);
