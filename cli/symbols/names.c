#include "cli/symbols/names.h"

#include <inttypes.h>

#include "cli/symbols/debug_sources.h"
#include "lib/base/map.h"
#include "lib/elf/brief.h"
#include "lib/text/escape.h"

/* Named stacks are kept in two generations. When the young one has this much, the old one is dropped. */
#define GENERATION_BYTES (8 * MIB)

/* Its arrays follow it. */
struct named_stack {
	struct stack_names names;
	struct stack locations;
	size_t bytes;
	bool settled; /* false while a frame is unknown, since a later slice may define it again */
};

struct names {
	const struct dictionary *dictionary;
	struct debug_sources *sources;
	bool by_line;
	struct map locations;          /* location id -> struct stack_names */
	struct map stacks, old_stacks; /* stack id -> struct named_stack *, which is NULL if it has moved */
	size_t young_bytes;
	VEC(void *) owned;
};

const struct frame_name frame_unknown = FRAME_MARK(FRAME_UNKNOWN), frame_incomplete = FRAME_MARK(FRAME_INCOMPLETE);
const struct frame_name frame_left_out = FRAME_MARK(FRAME_LEFT_OUT);

static const struct frame_name *const unknown_details = &frame_unknown;
static const struct stack_names unknown_names = {
	.frames = &frame_unknown.text, .count = 1, .details = &unknown_details};

int names_open(const struct dictionary *dictionary, const struct name_options *options, struct names **result,
	       struct error *error)
{
	_cleanup_(names_closep) struct names *names = xcalloc(1, sizeof(*names));
	int r = debug_sources_open(dictionary, options ? options : &(struct name_options){0}, &names->sources, error);

	if (r < 0)
		return r;
	names->dictionary = dictionary;
	names->by_line = options && options->lines;
	names->locations = MAP_OF(struct stack_names);
	names->stacks = names->old_stacks = MAP_OF(struct named_stack *);
	*result = TAKE_PTR(names);
	return 0;
}

static void free_stacks(struct map *stacks)
{
	MAP_FOREACH(struct named_stack *, named, stacks)
		free(*named);
	map_free(stacks);
}

void names_forget_stacks(struct names *names)
{
	free_stacks(&names->stacks);
	free_stacks(&names->old_stacks);
	names->young_bytes = 0;
}

void names_close(struct names *names)
{
	if (!names)
		return;
	VEC_FOREACH(block, &names->owned)
		free(*block);
	vec_free(&names->owned);
	map_free(&names->locations);
	names_forget_stacks(names);
	debug_sources_close(names->sources);
	free(names);
}

static void *own(struct names *names, void *block)
{
	vec_push(&names->owned, block);
	return block;
}

char *names_variable(struct names *names, uint32_t id, uint64_t offset)
{
	return debug_sources_variable(names->sources, id, offset);
}

void names_warn(const struct names *names)
{
	debug_sources_warn(names->sources);
}

/* A function without a name is known by where it begins. --lines asks for the instruction. */
static char *address_text(const struct names *names, const struct location *location)
{
	const struct image *image = dictionary_image(names->dictionary, location->image);
	uint64_t address = location->offset - (names->by_line ? 0 : location->symbol_offset);

	if (!location->image)
		return xasprintf("0x%" PRIx64, location->offset);
	return xasprintf("%s+0x%" PRIx64, image ? basename(image->path) : FRAME_UNKNOWN, address);
}

/* A line tells overloads apart better than their parameters do. */
static char *brief_of(const struct frame_name *frame)
{
	bool is_placed = frame->file && frame->kind == FRAME_KIND_NATIVE;

	return is_placed && frame->function[0] != '[' ? name_brief(frame->function) : name_shortened(frame->function);
}

static struct frame_name name_frame(struct names *names, const struct location *location, struct inlined_frame place)
{
	struct frame_name frame = {.line = place.line, .has_symbol = place.function, .kind = location->kind};

