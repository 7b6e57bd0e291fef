#include "lib/trace/definitions.h"

#include "lib/trace/bounds.h"
#include "proto/log.pb-c.h"

static void define_image(struct dictionary *dictionary, const Tracer__LogImageProto *proto)
{
	_free_ char *path = xstrndup(proto->path.data, proto->path.len);
	struct image image = {path, {proto->build_id.data, proto->build_id.len}, proto->base_address};

	dictionary_define_image(dictionary, proto->id, &image);
}

static void define_location(struct dictionary *dictionary, const Tracer__LogLocationProto *proto)
{
	_free_ char *symbol = xstrndup(proto->symbol.data, proto->symbol.len);
	struct location location = {proto->image_id, proto->is_return, proto->offset, symbol, proto->symbol_offset};

	dictionary_define_location(dictionary, proto->id, &location);
}

static void define_stack(struct dictionary *dictionary, const Tracer__LogStackProto *proto)
{
	struct stack stack = {proto->location_id, proto->n_location_id, proto->incomplete};

	dictionary_define_stack(dictionary, proto->id, &stack);
}

int definition_read(struct dictionary *dictionary, enum slice_field field, struct bytes message)
{
	const ProtobufCMessageDescriptor *descriptor = field == SLICE_IMAGE   ? &tracer__log_image_proto__descriptor
						       : field == SLICE_STACK ? &tracer__log_stack_proto__descriptor
									      : &tracer__log_location_proto__descriptor;

	if (dictionary_bytes(dictionary) > DICTIONARY_MAX_BYTES)
		return -ENOSPC;
	if (message.size > 2 * STRING_MAX_BYTES)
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
