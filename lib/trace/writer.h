/* Puts frames and the meta file into a capture's directory. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/trace/encoder.h"
#include "lib/trace/meta.h"

struct compressor;

struct compressor *compressor_new(void);
void compressor_free(struct compressor *compressor);
/* Replaces the frame's data with one checksummed zstd frame. */
void compressor_run(struct compressor *compressor, struct frame *frame);

struct writer;

/* Refuses a directory that holds anything, and writes a first meta file that says "incomplete". It duplicates
 * `dir_fd` and creates files with `mode`, never over an existing one. */
int writer_open(int dir_fd, mode_t mode, const struct trace_info *info, struct writer **writer, struct error *error);
/* Appends a compressed frame to the slice that it names, and syncs the slice after its last. After a failure the
 * file ends with its last whole frame. */
int writer_append(struct writer *writer, const struct frame *frame, struct error *error);
/* Replaces the meta file atomically. The writer fills in the counts of slices, events, losses and bytes. */
int writer_update(struct writer *writer, struct trace_progress *progress, struct error *error);
void writer_free(struct writer *writer);
DEFINE_CLEANUP(struct writer *, writer_free)
