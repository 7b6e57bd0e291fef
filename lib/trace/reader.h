/* Reads a capture, or one slice of it, as a stream of entries. Damage is passed over and becomes a warning. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/vec.h"
#include "lib/trace/coverage.h"
#include "lib/trace/dictionary.h"
#include "lib/trace/entry.h"
#include "lib/trace/info.h"
#include "lib/trace/oom_kill.h"

/* How far to trust a capture. It grows with the reading, and is whole once reader_next has returned NULL. */
struct trace_summary {
	struct trace_info info;
	const struct coverage *coverage; /* when each zone recorded; `rate` and the `zones` fields sum it up */
	bool complete;                   /* ended in good order, with every slice and frame intact */
	uint64_t events, lost, late, bytes;
	uint64_t unknown, unknown_fields; /* entries and fields of a later release, which were passed over */
	uint32_t slices;
	uint32_t damages; /* rises wherever the reader passes over something damaged or missing */
	uint64_t from_ns, to_ns;
	uint32_t cost_ppm;
	uint32_t rate; /* the highest --rate that was in force */
	uint64_t stacks, incomplete_stacks;
	uint64_t counts[EVENT_TYPE_LIMIT];
	enum zone_state zones[ZONE_COUNT]; /* the worst that each was in: on, sampled, then shed or unavailable */
	uint32_t zones_with_gaps;          /* ZONE_BIT of each zone that missed some of the time, for any reason */
	uint32_t zones_with_losses;        /* those whose events may be among the lost */
	char allocator[64];
	char end_reason[256];           /* why it ended, or what a snapshot was taken for; raw text, perhaps empty */
	VEC(struct oom_kill) oom_kills; /* the first thousand */
	VEC(char *) warnings;           /* raw text, each said once: losses, gaps, shed zones, damage, notes */
};

struct reader;

int reader_open(const char *path, struct reader **reader, struct error *error);
void reader_free(struct reader *reader);
DEFINE_CLEANUP(struct reader *, reader_free)

/* The next entry, which holds until the next call, or NULL at the end. Its type is in the event table. */
const struct entry *reader_next(struct reader *reader);
/* Ends the reading here, if it has not ended, and sums up what was read. */
void reader_stop(struct reader *reader);
const struct trace_summary *reader_summary(const struct reader *reader);
const struct coverage *reader_coverage(const struct reader *reader);
const struct dictionary *reader_dictionary(const struct reader *reader);
/* The thread's latest name, as raw text; "" if it has none. */
const char *reader_thread_name(const struct reader *reader, uint32_t tid);
/* The share of the capture's bytes that has been read, from 0 to 1. */
double reader_progress(const struct reader *reader);
