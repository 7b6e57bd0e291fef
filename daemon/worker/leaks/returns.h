/* The addresses in one process that calls of the allocator return to, and the probes that go around those calls. */
#pragma once

#include "daemon/worker/arch/sites_results.h"
#include "daemon/worker/attach/prober.h"
#include "daemon/worker/leaks/call_sites.h"

struct returns {
	struct files *files;
	int dir_fd; /* from proc_open; the caller's */
	mapping_list mappings;
	mapped_file_list held; /* every file that has been located, until returns_free */
	struct map calls;      /* what has been decoded, by file and return address */
};

struct returns returns_new(struct files *files, int dir_fd);
/* Reads the process's mappings. Returns whether they are the same as the last time, or only more. */
bool returns_refresh(struct returns *returns);
void returns_free(struct returns *returns);

struct code_place {
	const struct mapping *mapping; /* it holds until returns_refresh */
	const struct mapped_file *file;
	uint64_t bias; /* the process's addresses less the file's */
};

/* False unless the address is in a file whose code may be probed. */
bool returns_locate(struct returns *returns, uint64_t address, struct code_place *code);
/* Likewise, and only if a call returns there. */
bool returns_find_call(struct returns *returns, uint64_t address, struct code_place *code, struct call_place *place);
/* What a probe there costs. */
uint32_t returns_hit_ns(const struct costs *costs, bool is_emulated);
/* Fills in what the code says of a path that has its frames and its entry. */
void returns_describe(struct returns *returns, struct call_path *path, const struct costs *costs);

/* Each adds a probe that logs `index`: on the call that returns to `address`, or after it. */
void returns_probe_call(struct returns *returns, uint64_t address, enum call_operand size, size_t index,
			file_probes_list *probes);
void returns_probe_block(struct returns *returns, uint64_t address, size_t index, file_probes_list *probes);
void file_probes_free(file_probes_list *probes);
