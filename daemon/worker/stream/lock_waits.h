/* The lockwait zone in the worker: turns futexes into locks, and keeps track of each waiter's holder. */
#pragma once

#include "daemon/worker/stream/futexes.h"
#include "daemon/worker/stream/inbox.h"
#include "daemon/worker/symbols/locations.h"

/* No holder has been known for longer than this without a new look at the lock. */
#define WAITS_CHECK_NS (250 * NS_PER_MS)

struct lock_waits {
	struct locator *locator;
	struct inbox *inbox;
	struct futexes futexes;
};

/* Takes a record of the zone. */
void lock_waits_add(struct lock_waits *waits, struct traced_thread *thread, const struct record *record,
		    uint32_t stack);
void lock_waits_resync(struct lock_waits *waits);
/* Reads the owners of the locks that have been waited for a while: a lock can change hands while a waiter sleeps. */
void lock_waits_tick(struct lock_waits *waits);
