/* What holds for the capture as a whole, and so is said again in each resync: zones, settings and notes. */
#pragma once

#include "daemon/worker/stream/slicer.h"

struct preamble_entry {
	struct entry entry;
	char *text;
};

/* All zeros is an empty one. */
struct preamble {
	VEC(struct preamble_entry) entries;
};

/* Takes a ZONE_STATE, SETTINGS or NOTE entry. Returns whether it is new. */
bool preamble_add(struct preamble *preamble, const struct entry *entry);
void preamble_resync(const struct preamble *preamble, struct slicer *slicer);
void preamble_free(struct preamble *preamble);
