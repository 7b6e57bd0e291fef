#include "cli/symbols/names.h"

#include <inttypes.h>

#include "cli/symbols/debug_dir.h"
#include "cli/symbols/linker_map.h"
#include "cli/term/console.h"
#include "lib/base/map.h"
#include "lib/text/escape.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

struct named_stack {
	const char **frames;
	uint32_t count;
	bool settled; /* false while a frame is unknown, since a later slice may define it again */
};

struct names {
	const struct dictionary *dictionary;
	struct name_options options;
	struct debug_dir *debug;
	struct linker_map map;
	struct map frames;      /* location id -> struct frame_name * */
	struct map stacks;      /* stack id -> struct named_stack */
	struct map seen_images; /* image id -> bool */
	VEC(void *) owned;
	uint64_t unnamed, named_afterwards, with_line;
};

int names_open(const struct dictionary *dictionary, const struct name_options *options, struct names **result,
	       struct error *error)
{
	_cleanup_(names_closep) struct names *names = xcalloc(1, sizeof(*names));
	int r = 0;

	names->dictionary = dictionary;
	names->frames = MAP_OF(void *);
	names->stacks = MAP_OF(struct named_stack);
	names->seen_images = MAP_OF(bool);
	if (options)
		names->options = *options;
	if (names->options.debug_dir)
		r = debug_dir_open(names->options.debug_dir, &names->debug, error);
	else if (names->options.lines)
		debug_dir_open(SYSTEM_DEBUG_DIR, &names->debug, NULL);
	if (r >= 0 && names->options.map)
		r = linker_map_load(names->options.map, &names->map, error);
	if (r < 0)
		return r;
	if (!names->debug && (names->options.lines || names->options.map))
		names->debug = debug_dir_new();
	*result = TAKE_PTR(names);
	return 0;
}

void names_close(struct names *names)
{
	if (!names)
		return;
	VEC_FOREACH(block, &names->owned)
		free(*block);
	vec_free(&names->owned);
	map_free(&names->frames);
	map_free(&names->stacks);
	map_free(&names->seen_images);
	linker_map_free(&names->map);
	debug_dir_free(names->debug);
	free(names);
}

static void *own(struct names *names, void *block)
{
	vec_push(&names->owned, block);
	return block;
}

static bool is_mapped_program(const struct names *names, const struct image *image)
{
	return names->options.map_program && streq(image->path, names->options.map_program);
}

/* The traced file may still be in its place, and its build id says whether it is the same one. */
static struct elf_file *find_file(struct names *names, uint32_t id, const struct image *image)
{
	bool first;

	map_put(&names->seen_images, id, &first);
	if (first)
		debug_dir_add(names->debug, image->path);

	struct elf_file *file = debug_dir_find(names->debug, image->build_id);
	if (first && file && is_mapped_program(names, image))
		linker_map_measure(&names->map, file);
	return file;
}

static void look_up(struct names *names, const struct location *location, const struct image *image,
		    struct frame_name *frame)
{
	struct elf_file *file = find_file(names, location->image, image);
	uint64_t address = location->offset - location->is_return;
	struct source_line line;
	struct elf_symbol symbol;

	if (!frame->function) {
		const struct elf_symbol *found = file && elf_file_symbol_at(file, address, &symbol) ? &symbol : NULL;

		if (!found && is_mapped_program(names, image))
			found = linker_map_find(&names->map, address);
		if (found)
			frame->function = own(names, elf_demangle(found->name));
		names->named_afterwards += found != NULL;
		names->unnamed += found == NULL;
	}
	if (names->options.lines && debug_dir_line(names->debug, image->build_id, address, &line)) {
		frame->file = line.path;
		frame->line = line.line;
		names->with_line++;
	}
}

static struct frame_name *name_location(struct names *names, const struct location *location)
{
	const struct image *image = dictionary_image(names->dictionary, location->image);
	struct frame_name *frame = own(names, xcalloc(1, sizeof(*frame)));

