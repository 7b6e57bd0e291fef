/* Attaches and detaches whole zones, hooks and uprobes alike, as the capture's state asks for them. That is slow, so
 * one change waits for another. Any thread may call. */
#pragma once

#include "daemon/worker/attach/links.h"
#include "daemon/worker/attach/prober.h"
#include "daemon/worker/capture_state.h"

struct zone_switcher {
	struct kernel *kernel;
	struct prober *prober;
	struct inbox *inbox;
	struct capture_state *state;

	pthread_mutex_t lock; /* of the kernel's hooks, and of what follows */
	uint32_t checked;     /* the capture has been told what these zones record without */
	bool traps_tried, returns_tried;
	link_list calibration_links;
};

/* Attaches what the settings need beyond what is attached. Nothing new is recorded until zone_switcher_apply. */
int zone_switcher_prepare(struct zone_switcher *switcher, const struct settings *settings, const setting_list *changes,
			  struct error *error);
/* As capture_state_apply, and then detaches what the settings do not need. */
void zone_switcher_apply(struct zone_switcher *switcher, const struct settings *settings, const setting_list *changes,
			 uint64_t time_ns);
/* Sheds what is over the limit, and returns whether anything was. */
bool zone_switcher_enforce(struct zone_switcher *switcher, const struct cost *cost, uint32_t shared_ppm);
/* Calls capture_state_tick and kernel_tick, unless a change is under way. */
void zone_switcher_tick(struct zone_switcher *switcher);
/* Nothing is recorded after this. */
void zone_switcher_stop(struct zone_switcher *switcher);
