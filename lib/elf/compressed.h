/* The compressed parts of an ELF file. Each result is empty if the input is damaged or would pass `limit`. */
#pragma once

#include "lib/elf/file.h"

/* A section with SHF_COMPRESSED: a header, and then zlib or zstd data. */
struct blob section_expand(struct bytes section, bool is_class64, uint64_t limit);
/* MiniDebugInfo: the ELF file of symbols that .gnu_debugdata holds, compressed with xz. NULL if there is none. */
struct elf_file *file_open_mini_debug(const struct elf_file *file);
