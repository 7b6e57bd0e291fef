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
	bool whole_system;

	pthread_mutex_t lock; /* of the kernel's hooks, and of what follows */
	uint32_t checked;     /* the capture has been told what these zones record without */
	bool traps_tried, returns_tried, expects_limit, stopped;
	link_list calibration_links;
};

/* Attaches what the settings need beyond what is attached. Under a limit, the zones of `dormant` are only made ready
 * for bursts. Nothing new is recorded until zone_switcher_apply. */
int zone_switcher_prepare(struct zone_switcher *switcher, const struct settings *settings, const setting_list *changes,
			  uint32_t dormant, struct error *error);
/* As capture_state_apply, and then detaches what the settings do not need. */
void zone_switcher_apply(struct zone_switcher *switcher, const struct settings *settings, const setting_list *changes,
			 uint64_t time_ns);
/* Attaches and detaches as the sampling says. It does nothing, and returns false, if the settings are changing or are
 * no longer those of `limit`. */
bool zone_switcher_sample(struct zone_switcher *switcher, const struct sampling *sampling, struct overhead_limit limit);
/* Before the first zone_switcher_apply: attaches the zones that were made ready for bursts and are not sampled. */
void zone_switcher_start_sampled(struct zone_switcher *switcher, const struct sampling *sampling);
/* Attaches a dormant zone, and keeps every change waiting until zone_switcher_end_burst. If it returns false it has
 * done neither, as something else is being attached. */
bool zone_switcher_begin_burst(struct zone_switcher *switcher, struct burst_request *request);
void zone_switcher_end_burst(struct zone_switcher *switcher, struct burst_request *request);
/* Attaches the growth zone's hooks for these paced kinds, and detaches its others. */
void zone_switcher_choose_growth_kinds(struct zone_switcher *switcher, uint32_t kinds);
/* As kernel_choose_polling, for the rest of the capture. */
void zone_switcher_poll_for_code(struct zone_switcher *switcher);
/* Calls capture_state_tick and kernel_tick, unless a change is under way. */
void zone_switcher_tick(struct zone_switcher *switcher);
/* Nothing is recorded after this. */
void zone_switcher_stop(struct zone_switcher *switcher);
