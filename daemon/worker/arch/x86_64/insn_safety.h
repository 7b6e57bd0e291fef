/* The one rule for what may have a uprobe. docs/binaries.md has the reasons for what it leaves out. */
#pragma once

#include "daemon/worker/arch/x86_64/insn.h"

enum probing insn_probing(const ZydisDecodedInstruction *decoded);
/* Whether it does nothing, although it may be spelled as a `mov`, `lea` or `jmp`. */
bool insn_is_long_nop(const ZydisDecodedInstruction *decoded);

/* What makes further instructions unsafe on this machine. */
struct probe_hazards {
	bool shadow_stacks;        /* no `call` may have a probe */
	bool emulated_watchpoints; /* no single-stepped instruction may have a memory operand */
};

/* They hold for the whole process, so set them before anything is planned. */
void insn_set_hazards(struct probe_hazards hazards);
struct probe_hazards insn_hazards(void);
