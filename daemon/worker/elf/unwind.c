/* Joins a file's sources of unwind rules into one table, and fills the holes that toolchains are known to leave. */
#include "daemon/worker/elf/unwind.h"

#include "daemon/worker/arch/unwind_sources.h"
#include "daemon/worker/elf/unwind_go.h"
#include "lib/elf/bisect.h"

#define V8_MIN_BYTES (256 * KIB)

static bool has_v8(struct elf_file *file)
{
	struct elf_symbol symbol;

	return elf_file_lookup(file, "v8dbg_SmiTag", &symbol) ||
	       elf_file_lookup(file, "v8_Default_embedded_blob_code_", &symbol);
}

/* V8's interpreter and builtins are generated code that is linked into the program. A stripped one does not say where,
 * but nothing else leaves so large a hole. Symbols take long to read, so they are asked only if there is one. */
static void fill_v8(struct elf_file *file, struct unwind_ranges *ranges, size_t known)
{
	for (size_t i = 1; i < known; i++) {
		uint64_t start = ranges->all.items[i - 1].end, end = ranges->all.items[i].start;

		if (end >= start + V8_MIN_BYTES && has_v8(file) &&
		    unwind_ranges_begin_filler(ranges, known, start, end - start))
			unwind_ranges_add_row(ranges, start, UNWIND_V8_BUILTIN);
	}
}

static void fill_go(struct elf_file *file, struct unwind_ranges *ranges, size_t known)
{
	const struct section *text = file_section(file, ".text");

	if (text && unwind_ranges_begin_filler(ranges, known, text->header.sh_addr, text->header.sh_size))
		unwind_ranges_add_row(ranges, text->header.sh_addr, unwind_rule_by_frame_pointer());
}

static void add_cfi(const struct elf_file *file, enum cfi_section which, struct unwind_ranges *ranges)
{
	_cleanup_(cfi_close) struct cfi_reader reader = cfi_open(file, which);

	unwind_add_cfi(&reader, ranges);
}

static void free_ranges(void *data)
{
	struct unwind_ranges *ranges = data;

	vec_free(&ranges->all);
	vec_free(&ranges->rows);
	free(ranges);
}

static void build_ranges(struct elf_file *file)
{
	struct unwind_ranges *ranges = xcalloc(1, sizeof(*ranges));

	file->unwind.data = ranges;
	file->unwind.destroy = free_ranges;
	if (!file->layout.is_64bit)
		return;
	add_cfi(file, CFI_EH_FRAME, ranges);
	bool has_go_table = unwind_add_go(file, ranges);

	if (!has_go_table)
		add_cfi(file, CFI_DEBUG_FRAME, ranges);
	unwind_ranges_sort(ranges);
	size_t known = ranges->all.count;

	unwind_fill_holes(file, ranges, known);
	fill_v8(file, ranges, known);
	if (file->layout.is_go && !has_go_table)
		fill_go(file, ranges, known);
	if (ranges->all.count != known)
		unwind_ranges_sort(ranges);
	unwind_ranges_flatten(ranges);
}

static const struct unwind_ranges *ranges_of(struct elf_file *file)
{
	lazy_build(file, &file->unwind.lazy, build_ranges);
	return file->unwind.data;
}

struct unwind_table elf_file_unwind_table(struct elf_file *file)
{
	const struct unwind_ranges *ranges = ranges_of(file);

	return (struct unwind_table){.rows = ranges->rows.items, .count = ranges->rows.count};
}

unsigned unwind_table_find(struct unwind_table table, uint64_t address)
{
	size_t low = COUNT_WHILE(i, table.count, table.rows[i].address <= address);

	return low ? table.rows[low - 1].rule : UNWIND_NONE;
}

bool unwind_function_after(struct elf_file *file, uint64_t address, struct elf_function *function)
{
	const struct unwind_ranges *ranges = ranges_of(file);
	size_t at = unwind_ranges_after(ranges, ranges->all.count, address);

	if (at == ranges->all.count)
		return false;
	const struct unwind_range *range = &ranges->all.items[at];

	*function =
		(struct elf_function){.start = range->start, .end = range->end, .has_handlers = range->has_handlers};
	/* A signal trampoline's entry starts a byte early, inside whatever instruction comes before it. */
	if (unwind_table_find(elf_file_unwind_table(file), range->start) == UNWIND_SIGNAL &&
	    range->start + 1 < range->end)
		function->start++;
	return true;
}
