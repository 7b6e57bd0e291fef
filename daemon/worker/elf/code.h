/* What those who decode a file's machine code need from it. Addresses are the file's own. */
#pragma once

#include "lib/elf/elf.h"

struct elf_function {
	uint64_t start, end;
	bool has_handlers; /* the unwinder may enter it at places that no branch names */
};

/* The function, or cold part of one, that holds the address: from the unwind information, else from a symbol. */
bool elf_file_function_at(struct elf_file *file, uint64_t address, struct elf_function *function);
/* The first such function that starts at or after the address. */
bool elf_file_function_from(struct elf_file *file, uint64_t address, struct elf_function *function);

/* The address in this file that the loader puts in a pointer. False if it points elsewhere. */
bool elf_file_pointer(const struct elf_file *file, uint64_t slot, uint64_t *address);
/* The file's own function that a PLT slot is bound to, unless another file interposes on it. */
bool elf_file_slot_function(const struct elf_file *file, uint64_t slot, struct elf_function *function);
/* Finds the GOT slots that the loader binds to a symbol. Returns how many were stored. */
size_t elf_file_import_slots(const struct elf_file *file, const char *name, uint64_t *slots, size_t room);
/* The name of the symbol that the loader binds a GOT slot to, or NULL. The caller frees it. */
char *elf_file_import_name(const struct elf_file *file, uint64_t slot);
