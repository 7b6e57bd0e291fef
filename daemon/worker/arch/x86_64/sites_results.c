/* Follows a call's result from rax through the copies that the caller makes of it. */
#include "daemon/worker/arch/sites_results.h"

#include "daemon/worker/arch/x86_64/body.h"
#include "daemon/worker/elf/code.h"

#define MOST_STEPS_TO_SITE 16
#define MOST_STEPS_TO_RETURN 400
#define MOST_BRANCHES 8
#define BIT_OF(reg) (1U << (reg))
#define CALLEE_SAVED \
	(BIT_OF(CPU_RBX) | BIT_OF(CPU_RBP) | BIT_OF(CPU_R12) | BIT_OF(CPU_R13) | BIT_OF(CPU_R14) | BIT_OF(CPU_R15))

/* What holds the result: some registers, and the slot of the stack that it was last stored in. */
struct copies {
	unsigned registers;
	ZydisRegister slot_base;
	int64_t slot_offset;
};

/* 0 unless it is a whole general register. */
static unsigned bit_of(ZydisRegister reg)
{
	return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15 ? BIT_OF(reg - ZYDIS_REGISTER_RAX) : 0;
}

static bool is_in_frame(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE &&
	       (operand->mem.base == ZYDIS_REGISTER_RSP || operand->mem.base == ZYDIS_REGISTER_RBP);
}

static bool holds(const struct copies *copies, const ZydisDecodedOperand *operand)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return copies->registers & bit_of(operand->reg.value);
	return is_in_frame(operand) && operand->mem.base == copies->slot_base &&
	       operand->mem.disp.value == copies->slot_offset;
}

static void step(const struct body *body, const struct insn *insn, struct copies *copies)
{
	struct insn_detail detail;

	if (insn->flow == FLOW_CALL) {
		copies->registers &= CALLEE_SAVED;
		return;
	}
	body_detail(body, insn, &detail);
	const ZydisDecodedOperand *to = &detail.operands[0], *from = &detail.operands[1];
	bool is_copy = detail.decoded.mnemonic == ZYDIS_MNEMONIC_MOV && to->size == 64 && holds(copies, from);

	for (unsigned i = 0; i < detail.decoded.operand_count; i++) {
		const ZydisDecodedOperand *operand = &detail.operands[i];
		ZydisRegister whole = operand_register(operand);

		if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		if (whole != ZYDIS_REGISTER_NONE ? whole == copies->slot_base : holds(copies, operand))
			copies->slot_base = ZYDIS_REGISTER_NONE;
		copies->registers &= ~bit_of(whole);
	}
	if (is_copy && to->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		copies->registers |= bit_of(to->reg.value);
	} else if (is_copy && is_in_frame(to)) {
		copies->slot_base = to->mem.base;
		copies->slot_offset = to->mem.disp.value;
	}
}

static bool reaches_return(const struct body *body, uint64_t address, struct copies copies, unsigned branches,
			   int *steps)
{
	for (const struct insn *insn; --*steps > 0 && (insn = body_insn_at(body, address));) {
		if (insn->flow == FLOW_RETURN)
			return copies.registers & BIT_OF(CPU_RAX);
		if (insn->flow == FLOW_TRAP || insn->flow == FLOW_JUMP_INDIRECT ||
		    (!copies.registers && copies.slot_base == ZYDIS_REGISTER_NONE))
			return false;
		if (insn->flow == FLOW_BRANCH) {
			if (branches < MOST_BRANCHES &&
			    reaches_return(body, insn_end(insn), copies, branches + 1, steps))
				return true;
		} else {
			step(body, insn, &copies);
		}
		address = insn->flow == FLOW_BRANCH || insn->flow == FLOW_JUMP ? insn->target : insn_end(insn);
	}
	return false;
}

static bool is_branch_target(const struct body *body, uint64_t address)
{
	VEC_FOREACH(insn, &body->insns)
		if (insn->target == address)
			return true;
	return false;
}

static bool find_site(const struct body *body, const struct insn *first, struct result_site *result)
{
	const struct insn *end = MIN(first + MOST_STEPS_TO_SITE, body->insns.items + body->insns.count);
	struct copies copies = {.registers = BIT_OF(CPU_RAX)};

	for (const struct insn *insn = first; insn < end && copies.registers; insn++) {
		if (is_branch_target(body, insn->address))
			break;
		if (insn->probing == PROBING_EMULATED) {
			result->site = (struct site){.address = insn->address, .emulated = true};
			result->holder = __builtin_ctz(copies.registers);
			return true;
		}
		if (insn->flow != FLOW_NEXT)
			break;
		step(body, insn, &copies);
	}
	result->site = (struct site){.address = first->address};
	result->holder = CPU_RAX;
	return first->probing == PROBING_STEPPED && !is_branch_target(body, first->address);
}

bool result_site_find(struct elf_file *file, uint64_t return_address, struct result_site *result)
{
	_cleanup_(body_free) struct body body = {};
	struct elf_function function;
	int steps = MOST_STEPS_TO_RETURN;

	*result = (struct result_site){};
	if (!elf_file_function_at(file, return_address - 1, &function) ||
	    body_load(file, (struct extent){.start = function.start, .end = function.end}, &body) < 0 || !body.is_whole)
		return false;
	body_refuse_restartable(&body);
	const struct insn *first = body_insn_at(&body, return_address);

	if (!first || first == body.insns.items || first[-1].flow != FLOW_CALL)
		return false;
	result->is_passed_on =
		reaches_return(&body, return_address, (struct copies){.registers = BIT_OF(CPU_RAX)}, 0, &steps);
	return find_site(&body, first, result);
}
