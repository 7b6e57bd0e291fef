/* The function table of Go 1.18 and later (pclntab): names, extents and frame sizes, also in stripped programs. */
#pragma once

#include "lib/elf/file.h"

#define GO_FLAG_TOP_FRAME 1
#define GO_FLAG_WRITES_SP 2

struct go_header {
	uint32_t magic;
	uint8_t padding[2], instruction_size, pointer_size;
	uint64_t function_count, file_count, text_start;
	uint64_t names_at, units_at, files_at, steps_at, functions_at;
};

struct go_table {
	struct blob blob;
	struct go_header header;
};

struct go_function {
	uint64_t start, size;
	uint64_t name_at, steps_at;
	unsigned flags;
};

/* False if there is none in a format that we know. The caller frees the table's blob. */
bool go_table_load(const struct elf_file *file, struct go_table *table);
/* From index 0 until it returns false. */
bool go_function_at(const struct go_table *table, uint64_t index, struct go_function *function);
/* Calls `add` for each function. Returns the memory that holds the names. */
struct blob go_read_functions(const struct elf_file *file, void (*add)(void *context, const struct elf_symbol *symbol),
			      void *context);
