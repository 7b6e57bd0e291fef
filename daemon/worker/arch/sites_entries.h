/* Entry probes that are not at the site which site_choose gives, and are emulated all the same. Addresses are the
 * file's own. */
#pragma once

#include "daemon/worker/arch/reentries.h"

struct entry_site {
	struct site site;
	bool after_push; /* and perhaps after the frame pointer was set to the stack pointer */
};

/* Each call passes one of them, and another only by way of a rejoin. */
struct entry_sites {
	struct entry_site at[2];
	size_t count;
	struct reentry rejoins[2]; /* later jumps to the last site */
	size_t rejoin_count;
	/* If not 0, the site is in the function that begins here, to which the entry jumps. Direct calls of that
	 * function pass the site too, and must be told by their return addresses. */
	uint64_t callee;
};

/* Goes on from an emulated site to the next emulated instruction that sees the same call, on both sides of a branch.
 * Only the side that is jumped to may get a single-stepped site. Returns false if there are no such sites. */
bool sites_move_on(struct elf_file *file, struct extent function, unsigned argument_mask, struct site site,
		   struct entry_sites *sites);
