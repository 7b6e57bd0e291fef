#include "lib/elf/go.h"

#include "lib/elf/bisect.h"

#define ROW_BYTES 8
/* Among a function's further lists of steps, and among its data. */
#define LIST_OF_INLINE_INDICES 2
#define DATA_OF_INLINE_TREE 3

static struct cursor table_at(const struct go_table *table, uint64_t offset)
{
	return cursor_at(table->blob.data, table->blob.size, offset);
}

/* The blob ends with a zero byte. */
static const char *text_at(const struct go_table *table, uint64_t offset)
{
	return offset < table->blob.size ? (const char *)table->blob.data + offset : NULL;
}

static uint32_t item_or(struct cursor items, size_t index, uint32_t absent)
{
	cursor_take(&items, index * 4);
	uint32_t item = cursor_uint(&items, 4);

	return items.failed ? absent : item;
}

bool go_function_at(const struct go_table *table, uint64_t index, struct go_function *function)
{
	const struct go_header *header = &table->header;
	struct cursor row = table_at(table, header->functions_at + index * ROW_BYTES);
	uint64_t start = cursor_uint(&row, 4), record_at = cursor_uint(&row, 4), end = cursor_uint(&row, 4);
	struct cursor record = table_at(table, header->functions_at + record_at);

	if (index >= header->function_count || row.failed || end < start || cursor_uint(&record, 4) != start)
		return false;
	function->start = header->text_start + start;
	function->size = end - start;
	function->name = text_at(table, header->names_at + cursor_uint(&record, 4));
	cursor_take(&record, 8); /* argument size, deferreturn */
	function->frame_sizes = cursor_uint(&record, 4);
	function->files = cursor_uint(&record, 4);
	function->lines = cursor_uint(&record, 4);
	uint64_t list_count = cursor_uint(&record, 4);

	function->unit = cursor_uint(&record, 4);
	cursor_take(&record, header->magic == GO_MAGIC_1_20 ? 5 : 1); /* first line, kind */
	function->flags = cursor_uint(&record, 1);
	cursor_take(&record, 1);
	uint64_t data_count = cursor_uint(&record, 1);

	function->inline_indices = item_or(cursor_take(&record, 4 * list_count), LIST_OF_INLINE_INDICES, 0);
	function->inline_tree = item_or(cursor_take(&record, 4 * data_count), DATA_OF_INLINE_TREE, UINT32_MAX);
	return !record.failed && function->name;
}

static uint64_t start_of(const struct go_table *table, uint64_t index)
{
	return table->header.text_start + item_or(table_at(table, table->header.functions_at), 2 * index, UINT32_MAX);
}

bool go_function_holding(const struct go_table *table, uint64_t address, struct go_function *function)
{
	size_t count = COUNT_WHILE(i, table->header.function_count, start_of(table, i) <= address);

	return count > 0 && go_function_at(table, count - 1, function) && address - function->start < function->size;
}

bool go_function_named(const struct go_table *table, const char *name, struct go_function *function)
{
	for (uint64_t i = 0; go_function_at(table, i, function); i++)
		if (streq(function->name, name))
			return true;
	return false;
}

struct go_steps go_steps_of(const struct go_table *table, const struct go_function *function, uint32_t list)
{
	return (struct go_steps){.cursor = table_at(table, list ? table->header.steps_at + list : UINT64_MAX),
				 .start = function->start,
				 .end = function->start,
				 .value = -1,
				 .limit = function->start + function->size,
				 .instruction_size = table->header.instruction_size};
}

/* A step is a change of the value, with its sign in the lowest bit, and how much code that holds for. Only the first
 * may change nothing. */
bool go_steps_next(struct go_steps *steps)
{
	uint32_t change = cursor_uleb(&steps->cursor);
	uint64_t length = cursor_uleb(&steps->cursor);

	if (steps->cursor.failed || (!change && steps->end != steps->start) || !length || length > UINT32_MAX ||
	    steps->end >= steps->limit)
		return false;
	steps->value = (int32_t)((uint32_t)steps->value + (change & 1 ? ~(change >> 1) : change >> 1));
	steps->start = steps->end;
	steps->end += length * steps->instruction_size;
	return true;
}

int32_t go_value_at(const struct go_table *table, const struct go_function *function, uint32_t list, uint64_t address)
{
	struct go_steps steps = go_steps_of(table, function, list);

	while (go_steps_next(&steps))
		if (address < steps.end)
			return steps.value;
	return -1;
}

static struct go_place place_at(const struct go_table *table, const struct go_function *function, uint64_t address,
				const char *name)
{
	int32_t file = go_value_at(table, function, function->files, address);
	int32_t line = go_value_at(table, function, function->lines, address);
	struct go_place place = {.function = name};

	if (file < 0 || line < 0)
		return place;
	uint32_t path_at = item_or(table_at(table, table->header.units_at), (size_t)function->unit + file, UINT32_MAX);

	place.file = path_at == UINT32_MAX ? NULL : text_at(table, table->header.files_at + path_at);
	place.line = place.file ? line : 0;
	return place;
}

/* Gives the name of an inlined function, and an address whose line is that of its call. */
static const char *read_inlined_call(const struct go_table *table, const struct go_function *function, uint32_t index,
				     uint64_t *call)
{
	bool is_old = table->header.magic == GO_MAGIC_1_18;
	uint64_t tree = table->function_data + function->inline_tree;
	uint64_t fields_at = is_old ? index * UINT64_C(20) + 12 : index * UINT64_C(16) + 4;
	struct {
		uint32_t name_at, call;
	} fields;

	if (!table->function_data || function->inline_tree == UINT32_MAX ||
	    !elf_file_read(table->file, tree + fields_at, &fields, sizeof(fields)) || fields.call >= function->size)
		return NULL;
	*call = function->start + fields.call;
	return text_at(table, table->header.names_at + fields.name_at);
}

size_t go_places_at(const struct go_table *table, const struct go_function *function, uint64_t address,
		    struct go_place *places, size_t room)
{
	for (size_t count = 0; count < room; count++) {
		int32_t index = go_value_at(table, function, function->inline_indices, address);
		uint64_t call = 0;
		const char *name = index < 0 ? function->name : read_inlined_call(table, function, index, &call);

		if (!name)
			break;
		places[count] = place_at(table, function, address, name);
		if (index < 0)
			return count + 1;
		address = call;
	}
	places[0] = (struct go_place){.function = function->name};
	return 1;
}

char *go_printed_name(const char *name, size_t limit)
{
	_free_ char *whole = xstrndup(name, strnlen(name, limit));
	const char *first = strchr(whole, '['), *last = strrchr(whole, ']');

	/* The brackets of "type:.eq.[4]string" are a part of its name. */
	if (!first || !last || last < first || starts_with(whole, "type:") || starts_with(whole, "type.."))
		return TAKE_PTR(whole);
	return xasprintf("%.*s[...]%s", (int)(first - whole), whole, last + 1);
}
