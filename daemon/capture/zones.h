/* Which zones are recording: turns their hooks and probes on and off, and records each change. Any thread may call. */
#pragma once

#include "daemon/capture/budget.h"
#include "daemon/capture/news.h"
#include "daemon/probe/links.h"
#include "daemon/probe/prober.h"

struct zones {
	struct kernel *kernel;
	struct prober *prober;
	struct inbox *inbox;
	struct news *news;

	pthread_mutex_t lock;
	uint32_t wanted, shed, attached;
	uint32_t limit_ppm;
	bool preparing; /* nothing is shed, which would detach what is about to be recorded */
	bool limit_is_default, paused, stopped, traps_tried;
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
/* Sheds what is over the limit, and returns whether anything was. */
bool zones_enforce(struct zones *zones, const struct cost *cost, uint32_t shared_ppm);
/* Notes the zones that could not be probed, and the probes that have gone. */
void zones_tick(struct zones *zones);
/* Nothing is recorded after this. */
void zones_stop(struct zones *zones);
void zones_status(struct zones *zones, struct zone_status status[ZONE_COUNT]);
