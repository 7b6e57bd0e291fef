/* Reads glibc's allocator from outside, while it runs: where its heaps are, and how much of them is free.
 *
 * It needs no symbols and no version. The main arena is known by its shape, in the 64-bit layouts of 2.17 to 2.41; any
 * other layout is not found. Nothing is locked, so every link is checked, and a list that changes under the reader is
 * tried again. Blocks in a thread's own cache count as in use. */
#pragma once

#include "lib/base/vec.h"

/* The process's memory. Each function returns 0, -EFAULT, or -ETIME to end the reading. */
struct arena_memory {
	void *context;
	/* Unless `afresh`, it may give what an earlier call has read. */
	int (*read)(void *context, uint64_t address, void *to, size_t size, bool afresh);
	/* How much of the range takes up memory. */
	int (*count)(void *context, uint64_t start, uint64_t end, uint64_t *bytes);
};

/* All zeros is none. */
struct arenas {
	VEC(uint64_t) tops;  /* the address of each arena's field `top`; the main arena's is first */
	VEC(uint64_t) heaps; /* where each heap of the other arenas begins, in order */
	uint64_t main_bytes; /* what the main arena has taken from the system */
	bool knows_large_blocks;
	uint64_t large_block_bytes; /* mapped for blocks that have a mapping to themselves */
};

/* Whether the file is glibc, by its name. */
bool arenas_are_in_file(const char *path);
/* Searches the writable data of glibc, or of a static program. -ENOENT if they are not there, or not in use. `arenas`
 * needs arenas_free whatever the result. */
int arenas_find(struct arenas *arenas, const struct arena_memory *memory, uint64_t start, uint64_t end);
void arenas_free(struct arenas *arenas);
/* These two are of the heaps of arenas other than the main one. */
bool arenas_have_heap_at(const struct arenas *arenas, uint64_t address);
/* The first address above that one at which a heap begins or ends, or UINT64_MAX. */
uint64_t arenas_next_edge(const struct arenas *arenas, uint64_t address);

/* The memory that free chunks take. A sum that does not have all of them is a lower bound. */
struct free_chunks {
	uint64_t bytes, large_bytes; /* the second is of the top chunks, and the sorted ones of 1 KiB or more */
	bool has_all, has_all_large;
};

struct free_chunks arenas_count_free(const struct arenas *arenas, const struct arena_memory *memory);
