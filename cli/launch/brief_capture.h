/* A moment's capture of a running process, for reports that need only its present state. */
#pragma once

#include "cli/term/options.h"
#include "cli/verbs/verb.h"
#include "lib/base/error.h"

/* Records the waits that are going on in the processes and their descendants into a new temporary directory. Give *path
 * to brief_capture_remove. */
int brief_capture_take(const struct global_options *global, const id_list *pids, char **path, struct error *error);
/* Removes the directory and frees the path. Accepts NULL. */
void brief_capture_remove(char *path);
DEFINE_CLEANUP(char *, brief_capture_remove)
