/* Candidates are the calls of the allocator and of its wrappers that are in a process's code, and that no burst has
 * seen. They are rare or never made, so many of them can be probed at once, and for long. */
#pragma once

#include "daemon/worker/leaks/returns.h"

#define CANDIDATES_IN_BURST 32

/* A function that is called for a block, from one file. */
struct candidate_callee {
	const struct mapped_file *file;
	uint64_t callee;       /* as in a direct_call */
	struct call_path path; /* its first `depth` frames lie between the allocator and the call */
	unsigned depth;
	enum call_operand size;
};

struct candidate {
	uint64_t address;  /* that the call returns to */
	uint64_t distance; /* from a call that is known to be made */
	uint32_t callee, bursts;
};

struct scanned_file {
	const struct mapped_file *file;
	direct_call_list calls;
};

/* All zeros is an empty one. */
struct candidates {
	VEC(struct scanned_file) files;
	VEC(struct candidate_callee) callees;
	VEC(struct candidate) all;
	struct candidate planned[CANDIDATES_IN_BURST];
	size_t planned_count;
};

/* Looks for other calls of what this path calls, in the files that it passes through. */
void candidates_add(struct candidates *candidates, struct returns *returns, const struct call_path *path);
/* Adds the probes of those whose turn it is, and whose code is resident. */
void candidates_plan(struct candidates *candidates, struct returns *returns, const struct call_sites *sites,
		     file_probes_list *probes);
/* Gives the frames and the entry of a call that one of those probes has logged. */
bool candidates_trace(const struct candidates *candidates, const struct logged_call *call, struct call_path *path);
/* Every one gets its bursts again. */
void candidates_renew(struct candidates *candidates);
void candidates_free(struct candidates *candidates);
