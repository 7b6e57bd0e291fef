/* The names of a capture's files, and its meta file. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/trace/info.h"

#define META_NAME "meta"
#define META_NEXT_NAME ".meta.next" /* while it is being replaced */

struct slice_name {
	char text[32];
};

struct slice_name slice_name(uint32_t slice_no);
/* 0 if this is not the name of a slice. */
uint32_t slice_number(const char *name);

/* Replaces the file atomically. */
int meta_write(int dir_fd, mode_t mode, const struct trace_info *info, const struct trace_progress *progress,
	       struct error *error);
/* Reads only the meta file: enough to list a capture. Gives -ENOENT without one, -EBADMSG for a damaged one,
 * -EPROTONOSUPPORT for a newer format and -EMEDIUMTYPE for Maple's own. */
int meta_read(int dir_fd, struct trace_info *info, struct trace_progress *progress, struct error *error);
