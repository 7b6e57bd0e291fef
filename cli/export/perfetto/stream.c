#include "cli/export/perfetto/stream.h"

#include "cli/export/callpath.h"
#include "cli/export/perfetto/pack.h"
#include "lib/text/escape.h"

#define SEQUENCE 1
#define SEQUENCE_STARTS 1
#define SEQUENCE_CONTINUES 2

enum definition {
	DEFINED_LOCATION_TEXT,
	DEFINED_STACK_TEXT,
	DEFINED_MAPPING,
	DEFINED_FRAME,
	DEFINED_STACK,
	DEFINITION_COUNT,
};

void stream_write(struct stream *stream, Perfetto__Packet *packet)
{
	if (!packet->sequence_flags)
		packet->sequence_flags = SEQUENCE_CONTINUES;
	packet->sequence = SEQUENCE;
	pack_packet(stream->out, packet);
}

void stream_write_at(struct stream *stream, Perfetto__Packet *packet, uint64_t time_ns)
{
	packet->has_time_ns = true;
	packet->time_ns = stream->boottime_ns + time_ns;
	stream_write(stream, packet);
}

void stream_begin(struct stream *stream, struct out *out, const struct source *source)
{
	Perfetto__System__Kernel kernel = PERFETTO__SYSTEM__KERNEL__INIT;
	Perfetto__System system = PERFETTO__SYSTEM__INIT;
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;
	const struct trace_info *info = &reader_summary(source->reader)->info;

	*stream = (struct stream){
		.out = out,
		.dictionary = reader_dictionary(source->reader),
		.frames = source->names,
		.boottime_ns = info->boottime_ns,
		.location_names = MAP_OF(uint64_t),
		.defined = MAP_OF(bool),
		.scratch = OUT_TO_MEMORY,
	};
	for (int table = 0; table < NAME_TABLE_COUNT; table++) {
		stream->names[table] = TEXTS_EMPTY;
		stream->constant_names[table] = MAP_OF(uint64_t);
	}

	/* The release selects how thread states are numbered, so an import names one whose numbers we use. */
	kernel.system = "Linux";
	kernel.release = info->source[0] || !info->kernel[0] ? "6.1" : stream_escape(stream, info->kernel);
	system.kernel = &kernel;
	packet.system = &system;
	packet.sequence_flags = SEQUENCE_STARTS;
	stream_write(stream, &packet);
}

void stream_end(struct stream *stream)
{
	for (int table = 0; table < NAME_TABLE_COUNT; table++) {
		texts_free(&stream->names[table]);
		map_free(&stream->constant_names[table]);
	}
	map_free(&stream->location_names);
	map_free(&stream->defined);
	out_free(&stream->scratch);
}

char *stream_escape(struct stream *stream, const char *text)
{
	stream->scratch.used = 0;
	out_escaped(&stream->scratch, text);
	return (char *)out_string(&stream->scratch);
}

static void define(struct stream *stream, Perfetto__Definitions *definitions)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	packet.definitions = definitions;
	stream_write(stream, &packet);
}

/* `field` is the offset of the table's member in the definitions. */
static void define_text(struct stream *stream, size_t field, uint64_t id, const char *raw)
{
	Perfetto__Definitions definitions = PERFETTO__DEFINITIONS__INIT;
	Perfetto__Definitions__Text text = PERFETTO__DEFINITIONS__TEXT__INIT;

	text.id = id;
	text.text = stream_escape(stream, raw);
	*(Perfetto__Definitions__Text **)((char *)&definitions + field) = &text;
	define(stream, &definitions);
}

#define TABLE(member) offsetof(Perfetto__Definitions, member)

uint64_t stream_name(struct stream *stream, enum name_table table, const char *text)
{
	static const size_t fields[NAME_TABLE_COUNT] = {
		[NAMES_CATEGORY] = TABLE(category),
		[NAMES_EVENT] = TABLE(event_name),
		[NAMES_ARGUMENT] = TABLE(argument_name),
		[NAMES_FUNCTION] = TABLE(function),
	};
	bool added;
	uint64_t id = texts_number(&stream->names[table], text, &added) + 1;

	if (added)
		define_text(stream, fields[table], id, text);
	return id;
}

uint64_t stream_constant_name(struct stream *stream, enum name_table table, const char *text)
{
	uint64_t *id = map_put(&stream->constant_names[table], (uintptr_t)text, NULL);

	if (!*id)
		*id = stream_name(stream, table, text);
	return *id;
}

