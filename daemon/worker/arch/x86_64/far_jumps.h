/* Which functions of a file jump into the start of another. */
#pragma once

#include "lib/elf/elf.h"

/* How far into a function elf_file_far_jumps knows of jumps. */
#define ELF_ENTRY_BLOCK_BYTES 128

/* Finds the 32-bit relative jumps that other functions make to (entry, last], where `last` is in the entry block.
 * They are found by their bytes, so some may not be instructions. Returns how many there are, of which `room` are
 * stored, or SIZE_MAX if the code could not be searched. */
size_t elf_file_far_jumps(struct elf_file *file, uint64_t entry, uint64_t last, uint64_t *sources, size_t room);
