#include "lib/trace/header.h"

#include <time.h>

#include "lib/trace/bounds.h"

/* The only one that could record before the header had the field. */
#define ARCHITECTURE_IF_ABSENT "x86_64"

ProtobufCBinaryData proto_text(const char *text)
{
	size_t size = bytes_of(text).size;

	return (ProtobufCBinaryData){.len = MIN(size, STRING_MAX_BYTES), .data = (uint8_t *)text};
}

void proto_copy_text(char *to, size_t size, ProtobufCBinaryData from)
{
	size_t length = MIN(from.len, size - 1);

	if (length)
		memcpy(to, from.data, length);
	to[length] = '\0';
}

/* Borrows `id`. */
static ProtobufCBinaryData id_to_proto(const struct trace_id *id)
{
	return (ProtobufCBinaryData){.len = sizeof(id->bytes), .data = (uint8_t *)id->bytes};
}

static struct trace_id id_from_proto(ProtobufCBinaryData from)
{
	struct trace_id id = {0};

	if (from.len == sizeof(id.bytes))
		memcpy(id.bytes, from.data, sizeof(id.bytes));
	return id;
}

void header_from_info(struct header *header, const struct trace_info *info, uint64_t from_ns)
{
	*header = (struct header){.proto = TRACER__LOG_HEADER_PROTO__INIT,
				  .origin = TRACER__LOG_CLOCKS_PROTO__INIT,
				  .anchor = TRACER__LOG_CLOCKS_PROTO__INIT};
	PROTO_SET(header->proto, version, TRACE_FORMAT_VERSION);
	PROTO_SET_TEXT(header->proto, name, info->name);
	PROTO_SET_TEXT(header->proto, target, info->target);
	PROTO_SET_TEXT(header->proto, host, info->host);
	PROTO_SET_TEXT(header->proto, kernel, info->kernel);
	PROTO_SET_TEXT(header->proto, source, info->source);
	PROTO_SET_TEXT(header->proto, architecture, info->architecture);
	PROTO_SET_TEXT(header->proto, cgroup, info->cgroup);
	PROTO_SET_TEXT(header->proto, unit, info->unit);
	PROTO_SET_TEXT(header->proto, container, info->container);
	PROTO_SET_TEXT(header->proto, pod, info->pod);
	header->proto.id = id_to_proto(&info->id);
	header->proto.has_id = trace_id_is_set(info->id);
	header->proto.machine_id = id_to_proto(&info->machine_id);
	header->proto.has_machine_id = trace_id_is_set(info->machine_id);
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

static void read_architecture(const Tracer__LogHeaderProto *header, struct trace_info *info)
{
	if (header->architecture.len)
		proto_copy_text(info->architecture, sizeof(info->architecture), header->architecture);
	else if (!streq(info->source, TRACE_SOURCE_RTEMS)) /* which runs on many processors */
		proto_copy_text(info->architecture, sizeof(info->architecture), proto_text(ARCHITECTURE_IF_ABSENT));
	info->processor = processor_by_name(info->architecture);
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
	proto_copy_text(info->cgroup, sizeof(info->cgroup), header->cgroup);
	proto_copy_text(info->unit, sizeof(info->unit), header->unit);
	proto_copy_text(info->container, sizeof(info->container), header->container);
	proto_copy_text(info->pod, sizeof(info->pod), header->pod);
	info->id = id_from_proto(header->id);
	info->machine_id = id_from_proto(header->machine_id);
	read_architecture(header, info);
	if (header->origin) {
		info->boottime_ns = header->origin->boottime_ns;
		info->monotonic_ns = header->origin->monotonic_ns;
		info->realtime_ns = header->origin->realtime_ns;
	}
	return 0;
}
