/* A function's loads, stores and atomic instructions, and where to probe each. Addresses are the file's own. */
#pragma once

#include "bpf/abi/recipe.h"
#include "daemon/worker/arch/sites.h"

/* At least one of `before` and `after` has an address. One instruction may be a site of several accesses. */
struct access {
	uint64_t address;   /* of the instruction */
	const char *opcode; /* "mov", "cmpxchg"; static */
	unsigned size;
	bool reads, writes;
	bool is_atomic; /* it reads and writes in one indivisible step */
	bool is_stack;  /* through the stack pointer, or the frame pointer where the function keeps one */
	struct address_recipe recipe;
	/* The instruction itself or, if that cannot be probed, the one before it. It fires once before each access, and
	 * the recipe holds there. If there is no such place its address is 0, and `after` must give both events. */
	struct site before;
	/* The next instruction, past any padding. If it cannot be probed, or if the access is part of a jump or call,
	 * its address is 0. */
	struct site after;
	bool after_is_shared; /* branches lead there too: it counts only if this thread's last hit was `before` */
	bool recipe_holds_after;
};

struct unprobed_access {
	uint64_t address;
	const char *opcode, *reason; /* static */
	bool is_stack;
};

struct accesses {
	VEC(struct access) probed;
	VEC(struct unprobed_access) unprobed;
};

/* Appends those of the function and of its cold part. The stack slots of push, pop, call and ret are left out, and so
 * are prefetches. Fails as exits_find does. */
int accesses_find(struct elf_file *file, struct extent function, struct accesses *accesses);
void accesses_free(struct accesses *accesses);

/* The access for which a watchpoint has stopped the processor at `stop`: its address, opcode and kind only. Leaves
 * `access` alone if there is none to be found, as after a jump through the watched pointer. */
void access_before(struct elf_file *file, uint64_t stop, struct access *access);
