/* What the translator's own files share. */
#pragma once

#include "daemon/worker/stream/translate.h"

void translator_begin_slice(struct translator *translator);
void translator_next_slice(struct translator *translator);
/* Ends the slice and hands on all frames, which a snapshot needs now. */
void translator_cut(struct translator *translator);
/* Takes an entry that has no thread. Returns whether it is to be stored. */
bool translator_learn_of_capture(struct translator *translator, const struct record *record, struct entry *entry);

static inline uint64_t capture_time(const struct translator *translator, uint64_t kernel_ns)
{
	return kernel_ns > translator->origin_ns ? kernel_ns - translator->origin_ns : 0;
}

static inline void place_now(struct slicer *slicer, uint32_t flags)
{
	slicer->time_ns = slicer->now_ns;
	slicer->cpu = ENTRY_NO_CPU;
	slicer->flags = flags;
}

/* What a look at a thread has shown is said once, if no zone would tell when it is over. */
static inline uint32_t unwatched_zones(const struct translator *translator)
{
	return translator->zones & ZONE_BIT(ZONE_SCHED) ? 0 : ~translator->zones;
}

static inline bool waits_are_sampled(const struct translator *translator)
{
	return translator->sampled_zones & (ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT));
}
