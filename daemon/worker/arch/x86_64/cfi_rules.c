/* Runs DWARF call frame programs, keeping only what an unwind rule holds: the CFA, rbp and the return address.
 * libdw answers for one address at a time and runs the program again for each, which is too slow for a whole table. */
#include <dwarf.h>

#include "daemon/worker/arch/unwind_sources.h"

enum {
	REG_RDI = 5,
	REG_RBP = 6,
	REG_RSP = 7,
	REG_RIP = 16
};

#define REMEMBERED_STATES 16

enum place {
	PLACE_SAME,
	PLACE_UNDEFINED,
	PLACE_STACK,
	PLACE_AT_RBP,
	PLACE_RDI,
	PLACE_OTHER
};

struct saved {
	enum place place;
	uint64_t offset; /* from the CFA */
};

struct state {
	bool cfa_is_expression;
	unsigned expression_rule;
	uint64_t cfa_register, cfa_offset;
	struct saved rbp, rip;
};

struct machine {
	const struct cfi_cie *cie;
	struct state initial, state, remembered[REMEMBERED_STATES];
	unsigned depth;
};

static bool offset_fits(uint64_t offset)
{
	return offset % 8 == 0 && offset <= UNWIND_MAX_OFFSET;
}

static unsigned rbp_slot(struct saved rbp)
{
	uint64_t below = -rbp.offset;

	if (rbp.place == PLACE_SAME)
		return 0;
	if (rbp.place == PLACE_STACK && below && below % 8 == 0 && below / 8 < UNWIND_FP_LOST)
		return below / 8;
	return UNWIND_FP_LOST;
}

static unsigned state_rule(const struct state *state, bool is_signal)
{
	unsigned slot = rbp_slot(state->rbp);

	if (state->rip.place == PLACE_UNDEFINED)
		return UNWIND_OUTERMOST;
	if (state->cfa_is_expression && state->expression_rule == UNWIND_SIGNAL)
		return is_signal ? UNWIND_SIGNAL : UNWIND_NONE;
	if (state->rip.place == PLACE_RDI && !state->cfa_is_expression && state->cfa_register == REG_RSP &&
	    state->cfa_offset == 0 && slot == 0)
		return UNWIND_VFORK;
	if (state->rip.place != PLACE_STACK || state->rip.offset != (uint64_t)-8)
		return UNWIND_NONE;
	if (state->cfa_is_expression && UNWIND_KIND(state->expression_rule) == UNWIND_REALIGNED)
		return state->rbp.place == PLACE_AT_RBP ? state->expression_rule : UNWIND_NONE;
	if (state->cfa_is_expression)
		return slot == 0 ? state->expression_rule : UNWIND_NONE;
	if (!offset_fits(state->cfa_offset) || !state->cfa_offset)
		return UNWIND_NONE;
	if (state->cfa_register == REG_RSP)
		return UNWIND_RULE(UNWIND_SP, state->cfa_offset, slot);
	return state->cfa_register == REG_RBP ? UNWIND_RULE(UNWIND_FP, state->cfa_offset, slot) : UNWIND_NONE;
}

/* The three expressions that toolchains write for a CFA. */
static unsigned expression_rule(struct cursor expression)
{
	static const uint8_t plt_head[] = {DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and};
	static const uint8_t plt_tail[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};
	const uint64_t rsp_in_ucontext = 160;
	uint64_t base, offset;

	if (expression.left == sizeof(plt_head) + 1 + sizeof(plt_tail) &&
	    memcmp(expression.at, plt_head, sizeof(plt_head)) == 0 &&
	    memcmp(expression.at + sizeof(plt_head) + 1, plt_tail, sizeof(plt_tail)) == 0) {
		unsigned pushed_at = expression.at[sizeof(plt_head)] - DW_OP_lit0;

		return pushed_at < 16 ? UNWIND_RULE(UNWIND_PLT, pushed_at * 8, 0) : UNWIND_NONE;
	}
	base = cursor_uint(&expression, 1);
	offset = cursor_sleb(&expression);
	if (cursor_uint(&expression, 1) != DW_OP_deref || expression.left)
		return UNWIND_NONE;
	if (base == DW_OP_breg7 && offset == rsp_in_ucontext)
		return UNWIND_SIGNAL;
	return base == DW_OP_breg6 && offset_fits(-offset) ? UNWIND_RULE(UNWIND_REALIGNED, -offset, 0) : UNWIND_NONE;
}

static void save(struct state *state, uint64_t reg, enum place place, uint64_t offset)
{
	if (reg == REG_RBP)
		state->rbp = (struct saved){.place = place, .offset = offset};
	else if (reg == REG_RIP)
		state->rip = (struct saved){.place = place, .offset = offset};
}

static void restore(struct machine *machine, uint64_t reg)
{
	struct saved initial = reg == REG_RBP ? machine->initial.rbp : machine->initial.rip;

	save(&machine->state, reg, initial.place, initial.offset);
}

