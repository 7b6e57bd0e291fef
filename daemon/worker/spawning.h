/* A child has a copy of each of the worker's descriptors until it has closed them. So a link that the worker closes
 * meanwhile lives on, and its program cannot be attached again: old kernels refuse that, and new ones run it twice.
 * A child that lives only while the zone switcher's lock is held needs none of this. */
#pragma once

#include <spawn.h>

/* posix_spawn with an empty environment. The actions must close all that the child is not to keep. Returns a negative
 * errno on failure. */
int spawning_run(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions, char *const *arguments);
/* Returns once no child holds a descriptor that was closed before the call. */
void spawning_wait(void);
