/* Builds a trace_summary: counts a capture's losses and gaps, and puts them and its other notes into words. */
#pragma once

#include "lib/trace/reader.h"

struct loss_tally {
	uint64_t entries, count, from_ns, to_ns;
	uint32_t zones;
	bool uncounted; /* some of the losses are of unknown size */
};

struct gap_tally {
	enum zone zone;
	char *reason;
	uint32_t first_pid;
	bool several_pids;
	uint64_t count, longest_ns;
};

/* All zeros is an empty one. */
struct tally {
	struct trace_summary summary;
	struct loss_tally losses[LOSS_CAUSE_COUNT + 1]; /* the last is for causes of a later release */
	VEC(struct gap_tally) gaps;
	uint64_t times_shed[ZONE_COUNT];
	bool resynced; /* the first resync is over */
	bool damaged;  /* entries are missing from somewhere in the span */
	uint64_t unsaid_warnings;
};

/* Adds a warning, unless it has been said. */
void tally_warn(struct tally *tally, const char *format, ...) _printf_(2, 3);
/* For the entries of the process zone, before the coverage takes them in. */
void tally_learn(struct tally *tally, const struct entry *entry);
/* After coverage_finish. Adds the warnings that sum something up. */
void tally_finish(struct tally *tally);
void tally_free(struct tally *tally);
