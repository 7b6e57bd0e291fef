#include "lib/trace/definitions.h"

#include <assert.h>

#include "lib/trace/bounds.h"
#include "lib/trace/symbol_source.h"
#include "proto/log.pb-c.h"

static void define_image(struct dictionary *dictionary, const Tracer__LogImageProto *proto)
{
	_free_ char *path = xstrndup(proto->path.data, proto->path.len);
	struct image image = {.path = path,
			      .build_id = {.data = proto->build_id.data, .size = proto->build_id.len},
			      .base = proto->base_address};

	dictionary_define_image(dictionary, proto->id, &image);
}

static_assert(FRAME_KIND_KERNEL == (int)TRACER__LOG_FRAME_KIND__LOG_FRAME_KERNEL &&
		      FRAME_KIND_INTERPRETED == (int)TRACER__LOG_FRAME_KIND__LOG_FRAME_INTERPRETED &&
		      FRAME_KIND_JIT == (int)TRACER__LOG_FRAME_KIND__LOG_FRAME_JIT,
	      "a kind is stored as its number");

static void define_location(struct dictionary *dictionary, const Tracer__LogLocationProto *proto)
{
	_cleanup_(naming_free) struct naming naming = {0};

	naming.location = (struct location){
		.image = proto->image_id,
		.is_return = proto->is_return,
		.offset = proto->offset,
		.symbol = naming_keep(&naming, xstrndup(proto->symbol.data, proto->symbol.len)),
		.symbol_offset = proto->symbol_offset,
		.kind = MIN(proto->kind, FRAME_KIND_UNKNOWN),
		.file = naming_keep(&naming, xstrndup(proto->file.data, proto->file.len)),
		.line = proto->line,
	};
	/* One past the limit is enough for the dictionary to mark that some are left out. */
	for (size_t i = 0; i < MIN(proto->n_inlined, LOCATION_MAX_INLINED + 1); i++) {
		const Tracer__LogInlinedProto *inlined = proto->inlined[i];
		_free_ char *function = xstrndup(inlined->function.data, inlined->function.len);
		_free_ char *file = xstrndup(inlined->file.data, inlined->file.len);

		naming_add_inlined(&naming,
				   &(struct inlined_frame){.function = function, .file = file, .line = inlined->line});
	}
	dictionary_define_location(dictionary, proto->id, &naming.location);
}

static void define_stack(struct dictionary *dictionary, const Tracer__LogStackProto *proto)
{
	struct stack stack = {
		.frames = proto->location_id, .depth = proto->n_location_id, .incomplete = proto->incomplete};

	dictionary_define_stack(dictionary, proto->id, &stack);
}

int definition_read(struct dictionary *dictionary, enum slice_field field, struct bytes message)
{
	const ProtobufCMessageDescriptor *descriptor = field == SLICE_IMAGE   ? &tracer__log_image_proto__descriptor
						       : field == SLICE_STACK ? &tracer__log_stack_proto__descriptor
									      : &tracer__log_location_proto__descriptor;

	if (dictionary_bytes(dictionary) > DICTIONARY_MAX_BYTES)
		return -ENOSPC;
	if (message.size > DEFINITION_MAX_BYTES)
		return -EBADMSG;
	ProtobufCMessage *proto = protobuf_c_message_unpack(descriptor, NULL, message.size, message.data);

	if (!proto)
		return -EBADMSG;
	if (field == SLICE_IMAGE)
		define_image(dictionary, (Tracer__LogImageProto *)proto);
	else if (field == SLICE_STACK)
		define_stack(dictionary, (Tracer__LogStackProto *)proto);
	else
		define_location(dictionary, (Tracer__LogLocationProto *)proto);
	int passed = (int)proto->n_unknown_fields;

	protobuf_c_message_free_unpacked(proto, NULL);
	return passed;
}
