/* The one rule for what may have a uprobe. docs/binaries.md has the reasons for what it leaves out. */
#pragma once

#include "daemon/worker/arch/instructions.h"
#include "daemon/worker/arch/x86_64/insn.h"

enum probing insn_probing(const ZydisDecodedInstruction *decoded);
/* Whether it does nothing, although it may be spelled as a `mov`, `lea` or `jmp`. */
bool insn_is_long_nop(const ZydisDecodedInstruction *decoded);
