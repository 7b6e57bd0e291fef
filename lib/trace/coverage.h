/* When each zone of a capture recorded, and with what weight. Zone states, settings, losses, coverage gaps and
 * damage become recorded time here. The reader feeds it every entry. During the pass it says what holds now
 * and what the latest entry changed; afterwards it answers for any window of time. Its memory is bounded. */
#pragma once

#include "lib/base/vec.h"
#include "lib/trace/entry.h"

/* Past this many stretches of a zone, or holes, neighbours are merged. The sum of a zone's stretches stays exact, but
 * the edges of a window, and the gaps of a process, are then placed less precisely. */
#define COVERAGE_ITEMS_MAX 65536
#define HOLE_OPEN UINT64_MAX

enum hole_cause {
	/* Nothing was recorded, so the time does not count in a rate. */
	HOLE_OFF,
	HOLE_SHED,
	HOLE_UNAVAILABLE,
	HOLE_PAUSE,  /* --level off */
	HOLE_GAP,    /* the zone could not see one process */
	HOLE_DAMAGE, /* frames or slices are damaged or missing, or were dropped because the disk stalled */
	/* Some events were recorded, so the time counts. */
	HOLE_LOSS,     /* figures are lower bounds */
	HOLE_SAMPLING, /* --rate: each call has a weight that makes up for the others */
};

/* A time in which some events of these zones are not in the capture. */
struct hole {
	uint64_t from_ns, to_ns; /* to_ns is HOLE_OPEN until the hole ends, and stays so if it outlasts the capture */
	uint32_t zones;          /* ZONE_BIT of each */
	uint32_t pid;            /* 0 for every process */
	enum hole_cause cause;
	bool is_partial; /* a gap in one library or on one CPU: the rest was recorded, so the time counts */
};

/* A hole that is known whole at once, such as a loss, both begins and ends. */
struct coverage_change {
	struct hole hole;
	bool begins, ends;
};

typedef VEC(struct coverage_change) coverage_change_list;

/* What one zone recorded of a window. */
struct coverage_view {
	enum zone zone;
	uint64_t window_ns, recorded_ns;
	uint64_t lossy_ns;   /* the part of the window in which events were being lost */
	uint32_t max_weight; /* the most calls that a recorded one stands for */
	bool is_recorded;    /* some of the window is; this answers for a window without length too */
	bool has_losses;
	bool has_gaps;           /* some time, or some process, is missing */
	enum hole_cause missing; /* why, if time is missing */
};

struct coverage;

struct coverage *coverage_new(void);
void coverage_free(struct coverage *coverage);
DEFINE_CLEANUP(struct coverage *, coverage_free)

/* `after_damage` says that the reader passed over something since the entry before. */
void coverage_add(struct coverage *coverage, const struct entry *entry, bool after_damage);
/* The capture spans this time. */
void coverage_finish(struct coverage *coverage, uint64_t from_ns, uint64_t to_ns, bool after_damage);

/* The hole that a DATA_LOSS or COVERAGE_GAP entry tells of. False for any other entry. */
bool hole_of_entry(const struct entry *entry, struct hole *hole);
/* A word or two that follow "the zone was": "shed", "paused". */
const char *hole_cause_name(enum hole_cause cause);

/* During the pass */

/* What the latest entry changed. After coverage_finish, the holes that lasted to the end. */
const coverage_change_list *coverage_changes(const struct coverage *coverage);
/* Whether the latest entry ends what the zone had open, in any process. */
bool coverage_interrupts(const struct coverage *coverage, enum zone zone);
/* The state that was announced last. */
enum zone_state coverage_state(const struct coverage *coverage, enum zone zone);
/* Whether the zone is recording, and no loss that is known of lasts past this time. */
bool coverage_is_reliable(const struct coverage *coverage, enum zone zone, uint64_t time_ns);
/* How many calls a recorded one stands for now. */
uint32_t coverage_weight(const struct coverage *coverage, enum zone zone);
/* Whether the zone has been on at any time so far. */
bool coverage_was_on(const struct coverage *coverage, enum zone zone);

/* After coverage_finish */

/* The window is cut to the capture. With a `pid` of 0, the gap of a process takes time away only if the capture has no
 * other process. */
struct coverage_view coverage_view(const struct coverage *coverage, enum zone zone, uint64_t from_ns, uint64_t to_ns,
				   uint32_t pid);
/* Whether, within the window, `zone` was on whenever `other` was. */
bool coverage_includes(const struct coverage *coverage, enum zone zone, enum zone other, uint64_t from_ns,
		       uint64_t to_ns);

/* From 0 to 1. */
static inline double coverage_share(const struct coverage_view *view)
{
	return view->window_ns ? (double)view->recorded_ns / (double)view->window_ns : view->is_recorded;
}

/* Whether enough time is missing to change a figure that is shown with two digits. */
static inline bool coverage_is_partial(const struct coverage_view *view)
{
	return coverage_share(view) < 0.99;
}

static inline bool coverage_is_whole(const struct coverage_view *view)
{
	return view->is_recorded && !view->has_gaps && !view->has_losses;
}
