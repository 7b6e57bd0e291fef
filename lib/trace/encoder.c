/* Builds the frame in one buffer. A definition goes in just before the first entry of the slice that needs it. */
#include "lib/trace/encoder.h"

#include <assert.h>

#include "lib/base/map.h"
#include "lib/trace/bounds.h"
#include "lib/trace/codec.h"
#include "lib/trace/header.h"
#include "lib/trace/wire.h"

#define FRAME_FIRST_BYTES (16 * KIB)
#define FIELD_HEAD_BYTES (1 + VARINT_MAX_BYTES)

struct encoder {
	const struct trace_info *info;
	const struct dictionary *dictionary;
	struct frame frame;
	size_t capacity;
	uint64_t slice_events, slice_lost; /* in the frames already taken */
	struct map defined;                /* what this slice has, by enum slice_field and id */
};

struct encoder *encoder_new(const struct trace_info *info, struct dictionary *dictionary)
{
	struct encoder *encoder = xcalloc(1, sizeof(*encoder));

	encoder->info = info;
	encoder->dictionary = dictionary;
	return encoder;
}

void encoder_free(struct encoder *encoder)
{
	if (!encoder)
		return;
	free(encoder->frame.data);
	map_free(&encoder->defined);
	free(encoder);
}

static void grow(struct encoder *encoder, size_t more)
{
	struct frame *frame = &encoder->frame;

	encoder->capacity = MAX(5 * encoder->capacity / 2, frame->size + more + FRAME_FIRST_BYTES);
	frame->data = xreallocarray(frame->data, encoder->capacity, 1);
	if (frame->size == 0) {
		uint8_t *at = wire_put_number(frame->data, SLICE_UID, encoder->info->uid);

		frame->size = wire_put_number(at, SLICE_NO, frame->slice_no) - frame->data;
	}
}

/* Where `more` bytes can go. */
static uint8_t *reserve(struct encoder *encoder, size_t more)
{
	if (encoder->frame.size + more > encoder->capacity)
		grow(encoder, more);
	return encoder->frame.data + encoder->frame.size;
}

static void add_message(struct encoder *encoder, enum slice_field field, const ProtobufCMessage *message)
{
	size_t size = protobuf_c_message_get_packed_size(message);
	uint8_t *at = wire_put_length(reserve(encoder, FIELD_HEAD_BYTES + size), field, size);

	encoder->frame.size = at + protobuf_c_message_pack(message, at) - encoder->frame.data;
}

void encoder_begin_slice(struct encoder *encoder, uint64_t time_ns)
{
	struct header header;

	encoder->frame.slice_no++;
	encoder->frame.begins_slice = true;
	encoder->slice_events = encoder->slice_lost = 0;
	map_free(&encoder->defined);
	header_from_info(&header, encoder->info, time_ns);
	if (!encoder->info->source[0])
		header_add_anchor(&header);
	add_message(encoder, SLICE_HEADER, &header.proto.base);
}

static bool first_use(struct encoder *encoder, enum slice_field field, uint32_t id)
{
	uint64_t key = (uint64_t)field << 32 | id;

	if (!id || map_get(&encoder->defined, key))
		return false;
	map_put(&encoder->defined, key, NULL);
	return true;
}

static void define_image(struct encoder *encoder, uint32_t id)
{
	const struct image *image = dictionary_image(encoder->dictionary, id);
	Tracer__LogImageProto proto = TRACER__LOG_IMAGE_PROTO__INIT;

	if (!image || !first_use(encoder, SLICE_IMAGE, id))
		return;
	proto.id = id;
	PROTO_SET_TEXT(proto, path, image->path);
	PROTO_SET(proto, base_address, image->base);
	proto.has_build_id = image->build_id.size > 0;
	proto.build_id = (ProtobufCBinaryData){image->build_id.size, (uint8_t *)image->build_id.data};
	add_message(encoder, SLICE_IMAGE, &proto.base);
}

/* Beside its texts an inlined frame takes less than 32 bytes, and a location less than 128. */
static_assert(STRING_MAX_BYTES + SOURCE_PATH_MAX_BYTES + LOCATION_MAX_INLINED_BYTES +
			      32 * (size_t)LOCATION_MAX_INLINED + 128 <=
		      DEFINITION_MAX_BYTES,
	      "a reader accepts the largest location that a dictionary holds");

static Tracer__LogInlinedProto inlined_proto(const struct inlined_frame *frame)
{
	Tracer__LogInlinedProto proto = TRACER__LOG_INLINED_PROTO__INIT;

	PROTO_SET_TEXT(proto, function, frame->function);
	PROTO_SET_TEXT(proto, file, frame->file);
	PROTO_SET(proto, line, frame->line);
	return proto;
}

