/* The unwind rules that take knowledge of the processor's registers or instructions. */
#pragma once

#include "daemon/worker/elf/unwind_ranges.h"
#include "lib/elf/cfi.h"

/* Appends a range for each entry, in the order of the section. */
void unwind_add_cfi(struct cfi_reader *reader, struct unwind_ranges *ranges);
/* Adds rules for code that is known to have none, such as PLT entries. The `known` ranges so far are sorted. */
void unwind_fill_holes(struct elf_file *file, struct unwind_ranges *ranges, size_t known);

/* The rule at a place where Go's table says that the function has grown the stack by that many bytes. */
unsigned unwind_rule_for_go(uint64_t frame_size, bool is_called_by_c);
/* The rule in the body of a function that keeps a frame pointer. */
unsigned unwind_rule_by_frame_pointer(void);
