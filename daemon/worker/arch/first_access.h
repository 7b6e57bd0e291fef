/* The one question about a C library that takes decoding its instructions. */
#pragma once

#include "lib/elf/elf.h"

/* The offset of the first memory access that the function makes through its first argument, if its first few
 * instructions have one. */
bool first_access_through_argument(struct elf_file *elf, uint64_t function, int64_t *offset);
