/* Where main is. The entry code of glibc and musl passes it to __libc_start_main as the first argument. */
#include "daemon/worker/arch/x86_64/body.h"
#include "daemon/worker/elf/code.h"

#define ENTRY_MAX_INSNS 48

/* What the instruction puts in rdi, or 0 if that is no constant. */
static uint64_t value_of_rdi(struct elf_file *file, const struct insn_detail *detail)
{
	ZydisMnemonic mnemonic = detail->decoded.mnemonic;
	uint64_t address, value;

	if (mnemonic == ZYDIS_MNEMONIC_MOV && detail->operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return detail->operands[1].imm.value.u;
	if (!insn_fixed_address(detail, 1, &address))
		return 0;
	if (mnemonic == ZYDIS_MNEMONIC_LEA)
		return address;
	return mnemonic == ZYDIS_MNEMONIC_MOV && elf_file_pointer(file, address, &value) ? value : 0;
}

static uint64_t first_argument_of_libc(struct elf_file *file)
{
	uint64_t at = elf_file_layout(file)->entry, rdi = 0;
	struct insn_detail detail;

	for (int i = 0; i < ENTRY_MAX_INSNS && insn_read(file, at, &detail); i++) {
		if (detail.insn.flow == FLOW_NEXT) {
			if (insn_writes_register(&detail, ZYDIS_REGISTER_RDI))
				rdi = value_of_rdi(file, &detail);
			at = insn_end(&detail.insn);
		} else if (detail.insn.flow != FLOW_CALL && detail.insn.flow != FLOW_JUMP &&
			   detail.insn.flow != FLOW_JUMP_INDIRECT) {
			break;
		} else if (rdi) {
			return rdi;
		} else {
			at = detail.insn.target; /* musl's _start leaves the work to a C function */
		}
	}
	return 0;
}

bool main_find(struct elf_file *file, struct extent *function)
{
	const struct elf_layout *layout = elf_file_layout(file);
	struct elf_function found;
	struct elf_symbol symbol;
	uint64_t address, offset;

	/* With cgo, Go has a `main` that only starts its runtime, on a stack that it then takes over. */
	if (!layout->is_program || !layout->is_64bit || layout->is_go)
		return false;
	if (elf_file_lookup(file, "main", &symbol) && symbol.is_function && symbol.size) {
		found = (struct elf_function){symbol.address, symbol.address + symbol.size};
	} else {
		address = first_argument_of_libc(file);
		if (!address || !elf_file_function_at(file, address, &found) || found.start != address)
			return false;
	}
	if (!elf_file_code_offset(file, found.start, &offset))
		return false;
	*function = (struct extent){found.start, found.end};
	return true;
}

static bool calls(struct elf_file *file, struct extent function, uint64_t callee)
{
	struct insn_detail detail;

	for (uint64_t at = function.start; at < function.end && insn_read(file, at, &detail);
	     at = insn_end(&detail.insn))
		if (detail.insn.flow == FLOW_CALL && detail.insn.target == callee)
			return true;
	return false;
}

/* From glibc 2.34, __libc_start_main runs the constructors and then calls a function without a symbol, which calls
 * _setjmp and main. */
bool main_caller_find(struct elf_file *file, struct extent *function)
{
	struct elf_symbol start, set_jump;
	struct insn_detail detail;
	struct elf_function callee;

	if (!elf_file_lookup(file, "__libc_start_main", &start) || !start.is_function || !start.size)
		return false;
	*function = (struct extent){.start = start.address, .end = start.address + start.size};
	if (!elf_file_lookup(file, "_setjmp", &set_jump))
		return true;
	for (uint64_t at = function->start; at < function->end && insn_read(file, at, &detail);
	     at = insn_end(&detail.insn)) {
		if (detail.insn.flow != FLOW_CALL || !elf_file_function_at(file, detail.insn.target, &callee))
			continue;
		struct extent extent = {.start = callee.start, .end = callee.end};

		if (callee.start == detail.insn.target && calls(file, extent, set_jump.address)) {
			*function = extent;
			break;
		}
	}
	return true;
}
