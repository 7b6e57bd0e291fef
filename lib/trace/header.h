/* Between struct trace_info and LogHeaderProto, which heads the meta file and every slice. */
#pragma once

#include "lib/base/error.h"
#include "lib/trace/info.h"
#include "proto/log.pb-c.h"

/* Sets an optional field of a protobuf-c message, unless the value is 0. */
#define PROTO_SET(message, field, value) ((message).field = (value), (message).has_##field = (message).field != 0)
#define PROTO_SET_TEXT(message, field, text) \
	((message).field = proto_text(text), (message).has_##field = (message).field.len != 0)

/* Borrows `text`, which may be NULL. */
ProtobufCBinaryData proto_text(const char *text);
/* Copies as much as fits, with a terminator. */
void proto_copy_text(char *to, size_t size, ProtobufCBinaryData from);

/* `proto` points at the other members and into the trace_info. */
struct header {
	Tracer__LogHeaderProto proto;
	Tracer__LogClocksProto origin, anchor;
};

void header_from_info(struct header *header, const struct trace_info *info, uint64_t from_ns);
/* Adds a reading of the clocks as they are now. */
void header_add_anchor(struct header *header);
/* Refuses a newer format with -EPROTONOSUPPORT. */
int header_to_info(const Tracer__LogHeaderProto *header, uint64_t uid, struct trace_info *info, struct error *error);