	if (location->symbol)
		frame->function = own(names, xstrdup(location->symbol));
	if (image && names->debug)
		look_up(names, location, image, frame);
	frame->has_symbol = frame->function != NULL;
	if (!frame->function && location->image)
		frame->function = own(names, xasprintf("%s+0x%" PRIx64, image ? basename(image->path) : FRAME_UNKNOWN,
						       location->offset));
	else if (!frame->function)
		frame->function = own(names, xasprintf("0x%" PRIx64, location->offset));
	frame->text = frame->function;
	if (frame->file)
		frame->text = own(names, xasprintf("%s (%s:%u)", frame->function, basename(frame->file), frame->line));
	return frame;
}

char *names_variable(struct names *names, uint32_t id, uint64_t offset)
{
	const struct image *image = names->debug ? dictionary_image(names->dictionary, id) : NULL;
	struct elf_file *file = image ? find_file(names, id, image) : NULL;
	struct elf_symbol symbol;

	if (!file || !elf_file_symbol_at(file, image->base + offset, &symbol) || symbol.is_function)
		return NULL;
	_free_ char *name = elf_demangle(symbol.name);
	uint64_t within = image->base + offset - symbol.address;

	return within ? xasprintf("%s+0x%" PRIx64, name, within) : TAKE_PTR(name);
}

static const struct frame_name unknown_frame = {.text = FRAME_UNKNOWN, .function = FRAME_UNKNOWN};

const struct frame_name *names_frame(struct names *names, uint32_t id)
{
	struct frame_name **cached = map_get(&names->frames, id);

	if (cached)
		return *cached;
	const struct location *location = dictionary_location(names->dictionary, id);
	if (!location)
		return &unknown_frame;
	cached = map_put(&names->frames, id, NULL);
	*cached = name_location(names, location);
	return *cached;
}

struct stack_names names_stack(struct names *names, uint32_t id)
{
	struct named_stack *named = map_get(&names->stacks, id);

	if (named && named->settled)
		return (struct stack_names){named->frames, named->count};
	const struct stack *stack = dictionary_stack(names->dictionary, id);
	if (!stack)
		return (struct stack_names){&unknown_frame.text, id != 0};

	named = map_put(&names->stacks, id, NULL);
	if (!named->frames || named->count != stack->depth + stack->incomplete)
		named->frames = own(names, xcalloc(stack->depth + 1, sizeof(char *)));
	named->count = stack->depth + stack->incomplete;
	named->settled = true;
	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct frame_name *frame = names_frame(names, stack->frames[i]);

		named->frames[i] = frame->text;
		named->settled &= frame != &unknown_frame;
	}
	if (stack->incomplete)
		named->frames[stack->depth] = FRAME_INCOMPLETE;
	return (struct stack_names){named->frames, named->count};
}

void names_print_stack(struct names *names, struct out *out, uint32_t id, uint32_t limit)
{
	struct stack_names stack = names_stack(names, id);

	for (uint32_t i = 0; i < stack.count; i++) {
		if (i > 0)
			out_text(out, " < ");
		if (limit > 0 && i == limit) {
			out_text(out, "...");
			break;
		}
		out_escaped(out, stack.frames[i]);
	}
}

void names_warn(const struct names *names)
{
	const struct name_options *options = &names->options;

	if (names->unnamed > 0 && names->named_afterwards == 0 && options->debug_dir)
		warning("--debug-dir named no frame: %s has no file with symbols and the build id of an unnamed image",
			options->debug_dir);
	if (names->unnamed > 0 && names->named_afterwards == 0 && options->map)
		warning("--map named no frame: see that %s comes from the link that made the traced program",
			options->map);
	if (options->lines && names->frames.count > 0 && names->with_line == 0)
		warning("--lines found no DWARF for any frame; build with -g, or give the debug files with "
			"--debug-dir");
}
