/* Turns records, in time order, into the entries and slices of a capture. One thread uses it. */
#pragma once

#include "daemon/worker/stream/burst_weights.h"
#include "daemon/worker/stream/lock_waits.h"
#include "daemon/worker/stream/peer_watch.h"
#include "daemon/worker/stream/preamble.h"
#include "daemon/worker/stream/triggers.h"
#include "daemon/worker/stream/wait_reasons.h"
#include "daemon/worker/stream/watched.h"

/* What these point at outlives the translator. */
struct translator_config {
	const struct settings *settings; /* as at the start; changes come as records */
	const struct trace_info *info;
	uint64_t origin_ns;    /* the kernel's time at which the capture begins; earlier records only set the scene */
	struct kernel *kernel; /* names its own functions; may be NULL */
	struct peers *peers;   /* NULL if none are wanted */
	struct files *files;
	struct inbox *inbox;
	struct spooler *spooler;
	struct notifier *notifier;
	struct lookups *lookups; /* NULL to do without other ends */
};

struct translator {
	uint64_t origin_ns;
	struct dictionary *dictionary;
	struct slicer slicer;
	struct tracees tracees;
	struct locator locator;
	struct lock_waits waits;
	struct wait_reasons reasons;
	struct peer_watch peer_watch;
	watched_cache watched;
	bool has_undecoded_watch;
	struct triggers triggers;
	struct preamble preamble;
	struct burst_weights bursts;
	bool begun;
	uint32_t zones; /* those that tell when what they have begun is over */
	uint32_t sampled_zones;
	uint64_t log_frequency, slice_calls;
	uint64_t next_tick_ns, next_reaping_ns;
	uint64_t kept_space; /* the last space when what belonged to former processes was dropped */
};

void translator_init(struct translator *translator, const struct translator_config *config);
void translator_free(struct translator *translator);

void translator_add(struct translator *translator, const struct record *record);
/* No record older than this is to be expected any more. */
void translator_advance(struct translator *translator, uint64_t kernel_ns);
/* Ends the last slice. */
void translator_finish(struct translator *translator, uint64_t kernel_ns);
