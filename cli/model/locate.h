/* From the CAPTURE that a user types to a path. */
#pragma once

#include "lib/base/error.h"

#define CAPTURE_HELP                                                                                                 \
	"CAPTURE is a capture's directory, one of its slice files, a name in the daemon's store, or `last` for the " \
	"newest capture in the working directory and the store."

/* A path that exists wins over a name. `socket` is the daemon's. The caller frees *path. */
int locate_capture(const char *socket, const char *capture, char **path, struct error *error);
