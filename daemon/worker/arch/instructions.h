/* Questions about single instructions, for the code that plans probes. Addresses are the file's own. */
#pragma once

#include "daemon/worker/arch/sites.h"

/* No instruction of any processor is longer. */
#define INSTRUCTION_MAX_BYTES 16

/* What makes further instructions unsafe on this machine. */
struct probe_hazards {
	bool shadow_stacks;        /* no `call` may have a probe */
	bool emulated_watchpoints; /* no single-stepped instruction may have a memory operand */
};

/* They hold for the whole process, so set them before anything is planned. */
void insn_set_hazards(struct probe_hazards hazards);
struct probe_hazards insn_hazards(void);

/* Whether a uprobe there is known to be safe. */
bool instruction_may_be_probed(struct elf_file *file, uint64_t address);
/* Whether it always jumps to a PLT entry. Gives the slot of the GOT that the entry jumps through. */
bool instruction_jumps_to_plt(struct elf_file *file, uint64_t address, uint64_t *slot);
/* Whether the code there is the C library's way back from a signal handler, which only asks the kernel to return. */
bool instruction_returns_from_signal(struct elf_file *file, uint64_t address);
/* Whether the instruction that ends there calls a function of another file. Gives the slot of the GOT that it uses. */
bool instruction_before_calls_import(struct elf_file *file, uint64_t address, uint64_t *slot);
/* Whether the instruction that `stored` begins with is another in `loaded`, and not just under a probe's breakpoint.
 * False if either is too short to tell. */
bool instruction_is_patched(struct bytes stored, struct bytes loaded);

struct jump {
	uint64_t address, target;
};

typedef VEC(struct jump) jump_list;

/* These two read `code`, which is at `address`, as far as it can be decoded. The first appends its direct jumps. */
void instruction_jumps(struct bytes code, uint64_t address, jump_list *jumps);
/* Where the first call returns to; 0 if the code may go elsewhere before that. */
uint64_t instruction_first_call(struct bytes code, uint64_t address);

typedef VEC(uint64_t) addresses;

static inline int compare_addresses(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Appends the address of each instruction of the function, in order. None, unless all of it can be decoded. */
void instruction_starts(struct elf_file *file, struct extent function, addresses *starts);
