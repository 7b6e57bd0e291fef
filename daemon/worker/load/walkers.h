/* Adds a language runtime's walker to the programs when a process turns out to have that runtime. That takes some
 * tenths of a second, on a thread of its own. Any thread may call. */
#pragma once

#include <sys/types.h>

#include "daemon/worker/load/kernel.h"

struct walkers;

/* `on_late` is called after a walker has been added for a process that was running meanwhile. */
struct walkers *walkers_new(struct kernel *kernel, struct inbox *inbox, void (*on_late)(void *context), void *context);
void walkers_free(struct walkers *walkers);

/* It never waits. `pid` is 0 for a process that is not being recorded yet. The capture is told that the process had no
 * frames, unless it is held, which lasts until walkers_wait has returned. */
void walkers_ask(struct walkers *walkers, enum runtime_kind kind, pid_t pid, bool is_held);
/* Returns when all that have been asked for are there, or have failed. */
void walkers_wait(struct walkers *walkers);
