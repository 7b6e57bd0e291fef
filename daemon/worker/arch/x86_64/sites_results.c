/* Follows a call's result, or an argument, through the copies that a function makes of it. */
#include "daemon/worker/arch/sites_results.h"

#include "daemon/worker/arch/x86_64/jumps.h"
#include "daemon/worker/elf/code.h"
#include "lib/base/map.h"
#include "lib/elf/file.h"

#define MOST_STEPS_TO_SITE 16
#define MOST_STEPS_TO_GOAL 400
#define FOLLOWED_ARGUMENTS 3
#define CALL_RELATIVE 0xe8
#define CALL_BYTES 5
#define MOST_BRANCHES 8
#define BIT_OF(reg) (1U << (reg))
#define CALLEE_SAVED \
	(BIT_OF(CPU_RBX) | BIT_OF(CPU_RBP) | BIT_OF(CPU_R12) | BIT_OF(CPU_R13) | BIT_OF(CPU_R14) | BIT_OF(CPU_R15))

/* What holds the value: some registers, and the slot of the stack that it was last stored in. */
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
	/* Wrappers pass on a size unless it is 0, often by a conditional move. */
	bool is_copy = detail.decoded.meta.category == ZYDIS_CATEGORY_CMOV
			       ? holds(copies, from) || holds(copies, to)
			       : detail.decoded.mnemonic == ZYDIS_MNEMONIC_MOV && to->size == 64 && holds(copies, from);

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

struct goal {
	const struct insn *insn; /* NULL for any `ret` */
	enum cpu_register holder;
	int steps_left;
};

/* Whether the value is in the goal's register on some path to it. */
static bool reaches(const struct body *body, uint64_t address, struct copies copies, unsigned branches,
		    struct goal *goal)
{
	for (const struct insn *insn; --goal->steps_left > 0 && (insn = body_insn_at(body, address));) {
		if (goal->insn ? insn == goal->insn : insn->flow == FLOW_RETURN)
			return copies.registers & BIT_OF(goal->holder);
		if (insn->flow == FLOW_RETURN || insn->flow == FLOW_TRAP || insn->flow == FLOW_JUMP_INDIRECT ||
		    (!copies.registers && copies.slot_base == ZYDIS_REGISTER_NONE))
			return false;
		if (insn->flow != FLOW_BRANCH)
			step(body, insn, &copies);
		else if (branches < MOST_BRANCHES && reaches(body, insn_end(insn), copies, branches + 1, goal))
			return true;
		address = insn->flow == FLOW_BRANCH || insn->flow == FLOW_JUMP ? insn->target : insn_end(insn);
	}
	return false;
}

static void find_after(const struct body *body, const struct insn *first, struct call_place *place)
{
	size_t count = MIN(MOST_STEPS_TO_SITE, body->insns.items + body->insns.count - first);
	struct copies copies = {.registers = BIT_OF(CPU_RAX)};

	for (const struct insn *insn = first; insn < first + count && copies.registers; insn++) {
		if (insn->probing == PROBING_EMULATED || (insn == first && insn->probing == PROBING_STEPPED)) {
			if (jumps_may_land_in(body, (struct extent){first->address, insn->address + 1}))
				break;
			place->after =
				(struct site){.address = insn->address, .emulated = insn->probing == PROBING_EMULATED};
			place->holder = __builtin_ctz(copies.registers);
		}
		if (place->after.emulated || insn->flow != FLOW_NEXT)
			break;
		step(body, insn, &copies);
	}
}

/* Returns the call, which another instruction follows, or NULL. */
static const struct insn *load_caller(struct elf_file *file, uint64_t return_address, struct body *body)
{
	struct elf_function function;

	if (!elf_file_function_at(file, return_address - 1, &function) ||
	    body_load(file, (struct extent){.start = function.start, .end = function.end}, body) < 0 || !body->is_whole)
		return NULL;
	const struct insn *next = body_insn_at(body, return_address);

	return next && next != body->insns.items && next[-1].flow == FLOW_CALL ? next - 1 : NULL;
}

bool call_place_find(struct elf_file *file, uint64_t return_address, struct call_place *place)
{
	_cleanup_(body_free) struct body body = {};
	const struct insn *call = load_caller(file, return_address, &body);
	struct goal goal = {.holder = CPU_RAX, .steps_left = MOST_STEPS_TO_GOAL};
	struct insn_detail detail;

	if (!call)
		return false;
	body_refuse_restartable(&body);
	body_detail(&body, call, &detail);
	*place = (struct call_place){.call = {.return_address = return_address, .callee = call->target},
				     .caller = body.extent.start};
	place->call.is_import = call->target ? plt_entry_slot(file, call->target, &place->call.callee)
					     : insn_fixed_address(&detail, 0, &place->call.callee);
	if (call->probing != PROBING_REFUSED)
		place->before = (struct site){.address = call->address, .emulated = call->probing == PROBING_EMULATED};
	find_after(&body, call + 1, place);
	place->is_passed_on = reaches(&body, return_address, (struct copies){.registers = BIT_OF(CPU_RAX)}, 0, &goal);
	return true;
}

int call_argument_source(struct elf_file *file, uint64_t return_address, unsigned argument)
{
	static const enum cpu_register registers[FOLLOWED_ARGUMENTS] = {CPU_RDI, CPU_RSI, CPU_RDX};
	_cleanup_(body_free) struct body body = {};
	const struct insn *call = load_caller(file, return_address, &body);

	for (int own = 0; call && argument < FOLLOWED_ARGUMENTS && own < FOLLOWED_ARGUMENTS; own++) {
		struct goal goal = {.insn = call, .holder = registers[argument], .steps_left = MOST_STEPS_TO_GOAL};

		if (reaches(&body, body.extent.start, (struct copies){.registers = BIT_OF(registers[own])}, 0, &goal))
			return own;
	}
	return -1;
}

/* `slots` has the answer for each target so far, since most are called many times. */
static struct direct_call call_to(struct elf_file *file, uint64_t target, struct map *slots)
{
	bool is_new;
	uint64_t *slot = map_put(slots, target, &is_new);

	if (is_new && !plt_entry_slot(file, target, slot))
		*slot = 0;
	return (struct direct_call){.callee = *slot ?: target, .is_import = *slot != 0};
}

void direct_calls_scan(struct elf_file *file, struct extent range, direct_call_list *calls)
{
	const struct elf_layout *layout = elf_file_layout(file);
	struct map slots = MAP_OF(uint64_t);

	while (range.start < range.end && !file_is_code(file, range.start))
		range.start++;
	_blob_ struct blob blob = file_load_address(file, range.start, range.end - range.start);
	const uint8_t *code = blob.data;

	for (size_t at = 1; layout->is_64bit && code && at + CALL_BYTES <= blob.size; at++) {
		/* call *distance(%rip), as with -fno-plt */
		bool is_through_slot = code[at - 1] == 0xff && code[at] == 0x15;
		uint64_t end = range.start + at + CALL_BYTES;
		int32_t distance;

		if (code[at] != CALL_RELATIVE && !is_through_slot)
			continue;
		memcpy(&distance, code + at + 1, sizeof(distance));
		if (end + distance < layout->low || end + distance >= layout->high)
			continue;
		struct direct_call call = {.callee = end + distance, .is_import = true};

		if (!is_through_slot)
			call = call_to(file, call.callee, &slots);
		call.return_address = end;
		vec_push(calls, call);
	}
	map_free(&slots);
}