	frame.role = frame_role_of(dictionary_image(names->dictionary, location->image), location, &place);
	frame.function = own(names, place.function ? xstrdup(place.function) : address_text(names, location));
	frame.text = frame.function;
	frame.file = place.file ? own(names, xstrdup(place.file)) : NULL;
	if (frame.file && frame.line)
		frame.text = own(names, xasprintf("%s (%s:%u)", frame.function, basename(frame.file), frame.line));
	else if (frame.file)
		frame.text = own(names, xasprintf("%s (%s)", frame.function, basename(frame.file)));
	frame.brief = own(names, brief_of(&frame));
	frame.label = names->by_line ? frame.text : frame.function;
	return frame;
}

static struct stack_names name_location(struct names *names, uint32_t id, const struct location *recorded)
{
	_cleanup_(naming_free) struct naming naming = debug_sources_ask(names->sources, recorded);
	const struct location *location = &naming.location;
	const struct inlined_frame outermost = {
		.function = location->symbol, .file = location->file, .line = location->line};
	uint32_t count = location->inlined_count + 1;
	struct frame_name *frames = own(names, xcalloc(count, sizeof(*frames)));
	const struct frame_name **details = own(names, xcalloc(count, sizeof(void *)));
	const char **texts = own(names, xcalloc(count, sizeof(*texts)));
	struct frame_matches *matches = own(names, xcalloc(count, sizeof(*matches)));

	for (uint32_t i = 0; i < count; i++) {
		frames[i] = name_frame(names, location, i < location->inlined_count ? location->inlined[i] : outermost);
		frames[i].location = id;
		frames[i].matches = &matches[i];
		frames[i].inline_depth = location->inlined_count - i;
		details[i] = &frames[i];
		texts[i] = frames[i].text;
	}
	return (struct stack_names){.frames = texts, .count = count, .details = details};
}

struct stack_names names_location(struct names *names, uint32_t id)
{
	struct stack_names *cached = map_get(&names->locations, id);

	if (cached)
		return *cached;
	const struct location *location = dictionary_location(names->dictionary, id);

	if (!location)
		return unknown_names;
	cached = map_put(&names->locations, id, NULL);
	*cached = name_location(names, id, location);
	return *cached;
}

const struct frame_name *names_frame(struct names *names, uint32_t id)
{
	struct stack_names all = names_location(names, id);

	return all.details[all.count - 1];
}

/* The locations from `from` up to `to` are left out. */
struct cut {
	uint32_t from, to;
	uint32_t frame_count; /* of the others, and of the frame that marks the cut */
};

static struct cut find_cut(const struct stack_names *parts, const struct stack *stack)
{
	struct cut cut = {.to = stack->depth};

	for (uint32_t i = 0; i < stack->depth; i++)
		cut.frame_count += parts[i].count;
	if (cut.frame_count <= STACK_MAX_NAMES)
		return (struct cut){.from = stack->depth, .to = stack->depth, .frame_count = cut.frame_count};
	for (cut.frame_count = 1; cut.frame_count < STACK_MAX_NAMES / 4;)
		cut.frame_count += parts[--cut.to].count;
	while (cut.frame_count + parts[cut.from].count <= STACK_MAX_NAMES)
		cut.frame_count += parts[cut.from++].count;
	return cut;
}

static struct named_stack *name_stack(struct names *names, const struct stack *stack)
{
	struct stack_names parts[STACK_MAX_FRAMES];

	for (uint32_t i = 0; i < stack->depth; i++)
		parts[i] = names_location(names, stack->frames[i]);
	struct cut cut = find_cut(parts, stack);
	uint32_t count = cut.frame_count, at = 0;
	size_t bytes = sizeof(struct named_stack) + (count + 1) * (2 * sizeof(void *) + sizeof(uint32_t));
	struct named_stack *named = xcalloc(1, bytes);
	const struct frame_name **details = (const struct frame_name **)(named + 1);
	const char **texts = (const char **)(details + count + 1);
	uint32_t *locations = (uint32_t *)(texts + count + 1);

