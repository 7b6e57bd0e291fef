/* The entries of a 64-bit file's call frame information. Each gives the extent of a function, which even a stripped
 * file keeps, and the instructions from which the worker makes its unwind rules. */
#pragma once

#include "lib/elf/cursor.h"
#include "lib/elf/file.h"

enum cfi_section {
	CFI_EH_FRAME,
	CFI_DEBUG_FRAME,
};

/* DWARF's common information entry: what several functions share. */
struct cfi_cie {
	uint64_t offset; /* in the section */
	bool is_valid, has_augmentation, is_signal;
	uint8_t pointer_encoding, handler_encoding;
	uint64_t code_scale, data_scale, return_register;
	struct cursor instructions;
};

/* DWARF's frame description entry: one function, or one part of a function. */
struct cfi_fde {
	uint64_t start, size;
	bool has_handlers;
	struct cursor instructions;
};

struct cfi_reader {
	struct blob section;
	bool is_eh_frame;
	struct cursor entries;
	struct cfi_cie cie; /* that of the entry that cfi_next gave last */
};

/* A section that is absent or cannot be read has no entries. */
struct cfi_reader cfi_open(const struct elf_file *file, enum cfi_section which);
void cfi_close(struct cfi_reader *reader);
/* The next entry in the order of the section, passing over damaged ones. It points into the reader. */
bool cfi_next(struct cfi_reader *reader, struct cfi_fde *fde);
/* Reads an address from among the instructions of the last entry. */
uint64_t cfi_take_address(const struct cfi_reader *reader, struct cursor *cursor);
