/* Gives the entries of a burst their weights, and keeps out what a sampled zone has recorded outside one. */
#pragma once

#include "daemon/worker/stream/record_list.h"
#include "lib/base/map.h"
#include "lib/trace/entry.h"

/* Of the latest burst. All zeros is a new one. */
struct burst_weights {
	enum zone zone;
	uint32_t pid;
	uint64_t from_ns, to_ns;
	uint64_t rare_factor; /* 0 unless it has probed the calls that are not common */
	struct call_set common;
	struct map millionths; /* by thread id; 0 for the others */
};

/* Takes a BURST, or one of the records that follow it. */
void burst_weights_learn(struct burst_weights *weights, const struct record *record);
/* For an entry of a zone that is in bursts. Returns whether it belongs in the capture. */
bool burst_weights_apply(struct burst_weights *weights, const struct record *record, struct entry *entry);
void burst_weights_free(struct burst_weights *weights);
