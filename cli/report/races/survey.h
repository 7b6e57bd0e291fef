/* What the search for races must know ahead, from a first pass over the capture. */
#pragma once

#include "lib/base/map.h"
#include "lib/trace/reader.h"

struct survey {
	VEC(struct hole) holes; /* in which synchronisation may be unrecorded, both ends included; by their beginning */
	struct map atomics;
	struct map unseen_writes; /* their addresses, by the thread and time of the entry before */
};

int survey_read(struct survey *survey, const char *path, struct error *error);
void survey_free(struct survey *survey);

/* Whether an atomic instruction ever touches the address. On x86 an atomic load or a release store is a plain move,
 * so this is all that tells them from other accesses. */
bool survey_is_atomic(const struct survey *survey, uint32_t pid, uint64_t address);
/* A write whose two entries have one time was seen only afterwards, so others may have read it as early as just after
 * its thread's previous entry. If this is such an entry, returns the address that is written next; else 0. */
uint64_t survey_unseen_write(const struct survey *survey, const struct entry *entry);