uint64_t stream_location_name(struct stream *stream, uint32_t location)
{
	uint64_t *id = map_put(&stream->location_names, location, NULL);

	if (!*id)
		*id = stream_name(stream, NAMES_EVENT, names_frame(stream->frames, location)->text);
	return *id;
}

/* Sets `id` to one that is not 0 and that no other kind has. */
static bool is_new(struct stream *stream, enum definition kind, uint64_t key, uint64_t *id)
{
	bool added;

	*id = key * DEFINITION_COUNT + kind + 1;
	map_put(&stream->defined, *id, &added);
	return added;
}

uint64_t stream_location_text(struct stream *stream, uint32_t location)
{
	uint64_t id;

	if (!is_new(stream, DEFINED_LOCATION_TEXT, location, &id))
		return id;

	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	struct stack_names frames = names_location(stream->frames, location);

	for (uint32_t i = 0; i < frames.count; i++)
		out_printf(&text, "%s%s", i ? " < " : "", frames.frames[i]);
	define_text(stream, TABLE(argument_text), id, out_string(&text));
	return id;
}

uint64_t stream_stack_text(struct stream *stream, uint32_t stack)
{
	uint64_t id;

	if (!is_new(stream, DEFINED_STACK_TEXT, stack, &id))
		return id;

	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	stack_names_print(&text, names_stack(stream->frames, stack), 0);
	define_text(stream, TABLE(argument_text), id, out_string(&text));
	return id;
}

/* Kernel frames have no image. */
#define KERNEL_IMAGE UINT32_MAX

static uint64_t define_mapping(struct stream *stream, uint32_t image_id)
{
	uint64_t id;

	if (!is_new(stream, DEFINED_MAPPING, image_id, &id))
		return id;

	const struct image *image = dictionary_image(stream->dictionary, image_id);
	_free_ char *build_id = image_build_id_text(image);
	Perfetto__Definitions definitions = PERFETTO__DEFINITIONS__INIT;
	Perfetto__Definitions__Mapping mapping = PERFETTO__DEFINITIONS__MAPPING__INIT;

	/* Perfetto puts a slash before each part of a path. */
	const char *path = image ? image->path + (image->path[0] == '/') : "unknown";

	define_text(stream, TABLE(path), id, image_id == KERNEL_IMAGE ? "kernel" : path);
	define_text(stream, TABLE(build_id), id, build_id);
	mapping.id = mapping.build_id_id = id;
	mapping.n_path_ids = 1;
	mapping.path_ids = &id;
	definitions.mapping = &mapping;
	define(stream, &definitions);
	return id;
}

static uint64_t define_frame(struct stream *stream, const struct frame_name *name)
{
	Perfetto__Definitions definitions = PERFETTO__DEFINITIONS__INIT;
	Perfetto__Definitions__Frame frame = PERFETTO__DEFINITIONS__FRAME__INIT;

	if (!is_new(stream, DEFINED_FRAME, callpath_frame_key(name), &frame.id))
		return frame.id;

	const struct location *location = dictionary_location(stream->dictionary, name->location);
	uint32_t image = location ? location->image : 0;

	frame.function_id = stream_name(stream, NAMES_FUNCTION, name->text);
	frame.mapping_id = define_mapping(stream, name->kind == FRAME_KIND_KERNEL ? KERNEL_IMAGE : image);
	frame.offset = location ? location->offset : 0;
	definitions.frame = &frame;
	define(stream, &definitions);
	return frame.id;
}

uint64_t stream_sample_stack(struct stream *stream, uint32_t stack_id)
{
	Perfetto__Definitions definitions = PERFETTO__DEFINITIONS__INIT;
	Perfetto__Definitions__Stack stack = PERFETTO__DEFINITIONS__STACK__INIT;
	struct callpath path;
	uint64_t ids[ARRAY_SIZE(path.frames)];

	if (!is_new(stream, DEFINED_STACK, stack_id, &stack.id))
		return stack.id;

	callpath_of(stream->frames, stack_id, 0, &path);
	for (uint32_t i = 0; i < path.depth; i++)
		ids[path.depth - 1 - i] = define_frame(stream, path.frames[i]);
	stack.n_frame_ids = path.depth;
	stack.frame_ids = ids;
	definitions.stack = &stack;
	define(stream, &definitions);
	return stack.id;
}
