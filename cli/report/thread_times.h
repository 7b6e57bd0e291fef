/* The times, blocks and wakers of each thread, as `report threads` gathers them. */
#pragma once

#include "cli/report/estimate.h"
#include "cli/report/report.h"

/* Where a thread's running time comes from while waits are sampled, and so switches do not tell it. */
enum running_source {
	RUNNING_FROM_SWITCHES,
	RUNNING_FROM_COUNTERS,
	RUNNING_FROM_SAMPLES,
	RUNNING_UNKNOWN,
};

struct thread_row {
	const struct thread *thread;
	struct estimate time[ACTIVITY_COUNT];
	uint64_t ns[ACTIVITY_COUNT], life_ns; /* the first are the values of `time`, once the pass is over */
	enum running_source running_source;
	uint64_t preempted_ns, preemptions;
	struct histogram latency; /* of the run queue */
	struct ledger blocks;     /* by cause and site */
	struct ledger wakers;     /* by thread, or else by an index into `untraced_wakers` in `other` */
};

/* A waker that is no traced thread. */
struct untraced_waker {
	enum wake_context context;
	char name[16];
};

struct threads {
	struct report report;
	VEC(struct thread_row *) by_thread, rows;
	VEC(struct untraced_waker) untraced_wakers;
	struct map untraced_waker_ids, cpus;
	uint64_t ns[ACTIVITY_COUNT];
	struct estimate runnable;
	const struct thread *with_full_stack;
	uint32_t running_sources; /* a bit for each that some thread has */
};

/* For the report's kind. The report and each `context` are a `struct threads`. */
void thread_times_start(struct report *report);
void thread_times_add_interval(void *context, const struct interval *interval);
void thread_times_add_entry(void *context, const struct entry *entry, const struct thread *thread);
void thread_times_free(struct report *report);

/* After the pass: sets the row's `ns` from the best source that the capture has, and adds it to the totals. */
void thread_times_settle(struct threads *threads, struct thread_row *row);

static inline bool threads_are_sampled(const struct threads *threads)
{
	return threads->report.covered.sampled_ns > 0;
}
