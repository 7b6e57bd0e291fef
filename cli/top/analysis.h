/* Runs `report summary` on each service, to make a frame.
 *
 * One pass hands each entry to the models of the services that it is about, so the work grows with the entries and not
 * with the services. A service's model then holds what a capture of that service alone would. If a finding names a
 * process of another service as its other end, the service is read again with that process as its peer. */
#pragma once

#include "cli/top/feed.h"
#include "cli/top/frame.h"

/* `frame` is all zeros but for its number. */
int analyse(struct service_map *service_map, const struct recent *recent, bool for_json, struct top_frame *frame,
	    struct error *error);
