/* The thread that watches a running capture: its cost against the limit, --count, and whether the target is gone. It
 * also runs the bursts. */
#pragma once

#include "daemon/worker/zone_switcher.h"

struct governor;

/* The arguments outlive it. */
struct governor *governor_new(struct zone_switcher *switcher, struct notifier *notifier, struct files *files,
			      const struct settings *settings);
/* Before the capture begins. A zone of uprobes can slow a busy target a hundredfold, so each dormant one gets a trial
 * burst, and is attached in full only if that would fit the limit. */
void governor_try_zones(struct governor *governor);
/* With `pidfds`, which it duplicates, the capture ends when they and all their children have. */
int governor_start(struct governor *governor, const int *pidfds, size_t pidfd_count);
/* Returns when the cost has been compared with the limit for the first time. */
void governor_await_verdict(struct governor *governor);
void governor_set_shared_cost(struct governor *governor, uint32_t cost_ppm);
/* Of the last second; once it has stopped, of the whole capture. */
struct cost governor_cost(struct governor *governor);
void governor_stop(struct governor *governor);
void governor_free(struct governor *governor);
/* Has the growth zone find out now which of its descriptors have been closed. */
void governor_check_descriptors(struct governor *governor);
