/* Where a file's functions lie. */
#include "daemon/worker/elf/code.h"
#include "daemon/worker/elf/unwind.h"

bool elf_file_function_at(struct elf_file *file, uint64_t address, struct elf_function *function)
{
	struct elf_function described;
	struct elf_symbol symbol;

	if (unwind_function_after(file, address, &described) && described.start <= address) {
		*function = described;
		return true;
	}
	if (!elf_file_symbol_at(file, address, &symbol) || !symbol.is_function)
		return false;
	*function = (struct elf_function){.start = symbol.address, .end = symbol.address + symbol.size};
	return true;
}

bool elf_file_function_from(struct elf_file *file, uint64_t address, struct elf_function *function)
{
	struct elf_function described;
	struct elf_symbol symbol;
	bool is_described = unwind_function_after(file, address, &described);

	if (is_described && described.start < address)
		is_described = unwind_function_after(file, described.end, &described);
	for (size_t i = elf_file_symbol_index(file, address); elf_file_symbol(file, i, &symbol); i++) {
		if (is_described && symbol.address >= described.start)
			break;
		if (symbol.is_function && symbol.size) {
			*function = (struct elf_function){.start = symbol.address, .end = symbol.address + symbol.size};
			return true;
		}
	}
	if (is_described)
		*function = described;
	return is_described;
}
