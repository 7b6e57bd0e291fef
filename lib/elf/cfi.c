/* Runs DWARF call frame programs, keeping only what an unwind rule holds: the CFA, rbp and the return address.
 * libdw answers for one address at a time and runs the program again for each, which is too slow for a whole table. */
#include "lib/elf/cursor.h"
#include "lib/elf/file.h"

#include <dwarf.h>

enum {
	REG_RDI = 5,
	REG_RBP = 6,
	REG_RSP = 7,
	REG_RIP = 16
};

#define REMEMBERED_STATES 16
#define CIE_MAX_BYTES 256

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

struct cie {
	uint64_t offset;
	bool is_valid, has_augmentation, is_signal;
	uint8_t pointer_encoding, handler_encoding;
	uint64_t code_scale, data_scale;
	struct state initial;
};

struct machine {
	const struct cie *cie;
	struct state state, remembered[REMEMBERED_STATES];
	unsigned depth;
};

struct reader {
	const struct blob *section;
	bool is_eh_frame;
	struct cie cie; /* the last one used */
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
		state->rbp = (struct saved){place, offset};
	else if (reg == REG_RIP)
		state->rip = (struct saved){place, offset};
}

static void restore(struct machine *machine, uint64_t reg)
{
	struct saved initial = reg == REG_RBP ? machine->cie->initial.rbp : machine->cie->initial.rip;

	save(&machine->state, reg, initial.place, initial.offset);
}

static struct cursor take_block(struct cursor *program)
{
	return cursor_take(program, cursor_uleb(program));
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
		block = take_block(program);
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
		state->expression_rule = expression_rule(take_block(program));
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

static uint64_t read_encoded(struct cursor *cursor, unsigned encoding)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_uint(cursor, 8);
	case DW_EH_PE_udata4:
		return cursor_uint(cursor, 4);
	case DW_EH_PE_sdata4:
		return (int32_t)cursor_uint(cursor, 4);
	case DW_EH_PE_udata2:
		return cursor_uint(cursor, 2);
	case DW_EH_PE_sdata2:
		return (int16_t)cursor_uint(cursor, 2);
	case DW_EH_PE_uleb128:
		return cursor_uleb(cursor);
	case DW_EH_PE_sleb128:
		return cursor_sleb(cursor);
	default:
		cursor->failed = true;
		return 0;
	}
}

static uint64_t read_address(const struct blob *section, struct cursor *cursor, unsigned encoding)
{
	uint64_t here = cursor->failed ? 0 : section->address + (cursor->at - section->data);
	uint64_t value = read_encoded(cursor, encoding);

	if ((encoding & 0xf0) == DW_EH_PE_pcrel)
		return here + value;
	if (encoding & 0xf0)
		cursor->failed = true;
	return value;
}

/* Splits off the next entry. For an FDE, it gives the offset of the CIE. */
static struct cursor take_entry(const struct reader *reader, struct cursor *entries, bool *is_cie, uint64_t *cie_offset)
{
	uint64_t length = cursor_uint(entries, 4), here, id;
	bool is_wide = length == UINT32_MAX;
	struct cursor entry = cursor_take(entries, is_wide ? cursor_uint(entries, 8) : length);

	here = entry.failed ? 0 : entry.at - reader->section->data;
	id = cursor_uint(&entry, is_wide && !reader->is_eh_frame ? 8 : 4);
	*is_cie = id == (reader->is_eh_frame ? 0 : is_wide ? UINT64_MAX : UINT32_MAX);
	*cie_offset = reader->is_eh_frame ? here - id : id;
	return entry;
}

static bool read_augmentation(struct cie *cie, const char *letters, struct cursor *entry)
{
	if (*letters != 'z')
		return !*letters;
	struct cursor data = take_block(entry);

	cie->has_augmentation = true;
	while (*++letters) {
		if (*letters == 'R')
			cie->pointer_encoding = cursor_uint(&data, 1);
		else if (*letters == 'L')
			cie->handler_encoding = cursor_uint(&data, 1);
		else if (*letters == 'P')
			read_encoded(&data, cursor_uint(&data, 1));
		else if (*letters == 'S')
			cie->is_signal = true;
		else
			return false;
	}
	return !data.failed;
}

