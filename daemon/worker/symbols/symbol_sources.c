#include "daemon/worker/symbols/symbol_sources.h"

#include "daemon/worker/arch/instructions.h"
#include "daemon/worker/elf/code.h"
#include "lib/elf/go.h"
#include "lib/trace/bounds.h"

char *symbol_stored_name(const char *name)
{
	char *text = elf_demangle(name);

	text[strnlen(text, STRING_MAX_BYTES / 2)] = '\0';
	return text;
}

/* A handler returns to the first byte of that code, so the byte before it is in no function. */
static void ask_signal_return(void *context, struct naming *naming)
{
	const struct code_origin *origin = context;
	const struct location *location = &naming->location;

	if (origin->elf && location->is_return && !location->symbol &&
	    instruction_returns_from_signal(origin->elf, location->offset))
		naming_set_function(naming, FRAME_SIGNAL, location->offset, FRAME_KIND_NATIVE);
}

/* Go's own table gives the names and lines that Go prints, and is there when symbols and DWARF are not. */
static void ask_go_table(void *context, struct naming *naming)
{
	const struct code_origin *origin = context;
	const struct go_table *table = origin->elf ? go_table_of(origin->elf) : NULL;
	uint64_t address = naming_address(naming);
	struct go_place places[LOCATION_MAX_INLINED];
	struct go_function function;

	if (!table || !go_function_holding(table, address, &function))
		return;
	ask_signal_return(context, naming);
	if (naming->location.symbol || go_value_at(table, &function, function.frame_sizes, address) < 0)
		return;
	size_t count = go_places_at(table, &function, address, places, ARRAY_SIZE(places));

	for (size_t i = 0; i < count; i++) {
		_free_ char *name = go_printed_name(places[i].function, STRING_MAX_BYTES / 2);
		char *file = places[i].file ? xstrndup(places[i].file, strnlen(places[i].file, SOURCE_PATH_MAX_BYTES))
					    : NULL;
		struct inlined_frame frame = {
			.function = name, .file = naming_keep(naming, file), .line = places[i].line};

		if (i + 1 < count) {
			naming_add_inlined(naming, &frame);
			continue;
		}
		naming_set_function(naming, name, function.start, FRAME_KIND_NATIVE);
		naming->location.file = frame.file;
		naming->location.line = frame.line;
	}
}

static void ask_elf_symbols(void *context, struct naming *naming)
{
	const struct code_origin *origin = context;
	struct elf_symbol symbol;

	if (!origin->elf || !elf_file_symbol_at(origin->elf, naming_address(naming), &symbol))
		return;
	_free_ char *name = symbol_stored_name(symbol.name);

	naming_set_function(naming, name, symbol.address, FRAME_KIND_NATIVE);
}

/* Even a stripped file says where its functions begin, so that a reader can keep each in one frame. */
static void ask_unwind_table(void *context, struct naming *naming)
{
	const struct code_origin *origin = context;
	struct location *location = &naming->location;
	struct elf_function function;

	if (origin->elf && !location->symbol && elf_file_function_at(origin->elf, naming_address(naming), &function))
		location->symbol_offset = location->offset - function.start;
}

static void ask_perf_map(void *context, struct naming *naming)
{
	const struct code_origin *origin = context;
	struct elf_symbol symbol;

	if (origin->perf_map && perf_map_find(origin->perf_map, naming_address(naming), &symbol))
		naming_set_function(naming, symbol.name, symbol.address, FRAME_KIND_JIT);
}

static symbol_source *const sources[] = {ask_go_table, ask_elf_symbols, ask_signal_return, ask_unwind_table,
					 ask_perf_map};

struct naming symbol_sources_ask(struct code_origin origin, const struct location *location)
{
	return naming_ask(sources, ARRAY_SIZE(sources), &origin, location);
}
