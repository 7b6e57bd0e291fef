/* Finds the untraced processes that the traced ones mostly wait for, and asks for them to be sampled as peers. */
#pragma once

#include "daemon/worker/peers.h"
#include "daemon/worker/stream/wait_reasons.h"

struct peer_watch {
	struct peers *peers; /* NULL if none are wanted */
	const struct wait_reasons *reasons;
	struct map awaited; /* by pid: how long each has been waited for since window_ns */
	uint64_t window_ns;
};

void peer_watch_init(struct peer_watch *watch, struct peers *peers, const struct wait_reasons *reasons);
void peer_watch_free(struct peer_watch *watch);

/* Takes a sched entry, while the thread still has the reason of the wait that it may end. */
void peer_watch_see(struct peer_watch *watch, struct traced_thread *thread, const struct entry *entry);
void peer_watch_tick(struct peer_watch *watch);
