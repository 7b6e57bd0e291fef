/* A file's call frame information, boiled down to rows that a BPF program can search. */
#pragma once

#include "bpf/abi/unwind_rule.h"
#include "daemon/worker/elf/code.h"

struct unwind_table {
	const struct unwind_row *rows; /* by address; neighbours differ; holes and the end are UNWIND_NONE rows */
	size_t count;
};

/* From .eh_frame, else .debug_frame. Go code gets its rules from the table that the Go runtime unwinds with, or
 * frame-pointer rules if that is in an unknown format. Empty if there is nothing.
 * Built once, and owned by the file. */
struct unwind_table elf_file_unwind_table(struct elf_file *file);
/* The rule at an address. For a return address, pass one less. */
unsigned unwind_table_find(struct unwind_table table, uint64_t address);
/* The first function with unwind information that ends after the address. */
bool unwind_function_after(struct elf_file *file, uint64_t address, struct elf_function *function);
