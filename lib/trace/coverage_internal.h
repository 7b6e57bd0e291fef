/* The timeline that coverage.c builds from the entries, and coverage_view.c sums up over a window. */
#pragma once

#include "lib/trace/coverage.h"
#include "proto/events.h"

/* Zones that start or stop together are announced one after the other. */
#define SAME_MOMENT_NS NS_PER_MS
#define EVERY_WAIT ((struct wait_sampling){.rate = 1})

/* A time in which a zone recorded with one weight. */
struct stretch {
	uint64_t from_ns, to_ns;
	uint64_t recorded_ns; /* less than its length only if it was merged from several */
	uint64_t sampled_ns;  /* of that */
	uint32_t weight;
	bool is_sampled;
	struct wait_sampling waits;
	enum hole_cause ended_by;
};

/* One burst, or several of one group that were merged. */
struct burst_sum {
	uint64_t from_ns, count, length_ns, wall_ns;
};

struct zone_timeline {
	VEC(struct stretch) stretches; /* those that have ended, in order */
	struct stretch current;        /* its weight is 0 while the zone does not record */
	struct hole outage;            /* the latest time for which the zone was not on */
	struct hole bursting;          /* the latest time for which it recorded only in bursts */
	struct wait_sampling waits;    /* as announced last */
	struct burst burst;            /* the latest */
	VEC(struct burst_sum) bursts;  /* a burst's group is its index, modulo BURST_GROUPS */
	enum hole_cause first_missing; /* why it did not record before its first stretch */
	enum zone_state state;
	bool is_known; /* it has been announced, or has had an event */
	bool is_on, was_on;
	uint64_t lossy_until_ns;
};

struct coverage {
	struct zone_timeline zones[ZONE_COUNT];
	VEC(struct hole) holes; /* losses, gaps and damage, which are learnt of afterwards; sorted at the end */
	coverage_change_list changes;
	struct hole pause, sampling;
	uint32_t rate;
	uint32_t first_pid;
	uint32_t burst_zones; /* the ZONE_BIT of the burst that the latest entry began */
	bool has_several_processes, has_settings, is_paused, is_resynced, is_finished;
	uint64_t now_ns, from_ns, to_ns;
};

static inline uint64_t overlap_ns(uint64_t a_from_ns, uint64_t a_to_ns, uint64_t b_from_ns, uint64_t b_to_ns)
{
	uint64_t from_ns = MAX(a_from_ns, b_from_ns), to_ns = MIN(a_to_ns, b_to_ns);

	return to_ns > from_ns ? to_ns - from_ns : 0;
}

static inline struct wait_sampling coarser(struct wait_sampling a, struct wait_sampling b)
{
	return (struct wait_sampling){.long_wait_ns = MAX(a.long_wait_ns, b.long_wait_ns), .rate = MAX(a.rate, b.rate)};
}
