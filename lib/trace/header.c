#include "lib/trace/header.h"

#include <time.h>

#include "lib/trace/bounds.h"

ProtobufCBinaryData proto_text(const char *text)
{
	size_t size = bytes_of(text).size;

	return (ProtobufCBinaryData){MIN(size, STRING_MAX_BYTES), (uint8_t *)text};
}

void proto_copy_text(char *to, size_t size, ProtobufCBinaryData from)
{
	size_t length = MIN(from.len, size - 1);

	if (length)
		memcpy(to, from.data, length);
	to[length] = '\0';
}

void header_from_info(struct header *header, const struct trace_info *info, uint64_t from_ns)
{
	*header = (struct header){TRACER__LOG_HEADER_PROTO__INIT, TRACER__LOG_CLOCKS_PROTO__INIT,
				  TRACER__LOG_CLOCKS_PROTO__INIT};
	PROTO_SET(header->proto, version, TRACE_FORMAT_VERSION);
	PROTO_SET_TEXT(header->proto, name, info->name);
	PROTO_SET_TEXT(header->proto, target, info->target);
	PROTO_SET_TEXT(header->proto, host, info->host);
	PROTO_SET_TEXT(header->proto, kernel, info->kernel);
	PROTO_SET_TEXT(header->proto, source, info->source);
	PROTO_SET(header->proto, cpu_count, info->cpu_count);
	PROTO_SET(header->proto, untimed, info->untimed);
	PROTO_SET(header->proto, from_ns, from_ns);
	PROTO_SET(header->origin, boottime_ns, info->boottime_ns);
	PROTO_SET(header->origin, monotonic_ns, info->monotonic_ns);
	PROTO_SET(header->origin, realtime_ns, info->realtime_ns);
	header->proto.origin = &header->origin;
}

void header_add_anchor(struct header *header)
{
	PROTO_SET(header->anchor, boottime_ns, clock_ns(CLOCK_BOOTTIME));
	PROTO_SET(header->anchor, monotonic_ns, clock_ns(CLOCK_MONOTONIC));
	PROTO_SET(header->anchor, realtime_ns, clock_ns(CLOCK_REALTIME));
	PROTO_SET(header->anchor, time_ns, header->anchor.boottime_ns - header->origin.boottime_ns);
	header->proto.anchor = &header->anchor;
}

int header_to_info(const Tracer__LogHeaderProto *header, uint64_t uid, struct trace_info *info, struct error *error)
{
	if (header->version > TRACE_FORMAT_VERSION)
		return error_set(
			error, EPROTONOSUPPORT,
			"it is in format version %u, and this release reads up to version %d; use a newer tracectl",
			header->version, TRACE_FORMAT_VERSION);
	*info = (struct trace_info){.uid = uid, .cpu_count = header->cpu_count, .untimed = header->untimed};
	proto_copy_text(info->name, sizeof(info->name), header->name);
	proto_copy_text(info->target, sizeof(info->target), header->target);
	proto_copy_text(info->host, sizeof(info->host), header->host);
	proto_copy_text(info->kernel, sizeof(info->kernel), header->kernel);
	proto_copy_text(info->source, sizeof(info->source), header->source);
	if (header->origin) {
		info->boottime_ns = header->origin->boottime_ns;
		info->monotonic_ns = header->origin->monotonic_ns;
		info->realtime_ns = header->origin->realtime_ns;
	}
	return 0;
}
