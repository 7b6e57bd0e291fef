/* The thread that empties the kernel's rings into a bounded queue, and turns the kernel's counts of losses into
 * records. It waits for nothing but the rings: when the queue is full they fill, and the kernel counts what is lost. */
#pragma once

#include "daemon/worker/attach/prober.h"
#include "daemon/worker/stream/rings.h"

struct batch {
	VEC(record_list) lists;
	size_t bytes;
	/* Every record that was finished before this time is in this batch or an earlier one. UINT64_MAX in the last.
	 */
	uint64_t whole_ns;
};

struct drain;

/* The arguments outlive the drain. It tells the prober of lifecycle records. */
int drain_start(struct rings *rings, struct kernel *kernel, struct capture_state *state, struct inbox *inbox,
		struct prober *prober, struct drain **result);
/* Until this call `whole_ns` stays 0, so that records may still be added to the past. */
void drain_release(struct drain *drain);
/* Waits for the next batch. The caller frees its lists. */
struct batch drain_next(struct drain *drain);
/* Returns when the prober has been told of all that has happened by now. */
void drain_flush(struct drain *drain);
/* Returns when all that the rings and the inbox hold has been queued. */
void drain_stop(struct drain *drain);
void drain_free(struct drain *drain);
