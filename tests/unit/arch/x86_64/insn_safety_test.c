/* What may have a probe: single cases, and the whole opcode space against what the kernels are known to do. */
#include "daemon/worker/arch/x86_64/insn_safety.h"
#include "tests/unit/elf_fixture.h"

#define CODE(text)                                        \
	{                                                 \
		(const uint8_t *)(text), sizeof(text) - 1 \
	}
#define IS_ONE_OF(value, text) (memchr(text, value, sizeof(text) - 1) != NULL)

static void check_case(struct bytes code, enum probing expected, size_t index)
{
	struct insn insn;

	assert_true(insn_decode(code, 0x1000, &insn));
	assert_int_equal(insn.length, code.size);
	if (insn.probing != expected)
		fail_msg("case %zu is probed as %d, not %d", index, insn.probing, expected);
}

#define check_cases(cases, expected)                   \
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) \
	check_case((cases)[i], expected, i)

ELF_TEST(these_are_emulated)
{
	static const struct bytes cases[] = {
		CODE("\x53"),                     /* push %rbx */
		CODE("\x41\x57"),                 /* push %r15 */
		CODE("\x90"),                     /* nop */
		CODE("\x74\x00"),                 /* je, even to the next instruction */
		CODE("\x0f\x85\x01\x01\x01\x01"), /* jne */
		CODE("\xe9\x01\x00\x00\x00"),     /* jmp */
		CODE("\xf2\xeb\x01"),             /* bnd jmp */
	};

	check_cases(cases, PROBING_EMULATED);
}

ELF_TEST(these_are_stepped)
{
	static const struct bytes cases[] = {
		CODE("\x48\x53"),                 /* rex.W push %rbx */
		CODE("\x6a\x01"),                 /* push $1 */
		CODE("\xe3\x01"),                 /* jrcxz */
		CODE("\xff\xe0"),                 /* jmp *%rax */
		CODE("\xf3\x0f\x1e\xfa"),         /* endbr64 */
		CODE("\xf3\xc3"),                 /* repz ret */
		CODE("\xc5\xf8\x10\x07"),         /* vmovups */
		CODE("\x62\xf1\x7c\x48\x10\x07"), /* vmovups to %zmm0 */
		CODE("\x89\xf6"),                 /* mov %esi,%esi, which clears the upper half */
		CODE("\x4c\x89\xc0"),             /* mov %r8,%rax */
		CODE("\x48\x8d\x74\x26\x01"),     /* lea 1(%rsi),%rsi */
		CODE("\x4a\x8d\x74\x26\x00"),     /* lea 0(%rsi,%r12),%rsi */
		CODE("\x49\x8d\x44\x20\x00"),     /* lea 0(%r8),%rax */
	};

	check_cases(cases, PROBING_STEPPED);
}

ELF_TEST(these_are_refused)
{
	static const struct bytes cases[] = {
		CODE("\x66\x90"),                                 /* xchg %ax,%ax */
		CODE("\x0f\x1f\x44\x00\x00"),                     /* the 5-byte nop */
		CODE("\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00"), /* the 10-byte nop */
		CODE("\x48\x8d\x74\x26\x00"),                     /* lea 0(%rsi),%rsi */
		CODE("\x4d\x8d\x64\x24\x00"),                     /* lea 0(%r12),%r12 */
		CODE("\x48\x89\xf6"),                             /* mov %rsi,%rsi */
		CODE("\xe9\x00\x00\x00\x00"),                     /* jmp to the next instruction */
		CODE("\x49\x90"),                                 /* xchg %rax,%r8 */
		CODE("\xf0\xff\x07"),                             /* lock incl */
		CODE("\x3e\xff\xe0"),                             /* notrack jmp */
		CODE("\x2e\x74\x01"),                             /* je with a hint */
		CODE("\x66\xc3"),                                 /* retw */
		CODE("\x48\x66\x89\x07"),                         /* a REX that the processor ignores */
		CODE("\x67\x8b\x05\x00\x00\x00\x00"),             /* mov 0(%eip),%eax */
		CODE("\x48\xb8\x00\x00\x00\x00\x00\x00\x00\x00"), /* movabs */
		CODE("\xf3\xaa"),                                 /* rep stosb */
		CODE("\xc7\xf8\x00\x00\x00\x00"),                 /* xbegin */
		CODE("\xd9\x07"),                                 /* flds */
		CODE("\xc5\xfe\x6f\x07"),                         /* vmovdqu load, taken for outs */
		CODE("\xc5\xfe\x7f\x07"),                         /* vmovdqu store, taken for jg */
		CODE("\xc5\xf9\xeb\xc1"),                         /* vpor, taken for jmp */
		CODE("\x8f\xe9\x78\x80\x07"),                     /* vfrczps, of XOP, taken for pop */
	};

	check_cases(cases, PROBING_REFUSED);
}

