/* Decides which zones record in full, and how the others are sampled, so that a capture keeps its overhead limit.
 * It makes no system call and reads no clock.
 *
 * The limit earns credit and the cost spends it, so a short spell of load cuts nothing. When the credit is gone, the
 * zones that ask for more than an equal share are sampled, or shed if they cannot be, and divide what the others
 * leave. A zone records in full again once that would fit with room to spare, after a pause that grows if it keeps
 * being cut. */
#pragma once

#include "daemon/worker/budget/budget.h"

struct controller_rules {
	uint32_t zones;      /* that record, in full or not */
	uint32_t can_sample; /* zones */
	uint32_t can_shed;   /* those of the others that may be switched off */
	uint32_t crowded;    /* those of the first that are in too many processes to be made whole */
	uint32_t limit_ppm;  /* not 0 */
	uint32_t shared_ppm; /* what other captures cost the same processes */
};

/* One burst may well miss a busy spell, so a zone's cost in full is judged by so many. */
#define JUDGED_BURSTS 6
/* The estimate of the cost can be low. So a capture that has had to cut a zone earns credit at only this part of its
 * limit, unless that could get a zone shed. */
#define EARNED_WHEN_CUT 0.75

struct controlled_zone {
	uint64_t pause_ns, retry_ns;
	uint64_t whole_since_ns;
	double whole_rates[JUDGED_BURSTS]; /* the time that it would add in full, in each ns, by its latest bursts */
	uint32_t bursts;
};

/* All zeros is a new one. The zones of waits are one, under the number of the first. */
struct controller {
	struct sampling sampling;
	uint32_t share_ppm; /* of each sampled zone */
	uint32_t fixed_ppm; /* what no decision changes, with other captures and without the growth zone */
	double own_rate;    /* the CPUs that the target uses for itself, lately */

	struct controlled_zone zones[ZONE_COUNT];
	double wait_ns;         /* what one costs in full */
	double debt_ns;         /* the credit that has been spent */
	uint64_t correction_ns; /* the age of this epoch at which the shares are next corrected; 0 for never */
	uint32_t warned;        /* the zones that were over their share when the credit was last gone */
	struct usage last, debt_began, epoch_began;
};

/* Call it every few tens of milliseconds. Returns whether `sampling` has changed. */
bool controller_update(struct controller *controller, const struct controller_rules *rules, const struct usage *usage);
/* A burst has shown the time that the zone would add in full, in each ns. */
void controller_add_burst(struct controller *controller, enum zone zone, double whole_rate);
/* Likewise a trial. Samples the zone from the start if that cannot fit. */
void controller_add_trial(struct controller *controller, const struct controller_rules *rules, enum zone zone,
			  double whole_rate, uint64_t now_ns);
/* The settings have changed: takes over which zones are cut, and lets them be tried again at once. */
void controller_resume(struct controller *controller, uint32_t sampled, uint32_t shed);
