/* Lists the instructions that arch/x86/kernel/uprobes.c runs faithfully in every Linux from 5.14 to 7.3. Anything else
 * is refused, so an instruction that is new to the decoder is refused too. To add one, read what each of those kernels
 * does with its bytes: the kernel decides by opcode, and does not always see what the processor would. */
#include "daemon/worker/arch/x86_64/insn_safety.h"

enum {
	OPCODE_NOP = 0x90,
	OPCODE_MOV = 0x89,
	OPCODE_LEA = 0x8d,
	OPCODE_CALL = 0xe8,
	OPCODE_JUMP = 0xe9,
	OPCODE_SHORT_JUMP = 0xeb,
	PREFIX_REX_B = 0x41,
	PREFIX_FS = 0x64,
	PREFIX_GS = 0x65,
	PREFIX_OPERAND_SIZE = 0x66,
	PREFIX_ADDRESS_SIZE = 0x67,
	PREFIX_F2 = 0xf2,
	PREFIX_F3 = 0xf3,
	MODRM_REGISTER = 3, /* as the mod field */
	MODRM_RIP = 5,      /* as the rm field, if mod is 0 */
	SIB_NO_INDEX = 4,
};

static struct probe_hazards current_hazards;

void insn_set_hazards(struct probe_hazards hazards)
{
	current_hazards = hazards;
}

struct probe_hazards insn_hazards(void)
{
	return current_hazards;
}

/* The general-purpose and vector instructions that every supported kernel can decode. They leave no trace of the
 * address that they ran at, unlike those of the x87. */
static bool extension_is_listed(ZydisISAExt extension)
{
	switch (extension) {
	case ZYDIS_ISA_EXT_BASE:
	case ZYDIS_ISA_EXT_LONGMODE:
	case ZYDIS_ISA_EXT_ADOX_ADCX:
	case ZYDIS_ISA_EXT_BMI1:
	case ZYDIS_ISA_EXT_BMI2:
	case ZYDIS_ISA_EXT_LZCNT:
	case ZYDIS_ISA_EXT_MOVBE:
	case ZYDIS_ISA_EXT_MMX:
	case ZYDIS_ISA_EXT_SSE:
	case ZYDIS_ISA_EXT_SSE2:
	case ZYDIS_ISA_EXT_SSE3:
	case ZYDIS_ISA_EXT_SSSE3:
	case ZYDIS_ISA_EXT_SSE4:
	case ZYDIS_ISA_EXT_AES:
	case ZYDIS_ISA_EXT_PCLMULQDQ:
	case ZYDIS_ISA_EXT_SHA:
	case ZYDIS_ISA_EXT_AVX:
	case ZYDIS_ISA_EXT_AVX2:
	case ZYDIS_ISA_EXT_AVXAES:
	case ZYDIS_ISA_EXT_F16C:
	case ZYDIS_ISA_EXT_FMA:
	case ZYDIS_ISA_EXT_AVX512EVEX:
		return true;
	default:
		return false;
	}
}

static bool is_rip_relative(const ZydisDecodedInstruction *decoded)
{
	return (decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM) && decoded->raw.modrm.mod == 0 &&
	       decoded->raw.modrm.rm == MODRM_RIP;
}

static bool has_memory_operand(const ZydisDecodedInstruction *decoded)
{
	if (decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM)
		return decoded->raw.modrm.mod != MODRM_REGISTER && decoded->mnemonic != ZYDIS_MNEMONIC_LEA;
	return decoded->meta.category == ZYDIS_CATEGORY_STRINGOP;
}

static bool prefix_is_listed(const ZydisDecodedInstruction *decoded, unsigned index)
{
	const ZydisInstructionAttributes repeats_or_elides = ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE |
							     ZYDIS_ATTRIB_HAS_REPNE | ZYDIS_ATTRIB_HAS_XACQUIRE |
							     ZYDIS_ATTRIB_HAS_XRELEASE;

	switch (decoded->raw.prefixes[index].value) {
	case 0x40 ... 0x4f: /* REX; the kernel takes whatever follows one for the opcode */
		return index == decoded->raw.prefix_count - 1U;
	case PREFIX_FS:
	case PREFIX_GS:
		return true;
	case PREFIX_OPERAND_SIZE: /* processors disagree on what it does to a branch */
		return decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_NONE;
	case PREFIX_ADDRESS_SIZE:
		return !is_rip_relative(decoded);
	case PREFIX_F2:
	case PREFIX_F3:
		return !(decoded->attributes & repeats_or_elides);
	default:
		return false;
	}
}

