/* An allocator of a few equal blocks for one thread, which does not call malloc. */
#pragma once

#include "tests/workloads/workload.h"

#define POOL_BLOCKS 8
#define POOL_BLOCK_BYTES 8192

static char pool_blocks[POOL_BLOCKS][POOL_BLOCK_BYTES];
static volatile char pool_taken[POOL_BLOCKS];

static inline void *pool_take(size_t size)
{
	for (int i = 0; i < POOL_BLOCKS && size <= POOL_BLOCK_BYTES; i++) {
		if (!pool_taken[i]) {
			pool_taken[i] = 1;
			return pool_blocks[i];
		}
	}
	abort();
}

static inline void pool_give(const void *block)
{
	pool_taken[((const char *)block - pool_blocks[0]) / POOL_BLOCK_BYTES] = 0;
}
