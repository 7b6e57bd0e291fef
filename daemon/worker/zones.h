/* Which zones are recording: turns their hooks and probes on and off, and records each change. Any thread may call. */
#pragma once

#include "daemon/worker/attach/links.h"
#include "daemon/worker/attach/prober.h"
#include "daemon/worker/budget/budget.h"
#include "daemon/worker/news.h"

struct zones {
	struct kernel *kernel;
	struct prober *prober;
	struct inbox *inbox;
	struct news *news;

	pthread_mutex_t lock;
	uint32_t wanted, shed, attached;
	_Atomic uint32_t unavailable; /* a program of theirs has failed; it may be read without the lock */
	uint32_t checked;             /* the capture has been told what these record without */
	uint32_t limit_ppm;
	bool preparing; /* nothing is shed, which would detach what is about to be recorded */
	bool limit_is_default, paused, stopped, traps_tried, returns_tried;
	link_list trial_links;
	uint32_t leaving; /* shed, with probes that the kernel is still removing */
	uint64_t shed_ns;
	struct zone_status status[ZONE_COUNT];
};

/* Attaches what the settings need beyond what is attached. Nothing new is recorded until zones_apply. */
int zones_prepare(struct zones *zones, const struct settings *settings, const setting_list *changes,
		  struct error *error);
/* Records under the settings from now on, detaches what they do not need, and says so in the capture at `time_ns`, or
 * now if that is 0. Shed zones come back when `changes` names the zones or the limit. */
void zones_apply(struct zones *zones, const struct settings *settings, const setting_list *changes, uint64_t time_ns);
/* Whether the zone can record in no process at all, and why. */
bool zones_has_failed(struct zones *zones, enum zone zone, struct error *why);
/* Sheds what is over the limit, and returns whether anything was. */
bool zones_enforce(struct zones *zones, const struct cost *cost, uint32_t shared_ppm);
/* Notes the zones that could not be probed, and the probes that have gone; and calls kernel_tick. */
void zones_tick(struct zones *zones);
/* Nothing is recorded after this. */
void zones_stop(struct zones *zones);
void zones_status(struct zones *zones, struct zone_status status[ZONE_COUNT]);
