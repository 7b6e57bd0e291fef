/* The rules here are those of arch/x86/kernel/uprobes.c in Linux 6.1. Later kernels emulate more, never less. */
#include "daemon/probe/insn.h"

static bool in_range(unsigned value, unsigned low, unsigned high)
{
	return value >= low && value <= high;
}

/* The one-byte opcodes that the kernel refuses: port access, interrupts, and those that 64-bit code lacks. */
static bool opcode_is_refused(unsigned opcode)
{
	static const uint8_t others[] = {0x06, 0x07, 0x0e, 0x16, 0x17, 0x1e, 0x1f, 0x27, 0x2f, 0x37, 0x3f,
					 0x60, 0x61, 0x62, 0x82, 0x9a, 0xea, 0xf1, 0xf4, 0xfa, 0xfb};

	return in_range(opcode, 0x6c, 0x6f) || in_range(opcode, 0xcc, 0xcf) || in_range(opcode, 0xd4, 0xd6) ||
	       in_range(opcode, 0xe4, 0xe7) || in_range(opcode, 0xec, 0xef) || memchr(others, opcode, sizeof(others));
}

static bool opcode_is_branch(unsigned opcode)
{
	return in_range(opcode, 0x70, 0x7f) || opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb;
}

/* The kernel takes the byte after a VEX or EVEX prefix for a one-byte opcode: it would run vpor as a jump, skip
 * a gather as a nop, and give others the fix-ups of popf, ret or call. */
static bool vector_opcode_is_misread(unsigned opcode)
{
	static const uint8_t others[] = {0x0f, 0x8e, 0x90, 0x9d, 0xc2, 0xc3, 0xca, 0xcb, 0xff};

	return opcode_is_refused(opcode) || opcode_is_branch(opcode) || memchr(others, opcode, sizeof(others));
}

static bool has_prefix(const ZydisDecodedInstruction *decoded, uint8_t prefix)
{
	for (unsigned i = 0; i < decoded->raw.prefix_count; i++)
		if (decoded->raw.prefixes[i].value == prefix)
			return true;
	return false;
}

static bool has_refused_prefix(const ZydisDecodedInstruction *decoded)
{
	static const uint8_t lock_and_segments[] = {0xf0, 0x26, 0x2e, 0x36, 0x3e};

	for (unsigned i = 0; i < decoded->raw.prefix_count; i++)
		if (memchr(lock_and_segments, decoded->raw.prefixes[i].value, sizeof(lock_and_segments)))
			return true;
	return false;
}

/* A step over these is visible to the program, or ends somewhere else, or fires the probe once for each repetition. */
static bool is_unsafe_to_step(const ZydisDecodedInstruction *decoded)
{
	const uint8_t mov_to_segment = 0x8e;

	return decoded->meta.category == ZYDIS_CATEGORY_SYSCALL || decoded->mnemonic == ZYDIS_MNEMONIC_PUSHFQ ||
	       decoded->mnemonic == ZYDIS_MNEMONIC_PUSHF || decoded->mnemonic == ZYDIS_MNEMONIC_XBEGIN ||
	       (decoded->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)) ||
	       (decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && decoded->opcode == mov_to_segment);
}

static enum probing probing_of(const ZydisDecodedInstruction *decoded)
{
	unsigned opcode = decoded->opcode;
	bool one_byte = decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;

	if (has_refused_prefix(decoded) || is_unsafe_to_step(decoded))
		return PROBING_REFUSED;
	/* From Linux 6.18 a probe on a long nop may become a call, which overwrites the red zone. */
	if (decoded->mnemonic == ZYDIS_MNEMONIC_NOP && decoded->length > 1)
		return PROBING_REFUSED;
	if (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX || decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX)
		return vector_opcode_is_misread(opcode) ? PROBING_REFUSED : PROBING_STEPPED;
	if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY || (one_byte && opcode_is_refused(opcode)))
		return PROBING_REFUSED;
	if (one_byte ? opcode_is_branch(opcode)
		     : decoded->opcode_map == ZYDIS_OPCODE_MAP_0F && in_range(opcode, 0x80, 0x8f))
		return has_prefix(decoded, 0x66) ? PROBING_REFUSED : PROBING_EMULATED;
	/* The kernel skips 0x90 whatever its prefixes, although with REX.B it exchanges r8 and rax. */
	if (one_byte && opcode == 0x90)
		return decoded->raw.rex.B || has_prefix(decoded, 0x66) ? PROBING_REFUSED : PROBING_EMULATED;
	if (one_byte && in_range(opcode, 0x50, 0x57) &&
	    (decoded->length == 1 || (decoded->length == 2 && has_prefix(decoded, 0x41))))
		return PROBING_EMULATED;
	return PROBING_STEPPED;
}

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
		.probing = probing_of(decoded),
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
