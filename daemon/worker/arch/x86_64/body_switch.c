/* Jump tables, in the shapes that gcc and clang give a switch:
 *
 *     lea table(%rip), B;  movslq (B,I,4), R;  add B, R;  jmp *R      offsets from the table
 *     jmp *table(,I,8)    or    mov table(,I,8), R;  jmp *R           addresses
 *
 * The lea may be anywhere in the function, so a candidate counts only if its entries lead to instructions. */
#include "daemon/worker/arch/x86_64/body.h"
#include "daemon/worker/elf/code.h"
#include "daemon/worker/elf/unwind.h"

#define TABLE_MAX_ENTRIES 4096
#define PATTERN_INSNS 24
#define TABLE_SEARCH_INSNS 4096

struct table {
	uint64_t address;
	size_t entry_bytes;
	size_t bound; /* the number of entries, or 0 if the code does not tell */
};

/* The nearest instruction before `from` that writes the register, on the straight path to it. */
static const struct insn *find_writer(const struct body *body, const struct insn *from, ZydisRegister reg,
				      struct insn_detail *detail)
{
	for (const struct insn *insn = from; insn != body->insns.items && from - insn < PATTERN_INSNS;) {
		insn--;
		if (insn->flow != FLOW_NEXT && insn->flow != FLOW_BRANCH)
			break;
		body_detail(body, insn, detail);
		if (insn_writes_register(detail, reg))
			return insn;
	}
	return NULL;
}

/* From the range check that guards the jump: cmp $last, index; ja default. */
static size_t find_bound(const struct body *body, const struct insn *jump)
{
	struct insn_detail detail;
	bool is_guarded = false;

	for (const struct insn *insn = jump; insn != body->insns.items && jump - insn < PATTERN_INSNS;) {
		body_detail(body, --insn, &detail);
		if (insn->flow != FLOW_NEXT) {
			if (is_guarded || detail.decoded.mnemonic != ZYDIS_MNEMONIC_JNBE)
				break;
			is_guarded = true;
		} else if (is_guarded && (detail.decoded.attributes & ZYDIS_ATTRIB_CPUFLAG_ACCESS)) {
			if (detail.decoded.mnemonic == ZYDIS_MNEMONIC_CMP &&
			    detail.operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
			    detail.operands[1].imm.value.u < TABLE_MAX_ENTRIES)
				return detail.operands[1].imm.value.u + 1;
			break;
		}
	}
	return 0;
}

static bool read_entry(const struct body *body, const struct table *table, size_t index, uint64_t *target)
{
	uint64_t at = table->address + index * table->entry_bytes;
	int32_t distance;

	if (table->entry_bytes == sizeof(*target))
		return elf_file_read(body->file, at, target, sizeof(*target));
	if (!elf_file_read(body->file, at, &distance, sizeof(distance)))
		return false;
	*target = table->address + distance;
	return true;
}

/* Cases may lie in the function's cold part. Where no bound is known, a place in another function counts only if the
 * table goes on after it, or if that function starts there. */
static bool read_table(const struct body *body, const struct table *table, addresses *targets)
{
	size_t first = targets->count, sure = first, inside = 0;
	struct elf_function other;
	uint64_t target;

	for (size_t i = 0; i < (table->bound ? table->bound : TABLE_MAX_ENTRIES) && read_entry(body, table, i, &target);
	     i++) {
		bool is_inside = body_insn_at(body, target) || target == body->extent.end;

		if (!is_inside &&
		    (extent_holds(body->extent, target) || !elf_file_function_at(body->file, target, &other) ||
		     (!table->bound && targets->count - sure >= PATTERN_INSNS)))
			break;
		vec_push(targets, target);
		inside += is_inside;
		if (is_inside || table->bound ||
		    (other.start == target && table->entry_bytes == 4 && sure == targets->count - 1))
			sure = targets->count;
	}
	targets->count = inside && sure - first >= table->bound ? sure : first;
	return targets->count > first;
}

static bool is_lea_of_table(const struct insn_detail *detail, ZydisRegister base, uint64_t *address)
{
	return detail->decoded.mnemonic == ZYDIS_MNEMONIC_LEA && operand_register(&detail->operands[0]) == base &&
	       insn_fixed_address(detail, 1, address);
}