static bool lea_changes_nothing(const ZydisDecodedInstruction *decoded)
{
	bool has_sib = decoded->attributes & ZYDIS_ATTRIB_HAS_SIB;
	unsigned base = has_sib ? decoded->raw.sib.base : decoded->raw.modrm.rm;

	if (has_sib && (decoded->raw.sib.index != SIB_NO_INDEX || decoded->raw.rex.X))
		return false;
	return decoded->raw.modrm.mod != 0 && decoded->raw.disp.value == 0 && base == decoded->raw.modrm.reg &&
	       decoded->address_width == 64;
}

bool insn_is_long_nop(const ZydisDecodedInstruction *decoded)
{
	if (decoded->mnemonic == ZYDIS_MNEMONIC_NOP)
		return decoded->length > 1;
	if (decoded->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT)
		return false;
	bool may_copy_to_itself = decoded->operand_width == 64 && decoded->raw.rex.R == decoded->raw.rex.B;

	switch (decoded->opcode) {
	case OPCODE_MOV:
		return may_copy_to_itself && decoded->raw.modrm.mod == MODRM_REGISTER &&
		       decoded->raw.modrm.reg == decoded->raw.modrm.rm;
	case OPCODE_LEA:
		return may_copy_to_itself && lea_changes_nothing(decoded);
	case OPCODE_JUMP:
	case OPCODE_SHORT_JUMP:
		return decoded->raw.imm[0].value.u == 0;
	default:
		return false;
	}
}

static enum probing stepped_if(bool is_listed)
{
	return is_listed ? PROBING_STEPPED : PROBING_REFUSED;
}

static enum probing one_byte_probing(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->opcode) {
	case 0x70 ... 0x7f: /* conditional jumps */
	case OPCODE_CALL:
	case OPCODE_JUMP:
	case OPCODE_SHORT_JUMP:
		return PROBING_EMULATED;
	case OPCODE_NOP: /* the kernel may skip it whatever its prefixes, although with REX.B it exchanges r8 and rax */
		return decoded->length == 1 ? PROBING_EMULATED : PROBING_REFUSED;
	case 0x50 ... 0x57: /* push */
		if (decoded->length == 1 || (decoded->length == 2 && decoded->raw.prefixes[0].value == PREFIX_REX_B))
			return PROBING_EMULATED;
		return PROBING_STEPPED;
	case 0x00 ... 0x3d: /* arithmetic; the other opcodes in this range do not decode in 64-bit code */
	case 0x58 ... 0x5f: /* pop */
	case 0x63:          /* movsxd */
	case 0x68 ... 0x6b: /* push and imul of a constant */
	case 0x80 ... 0x8b: /* arithmetic, test, xchg, mov */
	case OPCODE_LEA:
	case 0x8f:          /* pop to memory */
	case 0x91 ... 0x99: /* xchg, sign extension */
	case 0x9e ... 0x9f: /* sahf, lahf */
	case 0xa4 ... 0xaf: /* string instructions, test */
	case 0xb0 ... 0xb7: /* mov of a byte */
	case 0xc0 ... 0xc3: /* shifts, ret */
	case 0xc6 ... 0xc7: /* mov of a constant; xbegin and xabort are another extension */
	case 0xc9:          /* leave */
	case 0xd0 ... 0xd3: /* shifts */
	case 0xe0 ... 0xe3: /* loop, jrcxz */
	case 0xf5 ... 0xf9: /* not, neg, mul, div, the carry flag */
	case 0xfc ... 0xfe: /* the direction flag, inc, dec */
		return PROBING_STEPPED;
	case 0xb8 ... 0xbf: /* the kernel runs the file's bytes, and the loader may relocate a 64-bit constant */
		return stepped_if(decoded->operand_width < 64);
	case 0xff: /* inc, dec, push, and calls and jumps through a pointer */
		return stepped_if(decoded->meta.branch_type != ZYDIS_BRANCH_TYPE_FAR);
	default:
		return PROBING_REFUSED;
	}
}

