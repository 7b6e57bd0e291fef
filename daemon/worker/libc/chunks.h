/* The word that glibc's allocator keeps before each block: the size of the block's chunk, and three flags. */
#pragma once

#include "lib/base/base.h"

#define CHUNK_PREVIOUS_IN_USE 1ULL
#define CHUNK_MAPPED 2ULL
#define CHUNK_FLAGS 7ULL
#define CHUNK_ALIGNMENT 16
#define CHUNK_LEAST_BYTES 32
#define CHUNK_MOST_BYTES (1ULL << 40)

static inline uint64_t chunk_head_at(uint64_t block)
{
	return block - sizeof(uint64_t);
}

/* From this block to the next. 0 if the word is no such head. */
static inline uint64_t chunk_bytes(uint64_t head)
{
	uint64_t bytes = head & ~CHUNK_FLAGS;

	return bytes >= CHUNK_LEAST_BYTES && bytes < CHUNK_MOST_BYTES && bytes % CHUNK_ALIGNMENT == 0 ? bytes : 0;
}

static inline uint64_t chunk_usable_bytes(uint64_t bytes)
{
	return bytes - sizeof(uint64_t);
}

/* It has a mapping to itself, so no chunk follows it. */
static inline bool chunk_is_mapped(uint64_t head)
{
	return head & CHUNK_MAPPED;
}

/* Whether the chunk before this one is free. One that waits in a thread's cache or a fast bin counts as in use. */
static inline bool chunk_follows_free(uint64_t head)
{
	return !(head & CHUNK_PREVIOUS_IN_USE);
}
