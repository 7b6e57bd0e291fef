#include "daemon/worker/arch/x86_64/insn.h"

#include "daemon/worker/arch/x86_64/insn_safety.h"

static enum flow flow_of(const ZydisDecodedInstruction *decoded, bool is_relative)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return FLOW_CALL;
	case ZYDIS_MNEMONIC_JMP:
		return is_relative ? FLOW_JUMP : FLOW_JUMP_INDIRECT;
	case ZYDIS_MNEMONIC_RET:
		return decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ? FLOW_TRAP : FLOW_RETURN;
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
		return FLOW_TRAP;
	default:
		return is_relative ? FLOW_BRANCH : FLOW_NEXT;
	}
}

static void summarise(const ZydisDecodedInstruction *decoded, uint64_t address, struct insn *insn)
{
	bool is_relative = decoded->raw.imm[0].is_relative;

	*insn = (struct insn){
		.address = address,
		.target = is_relative ? address + decoded->length + decoded->raw.imm[0].value.u : 0,
		.length = decoded->length,
		.flow = flow_of(decoded, is_relative),
		.probing = insn_probing(decoded),
		.is_nop = decoded->mnemonic == ZYDIS_MNEMONIC_NOP || decoded->mnemonic == ZYDIS_MNEMONIC_ENDBR64,
		.has_lock = decoded->attributes & ZYDIS_ATTRIB_HAS_LOCK,
	};
}

static ZydisDecoder decoder;

__attribute__((constructor)) static void decoder_start(void)
{
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
}

bool insn_decode(struct bytes code, uint64_t address, struct insn *insn)
{
	ZydisDecodedInstruction decoded;

	if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code.data, code.size, &decoded)))
		return false;
	summarise(&decoded, address, insn);
	return true;
}

bool insn_decode_detail(struct bytes code, uint64_t address, struct insn_detail *detail)
{
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size, &detail->decoded, detail->operands)))
		return false;
	summarise(&detail->decoded, address, &detail->insn);
	return true;
}

ZydisRegister register_whole(ZydisRegister reg)
{
	return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
}

ZydisRegister operand_register(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? register_whole(operand->reg.value) : ZYDIS_REGISTER_NONE;
}

bool insn_writes_register(const struct insn_detail *detail, ZydisRegister whole)
{
	for (unsigned i = 0; i < detail->decoded.operand_count; i++)
		if ((detail->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
		    operand_register(&detail->operands[i]) == whole)
			return true;
	return false;
}

bool insn_writes_memory(const struct insn_detail *detail)
{
	for (unsigned i = 0; i < detail->decoded.operand_count; i++)
		if ((detail->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
		    detail->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
			return true;
	return false;
}

bool insn_fixed_address(const struct insn_detail *detail, unsigned operand, uint64_t *address)
{
	const ZydisDecodedOperand *memory = &detail->operands[operand];

	if (operand >= detail->decoded.operand_count || memory->type != ZYDIS_OPERAND_TYPE_MEMORY ||
	    memory->mem.index != ZYDIS_REGISTER_NONE || memory->mem.segment == ZYDIS_REGISTER_FS ||
	    memory->mem.segment == ZYDIS_REGISTER_GS ||
	    (memory->mem.base != ZYDIS_REGISTER_RIP && memory->mem.base != ZYDIS_REGISTER_NONE))
		return false;
	*address = memory->mem.disp.value + (memory->mem.base == ZYDIS_REGISTER_RIP ? insn_end(&detail->insn) : 0);
	return true;
}

bool insn_condition(const struct insn_detail *detail, uint8_t *condition)
{
	uint8_t first_opcode = detail->decoded.opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : 0x70;

	if ((detail->decoded.opcode & 0xf0) != first_opcode)
		return false;
	*condition = detail->decoded.opcode & 0x0f;
	return true;
}

bool insn_changes_call_state(const struct insn_detail *detail, unsigned argument_mask)
{
	static const ZydisRegister arguments[] = {ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX,
						  ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_R8,  ZYDIS_REGISTER_R9};

	if (detail->insn.is_nop)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(arguments); i++)
		if ((argument_mask >> i & 1) && insn_writes_register(detail, arguments[i]))
			return true;
	return insn_writes_register(detail, ZYDIS_REGISTER_RSP) || insn_writes_register(detail, ZYDIS_REGISTER_RBP) ||
	       insn_writes_memory(detail) || detail->decoded.meta.category == ZYDIS_CATEGORY_SYSCALL ||
	       detail->decoded.meta.category == ZYDIS_CATEGORY_INTERRUPT;
}
