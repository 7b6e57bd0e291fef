/* The one rule for what may have a uprobe. docs/binaries.md has the reasons for what it leaves out. */
#pragma once

#include "daemon/probe/insn.h"

enum probing insn_probing(const ZydisDecodedInstruction *decoded);
/* Whether it does nothing, although it may be spelled as a `mov`, `lea` or `jmp`. */
bool insn_is_long_nop(const ZydisDecodedInstruction *decoded);

/* Once set, no `call` may have a probe. It holds for the whole process, so set it before anything is planned. */
void insn_expect_shadow_stacks(bool expected);
bool insn_expects_shadow_stacks(void);
