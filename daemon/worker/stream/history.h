/* The flight recorder's memory: the newest slices, compressed. */
#pragma once

#include <pthread.h>

#include "lib/base/vec.h"
#include "lib/trace/writer.h"

#define HISTORY_MAX_BYTES (64 * MIB)
/* History is dropped a slice at a time, so a slice is at most this part of it, in time and in size. */
#define HISTORY_SLICES 8

/* A compressed frame, and the time that its slice covers up to its end. */
struct compressed_frame {
	struct frame frame;
	uint64_t from_ns, to_ns;
};

typedef VEC(struct compressed_frame) compressed_frame_list;

/* All zeros but for the span is an empty one. One thread adds, and another may save. */
struct history {
	uint64_t span_ns;
	pthread_mutex_t lock;
	compressed_frame_list frames;
	size_t bytes;
	bool saving;
};

/* Takes the frame's data over, and drops the slices that are too old or too much. */
void history_add(struct history *history, struct compressed_frame frame);
/* Writes the finished slices, and puts the span that they cover into `progress`. */
int history_save(struct history *history, struct writer *writer, struct trace_progress *progress, struct error *error);
void history_free(struct history *history);
