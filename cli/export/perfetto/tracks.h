/* The rows of a Perfetto trace. Each is described when something is first put on it. */
#pragma once

#include "cli/export/perfetto/stream.h"

/* Slices on one track must nest, which spans of one kind need not: locks are released in any order, and a signal
 * handler may never return. So a span goes on the first of a row's tracks that is free. All zeros is an empty row. */
struct lane {
	uint64_t track, busy_until_ns;
};

struct row {
	VEC(struct lane) lanes;
};

#define ROW_MAX_LANES 256
#define MAX_COUNTERS 4096

enum thread_row {
	ROW_BLOCKED,
	ROW_SYSCALLS,
	ROW_LIBRARY_CALLS,
	ROW_LOCK_WAITS,
	ROW_HELD_LOCKS,
	ROW_USER_SPANS,
	THREAD_ROW_COUNT,
};

struct thread_tracks {
	uint64_t own; /* for instants */
	uint64_t functions;
	struct row rows[THREAD_ROW_COUNT];
};

/* What the counters zone says of a process. */
enum gauge {
	GAUGE_CPU,
	GAUGE_RUN_DELAY,
	GAUGE_THROTTLED,
	GAUGE_RESIDENT, /* in bytes, up to GAUGE_SWAPPED */
	GAUGE_ANONYMOUS,
	GAUGE_FILE,
	GAUGE_SHARED,
	GAUGE_SWAPPED,
	GAUGE_MAPPINGS,
	GAUGE_DESCRIPTORS,
	GAUGE_THREADS,
	GAUGE_COUNT,
};

struct process_tracks {
	const struct process *process;
	uint64_t own, heap;
	uint64_t live_bytes, changed_ns;
	bool change_unwritten;
	uint64_t gauges[GAUGE_COUNT];
	uint64_t read_ns, totals[GAUGE_COUNT]; /* the reading before, for the gauges that are rates */
};

struct tracks {
	struct stream *stream;
	uint64_t from_ns;              /* where the window begins */
	struct map threads, processes; /* by index */
	struct map counters;           /* tracks, by the process's index and the name's number */
	struct texts counter_names;
	uint64_t crowded_out; /* spans for which a row had no lane */
};

void tracks_init(struct tracks *tracks, struct stream *stream, uint64_t from_ns);
void tracks_free(struct tracks *tracks);

/* A plain track. One whose parent is 0 belongs to the whole trace. */
uint64_t tracks_add(struct tracks *tracks, uint64_t parent, const char *name, uint64_t time_ns);
/* The track on which the span fits, or 0. */
uint64_t tracks_fit(struct tracks *tracks, struct row *row, uint64_t parent, const char *name, const struct span *span);

/* The results hold until the next call of the same function. */
struct thread_tracks *tracks_of_thread(struct tracks *tracks, const struct thread *thread);
uint64_t tracks_fit_thread(struct tracks *tracks, const struct thread *thread, enum thread_row row,
			   const struct span *span);
/* Gives the thread its last name. */
void tracks_end_thread(struct tracks *tracks, const struct thread *thread);

/* The process's live-heap counter gets one value for all the changes at one time. */
void tracks_change_heap(struct tracks *tracks, const struct process *process, int64_t bytes, uint64_t time_ns);
/* A counter of the program's own. Returns false if there are too many to give it a track. */
bool tracks_count(struct tracks *tracks, const struct process *process, struct bytes name, int64_t value,
		  uint64_t time_ns);
/* The process has a new reading of its counters. */
void tracks_read_counters(struct tracks *tracks, const struct process *process);
/* Before the model is freed. */
void tracks_finish(struct tracks *tracks);

/* To Perfetto, pid 0 is the idle process, so a thread whose process is unknown stands for its own. */
static inline uint32_t tracks_pid(const struct thread *thread)
{
	return thread->process->pid ?: thread->tid;
}
