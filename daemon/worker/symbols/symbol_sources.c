#include "daemon/worker/symbols/symbol_sources.h"

#include "lib/trace/bounds.h"

char *symbol_stored_name(const char *name)
{
	char *text = elf_demangle(name);

	text[strnlen(text, STRING_MAX_BYTES / 2)] = '\0';
	return text;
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

static void ask_perf_map(void *context, struct naming *naming)
{
	const struct code_origin *origin = context;
	struct elf_symbol symbol;

	if (origin->perf_map && perf_map_find(origin->perf_map, naming_address(naming), &symbol))
		naming_set_function(naming, symbol.name, symbol.address, FRAME_KIND_JIT);
}

static symbol_source *const sources[] = {ask_elf_symbols, ask_perf_map};

struct naming symbol_sources_ask(struct code_origin origin, const struct location *location)
{
	return naming_ask(sources, ARRAY_SIZE(sources), &origin, location);
}
