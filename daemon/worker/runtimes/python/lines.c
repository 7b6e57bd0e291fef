/* The three forms of a code object's table of lines. */
#include "daemon/worker/runtimes/python/python.h"
#include "lib/elf/cursor.h"

#define NO_LINE_3_10 (-128)

enum entry_kind {
	KIND_SAME_LINE_LAST = 9,
	KIND_NEXT_LINES_FIRST = 10,
	KIND_NO_COLUMNS = 13,
	KIND_LONG = 14,
	KIND_NO_LINE = 15,
};

/* Pairs of a step in the bytecode and a step in lines. */
static uint32_t line_in_3_9(struct cursor table, uint32_t line, int64_t offset)
{
	while (table.left >= 2) {
		offset -= (int64_t)cursor_uint(&table, 1);
		if (offset < 0)
			break;
		line += (int8_t)cursor_uint(&table, 1);
	}
	return line;
}

/* Pairs of a length and the step to its line. */
static uint32_t line_in_3_10(struct cursor table, uint32_t line, int64_t offset)
{
	while (table.left >= 2) {
		offset -= (int64_t)cursor_uint(&table, 1);
		int8_t step = (int8_t)cursor_uint(&table, 1);

		line += step == NO_LINE_3_10 ? 0 : step;
		if (offset < 0)
			return step == NO_LINE_3_10 ? 0 : line;
	}
	return 0;
}

/* Six bits a byte, the low ones first, and the sign in the lowest. */
static uint32_t read_line_step(struct cursor *table)
{
	uint32_t bits = 0, byte = 0x40;

	for (unsigned shift = 0; (byte & 0x40) && shift < 32; shift += 6) {
		byte = cursor_uint(table, 1);
		bits |= (byte & 0x3f) << shift;
	}
	return bits & 1 ? -(bits >> 1) : bits >> 1;
}

/* Entries of any length, of which only the first byte has its top bit set. */
static uint32_t line_from_3_11(struct cursor table, uint32_t line, int64_t offset)
{
	while (table.left > 0) {
		uint32_t first = cursor_uint(&table, 1), kind = first >> 3 & 15;

		if (!(first & 0x80))
			continue;
		if (kind == KIND_NO_COLUMNS || kind == KIND_LONG)
			line += read_line_step(&table);
		else if (kind > KIND_SAME_LINE_LAST && kind != KIND_NO_LINE)
			line += kind - KIND_NEXT_LINES_FIRST;
		offset -= 2L * ((first & 7) + 1);
		if (offset < 0)
			return kind == KIND_NO_LINE ? 0 : line;
	}
	return 0;
}

uint32_t python_line_at(unsigned minor, struct bytes table, uint32_t first_line, int32_t offset)
{
	struct cursor cursor = cursor_at(table.data, table.size, 0);

	if (offset < 0)
		return first_line;
	if (minor == 9)
		return line_in_3_9(cursor, first_line, offset);
	return minor == 10 ? line_in_3_10(cursor, first_line, offset) : line_from_3_11(cursor, first_line, offset);
}
