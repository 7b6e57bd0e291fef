/* What proto/zones.def says of each zone. */
#pragma once

#include "proto/events.h"

struct zone_text {
	const char *records, *through;
	const char *cost; /* "" if it has not been measured */
};

extern const struct zone_text zone_texts[ZONE_COUNT];
/* A sentence on where the costs come from. */
extern const char zone_costs_source[];
