/* Walks the files of a capture, frame by frame. It takes in all that is not an entry, and says what is missing. */
#pragma once

#include "lib/trace/tally.h"

struct slices;

/* The tally and the dictionary outlive the result. */
int slices_open(const char *path, struct tally *tally, struct dictionary *dictionary, struct slices **slices,
		struct error *error);
void slices_free(struct slices *slices);

/* The next frame, whose fields are well formed and followed by WIRE_PADDING bytes. False at the end, from when the
 * summary says whether the capture is complete. */
bool slices_next_frame(struct slices *slices, struct bytes *frame);
/* Says that something in the current frame could not be decoded. */
void slices_malformed(struct slices *slices);
double slices_progress(const struct slices *slices);
