/* What those who decode a file's machine code need from it. Addresses are the file's own. */
#pragma once

#include "lib/elf/elf.h"

/* How far into a function elf_file_far_jumps knows of jumps. */
#define ELF_ENTRY_BLOCK_BYTES 128

struct elf_function {
	uint64_t start, end;
	bool has_handlers; /* the unwinder may enter it at places that no branch names */
};

/* Bytes as they are loaded, before relocation. False unless one segment holds them all. */
bool elf_file_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size);

/* The function, or cold part of one, that holds the address: from the unwind information, else from a symbol. */
bool elf_file_function_at(struct elf_file *file, uint64_t address, struct elf_function *function);
/* The first such function that starts at or after the address. */
bool elf_file_function_from(struct elf_file *file, uint64_t address, struct elf_function *function);

/* Finds the 32-bit relative jumps that other functions make to (entry, last], where `last` is in the entry block.
 * They are found by their bytes, so some may not be instructions. Returns how many there are, of which `room` are
 * stored, or SIZE_MAX if the code could not be searched. */
size_t elf_file_far_jumps(struct elf_file *file, uint64_t entry, uint64_t last, uint64_t *sources, size_t room);

/* The address in this file that the loader puts in a pointer. False if it points elsewhere. */
bool elf_file_pointer(const struct elf_file *file, uint64_t slot, uint64_t *address);
/* The file's own function that a PLT slot is bound to, unless another file interposes on it. */
bool elf_file_slot_function(const struct elf_file *file, uint64_t slot, struct elf_function *function);
/* Finds the GOT slots that the loader binds to a symbol. Returns how many were stored. */
size_t elf_file_import_slots(const struct elf_file *file, const char *name, uint64_t *slots, size_t room);
