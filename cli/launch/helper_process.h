/* Small processes that work for tracectl beside a launched command. */
#pragma once

#include <sys/types.h>

/* Like fork. The child dies with the caller, blocks every signal, and has no descriptor but the two that are named
 * (or -1), so that it holds none of the command's pipes open. Returns a negative errno on failure. */
pid_t helper_fork(const char *name, int keep_fd, int other_keep_fd);
/* Kills and reaps it, unless *pid is 0, and sets *pid to 0. */
void helper_end(pid_t *pid);
