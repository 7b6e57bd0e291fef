/* The addresses in one process that calls of the allocator return to, and the probes that see the block there. */
#pragma once

#include "daemon/worker/attach/prober.h"
#include "daemon/worker/leaks/call_sites.h"

struct returns {
	struct files *files;
	int dir_fd; /* from proc_open; the caller's */
	mapping_list mappings;
};

/* Reads the process's mappings. Returns whether they are the same as the last time, or only more. */
bool returns_refresh(struct returns *returns);
void returns_free(struct returns *returns);
/* Fills in what the code says of a new path. `entry` is an address in the function that was called. */
void returns_describe(struct returns *returns, struct call_path *path, uint64_t entry, const struct costs *costs);
/* The cookie of each probe has its place in the choice. */
void returns_plan(struct returns *returns, const struct site_choice *choice, file_probes_list *probes);
void file_probes_free(file_probes_list *probes);