ELF_TEST(no_call_is_probed_beside_shadow_stacks)
{
	static const struct bytes direct[] = {CODE("\xe8\x01\x01\x01\x01"), CODE("\x67\xe8\x01\x01\x01\x01")};
	static const struct bytes indirect[] = {CODE("\xff\xd0"), CODE("\xff\x15\x01\x01\x01\x01")};

	insn_set_hazards((struct probe_hazards){.shadow_stacks = true});
	check_cases(direct, PROBING_REFUSED);
	check_cases(indirect, PROBING_REFUSED);
	check_case((struct bytes)CODE("\xc3"), PROBING_STEPPED, 0);
	insn_set_hazards((struct probe_hazards){0});
	check_cases(direct, PROBING_EMULATED);
	check_cases(indirect, PROBING_STEPPED);
}

ELF_TEST(no_access_is_stepped_beside_emulated_watchpoints)
{
	static const struct bytes accesses[] = {CODE("\x8b\x07"), CODE("\xff\x27"), CODE("\xaa")}; /* mov, jmp, stosb */
	static const struct bytes others[] = {CODE("\x8d\x07"), CODE("\x89\xf8"), CODE("\xc3")};   /* lea, mov, ret */

	insn_set_hazards((struct probe_hazards){.emulated_watchpoints = true});
	check_cases(accesses, PROBING_REFUSED);
	check_cases(others, PROBING_STEPPED);
	insn_set_hazards((struct probe_hazards){0});
	check_cases(accesses, PROBING_STEPPED);
}

static bool is_jump_opcode(uint8_t opcode)
{
	return (opcode & 0xf0) == 0x70 || IS_ONE_OF(opcode, "\xe8\xe9\xeb");
}

/* The kernel's view: the first opcode byte after any prefixes, VEX and EVEX among them. */
static uint8_t kernel_opcode(const ZydisDecodedInstruction *decoded)
{
	bool is_escaped = decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
			  decoded->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT;

	return is_escaped ? 0x0f : decoded->opcode;
}

static bool kernel_refuses(const ZydisDecodedInstruction *decoded)
{
	for (unsigned i = 0; i < decoded->raw.prefix_count; i++)
		if (IS_ONE_OF(decoded->raw.prefixes[i].value, "\xf0\x26\x2e\x36\x3e"))
			return true;
	return IS_ONE_OF(kernel_opcode(decoded),
			 "\x06\x07\x0e\x16\x17\x1e\x1f\x27\x2f\x37\x3f\x60\x61\x62\x6c\x6d\x6e\x6f\x82\x9a\xcc\xcd\xce"
			 "\xcf\xd4\xd5\xd6\xe4\xe5\xe6\xe7\xea\xec\xed\xee\xef\xf1\xf4\xfa\xfb");
}

static bool kernel_emulates(const ZydisDecodedInstruction *decoded)
{
	uint8_t opcode = kernel_opcode(decoded);
	bool is_plain = decoded->length == 1 || (decoded->length == 2 && decoded->raw.prefixes[0].value == 0x41);

	if (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && decoded->opcode_map == ZYDIS_OPCODE_MAP_0F)
		return (decoded->opcode & 0xf0) == 0x80;
	return is_jump_opcode(opcode) || opcode == 0x90 || ((opcode & 0xf8) == 0x50 && is_plain);
}

/* By what the instruction does, where the product goes by its opcode. */
static bool program_could_notice(const struct insn_detail *detail)
{
	const ZydisDecodedInstruction *decoded = &detail->decoded;
	const ZydisAccessedFlags *flags = decoded->cpu_flags;
	bool is_vector = decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY;

	for (unsigned i = 0; i < decoded->operand_count; i++) {
		const ZydisDecodedOperand *operand = &detail->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB)
			return true;
		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_SEGMENT)
			return true;
	}
	if (is_vector && (kernel_emulates(decoded) || IS_ONE_OF(decoded->opcode, "\x8e\x9d\xc2\xc3\xca\xcb\xff")))
		return true;
	return (flags && ((flags->tested | flags->modified | flags->set_0) & ZYDIS_CPUFLAG_TF)) ||
	       (decoded->attributes &
		(ZYDIS_ATTRIB_IS_PRIVILEGED | ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)) ||
	       decoded->meta.category == ZYDIS_CATEGORY_SYSCALL || decoded->meta.category == ZYDIS_CATEGORY_SYSTEM ||
	       decoded->meta.category == ZYDIS_CATEGORY_X87_ALU || decoded->meta.isa_ext == ZYDIS_ISA_EXT_RTM ||
	       detail->insn.flow == FLOW_TRAP || decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
	       decoded->raw.imm[0].size == 64 || decoded->raw.disp.size == 64 ||
	       ((decoded->mnemonic == ZYDIS_MNEMONIC_NOP || kernel_opcode(decoded) == 0x90) && decoded->length > 1);
}

