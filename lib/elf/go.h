/* The function table of Go 1.18 and later (pclntab): names, extents, frame sizes, lines and inlined calls, also in
 * stripped programs. Addresses are the file's own. */
#pragma once

#include "lib/elf/cursor.h"
#include "lib/elf/file.h"

/* The minor versions of Go 1 whose private structures are known. */
#define GO_OLDEST_VERSION 18
#define GO_NEWEST_VERSION 26

#define GO_MAGIC_1_18 0xfffffff0
#define GO_MAGIC_1_20 0xfffffff1

#define GO_FLAG_TOP_FRAME 1
#define GO_FLAG_WRITES_SP 2

struct go_header {
	uint32_t magic;
	uint8_t padding[2], instruction_size, pointer_size;
	uint64_t function_count, file_count, text_start;
	uint64_t names_at, units_at, files_at, steps_at, functions_at;
};

struct go_table {
	const struct elf_file *file;
	struct blob blob;
	struct go_header header;
	unsigned version;       /* 21 for Go 1.21, or 0 if the file does not say */
	uint64_t function_data; /* where the trees of inlined calls are, or 0 if that is not known */
};

struct go_function {
	uint64_t start, size; /* with the padding after it */
	const char *name;     /* it lives as long as the file */
	unsigned flags;
	uint32_t frame_sizes, files, lines, inline_indices; /* each is a list of steps, or 0 */
	uint32_t unit;
	uint32_t inline_tree; /* from function_data, or UINT32_MAX */
};

/* One value for each stretch of a function's code. */
struct go_steps {
	struct cursor cursor;
	uint64_t start, end; /* of the stretch in hand */
	int32_t value;
	uint64_t limit;
	uint8_t instruction_size;
};

/* Texts live as long as the file. */
struct go_place {
	const char *function;
	const char *file; /* NULL if unknown */
	uint32_t line;
};

/* go_module.c */

/* NULL if the file has none in a format that we know. The file owns it. */
const struct go_table *go_table_of(struct elf_file *file);
/* A section's bytes with the pointers in it filled in. The caller frees it. */
struct blob go_load_data(const struct elf_file *file, const char *section_name);

/* go.c */

/* From index 0 until it returns false. */
bool go_function_at(const struct go_table *table, uint64_t index, struct go_function *function);
bool go_function_holding(const struct go_table *table, uint64_t address, struct go_function *function);
/* It goes through the whole table. */
bool go_function_named(const struct go_table *table, const char *name, struct go_function *function);

/* Call go_steps_next for the first stretch too. */
struct go_steps go_steps_of(const struct go_table *table, const struct go_function *function, uint32_t list);
bool go_steps_next(struct go_steps *steps);
/* -1 if the list has none for the address. */
int32_t go_value_at(const struct go_table *table, const struct go_function *function, uint32_t list, uint64_t address);

/* The calls that are inlined at the address, innermost first, and then the function itself. Returns their number,
 * which is at least 1. If they cannot all be told, it gives only the function, without a line. */
size_t go_places_at(const struct go_table *table, const struct go_function *function, uint64_t address,
		    struct go_place *places, size_t room);
/* The name as Go prints it, with "[...]" for the types of a generic function. The caller frees it. */
char *go_printed_name(const char *name, size_t limit);
