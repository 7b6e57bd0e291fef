/* Which zones are recording: turns their hooks and probes on and off, and records each change. Any thread may call. */
#pragma once

#include "daemon/worker/attach/links.h"
#include "daemon/worker/attach/prober.h"
#include "daemon/worker/budget/budget.h"
#include "daemon/worker/notifier.h"

struct zone_switcher {
	struct kernel *kernel;
	struct prober *prober;
	struct inbox *inbox;
	struct notifier *notifier;

	pthread_mutex_t lock;
	uint32_t wanted, shed, attached;
	_Atomic uint32_t unavailable; /* a program of theirs has failed; it may be read without the lock */
	uint32_t checked;             /* the capture has been told what these record without */
	uint32_t limit_ppm;
	bool preparing; /* nothing is shed, which would detach what is about to be recorded */
	bool limit_is_default, paused, stopped, traps_tried, returns_tried;
	link_list calibration_links;
	uint32_t leaving; /* shed, with probes that the kernel is still removing */
	uint64_t shed_ns;
	struct zone_status status[ZONE_COUNT];
};

/* Attaches what the settings need beyond what is attached. Nothing new is recorded until zone_switcher_apply. */
int zone_switcher_prepare(struct zone_switcher *zones, const struct settings *settings, const setting_list *changes,
			  struct error *error);
/* Records under the settings from now on, detaches what they do not need, and says so in the capture at `time_ns`, or
 * now if that is 0. Shed zones come back when `changes` names the zones or the limit. */
void zone_switcher_apply(struct zone_switcher *zones, const struct settings *settings, const setting_list *changes,
			 uint64_t time_ns);
/* Whether the zone can record in no process at all, and why. */
bool zone_switcher_has_failed(struct zone_switcher *zones, enum zone zone, struct error *why);
/* Sheds what is over the limit, and returns whether anything was. */
bool zone_switcher_enforce(struct zone_switcher *zones, const struct cost *cost, uint32_t shared_ppm);
/* Notes the zones that could not be probed, and the probes that have gone; and calls kernel_tick. */
void zone_switcher_tick(struct zone_switcher *zones);
/* Nothing is recorded after this. */
void zone_switcher_stop(struct zone_switcher *zones);
void zone_switcher_status(struct zone_switcher *zones, struct zone_status status[ZONE_COUNT]);
