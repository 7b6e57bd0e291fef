/* Tells each thread's stall watch what the thread does, and decides for it which waits are waits for work. */
#pragma once

#include "daemon/worker/stream/tracees.h"

/* Whether a server's threads spend their idle time in this syscall. */
bool syscall_waits_for_work(const char *name);

/* These two return true once for each stall. */

/* Before the entry changes the thread. */
bool stalls_see(struct traced_thread *thread, const struct dictionary *dictionary, const struct entry *entry,
		bool are_waits_sampled);
/* For a wait that is still going on. */
bool stalls_tick(struct traced_thread *thread, const struct dictionary *dictionary, uint64_t now_ns);
