#include "cli/term/table.h"

#include <assert.h>

#include "lib/text/escape.h"

#define COLUMN_GAP 2

struct table table_new(const char *titles)
{
	_free_ char *copy = xstrdup(titles);
	struct table table = {0};

	for (char *rest = copy, *title; (title = strsep(&rest, "|"));) {
		bool right = *title == '>';

		assert(table.column_count < TABLE_MAX_COLUMNS);
		table.right_aligned[table.column_count++] = right;
		table.has_titles |= title[right] != '\0';
		table_cell(&table, title + right);
	}
	return table;
}

void table_free(struct table *table)
{
	VEC_FOREACH(cell, &table->cells)
		free(*cell);
	vec_free(&table->cells);
}

void table_cell(struct table *table, const char *text)
{
	vec_push(&table->cells, escaped(text));
}

void table_cellf(struct table *table, const char *format, ...)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	va_list args;

	va_start(args, format);
	out_vprintf(&text, format, args);
	va_end(args);
	table_cell(table, out_string(&text));
}

void table_print(const struct table *table, struct out *out)
{
	size_t widths[TABLE_MAX_COLUMNS] = {0};
	size_t blanks = 0; /* held back until there is text after them, so that no line ends with any */

	for (size_t i = 0; i < table->cells.count; i++) {
		size_t column = i % table->column_count, width = text_width(table->cells.items[i]);

		widths[column] = MAX(widths[column], width);
	}
	for (size_t i = table->has_titles ? 0 : table->column_count; i < table->cells.count; i++) {
		const char *cell = table->cells.items[i];
		size_t column = i % table->column_count, padding = widths[column] - text_width(cell);

		blanks = column == 0 ? table->indent : blanks + COLUMN_GAP;
		if (table->right_aligned[column])
			blanks += TAKE(padding, 0);
		if (*cell) {
			out_repeat(out, ' ', TAKE(blanks, 0));
			out_text(out, cell);
		}
		blanks += padding;
		if (column + 1 == table->column_count || i + 1 == table->cells.count)
			out_char(out, '\n');
	}
}
