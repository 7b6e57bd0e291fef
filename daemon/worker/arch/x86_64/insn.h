/* One x86-64 instruction, and what the kernel does with a uprobe on it. */
#pragma once

#include "lib/base/base.h"

#include <Zydis/Zydis.h>

#define INSN_MAX_BYTES 15

enum flow {
	FLOW_NEXT,
	FLOW_CALL,          /* to `target`, or through a pointer if that is 0 */
	FLOW_BRANCH,        /* to `target`, or on */
	FLOW_JUMP,          /* to `target` */
	FLOW_JUMP_INDIRECT, /* through a register or memory */
	FLOW_RETURN,
	FLOW_TRAP,
};

enum probing {
	PROBING_EMULATED,
	PROBING_STEPPED,
	PROBING_REFUSED, /* it is not known to be safe: see insn_safety.h */
};

struct insn {
	uint64_t address, target;
	uint8_t length;
	uint8_t flow;    /* enum flow */
	uint8_t probing; /* enum probing */
	bool is_nop, has_lock;
};

/* An instruction with its operands, hidden ones included. */
struct insn_detail {
	struct insn insn;
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

bool insn_decode(struct bytes code, uint64_t address, struct insn *insn);
bool insn_decode_detail(struct bytes code, uint64_t address, struct insn_detail *detail);

static inline uint64_t insn_end(const struct insn *insn)
{
	return insn->address + insn->length;
}

/* rax for al, ax and eax, and so on. */
ZydisRegister register_whole(ZydisRegister reg);
/* The whole register that an operand is, or ZYDIS_REGISTER_NONE. */
ZydisRegister operand_register(const ZydisDecodedOperand *operand);
bool insn_writes_register(const struct insn_detail *detail, ZydisRegister whole);
bool insn_writes_memory(const struct insn_detail *detail);
/* Whether a probe after it would see other arguments (bit 0 for the first), another stack or other memory. */
bool insn_changes_call_state(const struct insn_detail *detail, unsigned argument_mask);
/* The address of a memory operand that depends on no register but rip. */
bool insn_fixed_address(const struct insn_detail *detail, unsigned operand, uint64_t *address);
/* A branch's condition, as the low four bits of its opcode. Fails for those that depend on something other than the
 * flags, such as `loop`. */
bool insn_condition(const struct insn_detail *detail, uint8_t *condition);
