/* Writes a capture from one thread, waiting for the disk as it goes: the encoder, compressor and writer in one. */
#pragma once

#include "lib/trace/writer.h"

struct builder;

/* As writer_open; it also begins the first slice, at time 0. */
int builder_open(int dir_fd, const struct trace_info *info, struct builder **builder, struct error *error);
void builder_free(struct builder *builder);
DEFINE_CLEANUP(struct builder *, builder_free)

struct dictionary *builder_dictionary(struct builder *builder);
/* The first failure to write is kept for builder_finish, and nothing is written after it. */
void builder_add(struct builder *builder, const struct entry *entry);
void builder_end_frame(struct builder *builder);
/* Ends the slice and begins another. The caller adds the resync. */
void builder_next_slice(struct builder *builder, uint64_t time_ns);
/* Ends the last slice at `time_ns` and marks the capture as complete. */
int builder_finish(struct builder *builder, uint64_t time_ns, struct error *error);
