/* Symbolic execution of the straight-line code before a `ret`, from the `ret` backwards. */
#pragma once

#include "daemon/worker/arch/sites_ends.h"
#include "daemon/worker/arch/x86_64/insn.h"

/* The state at the `ret`, in terms of the registers `length` instructions earlier. */
struct tail {
	struct end_value result, stack_pointer;
	unsigned length;
};

#define TAIL_AT_RET ((struct tail){.result = {.base = CPU_RAX}, .stack_pointer = {.base = CPU_RSP}})

/* Puts one more instruction in front. Fails if a value is then unknown, or if the call cannot count as ended before
 * that instruction, because it may take time or be what other threads wait for. */
bool tail_prepend(struct tail *tail, const struct insn_detail *detail);
