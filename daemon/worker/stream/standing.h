/* What holds for the capture as a whole, and so is said again in each resync: zones, settings and notes. */
#pragma once

#include "daemon/worker/stream/output.h"

struct standing_entry {
	struct entry entry;
	char *text;
};

/* All zeros is an empty one. */
struct standing {
	VEC(struct standing_entry) entries;
};

/* Takes a ZONE_STATE, SETTINGS or NOTE entry. Returns whether it is news. */
bool standing_add(struct standing *standing, const struct entry *entry);
void standing_resync(const struct standing *standing, struct output *output);
void standing_free(struct standing *standing);