/* The instructions whose first operand is the register that they describe. */
static bool run_register_instruction(struct machine *machine, unsigned opcode, struct cursor *program)
{
	struct state *state = &machine->state;
	uint64_t reg = cursor_uleb(program), scale = machine->cie->data_scale, other;
	struct cursor block;

	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		save(state, reg, PLACE_STACK, cursor_leb(program, opcode == DW_CFA_offset_extended_sf) * scale);
		return true;
	case DW_CFA_GNU_negative_offset_extended:
		save(state, reg, PLACE_STACK, -cursor_uleb(program) * scale);
		return true;
	case DW_CFA_restore_extended:
		restore(machine, reg);
		return true;
	case DW_CFA_undefined:
	case DW_CFA_same_value:
		save(state, reg, opcode == DW_CFA_undefined ? PLACE_UNDEFINED : PLACE_SAME, 0);
		return true;
	case DW_CFA_register:
		other = cursor_uleb(program);
		save(state, reg, other == reg ? PLACE_SAME : other == REG_RDI ? PLACE_RDI : PLACE_OTHER, 0);
		return true;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		save(state, reg, PLACE_OTHER, cursor_uleb(program));
		return true;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		block = cursor_take_block(program);
		if (opcode == DW_CFA_expression && block.left == 2 && block.at[0] == DW_OP_breg6 && block.at[1] == 0)
			save(state, reg, PLACE_AT_RBP, 0);
		else
			save(state, reg, PLACE_OTHER, 0);
		return true;
	default:
		return false;
	}
}

/* Any instruction but those that advance the address. */
static bool run_instruction(struct machine *machine, unsigned opcode, struct cursor *program)
{
	struct state *state = &machine->state;
	uint64_t scale = machine->cie->data_scale;

	switch (opcode & 0xc0 ? opcode & 0xc0 : opcode) {
	case DW_CFA_nop:
		return true;
	case DW_CFA_offset:
		save(state, opcode & 0x3f, PLACE_STACK, cursor_uleb(program) * scale);
		return true;
	case DW_CFA_restore:
		restore(machine, opcode & 0x3f);
		return true;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
		state->cfa_is_expression = false;
		state->cfa_register = cursor_uleb(program);
		if (opcode != DW_CFA_def_cfa_register)
			state->cfa_offset =
				opcode == DW_CFA_def_cfa ? cursor_uleb(program) : cursor_sleb(program) * scale;
		return true;
	case DW_CFA_def_cfa_offset:
	case DW_CFA_def_cfa_offset_sf:
		state->cfa_offset =
			opcode == DW_CFA_def_cfa_offset ? cursor_uleb(program) : cursor_sleb(program) * scale;
		return true;
	case DW_CFA_def_cfa_expression:
		state->cfa_is_expression = true;
		state->expression_rule = expression_rule(cursor_take_block(program));
		return true;
	case DW_CFA_remember_state:
		if (machine->depth == REMEMBERED_STATES)
			return false;
		machine->remembered[machine->depth++] = *state;
		return true;
	case DW_CFA_restore_state:
		if (!machine->depth)
			return false;
		*state = machine->remembered[--machine->depth];
		return true;
	case DW_CFA_GNU_args_size:
		cursor_uleb(program);
		return true;
	default:
		return run_register_instruction(machine, opcode, program);
	}
}

static void run_fde(const struct cfi_reader *reader, const struct state *initial, struct cursor program,
		    uint64_t address, struct unwind_ranges *ranges)
{
	const struct cfi_cie *cie = &reader->cie;
	struct machine machine;

	machine.cie = cie;
	machine.initial = machine.state = *initial;
	machine.depth = 0;
	while (program.left && !program.failed) {
		unsigned opcode = cursor_uint(&program, 1);
		uint64_t next;

		if ((opcode & 0xc0) == DW_CFA_advance_loc)
			next = address + (opcode & 0x3f) * cie->code_scale;
		else if (opcode >= DW_CFA_advance_loc1 && opcode <= DW_CFA_advance_loc4)
			next = address + cursor_uint(&program, 1U << (opcode - DW_CFA_advance_loc1)) * cie->code_scale;
		else if (opcode == DW_CFA_set_loc)
			next = cfi_take_address(reader, &program);
		else {
			if (!run_instruction(&machine, opcode, &program))
				program.failed = true;
			continue;
		}
		if (next < address) {
			program.failed = true;
		} else if (next > address) {
			unwind_ranges_add_row(ranges, address, state_rule(&machine.state, cie->is_signal));
			address = next;
		}
	}
	unwind_ranges_add_row(ranges, address,
			      program.failed ? UNWIND_NONE : state_rule(&machine.state, cie->is_signal));
}

/* Runs the instructions that all of a CIE's functions begin with. */
static bool find_initial_state(const struct cfi_cie *cie, struct state *initial)
{
	struct machine machine = {.cie = cie};
	struct cursor program = cie->instructions;

	if (cie->return_register != REG_RIP)
		return false;
	while (program.left)
		if (!run_instruction(&machine, cursor_uint(&program, 1), &program))
			return false;
	*initial = machine.state;
	return !program.failed;
}

void unwind_add_cfi(struct cfi_reader *reader, struct unwind_ranges *ranges)
{
	uint64_t cie_offset = UINT64_MAX;
	struct state initial = {0};
	bool is_usable = false;
	struct cfi_fde fde;

	while (cfi_next(reader, &fde)) {
		if (reader->cie.offset != cie_offset) {
			cie_offset = reader->cie.offset;
			is_usable = find_initial_state(&reader->cie, &initial);
		}
		if (is_usable && unwind_ranges_begin(ranges, fde.start, fde.size, fde.has_handlers))
			run_fde(reader, &initial, fde.instructions, fde.start, ranges);
	}
}
