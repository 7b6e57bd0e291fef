/* Finds and decompresses the zstd frames of a slice file, going on after damage with the next intact one. */
#pragma once

#include "lib/base/base.h"

enum frame_status {
	FRAME_INTACT,
	FRAME_DAMAGED,
	FRAME_CUT_OFF, /* the file ends inside it */
	FRAME_NONE,    /* the file is over */
};

struct frame_result {
	enum frame_status status;
	uint64_t offset, size; /* in the file: the frame, or all that was passed over */
	struct bytes content;  /* holds until the next call, with WIRE_PADDING bytes after it */
	const char *cause;     /* of damage */
};

struct zstd_frames;

struct zstd_frames *zstd_frames_new(void);
void zstd_frames_free(struct zstd_frames *frames);
/* Turns to another file, and takes over its descriptor. */
void zstd_frames_start(struct zstd_frames *frames, int fd);
struct frame_result zstd_frames_next(struct zstd_frames *frames);
