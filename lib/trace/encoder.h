/* Turns entries into frames: whole LogSliceProto messages, not yet compressed. It does no input or output. */
#pragma once

#include "lib/trace/dictionary.h"
#include "lib/trace/entry.h"
#include "lib/trace/info.h"

/* Writers take a frame when it has grown to this. */
#define FRAME_TARGET_BYTES (512 * KIB)

struct frame {
	uint8_t *data; /* the taker frees it */
	size_t size;
	uint32_t slice_no;
	bool begins_slice, ends_slice;
	uint64_t events, lost; /* in this frame */
};

struct encoder;

/* Both arguments outlive the encoder. */
struct encoder *encoder_new(const struct trace_info *info, struct dictionary *dictionary);
void encoder_free(struct encoder *encoder);
DEFINE_CLEANUP(struct encoder *, encoder_free)

/* Starts the next slice with its header and fresh clock anchors. The caller adds the resync. */
void encoder_begin_slice(struct encoder *encoder, uint64_t time_ns);
/* Adds the entry, and the definitions of its location, stack and image that this slice does not have yet. */
void encoder_add(struct encoder *encoder, const struct entry *entry);
/* A frame that defines those of the locations that have a line by now, to go before the frame that has them without: a
 * reader keeps the first definition. If that frame begins its slice, so does this one, at `from_ns`. It may be empty.
 */
struct frame encoder_redefine(const struct encoder *encoder, const struct frame *before, uint64_t from_ns,
			      const uint32_t *locations, size_t count);
/* Bytes in the frame so far; 0 if there is nothing to take. */
size_t encoder_pending(const struct encoder *encoder);
/* With `ends_slice`, the frame carries the trailer, which says that the slice covers the time up to `time_ns`. */
struct frame encoder_take(struct encoder *encoder, bool ends_slice, uint64_t time_ns);