static void define_location(struct encoder *encoder, uint32_t id)
{
	const struct location *location = dictionary_location(encoder->dictionary, id);
	Tracer__LogLocationProto proto = TRACER__LOG_LOCATION_PROTO__INIT;
	Tracer__LogInlinedProto inlined[LOCATION_MAX_INLINED], *pointers[LOCATION_MAX_INLINED];

	if (!location)
		return;
	define_image(encoder, location->image);
	proto.id = id;
	PROTO_SET(proto, image_id, location->image);
	PROTO_SET(proto, offset, location->offset);
	PROTO_SET_TEXT(proto, symbol, location->symbol);
	PROTO_SET(proto, symbol_offset, location->symbol_offset);
	PROTO_SET(proto, is_return, location->is_return);
	PROTO_SET(proto, kind, location->kind);
	PROTO_SET_TEXT(proto, file, location->file);
	PROTO_SET(proto, line, location->line);
	assert(location->inlined_count <= LOCATION_MAX_INLINED);
	for (uint32_t i = 0; i < location->inlined_count; i++) {
		inlined[i] = inlined_proto(&location->inlined[i]);
		pointers[i] = &inlined[i];
	}
	proto.n_inlined = location->inlined_count;
	proto.inlined = pointers;
	add_message(encoder, SLICE_LOCATION, &proto.base);
}

static void define_stack(struct encoder *encoder, uint32_t id)
{
	const struct stack *stack = dictionary_stack(encoder->dictionary, id);
	Tracer__LogStackProto proto = TRACER__LOG_STACK_PROTO__INIT;

	if (!stack)
		return;
	for (uint32_t i = 0; i < stack->depth; i++)
		if (first_use(encoder, SLICE_LOCATION, stack->frames[i]))
			define_location(encoder, stack->frames[i]);
	proto.id = id;
	proto.n_location_id = stack->depth;
	proto.location_id = (uint32_t *)stack->frames;
	PROTO_SET(proto, incomplete, stack->incomplete);
	add_message(encoder, SLICE_STACK, &proto.base);
}

void encoder_add(struct encoder *encoder, const struct entry *entry)
{
	if (first_use(encoder, SLICE_LOCATION, entry->location))
		define_location(encoder, entry->location);
	if (first_use(encoder, SLICE_STACK, entry->stack))
		define_stack(encoder, entry->stack);
	if (entry->type == EV_IMAGE_LOAD)
		define_image(encoder, entry->as.IMAGE_LOAD.image);
	else if (entry->type == EV_IMAGE_UNLOAD)
		define_image(encoder, entry->as.IMAGE_UNLOAD.image);
	else if (entry->type == EV_SYNC_IMAGE)
		define_image(encoder, entry->as.SYNC_IMAGE.image);
	else if (entry->type == EV_DATA_LOSS)
		encoder->frame.lost += entry->as.DATA_LOSS.count;
	uint8_t *end = entry_encode(reserve(encoder, entry_encoded_bound(entry)), entry);

	encoder->frame.size = end - encoder->frame.data;
	encoder->frame.events++;
}

struct frame encoder_redefine(const struct encoder *encoder, const struct frame *before, uint64_t from_ns,
			      const uint32_t *locations, size_t count)
{
	struct encoder aside = {.info = encoder->info, .dictionary = encoder->dictionary};

	aside.frame.slice_no = before->slice_no;
	for (size_t i = 0; i < count && aside.frame.size < FRAME_MAX_BYTES / 2; i++) {
		const struct location *location = dictionary_location(encoder->dictionary, locations[i]);

		if (!location || (!location->file && !location->inlined_count))
			continue;
		if (aside.frame.size == 0 && before->begins_slice) {
			aside.frame.slice_no--;
			encoder_begin_slice(&aside, from_ns);
		}
		define_location(&aside, locations[i]);
	}
	map_free(&aside.defined);
	return aside.frame;
}

size_t encoder_pending(const struct encoder *encoder)
{
	return encoder->frame.size;
}

struct frame encoder_take(struct encoder *encoder, bool ends_slice, uint64_t time_ns)
{
	encoder->slice_events += encoder->frame.events;
	encoder->slice_lost += encoder->frame.lost;
	if (ends_slice) {
		Tracer__LogTrailerProto trailer = TRACER__LOG_TRAILER_PROTO__INIT;

		PROTO_SET(trailer, events, encoder->slice_events);
		PROTO_SET(trailer, lost, encoder->slice_lost);
		PROTO_SET(trailer, to_ns, time_ns);
		add_message(encoder, SLICE_TRAILER, &trailer.base);
	}
	struct frame frame = encoder->frame;

	frame.ends_slice = ends_slice;
	encoder->frame = (struct frame){.slice_no = frame.slice_no};
	encoder->capacity = 0;
	return frame;
}