	named->bytes = bytes;
	for (uint32_t i = 0; i < stack->depth; i++) {
		if (i == cut.from) {
			details[at] = &frame_left_out;
			texts[at++] = FRAME_LEFT_OUT;
			i = cut.to;
		}
		struct stack_names part = parts[i];

		for (uint32_t k = 0; k < part.count; k++, at++) {
			details[at] = part.details[k];
			texts[at] = part.frames[k];
			locations[at] = stack->frames[i];
		}
	}
	named->locations = (struct stack){.frames = locations, .depth = count, .incomplete = stack->incomplete};
	if (named->locations.incomplete) {
		details[count] = &frame_incomplete;
		texts[count++] = FRAME_INCOMPLETE;
	}
	named->names = (struct stack_names){
		.frames = texts, .count = count, .details = details, .locations = &named->locations};
	return named;
}

/* Whether a location that was unknown when the stack was named has been defined since. Settles it if none is unknown.
 */
static bool is_outdated(const struct names *names, struct named_stack *named)
{
	bool has_unknown = false;

	for (uint32_t i = 0; i < named->locations.depth; i++) {
		if (named->names.details[i] != &frame_unknown)
			continue;
		if (dictionary_location(names->dictionary, named->locations.frames[i]))
			return true;
		has_unknown = true;
	}
	named->settled = !has_unknown;
	return false;
}

static struct stack_names keep_young(struct names *names, uint32_t id, struct named_stack *named)
{
	if (names->young_bytes >= GENERATION_BYTES && names->stacks.count >= STACK_NAMES_LIFE) {
		free_stacks(&names->old_stacks);
		names->old_stacks = TAKE(names->stacks, MAP_OF(struct named_stack *));
		names->young_bytes = 0;
	}
	struct named_stack **slot = map_put(&names->stacks, id, NULL);

	/* A caller may still have the outdated one. */
	if (*slot)
		own(names, *slot);
	*slot = named;
	names->young_bytes += named->bytes;
	return named->names;
}

static bool is_current(const struct names *names, struct named_stack **named)
{
	return named && *named && ((*named)->settled || !is_outdated(names, *named));
}

struct stack_names names_stack(struct names *names, uint32_t id)
{
	struct named_stack **named = map_get(&names->stacks, id);
	struct stack_room room;

	if (is_current(names, named))
		return (*named)->names;
	named = map_get(&names->old_stacks, id);
	if (is_current(names, named))
		return keep_young(names, id, TAKE_PTR(*named));
	const struct stack *stack = dictionary_read_stack(names->dictionary, id, &room);

	if (!stack) {
		struct stack_names lost = unknown_names;

		lost.count = id != 0;
		return lost;
	}
	return keep_young(names, id, name_stack(names, stack));
}

const struct frame_name *names_find_unnamed(const struct names *names, const char *text)
{
	if (!strstr(text, "+0x"))
		return NULL;
	MAP_FOREACH(struct stack_names, location, &names->locations)
		if (frame_lacks_name(location->details[0]) && strstr(text, location->details[0]->function))
			return location->details[0];
	return NULL;
}

uint32_t stack_names_in_kernel(struct stack_names stack)
{
	for (uint32_t i = 0; i < stack.count; i++)
		if (stack.details[i]->kind != FRAME_KIND_KERNEL)
			return i;
	return 0;
}

void stack_names_write_kinds(struct json *json, struct stack_names stack, uint32_t limit)
{
	for (uint32_t i = 0; i < MIN(stack.count, limit); i++)
		json_text(json, NULL, frame_kind_name(stack.details[i]->kind));
}

void stack_names_print(struct out *out, struct stack_names stack, uint32_t limit)
{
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
