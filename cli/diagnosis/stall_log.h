/* One thread's stalls, by the rule of lib/trace/stall.h, and what it did in them. */
#pragma once

#include "cli/diagnosis/profile.h"
#include "cli/model/wait_graph.h"
#include "lib/trace/stall.h"

#define STALLS_LISTED 4

/* Stalls that went mostly to one class of wait, or to running. */
struct stall_set {
	uint64_t count, ns, max_ns;
	uint64_t first_ns[STALLS_LISTED]; /* when the first few began */
	struct ledger profile;            /* the time of that class in them */
	struct doing wait;                /* the longest wait in them */
	uint64_t wait_ns;
};

struct stall_log {
	/* After stall_log_finish. */
	struct stall_set *by_class[WAIT_CLASS_COUNT]; /* WAIT_NONE for running; NULL without any */
	bool has_turns, is_event_loop;
	uint64_t turn_ns;

	const struct report *report;
	struct stall_watch watch;
	VEC(struct moment) moments;
	VEC(struct doing) waits;
	uint64_t passed_ns; /* in short waits since the latest moment */
	bool has_learned;
};

struct stall_log *stall_log_new(const struct report *report);
void stall_log_sample(struct stall_log *log, const struct entry *entry);
void stall_log_wait(struct stall_log *log, const struct wait *wait);
/* These two take NULL. */
void stall_log_finish(struct stall_log *log);
void stall_log_free(struct stall_log *log);

void stall_set_merge(struct stall_set *into, const struct stall_set *other);
