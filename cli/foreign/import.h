/* What the importers share: the capture that they write. Each recognises its input by content. */
#pragma once

#include "lib/base/vec.h"
#include "lib/trace/builder.h"

/* The largest file that an importer reads, which it holds in memory. */
#define IMPORT_MAX_BYTES (1024 * MIB)

struct import {
	const char *path;  /* of the input */
	const char *sinfo; /* Maple's static information, or NULL */
	int dir_fd;        /* the output, which is empty */
	struct trace_info info;
	struct builder *builder;
	VEC(char *) early_warnings; /* given before import_begin */
	uint64_t now_ns;
};

/* Reads import->path and completes the capture. After a failure the caller removes the output. */
int import_run(struct import *import, struct error *error);
void import_free(struct import *import);

/* For the importers. Their errors say "it", and import_run names the input. */

/* Opens the capture, once import->info is filled in, with a ZONE_STATE for each ZONE_BIT in `zones`. */
int import_begin(struct import *import, uint32_t zones, struct error *error);
void import_add(struct import *import, const struct entry *entry);
/* Puts a warning into the capture. */
void import_warn(struct import *import, const char *format, ...) _printf_(2, 3);

/* A file's content. -ENOEXEC, with no message, if it is not of RTEMS. */
int import_rtems(struct import *import, struct bytes content, struct error *error);
/* A directory. -ENOEXEC likewise. */
int import_maple(struct import *import, int log_fd, struct error *error);
