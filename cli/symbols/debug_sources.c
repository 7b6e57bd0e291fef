#include "cli/symbols/debug_sources.h"

#include <inttypes.h>

#include "cli/symbols/debug_dir.h"
#include "cli/symbols/linker_map.h"
#include "cli/term/console.h"
#include "lib/base/map.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

struct debug_sources {
	const struct dictionary *dictionary;
	struct name_options options;
	struct debug_dir *debug; /* NULL if nothing is to be added */
	struct debug_servers servers;
	bool has_servers;
	struct linker_map map;
	struct map seen_images; /* image id -> bool */
	uint64_t asked, unnamed, named, with_line;
};

/* The context of a symbol_source. */
struct lookup {
	struct debug_sources *sources;
	const struct image *image;
	struct elf_file *file; /* the best one with the image's build id, or NULL */
};

int debug_sources_open(const struct dictionary *dictionary, const struct name_options *options,
		       struct debug_sources **result, struct error *error)
{
	_cleanup_(debug_sources_closep) struct debug_sources *sources = xcalloc(1, sizeof(*sources));
	int r = 0;

	*sources = (struct debug_sources){.dictionary = dictionary, .options = *options, .seen_images = MAP_OF(bool)};
	sources->has_servers = !options->is_offline && debug_servers_are_set();
	if (options->debug_dir)
		r = debug_dir_open(options->debug_dir, &sources->debug, error);
	else if (options->lines || sources->has_servers)
		debug_dir_open(SYSTEM_DEBUG_DIR, &sources->debug, NULL);
	if (r >= 0 && options->map)
		r = linker_map_load(options->map, &sources->map, error);
	if (r < 0)
		return r;
	if (!sources->debug && (options->lines || options->map || sources->has_servers))
		sources->debug = debug_dir_new();
	*result = TAKE_PTR(sources);
	return 0;
}

void debug_sources_close(struct debug_sources *sources)
{
	if (!sources)
		return;
	map_free(&sources->seen_images);
	linker_map_free(&sources->map);
	debug_dir_free(sources->debug);
	debug_servers_close(&sources->servers);
	free(sources);
}

static bool is_mapped_program(const struct debug_sources *sources, const struct image *image)
{
	return sources->options.map_program && streq(image->path, sources->options.map_program);
}

/* The traced file may still be in its place, and its build id says whether it is the same one. */
static struct elf_file *find_file(struct debug_sources *sources, uint32_t id, const struct image *image, bool may_fetch)
{
	bool first;

	map_put(&sources->seen_images, id, &first);
	if (first)
		debug_dir_add(sources->debug, image->path);
	if (may_fetch && sources->has_servers)
		debug_dir_fetch(sources->debug, image->build_id, &sources->servers);

	struct elf_file *file = debug_dir_find(sources->debug, image->build_id);
	if (first && file && is_mapped_program(sources, image))
		linker_map_measure(&sources->map, file);
	return file;
}

static void set_function(struct naming *naming, const struct elf_symbol *symbol)
{
	_free_ char *name = elf_demangle(symbol->name);

	naming_set_function(naming, name, symbol->address, naming->location.kind);
}

static void ask_debug_file(void *context, struct naming *naming)
{
	const struct lookup *lookup = context;
	struct elf_symbol symbol;

	if (!naming->location.symbol && lookup->file &&
	    elf_file_symbol_at(lookup->file, naming_address(naming), &symbol))
		set_function(naming, &symbol);
}

static void ask_linker_map(void *context, struct naming *naming)
{
	const struct lookup *lookup = context;

	if (naming->location.symbol || !is_mapped_program(lookup->sources, lookup->image))
		return;
	const struct elf_symbol *symbol = linker_map_find(&lookup->sources->map, naming_address(naming));

	if (symbol)
		set_function(naming, symbol);
}

/* As in a capture, the C library has lines only if they are asked for. */
static bool wants_lines(const struct lookup *lookup, const struct location *location)
{
	return !location->file && !location->inlined_count && location->kind == FRAME_KIND_NATIVE &&
	       (lookup->sources->options.lines || !elf_path_is_libc(lookup->image->path));
}

static void ask_dwarf(void *context, struct naming *naming)
{
	const struct lookup *lookup = context;
	struct dwarf_file *dwarf = wants_lines(lookup, &naming->location)
					   ? debug_dir_dwarf(lookup->sources->debug, lookup->image->build_id)
					   : NULL;

	if (dwarf)
		dwarf_file_describe(dwarf, naming);
}

static symbol_source *const symbol_sources[] = {ask_debug_file, ask_linker_map, ask_dwarf};

struct naming debug_sources_ask(struct debug_sources *sources, const struct location *location)
{
	struct lookup lookup = {.sources = sources, .image = dictionary_image(sources->dictionary, location->image)};

	sources->asked++;
	sources->with_line += location->file != NULL;
	if (!lookup.image || !sources->debug)
		return naming_ask(NULL, 0, NULL, location);
	lookup.file =
		find_file(sources, location->image, lookup.image, !location->symbol || wants_lines(&lookup, location));

	struct naming naming = naming_ask(symbol_sources, ARRAY_SIZE(symbol_sources), &lookup, location);

	sources->with_line += naming.location.file != NULL;
	if (!naming.location.symbol)
		sources->unnamed++;
	else if (!location->symbol)
		sources->named++;
	return naming;
}

char *debug_sources_variable(struct debug_sources *sources, uint32_t image_id, uint64_t offset)
{
	const struct image *image = sources->debug ? dictionary_image(sources->dictionary, image_id) : NULL;
	struct elf_file *file = image ? find_file(sources, image_id, image, true) : NULL;
	struct elf_symbol symbol;

	if (!file || !elf_file_symbol_at(file, image->base + offset, &symbol) || symbol.is_function)
		return NULL;
	_free_ char *name = elf_demangle(symbol.name);
	uint64_t within = image->base + offset - symbol.address;

	return within ? xasprintf("%s+0x%" PRIx64, name, within) : TAKE_PTR(name);
}

void debug_sources_warn(const struct debug_sources *sources)
{
	const struct name_options *options = &sources->options;

	debug_servers_warn(&sources->servers);
	if (sources->unnamed > 0 && sources->named == 0 && options->debug_dir)
		warning("--debug-dir named no frame: %s has no file with symbols and the build id of an unnamed image",
			options->debug_dir);
	if (sources->unnamed > 0 && sources->named == 0 && options->map)
		warning("--map named no frame: see that %s comes from the link that made the traced program",
			options->map);
	if (options->lines && sources->asked > 0 && sources->with_line == 0)
		warning("--lines found no DWARF for any frame; build with -g, or give the debug files with "
			"--debug-dir");
}
