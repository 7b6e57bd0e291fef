/* The reading side of the rings: the shards (struct ring_head), and two of the kernel's own. One thread reads them. */
#pragma once

#include "daemon/worker/load/kernel.h"

struct ring {
	int fd; /* 0 for a shard, which cannot be waited for */
	size_t size;
	__u64 *consumer;
	const __u64 *producer;
	uint8_t *data;    /* no record wraps: a shard has slack, and the kernel maps its own twice in a row */
	uint64_t end;     /* as far as this pass reads */
	uint64_t last_ns; /* of the newest record taken */
};

struct rings {
	struct ring lifecycle, doorbell;
	struct ring shards[MAX_SHARDS];
	unsigned count;
};

int rings_open(struct rings *rings, struct kernel *kernel, struct error *error);
/* Also after a failure of rings_open. */
void rings_close(struct rings *rings);

/* Begins a pass, which reads no further than what has been written by now. */
void rings_begin_pass(struct rings *rings);
/* The time of the oldest record that the ring holds, or UINT64_MAX. If that record is still being written, it gives
 * the time of the one before. */
uint64_t ring_head_ns(const struct ring *ring);
bool ring_can_take(const struct ring *ring);
/* The next records of the pass, about `limit` bytes at most. The caller frees the list. */
record_list ring_take(struct ring *ring, size_t limit);
