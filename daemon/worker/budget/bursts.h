/* Runs the bursts of sampled zones, one at a time and at random moments, as long and as often as each zone's share of
 * the overhead limit pays for. Between its bursts a zone has no hook and no probe. One thread uses it. */
#pragma once

#include "daemon/worker/budget/controller.h"
#include "daemon/worker/budget/meter.h"
#include "daemon/worker/leaks/searches.h"

struct burst_pace {
	uint64_t due_ns;           /* 0 while the zone is not in bursts */
	uint64_t covered_ns;       /* the time up to which its bursts so far stand for it */
	double density;            /* the largest part of a recent burst that a CPU has lost */
	double cost_ns, worker_ns; /* of a recent burst, to the target and to the worker */
	uint64_t spent_ns;         /* the zone's cost so far, at the end of its last burst; 0 before the first */
	struct call_set common;    /* the library calls that its bursts have seen */
	unsigned blind_left;       /* of the bursts that may come early because none has seen a call */
	uint64_t surveyed_hits;    /* in the bursts that probed every call */
	bool has_common;
};

struct bursts {
	struct meter *meter;
	struct controller *controller;
	uint32_t limit_ppm;
	uint32_t zones, count;
	uint64_t sleep_ns; /* the CPU time that it takes to go to sleep and to wake */
	struct burst_pace paces[ZONE_COUNT];
	struct open_burst last;
	/* While the heap zone is in bursts. */
	struct searches searches;
	uint64_t search_due_ns; /* or 0 */
	uint64_t search_count;  /* of their bursts */
	bool is_searching;
	struct burst_log log;
};

/* These zones are in bursts from now on, and no others. */
void bursts_set_zones(struct bursts *bursts, uint32_t zones);
/* The kernel's time of the next burst, or UINT64_MAX. */
uint64_t bursts_due_ns(const struct bursts *bursts);
/* Runs the burst that is due first, and returns when it is over. */
void bursts_run(struct bursts *bursts);
/* Before the capture begins: one burst in every process, which is not recorded. Returns the time that the zone would
 * add in full, in each ns. */
double bursts_try(struct bursts *bursts, enum zone zone);
