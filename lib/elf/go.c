#include "lib/elf/go.h"

#include "lib/arch/host.h"
#include "lib/elf/cursor.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

bool go_table_load(const struct elf_file *file, struct go_table *table)
{
	const struct section *section = file_section(file, ".gopclntab"), *text = file_section(file, ".text");
	struct go_header *header = &table->header;

	table->blob = file_load_section(file, section ? section : file_section(file, ".data.rel.ro.gopclntab"));
	if (table->blob.size >= sizeof(*header)) {
		memcpy(header, table->blob.data, sizeof(*header));
		/* The start is left to a relocation in some files. Only Go's own linker puts Go's code first. */
		if (!header->text_start && text && !file_section(file, ".init"))
			header->text_start = text->header.sh_addr;
		if ((header->magic == MAGIC_1_18 || header->magic == MAGIC_1_20) && header->pointer_size == 8 &&
		    header->instruction_size == host_processor.instruction_alignment_bytes &&
		    header->function_count <= ELF_MAX_SYMBOLS && header->text_start)
			return true;
	}
	blob_free(&table->blob);
	return false;
}

bool go_function_at(const struct go_table *table, uint64_t index, struct go_function *function)
{
	const struct go_header *header = &table->header;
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

struct blob go_read_functions(const struct elf_file *file, void (*add)(void *context, const struct elf_symbol *symbol),
			      void *context)
{
	struct go_function function;
	struct go_table table;

	if (!go_table_load(file, &table))
		return table.blob;
	for (uint64_t i = 0; go_function_at(&table, i, &function); i++)
		add(context, &(struct elf_symbol){.name = (const char *)table.blob.data + function.name_at,
						  .address = function.start,
						  .size = function.size});
	return table.blob;
}
