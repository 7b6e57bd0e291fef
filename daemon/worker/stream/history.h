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

/* Returns 0, or a negative errno that ends the reading. */
typedef int history_reader(void *context, const struct compressed_frame *frame);

/* Calls `each` with every frame of the finished slices. None is dropped meanwhile. */
int history_read(struct history *history, history_reader *each, void *context);
void history_free(struct history *history);
