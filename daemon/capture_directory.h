/* A capture's directory, as both the server's store and a worker that writes a snapshot see it. */
#pragma once

#include <sys/types.h>

#include "lib/control/message.h"

/* What a directory's meta file says, or NULL if it holds no capture. The caller frees it with message_free. */
Control__Capture *capture_describe(int dir_fd, const char *name);

static inline mode_t directory_mode(mode_t file_mode)
{
	return file_mode | (file_mode & 0444) >> 2;
}