static void read_cie(struct reader *reader, uint64_t offset)
{
	struct cursor entries = cursor_at(reader->section->data, reader->section->size, offset), entry;
	struct cie *cie = &reader->cie;
	struct machine machine = {.cie = cie};
	uint64_t version, unused;
	const char *letters;
	bool is_cie;

	*cie = (struct cie){.offset = offset, .handler_encoding = DW_EH_PE_omit};
	entry = take_entry(reader, &entries, &is_cie, &unused);
	if (!is_cie || entry.left > CIE_MAX_BYTES)
		return;
	version = cursor_uint(&entry, 1);
	letters = cursor_string(&entry);
	if (version >= 4 && cursor_uint(&entry, 2) != 8) /* 8-byte addresses, no segments */
		return;
	cie->code_scale = cursor_uleb(&entry);
	cie->data_scale = cursor_sleb(&entry);
	if (cursor_uleb(&entry) != REG_RIP || !read_augmentation(cie, letters, &entry))
		return;
	while (entry.left)
		if (!run_instruction(&machine, cursor_uint(&entry, 1), &entry))
			return;
	cie->initial = machine.state;
	cie->is_valid = !entry.failed;
}

static void run_fde(const struct reader *reader, struct cursor program, uint64_t address, struct frames *frames)
{
	const struct cie *cie = &reader->cie;
	struct machine machine;

	machine.cie = cie;
	machine.state = cie->initial;
	machine.depth = 0;
	while (program.left && !program.failed) {
		unsigned opcode = cursor_uint(&program, 1);
		uint64_t next;

		if ((opcode & 0xc0) == DW_CFA_advance_loc)
			next = address + (opcode & 0x3f) * cie->code_scale;
		else if (opcode >= DW_CFA_advance_loc1 && opcode <= DW_CFA_advance_loc4)
			next = address + cursor_uint(&program, 1U << (opcode - DW_CFA_advance_loc1)) * cie->code_scale;
		else if (opcode == DW_CFA_set_loc)
			next = read_address(reader->section, &program, cie->pointer_encoding);
		else {
			if (!run_instruction(&machine, opcode, &program))
				program.failed = true;
			continue;
		}
		if (next < address) {
			program.failed = true;
		} else if (next > address) {
			frames_add_row(frames, address, state_rule(&machine.state, cie->is_signal));
			address = next;
		}
	}
	frames_add_row(frames, address, program.failed ? UNWIND_NONE : state_rule(&machine.state, cie->is_signal));
}

static void read_fde(const struct reader *reader, struct cursor entry, struct frames *frames)
{
	const struct cie *cie = &reader->cie;
	uint64_t start = read_address(reader->section, &entry, cie->pointer_encoding);
	uint64_t size = read_encoded(&entry, cie->pointer_encoding);
	bool has_handlers = false;

	if (cie->has_augmentation) {
		struct cursor data = take_block(&entry);

		has_handlers = cie->handler_encoding != DW_EH_PE_omit && read_encoded(&data, cie->handler_encoding);
	}
	if (!entry.failed && frames_begin(frames, start, size, has_handlers))
		run_fde(reader, entry, start, frames);
}

void cfi_read(const struct blob *section, bool is_eh_frame, struct frames *frames)
{
	struct reader reader = {.section = section, .is_eh_frame = is_eh_frame, .cie.offset = UINT64_MAX};

	for (struct cursor entries = cursor_at(section->data, section->size, 0); entries.left;) {
		uint64_t cie_offset;
		bool is_cie;
		struct cursor entry = take_entry(&reader, &entries, &is_cie, &cie_offset);

		if (entry.failed || is_cie)
			continue;
		if (cie_offset != reader.cie.offset)
			read_cie(&reader, cie_offset);
		if (reader.cie.is_valid)
			read_fde(&reader, entry, frames);
	}
}

uint64_t cfi_find_eh_frame(const struct blob *header)
{
	struct cursor cursor = cursor_at(header->data, header->size, 0);
	uint64_t version = cursor_uint(&cursor, 1), encoding = cursor_uint(&cursor, 3) & 0xff;
	uint64_t address = read_address(header, &cursor, encoding);

	return version == 1 && !cursor.failed ? address : 0;
}
