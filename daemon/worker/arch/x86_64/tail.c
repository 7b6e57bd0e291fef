#include "daemon/worker/arch/x86_64/tail.h"

#define TAIL_MAX_INSNS 32
#define WORD_BYTES 8

static bool is_brief(const struct insn_detail *detail)
{
	if (detail->insn.is_nop)
		return true;
	/* With a memory operand it is atomic even without a lock prefix. */
	if (detail->insn.has_lock || detail->decoded.mnemonic == ZYDIS_MNEMONIC_XCHG)
		return false;
	switch (detail->decoded.meta.category) {
	case ZYDIS_CATEGORY_BINARY:
	case ZYDIS_CATEGORY_BITBYTE:
	case ZYDIS_CATEGORY_CMOV:
	case ZYDIS_CATEGORY_CONVERT:
	case ZYDIS_CATEGORY_DATAXFER:
	case ZYDIS_CATEGORY_LOGICAL:
	case ZYDIS_CATEGORY_POP:
	case ZYDIS_CATEGORY_ROTATE:
	case ZYDIS_CATEGORY_SETCC:
	case ZYDIS_CATEGORY_SHIFT:
		return true;
	default:
		return detail->decoded.mnemonic == ZYDIS_MNEMONIC_LEA ||
		       detail->decoded.mnemonic == ZYDIS_MNEMONIC_LEAVE;
	}
}

static bool find_base(ZydisRegister reg, enum cpu_register *base)
{
	ZydisRegister whole = register_whole(reg);

	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return false;
	*base = (enum cpu_register)(whole - ZYDIS_REGISTER_RAX);
	return true;
}

/* What the instruction assigns to its first operand, which is the register `written->base`. */
static bool find_assigned(const struct insn_detail *detail, struct end_value *written)
{
	const ZydisDecodedOperand *to = &detail->operands[0], *from = &detail->operands[1];
	bool is_constant = from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

	switch (detail->decoded.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
		if (!is_constant)
			return from->type == ZYDIS_OPERAND_TYPE_REGISTER && find_base(from->reg.value, &written->base);
		*written = (struct end_value){.base = CPU_NO_REGISTER, .addend = (int32_t)from->imm.value.s};
		return to->size == 32 || written->addend == from->imm.value.s;
	case ZYDIS_MNEMONIC_XOR:
		written->base = CPU_NO_REGISTER;
		return from->type == ZYDIS_OPERAND_TYPE_REGISTER && from->reg.value == to->reg.value;
	case ZYDIS_MNEMONIC_ADD:
		written->addend = is_constant ? from->imm.value.s : 0;
		return is_constant;
	case ZYDIS_MNEMONIC_SUB:
		written->addend = is_constant ? -from->imm.value.s : 0;
		return is_constant;
	case ZYDIS_MNEMONIC_LEA:
		written->addend = from->mem.disp.value;
		return from->mem.index == ZYDIS_REGISTER_NONE && detail->decoded.address_width == 64 &&
		       find_base(from->mem.base, &written->base);
	default:
		return false;
	}
}

/* Restates the value in terms of the registers before the instruction. */
static bool undo(struct end_value *value, const struct insn_detail *detail)
{
	ZydisRegister whole = (ZydisRegister)(ZYDIS_REGISTER_RAX + value->base);
	const ZydisDecodedOperand *to = &detail->operands[0];
	struct end_value written = {.base = value->base};

	if (value->base == CPU_NO_REGISTER || detail->insn.is_nop || !insn_writes_register(detail, whole))
		return true;
	if (detail->decoded.mnemonic == ZYDIS_MNEMONIC_LEAVE || detail->decoded.mnemonic == ZYDIS_MNEMONIC_POP) {
		bool leaves = detail->decoded.mnemonic == ZYDIS_MNEMONIC_LEAVE;

		if (value->base != CPU_RSP || detail->decoded.operand_width != 64 ||
		    (!leaves && operand_register(to) == whole))
			return false;
		value->base = leaves ? CPU_RBP : CPU_RSP;
		value->addend += WORD_BYTES;
		return true;
	}
	/* A narrower write keeps a part of the old value. */
	if (operand_register(to) != whole || to->size < 32 || !find_assigned(detail, &written))
		return false;
	/* A sum that is cut and then added to has no such form. */
	if (to->size == 32 && !value->is_32bit && value->addend)
		return false;
	value->base = written.base;
	value->addend += written.addend;
	value->is_32bit |= to->size == 32;
	return true;
}

bool tail_prepend(struct tail *tail, const struct insn_detail *detail)
{
	return ++tail->length <= TAIL_MAX_INSNS && is_brief(detail) && undo(&tail->result, detail) &&
	       undo(&tail->stack_pointer, detail);
}
