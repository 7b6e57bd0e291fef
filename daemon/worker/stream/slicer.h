/* Encodes a capture's entries into compressed frames, and keeps to the limits on their size. */
#pragma once

#include "daemon/worker/stream/spooler.h"
#include "daemon/worker/symbols/lines.h"

/* Sets an entry's string in its initialiser. */
#define TEXT(text) .data = {bytes_of(text)}, .data_count = 1

/* A finished frame that waits for the lines of the locations that it defines. Entries never wait for DWARF: when the
 * answers have come, a frame of fuller definitions is written before this one. */
struct held_frame {
	struct compressed_frame timed;
	location_list locations;
	uint64_t asked; /* the questions that it waits for, as lines_asked counts them */
};

struct slicer {
	const struct settings *settings;
	struct spooler *spooler;
	struct notifier *notifier;
	struct encoder *encoder;
	struct compressor *compressor;
	struct lines *lines;
	location_list unlined; /* those that the open frame may define without their lines */
	VEC(struct held_frame) held;
	size_t held_bytes;

	bool open;          /* a slice is; entries go nowhere before the capture's start and after its end */
	bool stalled;       /* the disk is behind: only the process zone is kept */
	bool slice_full;    /* it is time for the next slice */
	uint64_t now_ns;    /* of the newest entry */
	uint64_t origin_ns; /* the kernel's time at which entries have a time of 0 */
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
/* Has the lines of a new location in that file looked up. */
void slicer_ask_lines(struct slicer *slicer, const struct mapped_file *file, uint32_t location);
/* Sends the finished frames, without the lines that have not come. */
void slicer_flush(struct slicer *slicer);
/* Sends a frame if one is due. */
void slicer_tick(struct slicer *slicer);
