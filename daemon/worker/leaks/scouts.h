/* The calls of the allocator and of its wrappers that are in a process's code, and that no burst has seen. They are
 * rare or never made, so many of them can be probed at once, and for long. */
#pragma once

#include "daemon/worker/leaks/returns.h"

#define SCOUTS_IN_BURST 32

/* A function that is called for a block, from one file. */
struct scouted_callee {
	const struct mapped_file *file;
	uint64_t callee;       /* as in a direct_call */
	struct call_path path; /* its first `depth` frames lie between the allocator and the call */
	unsigned depth;
	enum call_operand size;
};

struct scout {
	uint64_t address;  /* that the call returns to */
	uint64_t distance; /* from a call that is known to be made */
	uint32_t callee, bursts;
};

struct scanned_file {
	const struct mapped_file *file;
	direct_call_list calls;
};

/* All zeros is an empty one. */
struct scouts {
	VEC(struct scanned_file) files;
	VEC(struct scouted_callee) callees;
	VEC(struct scout) all;
	struct scout planned[SCOUTS_IN_BURST];
	size_t planned_count;
};

/* Looks for other calls of what this path calls, in the files that it passes through. */
void scouts_add(struct scouts *scouts, struct returns *returns, const struct call_path *path);
/* Adds the probes of those whose turn it is, and whose code is resident. */
void scouts_plan(struct scouts *scouts, struct returns *returns, const struct call_sites *sites,
		 file_probes_list *probes);
/* Gives the frames and the entry of a call that one of those probes has logged. */
bool scouts_trace(const struct scouts *scouts, const struct logged_call *call, struct call_path *path);
/* Every one gets its bursts again. */
void scouts_renew(struct scouts *scouts);
void scouts_free(struct scouts *scouts);
