/* What the snapshots of Go processes say: how many goroutines were in each place over time, and for which mutexes they
 * waited. report goroutines lists it, and the summary's rules judge it. Times are those of all the goroutines together.
 */
#pragma once

#include "cli/model/trend.h"
#include "cli/report/report.h"

struct go_process {
	const struct process *process;
	uint64_t snapshots, ns; /* and the time that they stand for */
	uint64_t period_ns;     /* of the latest */
	uint64_t slots, read;   /* likewise */
	uint64_t first, last;   /* how many goroutines it had */
	VEC(uint64_t) times_ns; /* of the snapshots whose counts are kept */
	uint64_t kept_one_in;   /* it rises as a capture gets longer */
	bool keeps_latest;
};

/* The goroutines of one process that have the same stack, state and creator. */
struct goroutine_group {
	struct go_process *process;
	uint32_t site, creator; /* from report_site */
	char *state;
	uint64_t ns;
	uint64_t first, last;           /* how many there were in the process's first and last snapshots */
	uint64_t first_seen, last_seen; /* how many of those were read */
	uint64_t stack_bytes;           /* of those in the last */
	uint64_t snapshot;              /* the last that had any, from 1 */
	VEC(uint64_t) counts;           /* at each of times_ns; those past its end are 0 */
	bool waits_for_mutex, holds_mutex;
	struct trend trend; /* after goroutine_table_conclude */
};

/* In its ledgers, `other` is the index of a group. */
struct go_mutex {
	struct go_process *process;
	uint64_t address;
	char *name; /* its symbol, or NULL */
	struct ledger waiters, holders;
	uint64_t snapshots; /* in which it had waiters */
	uint64_t snapshot;  /* the last of those */
};

struct goroutine_table {
	struct report *report;
	struct map processes; /* pointers, by the index of the process */
	VEC(struct goroutine_group) groups;
	struct map group_indices;
	struct map mutexes; /* struct go_mutex */
};

/* Before the model's first entry. `table` is all zeros, and does not move. */
void goroutine_table_start(struct goroutine_table *table, struct report *report);
/* After model_finish. */
void goroutine_table_conclude(struct goroutine_table *table);
void goroutine_table_free(struct goroutine_table *table);

/* For the reports about threads: says that they do not see the waits of goroutines, if the capture has any. */
void goroutines_note_unseen(struct report *report);

/* How many goroutines were there on average. */
static inline double goroutines_mean(const struct go_process *process, uint64_t ns)
{
	return process->ns ? (double)ns / (double)process->ns : 0;
}

/* The group's stack from the program's own code on, or whole if it has none. The caller frees it. */
char *goroutine_group_text(const struct report *report, const struct goroutine_group *group, uint32_t limit);
/* Its `go` statement, or NULL. The caller frees it. */
char *goroutine_creator_text(const struct report *report, const struct goroutine_group *group);
