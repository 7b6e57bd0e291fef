/* Finds a daemon for a capture in the foreground. */
#pragma once

#include "cli/verbs/verb.h"
#include "lib/base/error.h"

/* A socket to the daemon that listens, or else to a private one. */
int connect_or_spawn(const struct global_options *global, struct error *error);
