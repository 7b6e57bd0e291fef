/* The files of a Maple log, for the importer and the export. */
#pragma once

#include "cli/foreign/import.h"
#include "proto/log.pb-c.h"

#define MAPLE_SINFO_NAME "sinfo.db"
#define MAPLE_WARNINGS_NAME "warnings.txt" /* ours: Maple's format has no place for a loss */
#define MAPLE_PSEUDO_IMAGE "PSEUDO_IMAGE"  /* holds the code that is in no file */
#define MAPLE_NO_THREAD UINT64_MAX

struct maple_log {
	int dir_fd;
	uint64_t uid;
	uint32_t slice_count;
	bool has_meta;
	struct error fault; /* why the last walk ended early, or "" */
};

/* -ENOEXEC, with no message, for a directory of something else. */
int maple_log_open(struct maple_log *log, int dir_fd, struct error *error);
/* Visits the entries in order, up to the end or the first fault. */
void maple_log_walk(struct maple_log *log, void (*visit)(void *context, const Tracer__LogEntryProto *entry),
		    void *context);
/* Defines the images and locations of a sinfo.db under Maple's own ids. */
int maple_read_sinfo(int dir_fd, const char *path, struct dictionary *dictionary, struct error *error);
