/* Where in a function the probes go: decisions made from its machine code alone. Addresses are the file's own. */
#pragma once

#include "lib/base/vec.h"
#include "lib/elf/elf.h"

struct extent {
	uint64_t start, end;
};

static inline bool extent_holds(struct extent extent, uint64_t address)
{
	return address >= extent.start && address < extent.end;
}

struct site {
	uint64_t address;
	bool emulated; /* the kernel emulates the instruction; else it single-steps it, at many times the cost */
};

/* The first instruction of the entry block that the kernel emulates and at which the stack and frame pointers, memory
 * and the registers in `argument_mask` (bit 0 for the first argument) are as they were at the entry, and which runs
 * once for each call. Falls back to the entry. Fails with -EOPNOTSUPP if that cannot be probed either, or with -ENOEXEC
 * if there is no code for this processor. */
int site_choose(struct elf_file *file, struct extent function, unsigned argument_mask, struct site *site);

/* Moves the site that site_choose gave to another that sees the same call, but for one `push` if `after_push` is set.
 * Returns false if there is none. */
bool site_move_aside(struct elf_file *file, struct extent function, unsigned argument_mask, struct site *site,
		     bool *after_push);

struct exits {
	VEC(uint64_t) returns;      /* every `ret` that can end a call, in the function or what it jumps to */
	VEC(struct extent) extents; /* the function, its cold parts and all that it reaches by jumps */
	VEC(uint64_t) slots;        /* of the PLT entries through which it leaves */
	bool escapes;               /* a path leaves for another file or through a pointer, so it has no `ret` here */
	VEC(struct site) jumps;     /* those by which it escapes, unless they are conditional or cannot be probed */
	bool has_refused_jumps;     /* one of them cannot be probed */
	bool has_tail_calls;        /* it jumps to other functions of the file */
	bool loops_to_entry;
};

/* Functions without a symbol get their extents from the unwind information. Fails, and leaves `exits` alone,
 * if the code cannot be decoded with certainty (-ENOEXEC), is too large (-E2BIG) or has a `ret` that cannot be probed
 * (-EOPNOTSUPP). The first extent is the function's own. */
int exits_find(struct elf_file *file, struct extent function, struct exits *exits);
void exits_free(struct exits *exits);

/* A program's main function, from its symbol or from what the entry point passes to libc. */
bool main_find(struct elf_file *file, struct extent *function);
/* In a C library, the last function that is entered on the way to main. */
bool main_caller_find(struct elf_file *file, struct extent *function);
