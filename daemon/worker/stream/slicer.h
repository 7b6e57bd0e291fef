/* Encodes a capture's entries into compressed frames, and keeps to the limits on their size. */
#pragma once

#include "daemon/worker/stream/spooler.h"

/* Sets an entry's string in its initialiser. */
#define TEXT(text) .data = {bytes_of(text)}, .data_count = 1

struct slicer {
	const struct settings *settings;
	struct spooler *spooler;
	struct notifier *notifier;
	struct encoder *encoder;
	struct compressor *compressor;

	bool open;       /* a slice is; entries go nowhere before the capture's start and after its end */
	bool stalled;    /* the disk is behind: only the process zone is kept */
	bool slice_full; /* it is time for the next slice */
	uint64_t now_ns; /* of the newest entry */
	/* What slicer_emit gives its entries. */
	uint64_t time_ns;
	uint32_t cpu, flags;

	uint64_t slice_from_ns, frame_from_ns;
	uint64_t frame_limit, slice_bytes, bytes;
	uint64_t dropped, dropped_from_ns;
};

void slicer_init(struct slicer *slicer, const struct settings *settings, const struct trace_info *info,
		 struct dictionary *dictionary, struct spooler *spooler, struct notifier *notifier);
void slicer_free(struct slicer *slicer);

/* The caller adds the resync. */
void slicer_begin_slice(struct slicer *slicer);
void slicer_end_slice(struct slicer *slicer);
void slicer_add(struct slicer *slicer, const struct entry *entry);
/* For an entry that follows from the record in hand, and has its time and CPU. */
void slicer_emit(struct slicer *slicer, struct entry entry);
/* Sends a frame if one is due. */
void slicer_tick(struct slicer *slicer);
