/* All the code that a call can run without making another call: the function, its cold parts, and what they jump to.
 * A breakpoint inside an instruction, or on data, would corrupt the target. So an instruction counts as reached only
 * if it is found both by decoding its function from the start and by following the flow of control. */
#pragma once

#include "daemon/worker/arch/x86_64/body.h"

struct part {
	struct body body;
	bool *reached;         /* for each instruction */
	bool has_unknown_jump; /* so any instruction may be a target */
	bool is_open_ended;    /* nothing tells where the function ends, so the body may hold others after it */
	bool all_queued;
};

struct reach {
	struct elf_file *file;
	VEC(struct part) parts; /* the function's own comes first */
	addresses targets;      /* of all branches and jump tables, in order */
	addresses slots;        /* of the PLT entries that it jumps to */
	bool escapes;
	addresses pending;
	uint64_t bytes, switches;
};

/* Fails with -ENOEXEC or -E2BIG. The caller frees `reach` in either case. */
int reach_find(struct elf_file *file, struct extent function, struct reach *reach);
void reach_free(struct reach *reach);

bool reach_has_target(const struct reach *reach, uint64_t address);
struct extent part_extent(const struct part *part);
