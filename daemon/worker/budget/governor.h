/* The thread that watches a running capture: its cost against the limit, --count, and whether the target is gone. */
#pragma once

#include "daemon/worker/zone_switcher.h"

struct governor;

/* With `pidfds`, which it duplicates, the capture ends when they and all their children have. */
int governor_start(struct zone_switcher *switcher, struct notifier *notifier, const int *pidfds, size_t pidfd_count,
		   struct governor **result);
/* Returns when the cost has been compared with the limit for the first time. */
void governor_await_verdict(struct governor *governor);
void governor_set_shared_cost(struct governor *governor, uint32_t cost_ppm);
/* Of the last second; once it has stopped, of the whole capture. */
struct cost governor_cost(struct governor *governor);
void governor_stop(struct governor *governor);
void governor_free(struct governor *governor);
