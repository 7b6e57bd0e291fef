/* Runs the growth zone as growth_pace.h decides: counts its cost, attaches and detaches its hooks, has the recorded
 * descriptors checked, and tells the capture how each kind is watched. The governor's thread uses it. */
#pragma once

#include "daemon/worker/budget/controller.h"
#include "daemon/worker/budget/growth_pace.h"
#include "daemon/worker/budget/meter.h"

/* All zeros, with a meter and a controller, is a new one. */
struct growth_watcher {
	struct meter *meter;
	const struct controller *controller;
	struct growth_pace pace;
	bool is_on, has_limit;
	struct usage last;
	struct growth_cost costs[GROWTH_KIND_COUNT]; /* as last read */
	uint64_t attach_ns[GROWTH_KIND_COUNT];       /* what attaching has cost the target since then */
	uint32_t rises[PACED_KINDS];
	uint32_t attached;
	uint64_t check_due_ns;

	pthread_mutex_t lock; /* of a check, and of what follows */
	struct args_of_GROWTH_WATCH told;
};

/* Call it when the capture begins, and then every few tens of milliseconds. */
void growth_watcher_tick(struct growth_watcher *watcher, const struct usage *usage, uint32_t limit_ppm);
/* Checks the descriptors now. Any thread may call it. */
void growth_watcher_check(struct growth_watcher *watcher);
