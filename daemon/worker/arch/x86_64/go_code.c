#include "daemon/worker/arch/go_code.h"

#include "daemon/worker/arch/x86_64/insn.h"

#define MAX_FUNCTION_BYTES (64 * KIB)
#define REGISTER_COUNT 16
#define FIRST_ARGUMENT ZYDIS_REGISTER_RAX

/* What each register holds, as far as the instructions since the last call or jump tell. */
struct registers {
	struct go_operand values[REGISTER_COUNT];
};

struct decoder {
	struct blob code;
	size_t at;
	struct insn_detail detail;
};

static struct decoder decoder_of(const struct go_table *table, const struct go_function *function)
{
	if (function->size > MAX_FUNCTION_BYTES || !table->file->layout.is_64bit)
		return (struct decoder){};
	return (struct decoder){.code = file_load_address(table->file, function->start, function->size)};
}

static void decoder_free(struct decoder *decoder)
{
	blob_free(&decoder->code);
}

static bool decoder_next(struct decoder *decoder)
{
	const struct blob *code = &decoder->code;

	if (decoder->at >= code->size)
		return false;
	struct bytes rest = {.data = code->data + decoder->at, .size = code->size - decoder->at};

	if (!insn_decode_detail(rest, code->address + decoder->at, &decoder->detail))
		return false;
	decoder->at += decoder->detail.insn.length;
	return true;
}

/* NULL unless it is a general register. */
static struct go_operand *value_in(struct registers *registers, ZydisRegister reg)
{
	unsigned index = register_whole(reg) - ZYDIS_REGISTER_RAX;

	return index < REGISTER_COUNT ? &registers->values[index] : NULL;
}

static struct go_operand plus(struct go_operand value, uint64_t distance)
{
	*(value.is_loaded ? &value.field : &value.offset) += distance;
	return value;
}

static struct go_operand address_of(struct registers *registers, const struct insn_detail *detail, unsigned index)
{
	const ZydisDecodedOperand *operand = &detail->operands[index];
	const struct go_operand *base = value_in(registers, operand->mem.base);
	uint64_t fixed;

	if (insn_fixed_address(detail, index, &fixed))
		return (struct go_operand){.is_fixed = true, .offset = fixed};
	if (!base || operand->mem.index != ZYDIS_REGISTER_NONE)
		return (struct go_operand){};
	return plus(*base, operand->mem.disp.value);
}

/* What the instruction leaves in its first operand. Of a chain of pointers, only the last is kept. */
static struct go_operand result_of(struct registers *registers, const struct insn_detail *detail)
{
	const ZydisDecodedOperand *source = &detail->operands[1];
	const struct go_operand *copied = value_in(registers, operand_register(source));
	ZydisMnemonic mnemonic = detail->decoded.mnemonic;

	if (mnemonic == ZYDIS_MNEMONIC_LEA)
		return address_of(registers, detail, 1);
	if (mnemonic == ZYDIS_MNEMONIC_ADD && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return plus(*value_in(registers, detail->operands[0].reg.value), source->imm.value.u);
	if (mnemonic == ZYDIS_MNEMONIC_MOV && copied)
		return *copied;
	if (mnemonic != ZYDIS_MNEMONIC_MOV || source->type != ZYDIS_OPERAND_TYPE_MEMORY ||
	    source->mem.base == ZYDIS_REGISTER_RSP)
		return (struct go_operand){};
	struct go_operand from = address_of(registers, detail, 1);

	if (from.is_loaded)
		return (struct go_operand){.is_loaded = true, .offset = from.field};
	from.is_loaded = true;
	return from;
}

static void follow(struct registers *registers, const struct insn_detail *detail)
{
	struct go_operand *first = value_in(registers, operand_register(&detail->operands[0]));
	struct go_operand result = first ? result_of(registers, detail) : (struct go_operand){};
	bool is_cut = detail->insn.flow != FLOW_NEXT && detail->insn.flow != FLOW_BRANCH;

	for (unsigned i = 0; i < REGISTER_COUNT; i++)
		if (is_cut || insn_writes_register(detail, ZYDIS_REGISTER_RAX + i))
			registers->values[i] =
				!is_cut && first == &registers->values[i] ? result : (struct go_operand){};
}

static enum go_stack_change stack_change_of(const struct insn_detail *detail)
{
	const ZydisDecodedOperand *first = &detail->operands[0];

	if (first->visibility != ZYDIS_OPERAND_VISIBILITY_EXPLICIT || operand_register(first) != ZYDIS_REGISTER_RSP ||
	    !(first->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
		return GO_STACK_STAYS;
	return detail->decoded.mnemonic == ZYDIS_MNEMONIC_MOV ? GO_STACK_SET : GO_STACK_SHIFTED;
}

static struct go_instruction describe(struct registers *registers, const struct insn_detail *detail)
{
	const struct insn *insn = &detail->insn;
	struct go_instruction instruction = {
		.address = insn->address,
		.end = insn_end(insn),
		.target = insn->target,
		.is_call = insn->flow == FLOW_CALL,
		.goes_on = insn->flow == FLOW_NEXT || insn->flow == FLOW_CALL || insn->flow == FLOW_BRANCH,
		.is_atomic = insn->has_lock,
		.writes_frame_pointer = insn_writes_register(detail, ZYDIS_REGISTER_RBP),
		.takes_address = detail->decoded.mnemonic == ZYDIS_MNEMONIC_LEA,
		.stack = stack_change_of(detail),
		.subject = *value_in(registers, FIRST_ARGUMENT),
	};

	for (unsigned i = 0; i < detail->decoded.operand_count_visible; i++) {
		if (detail->operands[i].type != ZYDIS_OPERAND_TYPE_MEMORY)
			continue;
		insn_fixed_address(detail, i, &instruction.variable);
		if (insn->has_lock)
			instruction.subject = address_of(registers, detail, i);
	}
	return instruction;
}

go_code go_code_of(const struct go_table *table, const struct go_function *function)
{
	_cleanup_(decoder_free) struct decoder decoder = decoder_of(table, function);
	struct registers registers = {};
	go_code code = {};

	while (decoder_next(&decoder)) {
		vec_push(&code, describe(&registers, &decoder.detail));
		follow(&registers, &decoder.detail);
	}
	return code;
}

void go_code_free(go_code *code)
{
	vec_free(code);
}

/* A program at a fixed address has the offset in the instruction. Other code first moves it into a register, and a
 * library takes it from the GOT. */
bool go_find_thread_slot(const struct go_table *table, const struct go_function *function, struct go_thread_slot *found)
{
	_cleanup_(decoder_free) struct decoder decoder = decoder_of(table, function);
	const ZydisDecodedOperand *source = &decoder.detail.operands[1];
	struct go_thread_slot moved = {};

	while (decoder_next(&decoder)) {
		if (decoder.detail.decoded.mnemonic != ZYDIS_MNEMONIC_MOV)
			continue;
		if (source->type == ZYDIS_OPERAND_TYPE_MEMORY && source->mem.segment == ZYDIS_REGISTER_FS) {
			*found = source->mem.base == ZYDIS_REGISTER_NONE ? (struct go_thread_slot){} : moved;
			found->offset += source->mem.disp.value;
			return found->offset || found->slot;
		}
		moved = (struct go_thread_slot){};
		if (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			moved.offset = source->imm.value.u;
		else
			insn_fixed_address(&decoder.detail, 1, &moved.slot);
	}
	return false;
}
