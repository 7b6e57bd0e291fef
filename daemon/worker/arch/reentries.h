/* The jumps by which a call goes back to its function's first instruction: a loop, or a tail call that comes round. The
 * probe at the entry would take each for a new call. */
#pragma once

#include "daemon/worker/arch/sites.h"

struct reentry {
	struct site site;
	bool is_conditional;
	uint8_t condition; /* as the processor encodes it */
};

typedef VEC(struct reentry) reentry_list;

/* Appends the jumps to `entry` that `code` can reach and that can be probed, and returns whether that is all of them.
 * Code that cannot be decoded has none. */
bool reentries_find(struct elf_file *file, struct extent code, uint64_t entry, reentry_list *list);
