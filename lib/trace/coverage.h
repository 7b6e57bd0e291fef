/* When each zone of a capture recorded, and with what weight. Zone states, settings, bursts, losses, coverage gaps
 * and damage become recorded time here. The reader feeds it every entry. During the pass it says what holds now
 * and what the latest entry changed; afterwards it answers for any window of time. Its memory is bounded. */
#pragma once

#include "lib/base/vec.h"
#include "lib/trace/entry.h"

/* Past this many stretches of a zone, or holes, neighbours are merged. The sum of a zone's stretches stays exact, but
 * the edges of a window, and the gaps of a process, are then placed less precisely. */
#define COVERAGE_ITEMS_MAX 65536
#define HOLE_OPEN UINT64_MAX
/* A zone's bursts are dealt into this many groups in turn. The spread between the groups is an estimate's error. */
#define BURST_GROUPS 16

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
	HOLE_BURSTS,   /* a zone of calls is sampled: it records only in bursts, whose calls have weights */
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

/* A short time in which a sampled zone recorded. */
struct burst {
	uint64_t from_ns, to_ns;
	uint64_t stands_for_ns;
	uint32_t pid;               /* 0 for every process */
	uint32_t low_ppm, high_ppm; /* the true weights may be from so many millionths of those recorded to so many */
	uint32_t group;             /* below BURST_GROUPS */
};

/* Every wait of `long_wait_ns` or more is recorded, and one in `rate` of the others. */
struct wait_sampling {
	uint64_t long_wait_ns; /* 0 if every wait is recorded */
	uint32_t rate;         /* at least 1 */
};

/* What one zone recorded of a window. */
struct coverage_view {
	enum zone zone;
	uint64_t window_ns;
	uint64_t recorded_ns; /* the time that its events stand for, whole or sampled */
	uint64_t sampled_ns;  /* the part of that in which it was ZONE_SAMPLED */
	uint64_t lossy_ns;    /* the part of the window in which events were being lost */
	uint32_t max_weight;  /* the highest --rate */
	bool is_recorded;     /* some of the window is; this answers for a window without length too */
	bool has_losses;
	bool has_gaps;              /* some time, or some process, is missing */
	enum hole_cause missing;    /* why, if time is missing */
	struct wait_sampling waits; /* of sched and lockwait: the highest threshold, and the highest rate */
	/* Of the bursts that began in the window. */
	uint64_t bursts, burst_ns;
	uint64_t group_ns[BURST_GROUPS]; /* the wall time that each group stands for */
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
/* Whether the zone is recording, and no loss that is known of lasts past this time. Sampled waits are reliable; a zone
 * that records only in bursts is not. */
bool coverage_is_reliable(const struct coverage *coverage, enum zone zone, uint64_t time_ns);
/* Whether a loss that is known of lasts past this time. */
bool coverage_is_losing(const struct coverage *coverage, enum zone zone, uint64_t time_ns);
/* The --rate that applies to the zone now. */
uint32_t coverage_weight(const struct coverage *coverage, enum zone zone);
/* How many such events the latest entry stands for: its own weight, if it has one, times --rate. */
uint64_t coverage_entry_weight(const struct coverage *coverage, const struct entry *entry);
/* The zone's latest burst, which may be over. All zeros before the first. */
const struct burst *coverage_burst(const struct coverage *coverage, enum zone zone);
/* How sched or lockwait is sampled now. */
struct wait_sampling coverage_wait_sampling(const struct coverage *coverage, enum zone zone);
/* Whether the zone has been on or sampled at any time so far. */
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

static inline bool coverage_has_bursts(const struct coverage_view *view)
{
	return view->sampled_ns > 0 && !(ZONE_BIT(view->zone) & ZONES_OF_WAITS);
}

/* Each burst stands for the time until halfway to the next, so those of a window do not stand for exactly its sampled
 * time. What they saw is multiplied by this to make up for that. */
static inline double coverage_burst_scale(const struct coverage_view *view)
{
	uint64_t wall_ns = 0;

	for (size_t i = 0; i < BURST_GROUPS; i++)
		wall_ns += view->group_ns[i];
	return wall_ns > 0 && view->sampled_ns > 0 ? (double)view->sampled_ns / (double)wall_ns : 1;
}

/* The time in which every call was recorded, apart from --rate. Only that has live blocks, holds and lock orders. */
static inline uint64_t coverage_unsampled_ns(const struct coverage_view *view)
{
	return view->recorded_ns - view->sampled_ns;
}

/* The share of the window in which the zone really recorded: of a sampled time, only the bursts count. */
static inline double coverage_seen_share(const struct coverage_view *view)
{
	if (!coverage_has_bursts(view))
		return coverage_share(view);
	return (double)(coverage_unsampled_ns(view) + MIN(view->burst_ns, view->sampled_ns)) / (double)view->window_ns;
}

/* Whether counts and totals are scaled up from samples, for any reason. */
static inline bool coverage_is_estimated(const struct coverage_view *view)
{
	return view->sampled_ns > 0 || view->max_weight > 1;
}

/* Whether enough time is missing to change a figure that is shown with two digits. */
static inline bool coverage_is_partial(const struct coverage_view *view)
{
	return coverage_share(view) < 0.99;
}

/* Nothing is missing that weights do not make up for. */
static inline bool coverage_is_whole(const struct coverage_view *view)
{
	return view->is_recorded && !view->has_gaps && !view->has_losses;
}
