/* The reading side of the kernel's ring buffers. One thread reads them. */
#pragma once

#include "daemon/probe/kernel.h"

struct ring {
	int fd;
	size_t size;
	uint64_t *consumer;
	const uint64_t *producer;
	const uint8_t *data; /* mapped twice in a row, so no record wraps */
	uint64_t end;        /* as far as this pass reads */
	uint64_t last_ns;    /* of the newest record taken */
};

struct rings {
	struct ring lifecycle;
	struct ring shards[MAX_SHARDS];
	unsigned count;
};

/* Makes a ring for each shard of the CPUs. `bytes` is each one's size, or 0 to go by the CPU count. */
int rings_open(struct rings *rings, struct kernel *kernel, uint64_t bytes, struct error *error);
/* Also after a failure of rings_open. */
void rings_close(struct rings *rings);

/* Begins a pass, which reads no further than what has been written by now. */
void ring_begin_pass(struct ring *ring);
/* The time of the oldest record that the ring holds, or UINT64_MAX. If that record is still being written, it gives
 * the time of the one before. */
uint64_t ring_head_ns(const struct ring *ring);
bool ring_can_take(const struct ring *ring);
/* The next records of the pass, about `limit` bytes at most. The caller frees the list. */
record_list ring_take(struct ring *ring, size_t limit);
