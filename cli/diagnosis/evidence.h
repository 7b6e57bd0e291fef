/* What the rules reason from, gathered in one pass over a capture. It is about the target: the selected threads,
 * without those of peers, which matter only as the other end of a wait.
 *
 * The target's useful time is the time in which its threads ran, waited for a CPU, or were in a wait that counts.
 * Waiting for work is no part of it. */
#pragma once

#include "cli/diagnosis/profile.h"
#include "cli/report/goroutine_table.h"
#include "cli/report/wait_table.h"

/* A damaged capture could make the chain of cgroups a circle. */
#define MAX_CGROUP_DEPTH 64
/* A reply that takes this long has waited for more than the network of a data centre and a cheap request. */
#define SLOW_REPLY_NS (5 * NS_PER_MS)

struct time_spent {
	uint64_t running_ns;
	uint64_t waiting_ns[WAIT_CLASS_COUNT]; /* in waits that count */
	uint64_t idle_ns;
};

/* Of one syscall with one outcome. */
struct call_tally {
	uint64_t number;
	struct syscall_abi abi;
	int error;
	uint64_t count;
};

struct thread_evidence {
	const struct thread *thread;
	struct time_spent time;
	struct ledger samples; /* a profile */
	uint64_t kernel_samples_ns;

	/* calls.c: syscalls that came back with nothing, and those that got something done. */
	struct estimate empty_calls;
	uint64_t useful_calls;
	struct map empty_by_call; /* to struct call_tally */

	struct stall_log *stalls; /* stall_log.h; NULL if it has done nothing */
	bool serves_connection,
		takes_outside_work; /* it waits for work on an accepted socket; on any other descriptor */
	bool spins;                 /* a finding says so */
	bool collects;              /* its running is a finding's pauses */
};

/* Those of one process's garbage collector. */
struct pauses {
	const struct process *process;
	uint64_t count, ns, long_ns;
	uint64_t max_ns, max_at_ns;
	char words[2][48]; /* the kind and the cause of the longest */
	bool is_estimated;
};

/* The requests that event loops have sent to one address. */
struct upstream {
	const struct resource *resource; /* one of its connections */
	const struct thread *thread;
	uint64_t ns, nagle_ns; /* several requests can wait at once */
	uint64_t count, total_length_ns, max_ns;
	uint64_t longest_silence_ns; /* as `max_ns`, but also of requests that may need no reply */
};

struct evidence {
	struct report *report;
	VEC(struct thread_evidence *) threads; /* by index; NULL for the others */
	struct map upstreams;                  /* by name */
	struct map slow_replies;               /* by site, to the time in blocking waits of SLOW_REPLY_NS or more */
	struct map peer_samples;               /* by the index of a peer's thread, to a profile */
	struct map pauses;                     /* by the index of a process */
	struct map call_sorts;
	struct map recounted; /* by the address of a wait_row, to the class that it counts as after all */
	struct goroutine_table goroutines;

	/* After evidence_conclude */
	const struct wait_table *waits;
	uint64_t window_ns;
	struct time_spent time;
	uint64_t useful_ns;
	uint64_t request_ns; /* the part of that which is no thread's: requests to slow upstreams of event loops */
	bool has_times;      /* some zone tells how the threads spent their time */
};

#define THREADS_FOREACH(item, evidence)                                                                   \
	for (struct thread_evidence **at_##item = (evidence)->threads.items, *(item);                     \
	     at_##item && at_##item < (evidence)->threads.items + (evidence)->threads.count; at_##item++) \
		if (((item) = *at_##item))

/* Before the model's first entry. `evidence` is all zeros, and does not move. */
void evidence_start(struct evidence *evidence, struct report *report);
void evidence_conclude(struct evidence *evidence);
void evidence_free(struct evidence *evidence);

bool evidence_is_target(const struct evidence *evidence, const struct thread *thread);
/* NULL if it is not of the target. */
struct thread_evidence *evidence_of(const struct evidence *evidence, const struct thread *thread);
/* Takes a wait that did not seem to count into the useful time, or the other way round. */
void evidence_recount(struct evidence *evidence, const struct wait_row *row, bool counts);
/* What the row's time is in the useful time: WAIT_IDLE if it is no part of that. */
enum wait_class evidence_class_of(const struct evidence *evidence, const struct wait_row *row);
/* The time as a number of threads that do nothing else. */
double evidence_load(const struct evidence *evidence, uint64_t ns);

/* Of a ledger whose keys have only a thread. */
const struct thread *longest_thread(const struct ledger *threads);
uint64_t threads_time(const struct ledger *threads, const struct thread *thread);

static inline bool threads_have(const struct ledger *threads, const struct thread *thread)
{
	return threads_time(threads, thread) > 0;
}

uint64_t time_useful_ns(const struct time_spent *time);

/* The time in which it ran or could have. */
static inline uint64_t time_demand_ns(const struct time_spent *time)
{
	return time->running_ns + time->waiting_ns[WAIT_NO_CPU] + time->waiting_ns[WAIT_THROTTLED];
}

/* calls.c */
void calls_see_exit(struct evidence *evidence, struct thread_evidence *thread, const struct entry *entry);

/* handoffs.c */
void handoffs_see_wait(struct thread_evidence *thread, const struct doing *doing);

/* pauses.c */
void pauses_see(struct evidence *evidence, const struct thread *thread, const struct entry *entry);
/* Whether it is a JVM's own thread that collects or compiles. Nobody waits for its long turns, except in a pause. */
bool thread_serves_runtime(const struct thread *thread);
