/* Encodes a capture's entries into compressed frames, and keeps to the limits on their size. */
#pragma once

#include "daemon/worker/stream/sink.h"

/* Sets an entry's arguments in its initialiser. */
#define ARGS(...) .arg = {__VA_ARGS__}, .arg_count = sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)
#define TEXT(text) .data = {bytes_of(text)}, .data_count = 1

struct output {
	const struct settings *settings;
	struct sink *sink;
	struct news *news;
	struct encoder *encoder;
	struct compressor *compressor;

	bool open;       /* a slice is; entries go nowhere before the capture's start and after its end */
	bool stalled;    /* the disk is behind: only the process zone is kept */
	bool slice_full; /* it is time for the next slice */
	uint64_t now_ns; /* of the newest entry */
	/* What output_emit gives its entries. */
	uint64_t time_ns;
	uint32_t cpu, flags;

	uint64_t slice_from_ns, frame_from_ns;
	uint64_t frame_limit, slice_bytes, bytes;
	uint64_t dropped, dropped_from_ns;
};

void output_init(struct output *output, const struct settings *settings, const struct trace_info *info,
		 struct dictionary *dictionary, struct sink *sink, struct news *news);
void output_free(struct output *output);

/* The caller adds the resync. */
void output_begin_slice(struct output *output);
void output_end_slice(struct output *output);
void output_add(struct output *output, const struct entry *entry);
/* For an entry that follows from the record in hand, and has its time and CPU. */
void output_emit(struct output *output, struct entry entry);
/* Sends a frame if one is due. */
void output_tick(struct output *output);