/* Those that follow 0x0f. */
static enum probing two_byte_probing(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->opcode) {
	case 0x80 ... 0x8f: /* conditional jumps */
		return PROBING_EMULATED;
	case 0x10 ... 0x18: /* vector moves, prefetch */
	case 0x28 ... 0x2f: /* vector moves, conversions and comparisons */
	case 0x40 ... 0x77: /* cmov, vector arithmetic */
	case 0x7c ... 0x7f: /* vector sums and moves */
	case 0x90 ... 0x9f: /* set */
	case 0xa3 ... 0xa5: /* bt, shld */
	case 0xab ... 0xad: /* bts, shrd */
	case 0xaf ... 0xb1: /* imul, cmpxchg */
	case 0xb3:          /* btr */
	case 0xb6 ... 0xb8: /* movzx, popcnt */
	case 0xba ... 0xc6: /* bit tests and scans, movsx, xadd, vector comparisons and shuffles */
	case 0xc8 ... 0xfe: /* bswap, vector arithmetic */
		return PROBING_STEPPED;
	default:
		return PROBING_REFUSED;
	}
}

/* The kernel takes the byte after a VEX or EVEX prefix for a one-byte opcode: it would run vpor as a jump, and refuse
 * vmovdqu as port access. These are the bytes that it accepts and gives no meaning, less those of gathers and scatters,
 * which can stop half done. */
static bool vector_opcode_is_listed(uint8_t opcode)
{
	switch (opcode) {
	case 0x00 ... 0x05:
	case 0x08 ... 0x0d:
	case 0x10 ... 0x15:
	case 0x18 ... 0x1d:
	case 0x20 ... 0x26:
	case 0x28 ... 0x2e:
	case 0x30 ... 0x36:
	case 0x38 ... 0x3e:
	case 0x40 ... 0x5f:
	case 0x63 ... 0x6b:
	case 0x96 ... 0x99:
	case 0x9b ... 0x9c:
	case 0x9e ... 0x9f:
	case 0xa6 ... 0xbf:
	case 0xc4 ... 0xc6:
	case 0xd0 ... 0xd3:
	case 0xd7 ... 0xe3:
	case 0xf2 ... 0xf3:
	case 0xf5 ... 0xf9:
	case 0xfc ... 0xfe:
		return true;
	default:
		return false;
	}
}

static enum probing opcode_probing(const ZydisDecodedInstruction *decoded)
{
	ZydisOpcodeMap map = decoded->opcode_map;
	bool is_three_byte = map == ZYDIS_OPCODE_MAP_0F38 || map == ZYDIS_OPCODE_MAP_0F3A;

	switch (decoded->encoding) {
	case ZYDIS_INSTRUCTION_ENCODING_LEGACY:
		if (map == ZYDIS_OPCODE_MAP_DEFAULT)
			return one_byte_probing(decoded);
		return map == ZYDIS_OPCODE_MAP_0F ? two_byte_probing(decoded) : stepped_if(is_three_byte);
	case ZYDIS_INSTRUCTION_ENCODING_VEX:
		return stepped_if((map == ZYDIS_OPCODE_MAP_0F || is_three_byte) &&
				  vector_opcode_is_listed(decoded->opcode));
	case ZYDIS_INSTRUCTION_ENCODING_EVEX: /* the other maps have grown since Linux 5.14 */
		return stepped_if(map == ZYDIS_OPCODE_MAP_0F && vector_opcode_is_listed(decoded->opcode));
	default:
		return PROBING_REFUSED;
	}
}

enum probing insn_probing(const ZydisDecodedInstruction *decoded)
{
	for (unsigned i = 0; i < decoded->raw.prefix_count; i++)
		if (!prefix_is_listed(decoded, i))
			return PROBING_REFUSED;
	/* From Linux 6.18 a probe on one may become a call, which overwrites the red zone. */
	if (insn_is_long_nop(decoded))
		return PROBING_REFUSED;
	/* Before Linux 7.2 the kernel puts the return address on the ordinary stack alone. */
	if (decoded->mnemonic == ZYDIS_MNEMONIC_CALL && current_hazards.shadow_stacks)
		return PROBING_REFUSED;
	if (current_hazards.emulated_watchpoints && has_memory_operand(decoded))
		return PROBING_REFUSED;
	/* No supported kernel tracks indirect branches in user code, or takes this for a nop. */
	if (decoded->mnemonic == ZYDIS_MNEMONIC_ENDBR64)
		return PROBING_STEPPED;
	return extension_is_listed(decoded->meta.isa_ext) ? opcode_probing(decoded) : PROBING_REFUSED;
}
