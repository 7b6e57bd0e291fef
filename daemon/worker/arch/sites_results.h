/* Calls as their callers see them. There a call's arguments and result can be had with no probe on a `ret`, and with no
 * return address replaced. Addresses are the file's own. */
#pragma once

#include "bpf/abi/arch.h"
#include "daemon/worker/arch/sites.h"

struct direct_call {
	uint64_t return_address;
	uint64_t callee; /* a function, or the slot of the GOT that holds one; 0 if it is neither */
	bool is_import;  /* a slot */
};

struct call_place {
	struct direct_call call;
	uint64_t caller; /* where that function begins */
	/* Each has the address 0 if no probe is possible. The second is the first emulated instruction that only this
	 * call leads to, or else the one that it returns to. */
	struct site before, after;
	enum cpu_register holder; /* has the result at `after` */
	bool is_passed_on;        /* the caller can return the result as its own, as a wrapper does */
};

/* False unless the whole function decodes, and a call in it ends at `return_address`. */
bool call_place_find(struct elf_file *file, uint64_t return_address, struct call_place *place);
/* Which of its own first three arguments the caller passes as this one, or -1. Both count from 0. */
int call_argument_source(struct elf_file *file, uint64_t return_address, unsigned argument);

typedef VEC(struct direct_call) direct_call_list;

/* Appends the calls in a range of code. They are found by their bytes, so some may not be instructions. */
void direct_calls_scan(struct elf_file *file, struct extent range, direct_call_list *calls);
