/* The file that call_paths writes is an array of these, in each thread's order. */
#pragma once

#include <stdint.h>

enum made_kind {
	MADE_MALLOC,
	MADE_REALLOC,
	MADE_CALLOC,
	MADE_LOCK,
	MADE_TRYLOCK,
	MADE_UNLOCK,
	MADE_RDLOCK,
	MADE_WRLOCK,
	MADE_RWUNLOCK,
	MADE_SIGNAL,
	MADE_BROADCAST,
	MADE_KINDS,
};

struct made_call {
	uint32_t tid, kind;
	uint64_t first, result;
};
