/* What each thread waits for: turns the records of bpf/waits/ into WAIT_FOR entries, and gives a wait another such
 * entry when more becomes known while it lasts. */
#pragma once

#include "daemon/worker/stream/requests.h"
#include "daemon/worker/stream/tracees.h"

struct wait_reasons {
	struct tracees *tracees;
	uint64_t origin_ns;
	struct resources resources;
	struct requests requests;
	struct map parties; /* what /proc has said of untraced holders, by thread id */
};

/* `lookups` may be NULL. */
void wait_reasons_init(struct wait_reasons *reasons, struct tracees *tracees, struct lookups *lookups,
		       uint64_t origin_ns);
void wait_reasons_free(struct wait_reasons *reasons);

/* Takes a RECORD_WAIT_FOR, RECORD_LIMIT, RECORD_CONNECTION or RECORD_LOOK_END. `thread` may be NULL. */
void wait_reasons_add(struct wait_reasons *reasons, struct traced_thread *thread, const struct record *record);
/* After the threads, and before their lock waits. */
void wait_reasons_resync(struct wait_reasons *reasons);
void wait_reasons_tick(struct wait_reasons *reasons);
/* Looks up the other ends of the waits in progress once more, and waits for that. */
void wait_reasons_finish(struct wait_reasons *reasons);

/* The process that the thread now waits for, other than its own; 0 if there is none or it is not known yet. */
uint32_t wait_reasons_other_pid(const struct wait_reasons *reasons, const struct traced_thread *thread);