/* What compilers emit all the time. To refuse one of these would cost sites for no reason. */
static bool is_everyday(const ZydisDecodedInstruction *decoded)
{
	if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY || decoded->raw.prefix_count > 1 ||
	    (decoded->raw.prefix_count && decoded->raw.prefixes[0].type == ZYDIS_PREFIX_TYPE_IGNORED))
		return false;
	if (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F && decoded->opcode == 0xae) /* fences, and the MXCSR */
		return false;
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_BINARY:
	case ZYDIS_CATEGORY_LOGICAL:
	case ZYDIS_CATEGORY_SHIFT:
	case ZYDIS_CATEGORY_ROTATE:
	case ZYDIS_CATEGORY_BITBYTE:
	case ZYDIS_CATEGORY_CMOV:
	case ZYDIS_CATEGORY_SETCC:
	case ZYDIS_CATEGORY_CONVERT:
	case ZYDIS_CATEGORY_SSE:
		return decoded->meta.isa_ext != ZYDIS_ISA_EXT_SSE4A && decoded->meta.isa_ext != ZYDIS_ISA_EXT_RTM &&
		       !(decoded->attributes & ZYDIS_ATTRIB_HAS_ADDRESSSIZE);
	default:
		return false;
	}
}

struct tally {
	size_t allowed, refused, everyday;
};

static void check_encoding(const uint8_t *code, struct tally *tally)
{
	struct insn_detail detail;
	const char *complaint = NULL;

	if (!insn_decode_detail((struct bytes){code, INSN_MAX_BYTES}, 0x1000, &detail))
		return;
	bool is_unsafe = kernel_refuses(&detail.decoded) || program_could_notice(&detail);
	bool is_needed = !is_unsafe && is_everyday(&detail.decoded);
	bool is_allowed = detail.insn.probing != PROBING_REFUSED;

	if (is_allowed && is_unsafe)
		complaint = "is allowed";
	else if (!is_allowed && is_needed)
		complaint = "is refused";
	else if (is_allowed && (detail.insn.probing == PROBING_EMULATED) != kernel_emulates(&detail.decoded))
		complaint = "has the wrong cost";
	if (complaint)
		fail_msg("%s (%02x %02x %02x %02x %02x %02x) %s", ZydisMnemonicGetString(detail.decoded.mnemonic),
			 code[0], code[1], code[2], code[3], code[4], code[5], complaint);
	tally->allowed += is_allowed;
	tally->refused += !is_allowed;
	tally->everyday += is_needed;
}

/* Every opcode after these bytes, with every value of the reg field: on a register, on memory, and relative to rip. */
static void sweep_opcodes(const uint8_t *lead, size_t size, struct tally *tally)
{
	static const uint8_t forms[] = {0xc1, 0x44, 0x05};
	uint8_t code[INSN_MAX_BYTES];

	memset(code, 0x11, sizeof(code));
	memcpy(code, lead, size);
	for (unsigned opcode = 0; opcode < 256; opcode++)
		for (unsigned reg = 0; reg < 8; reg++)
			for (size_t form = 0; form < sizeof(forms); form++) {
				code[size] = opcode;
				code[size + 1] = forms[form] | reg << 3;
				check_encoding(code, tally);
			}
}

ELF_TEST(every_legacy_opcode_under_every_prefix)
{
	static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x41, 0x48, 0x64,
					   0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3};
	static const uint8_t escapes[][2] = {{0x0f, 0x38}, {0x0f, 0x3a}};
	struct tally tally = {0};

	for (size_t i = 0; i < sizeof(prefixes); i++)
		for (size_t e = 0; e < ARRAY_SIZE(escapes); e++)
			for (size_t size = e ? 3 : 1; size <= 3; size++) {
				const uint8_t lead[] = {prefixes[i], escapes[e][0], escapes[e][1]};

				sweep_opcodes(lead, size, &tally);
				if (i == 0)
					sweep_opcodes(lead + 1, size - 1, &tally);
			}
	print_message("%zu allowed, %zu of them everyday; %zu refused\n", tally.allowed, tally.everyday, tally.refused);
	assert_true(tally.everyday > 10000 && tally.refused > 10000);
}

ELF_TEST(every_vector_opcode)
{
	struct tally vex = {0}, evex = {0}, xop = {0};

	for (uint8_t map = 0; map < 11; map++)
		for (uint8_t bits = 0; bits < 16; bits++) {
			uint8_t fields = (bits & 8) << 4 | 0x78 | (bits & 7); /* W, no second source, L and pp */

			sweep_opcodes((uint8_t[]){0xc4, 0xe0 | map, fields}, 3, &vex);
			if (map >= 8)
				sweep_opcodes((uint8_t[]){0x8f, 0xe0 | map, fields}, 3, &xop);
			else if (bits & 4)
				sweep_opcodes((uint8_t[]){0x62, 0xf0 | map, fields, 0x49}, 4, &evex);
		}
	assert_true(vex.allowed > 1000 && vex.refused > 1000);
	assert_true(evex.allowed > 1000 && evex.refused > 1000);
	assert_true(xop.allowed == 0 && xop.refused > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(these_are_emulated),
		cmocka_unit_test(these_are_stepped),
		cmocka_unit_test(these_are_refused),
		cmocka_unit_test(no_call_is_probed_beside_shadow_stacks),
		cmocka_unit_test(no_access_is_stepped_beside_emulated_watchpoints),
		cmocka_unit_test(every_legacy_opcode_under_every_prefix),
		cmocka_unit_test(every_vector_opcode),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