/* Tries each lea into the base register, the nearest before the load first. */
static bool read_offset_table(const struct body *body, const struct insn *load, ZydisRegister base, struct table *table,
			      addresses *targets)
{
	const size_t lea_bytes = 7;
	size_t count = body->insns.count, at = load - body->insns.items;
	struct insn_detail detail;

	table->entry_bytes = 4;
	for (size_t back = 1; back < MIN(count, TABLE_SEARCH_INSNS); back++) {
		const struct insn *insn = &body->insns.items[(at + count - back) % count];

		if (insn->length != lea_bytes)
			continue;
		body_detail(body, insn, &detail);
		if (is_lea_of_table(&detail, base, &table->address) && read_table(body, table, targets))
			return true;
	}
	return false;
}

/* `sum` adds two registers: one holds the table's address, and the other an entry. */
static bool follow_sum(const struct body *body, const struct insn *sum, const ZydisRegister terms[2],
		       struct table *table, addresses *targets)
{
	struct insn_detail detail;

	for (int i = 0; i < 2; i++) {
		const struct insn *load = terms[i] ? find_writer(body, sum, terms[i], &detail) : NULL;

		/* Unoptimised gcc loads and extends in two steps. */
		if (load && detail.decoded.mnemonic == ZYDIS_MNEMONIC_CDQE)
			load = find_writer(body, load, terms[i], &detail);
		if (load && detail.operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY && detail.operands[1].size == 32 &&
		    detail.operands[1].mem.index != ZYDIS_REGISTER_NONE &&
		    read_offset_table(body, sum, terms[!i], table, targets))
			return true;
	}
	return false;
}

static enum indirect_jump follow_load(const struct body *body, const ZydisDecodedOperand *source, struct table *table,
				      addresses *targets)
{
	if (source->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return JUMP_UNKNOWN;
	if (source->mem.index == ZYDIS_REGISTER_NONE)
		return source->mem.base == ZYDIS_REGISTER_RSP || source->mem.base == ZYDIS_REGISTER_RBP
			       ? JUMP_UNKNOWN
			       : JUMP_BY_POINTER;
	table->address = source->mem.disp.value;
	table->entry_bytes = 8;
	if (source->mem.base == ZYDIS_REGISTER_NONE && source->mem.scale == 8 && read_table(body, table, targets))
		return JUMP_BY_TABLE;
	return JUMP_UNKNOWN;
}

static enum indirect_jump follow_jump(const struct body *body, const struct insn *jump, addresses *targets)
{
	struct table table = {.bound = find_bound(body, jump)};
	struct insn_detail detail;
	const ZydisDecodedOperand *source = &detail.operands[1];
	const struct insn *writer;
	ZydisRegister terms[2];

	body_detail(body, jump, &detail);
	terms[0] = operand_register(&detail.operands[0]);
	if (!terms[0])
		return follow_load(body, &detail.operands[0], &table, targets);
	writer = find_writer(body, jump, terms[0], &detail);
	if (!writer)
		return JUMP_UNKNOWN;
	if (detail.decoded.mnemonic == ZYDIS_MNEMONIC_MOV)
		return follow_load(body, source, &table, targets);
	if (detail.decoded.mnemonic == ZYDIS_MNEMONIC_ADD) {
		terms[1] = operand_register(source);
	} else if (detail.decoded.mnemonic == ZYDIS_MNEMONIC_LEA) {
		terms[0] = source->mem.base;
		terms[1] = source->mem.index;
	} else {
		return JUMP_UNKNOWN;
	}
	return follow_sum(body, writer, terms, &table, targets) ? JUMP_BY_TABLE : JUMP_UNKNOWN;
}

/* The instruction before it has taken down the last of the frame. */
static bool ends_epilogue(const struct body *body, const struct insn *jump)
{
	struct insn_detail detail;

	if (jump == body->insns.items)
		return false;
	body_detail(body, jump - 1, &detail);
	if (detail.decoded.mnemonic != ZYDIS_MNEMONIC_POP && detail.decoded.mnemonic != ZYDIS_MNEMONIC_LEAVE)
		return false;
	unsigned rule = unwind_table_find(elf_file_unwind_table(body->file), jump->address);

	return UNWIND_KIND(rule) == UNWIND_SP && UNWIND_OFFSET(rule) == 8;
}

enum indirect_jump body_jump_targets(const struct body *body, const struct insn *jump, addresses *targets)
{
	enum indirect_jump kind = follow_jump(body, jump, targets);

	return kind == JUMP_UNKNOWN && ends_epilogue(body, jump) ? JUMP_BY_POINTER : kind;
}
