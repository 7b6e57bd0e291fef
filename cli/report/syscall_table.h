/* The sums of each syscall, which `report syscalls` gathers from the model and then presents. */
#pragma once

#include "cli/report/report.h"

#define SLOWEST_CALLS 5

struct slow_call {
	const struct thread *thread;
	uint64_t time_ns, duration_ns;
	bool unfinished;
	bool is_wait; /* the syscall zone was sampled, and this is one wait within the call */
	char *text;
	uint32_t stack;
};

struct error_count {
	int code;
	struct estimate count;
};

struct syscall_sum {
	char *name;
	bool compat;
	struct estimate count, errors, interrupted;
	uint64_t unfinished;
	/* The time is in three parts. Calls give all of it but the waits that are known exactly while the zone is
	 * sampled. Sampled waits are a second estimate of a part of the calls' time: a burst cannot tell them from CPU
	 * time, and misses those that are longer than itself. */
	struct estimate call_ns, sampled_wait_ns;
	uint64_t exact_wait_ns, exact_waits;
	struct estimate total_ns; /* set at the end */
	uint64_t blocked_ns, runnable_ns;
	struct histogram durations; /* of the calls that were seen whole */
	VEC(struct error_count) by_error;
	struct slow_call slowest[SLOWEST_CALLS];
};

struct syscalls {
	struct report report;
	struct map by_number;                /* to pointers */
	VEC(struct syscall_sum *) all, rows; /* the rows are those that were asked for */
	struct estimate count, errors;       /* of the rows */
	struct estimate all_calls;
	uint64_t unpaired;
	bool has_split; /* into on-CPU and blocked time, which needs every switch during the calls */
};

/* For the report's kind. The report and each `context` are a `struct syscalls`. */
void syscalls_start(struct report *report);
void syscalls_add_call(void *context, const struct call *call);
void syscalls_add_wait(void *context, const struct syscall_wait *wait);
void syscalls_free(struct report *report);
