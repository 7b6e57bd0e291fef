/* The function table of Go 1.18 and later (pclntab): names, extents and frame sizes, also in stripped programs. */
#include "lib/elf/cursor.h"
#include "lib/elf/file.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2

struct header {
	uint32_t magic;
	uint8_t padding[2], instruction_size, pointer_size;
	uint64_t function_count, file_count, text_start;
	uint64_t names_at, units_at, files_at, steps_at, functions_at;
};

struct table {
	struct blob blob;
	struct header header;
};

struct function {
	uint64_t start, size;
	uint64_t name_at, steps_at;
	unsigned flags;
};

static bool table_load(const struct elf_file *file, struct table *table)
{
	const struct section *section = file_section(file, ".gopclntab"), *text = file_section(file, ".text");
	struct header *header = &table->header;

	table->blob = file_load_section(file, section ? section : file_section(file, ".data.rel.ro.gopclntab"));
	if (table->blob.size >= sizeof(*header)) {
		memcpy(header, table->blob.data, sizeof(*header));
		/* The start is left to a relocation in some files. Only Go's own linker puts Go's code first. */
		if (!header->text_start && text && !file_section(file, ".init"))
			header->text_start = text->header.sh_addr;
		if ((header->magic == MAGIC_1_18 || header->magic == MAGIC_1_20) && header->pointer_size == 8 &&
		    header->instruction_size == 1 && header->function_count <= ELF_MAX_SYMBOLS && header->text_start)
			return true;
	}
	blob_free(&table->blob);
	return false;
}

static bool function_at(const struct table *table, uint64_t index, struct function *function)
{
	const struct header *header = &table->header;
	struct cursor row = cursor_at(table->blob.data, table->blob.size, header->functions_at + index * 8);
	uint64_t start = cursor_uint(&row, 4), record_at = cursor_uint(&row, 4), end = cursor_uint(&row, 4);
	struct cursor record = cursor_at(table->blob.data, table->blob.size, header->functions_at + record_at);
	uint64_t steps_at;

	if (index >= header->function_count || row.failed || end < start || cursor_uint(&record, 4) != start)
		return false;
	function->start = header->text_start + start;
	function->size = end - start;
	function->name_at = header->names_at + cursor_uint(&record, 4);
	cursor_take(&record, 8); /* argument size, deferreturn */
	steps_at = cursor_uint(&record, 4);
	function->steps_at = steps_at ? header->steps_at + steps_at : UINT64_MAX;
	cursor_take(&record, header->magic == MAGIC_1_20 ? 21 : 17); /* line tables, first line, kind */
	function->flags = cursor_uint(&record, 1);
	return !record.failed && function->name_at < table->blob.size;
}

/* Steps are pairs: a change of the frame's size, and how many bytes of code it holds for. Go saves rbp a few
 * instructions after it grows the frame, and not in every frame, so the rules do not offer it. */
static void add_rows(const struct table *table, const struct function *function, struct frames *frames, size_t *budget)
{
	struct cursor steps = cursor_at(table->blob.data, table->blob.size, function->steps_at);
	uint64_t address = function->start, frame_size = UINT64_MAX;

	for (; *budget && address - function->start < function->size; --*budget) {
		uint64_t change = cursor_uleb(&steps), length = cursor_uleb(&steps);

		if (steps.failed || !length || length > UINT32_MAX || (!change && address != function->start))
			break;
		frame_size += change & 1 ? ~(change >> 1) : change >> 1;
		if (frame_size % 8 || frame_size >= UNWIND_MAX_OFFSET)
			break;
		frames_add_row(frames, address,
			       UNWIND_RULE(UNWIND_SP, frame_size + 8, frame_size ? UNWIND_FP_LOST : 0));
		address += length;
	}
	frames_add_row(frames, address, UNWIND_NONE);
}

bool go_read_frames(const struct elf_file *file, struct frames *frames)
{
	size_t budget = ELF_MAX_UNWIND_ROWS;
	struct function function;
	struct table table;

	if (!table_load(file, &table))
		return false;
	for (uint64_t i = 0; function_at(&table, i, &function); i++) {
		if (!frames_begin(frames, function.start, function.size, false))
			continue;
		if (function.flags & FLAG_TOP_FRAME)
			frames_add_row(frames, function.start, UNWIND_OUTERMOST);
		else if (function.flags & FLAG_WRITES_SP)
			frames_add_row(frames, function.start, UNWIND_NONE);
		else
			add_rows(&table, &function, frames, &budget);
	}
	blob_free(&table.blob);
	return true;
}

struct blob go_read_functions(const struct elf_file *file, void (*add)(void *context, const struct elf_symbol *symbol),
			      void *context)
{
	struct function function;
	struct table table;

	if (!table_load(file, &table))
		return table.blob;
	for (uint64_t i = 0; function_at(&table, i, &function); i++)
		add(context, &(struct elf_symbol){.name = (const char *)table.blob.data + function.name_at,
						  .address = function.start,
						  .size = function.size});
	return table.blob;
}
