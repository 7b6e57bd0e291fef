/* A text table with aligned columns. Cells are escaped, so users' text may go into them raw. */
#pragma once

#include "lib/base/vec.h"
#include "lib/text/out.h"

#define TABLE_MAX_COLUMNS 24

struct table {
	size_t column_count;
	bool right_aligned[TABLE_MAX_COLUMNS];
	bool has_titles;
	unsigned indent;
	VEC(char *) cells; /* row by row, the titles first */
};

/* Titles are separated by |, and one that begins with > makes its column right-aligned: "LOCK|>WAIT|>WAITS". If all
 * are empty, no title line is printed. For `_cleanup_(table_free) struct table table = table_new(...)`. */
struct table table_new(const char *titles);
void table_free(struct table *table);

/* The next cell. A row ends when it is full. */
void table_cell(struct table *table, const char *text);
void table_cellf(struct table *table, const char *format, ...) _printf_(2, 3);
void table_print(const struct table *table, struct out *out);
