/* Places before a `ret` at which the end of a call can be seen. The kernel single-steps a `ret`, but emulates the jump
 * that leads there, at a fraction of the cost. Addresses are the file's own. */
#pragma once

#include "bpf/abi/arch.h"
#include "daemon/worker/arch/instructions.h"

/* What a register will hold at the `ret`, from the registers at the site. */
struct end_value {
	enum cpu_register base; /* CPU_NO_REGISTER for a constant */
	int64_t addend;
	bool is_32bit; /* the sum is cut to 32 bits */
};

/* Some paths have two sites, of which either is enough. */
enum end_use {
	END_ALWAYS,
	END_WITH_ONE_THREAD, /* a branch to a shortcut for such a process, which other processes would hit in vain */
	END_WITH_THREADS,    /* the shortcut's first instruction */
};

/* From here the code runs straight to `ret`, with no call, system call or atomic instruction on the way. */
struct early_end {
	struct site site;
	uint64_t ret;
	enum end_use use;
	bool is_conditional;
	uint8_t condition; /* under which it goes that way, as the low four bits of a jump's opcode */
	struct end_value result, stack_pointer;
};

typedef VEC(struct early_end) early_end_list;

struct end_request {
	bool allocates;            /* it fails with 0; other functions succeed with 0, and loop only to wait */
	bool is_frequent;          /* if not, only those in `replaced` are worth more sites */
	const addresses *entries;  /* the sites of entry probes, which must fire first */
	const addresses *replaced; /* for other functions, which a probe on such a `ret` would slow down */
};

static inline bool addresses_have(const addresses *list, uint64_t address)
{
	VEC_FOREACH(listed, list)
		if (*listed == address)
			return true;
	return false;
}

/* Appends the sites that replace some of the `ret` instructions of exits_find. Every path from the function's entry to
 * such a `ret` passes one of them, and each fits a union call_cookie. */
void early_ends_find(struct elf_file *file, struct extent function, const struct end_request *request,
		     early_end_list *ends);
