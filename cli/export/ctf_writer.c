/* Everything is little-endian and aligned to bytes, so a packed struct is its own serialisation. */
#include "cli/export/ctf_writer.h"

#include <inttypes.h>

#include "cli/report/trust.h"
#include "lib/text/escape.h"

#define PACKET_MAGIC 0xc1fc1fc1
#define PACKET_TARGET_BYTES (128 * KIB)

struct packet_head {
	uint32_t magic, stream_id;
	uint64_t stream_instance_id, begin_ns, end_ns, content_bits, packet_bits, sequence, discarded;
	uint32_t cpu;
} __attribute__((packed));

struct event_head {
	uint32_t id;
	uint64_t time_ns;
	uint32_t tid, pid;
} __attribute__((packed));

static const char type_names[][8] = {
	[CTF_SIGNED] = "int64", [CTF_UNSIGNED] = "uint64", [CTF_HEXADECIMAL] = "hex64", [CTF_STRING] = "string"};

static const char metadata_types[] =
	"/* CTF 1.8 */\n\n"
	"typealias integer { size = 32; align = 8; signed = true; } := int32;\n"
	"typealias integer { size = 32; align = 8; signed = false; } := uint32;\n"
	"typealias integer { size = 64; align = 8; signed = true; } := int64;\n"
	"typealias integer { size = 64; align = 8; signed = false; } := uint64;\n"
	"typealias integer { size = 64; align = 8; signed = false; base = 16; } := hex64;\n\n"
	"trace {\n\tmajor = 1;\n\tminor = 8;\n\tbyte_order = le;\n"
	"\tpacket.header := struct { uint32 magic; uint32 stream_id; uint64 stream_instance_id; };\n};\n\n";

static const char metadata_stream[] =
	"typealias integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; } := clock64;\n\n"
	"stream {\n\tid = 0;\n"
	"\tpacket.context := struct {\n\t\tclock64 timestamp_begin;\n\t\tclock64 timestamp_end;\n"
	"\t\tuint64 content_size;\n\t\tuint64 packet_size;\n\t\tuint64 packet_seq_num;\n"
	"\t\tuint64 events_discarded;\n\t\tuint32 cpu_id;\n\t};\n"
	"\tevent.header := struct { uint32 id; clock64 timestamp; };\n"
	"\tevent.context := struct { %s };\n};\n";

struct stream {
	struct packet_head head;
	struct out packet; /* empty between packets */
};

struct ctf_trace {
	struct ctf_domain *domain;
	char *name;
	struct map streams; /* by CPU */
};

uint32_t ctf_declare(struct ctf_domain *domain, const struct ctf_event *event)
{
	uint64_t key = hash_mix(hash_mix(0, (uintptr_t)event->prefix), (uintptr_t)event->name);
	struct out *out = &domain->declarations;
	bool added;

	for (size_t i = 0; i < event->field_count; i++)
		key = hash_mix(key, (uintptr_t)event->fields[i].name);
	uint32_t *id = map_put(&domain->ids, key, &added);

	if (!added)
		return *id;
	*id = domain->ids.count - 1;
	out_printf(out, "\nevent {\n\tname = \"%s%s\";\n\tid = %u;\n\tstream_id = 0;\n\tfields := struct {",
		   event->prefix, event->name, *id);
	/* Readers strip one underscore, which keeps a name apart from the language's own words. */
	for (size_t i = 0; i < event->field_count; i++)
		out_printf(out, " %s _%s;", type_names[event->fields[i].type], event->fields[i].name);
	out_text(out, " };\n};\n");
	return *id;
}

struct ctf_trace *ctf_trace_new(struct ctf_domain *domain, const char *name)
{
	struct ctf_trace *trace = xcalloc(1, sizeof(*trace));

	*trace = (struct ctf_trace){.domain = domain, .name = xstrdup(name), .streams = MAP_OF(struct stream)};
	directory_make(domain->directory, name);
	vec_push(&domain->traces, trace);
	return trace;
}

static void end_packet(struct ctf_trace *trace, struct stream *stream)
{
	if (stream->packet.used == 0)
		return;
	_free_ char *path = xasprintf("%s/stream_%u", trace->name, stream->head.cpu);

	stream->head.content_bits = stream->head.packet_bits = 8 * stream->packet.used;
	memcpy(stream->packet.data, &stream->head, sizeof(stream->head));
	directory_append(trace->domain->directory, path, &stream->packet);
	stream->head.sequence++;
}

/* The CPU's stream, with a packet that reaches to this time. */
static struct stream *stream_at(struct ctf_trace *trace, const struct ctf_place *place)
{
	bool added;
	struct stream *stream = map_put(&trace->streams, place->cpu, &added);

	if (added)
		*stream = (struct stream){{PACKET_MAGIC, .stream_instance_id = place->cpu, .cpu = place->cpu},
					  OUT_TO_MEMORY};
	if (stream->packet.used >= PACKET_TARGET_BYTES)
		end_packet(trace, stream);
	if (stream->packet.used == 0) {
		stream->head.begin_ns = place->time_ns;
		out_bytes(&stream->packet, &stream->head, sizeof(stream->head));
	}
	stream->head.end_ns = place->time_ns;
	return stream;
}

static void put_string(struct out *out, struct bytes text)
{
	out_escaped_bytes(out, text);
	out_char(out, '\0');
}

void ctf_write(struct ctf_trace *trace, const struct ctf_place *place, const struct ctf_event *event)
{
	struct event_head head = {ctf_declare(trace->domain, event), place->time_ns, place->tid, place->pid};
	struct out *out = &stream_at(trace, place)->packet;

	out_bytes(out, &head, sizeof(head));
	if (!trace->domain->is_kernel) {
		put_string(out, bytes_of(place->name));
		out_bytes(out, &place->ip, sizeof(place->ip));
	}
	for (size_t i = 0; i < event->field_count; i++)
		if (event->fields[i].type == CTF_STRING)
			put_string(out, event->fields[i].text);
		else
			out_bytes(out, &event->fields[i].number, sizeof(uint64_t));
}

/* A reader takes the loss from the difference between two packets, so one ends here, even if it is empty. */
void ctf_discard(struct ctf_trace *trace, const struct ctf_place *place, uint64_t count)
{
	end_packet(trace, stream_at(trace, place));
	stream_at(trace, place)->head.discarded += count;
}

void ctf_trace_flush(struct ctf_trace *trace)
{
	MAP_FOREACH(struct stream, stream, &trace->streams) {
		end_packet(trace, stream);
		out_free(&stream->packet);
		stream->packet = OUT_TO_MEMORY;
	}
}

static void put_setting(struct out *out, const char *name, const char *value)
{
	_free_ char *text = escaped(value);

	out_printf(out, "\t%s = \"", name);
	for (const char *at = text; *at; at++) {
		if (*at == '"' || *at == '\\')
			out_char(out, '\\');
		out_char(out, *at);
	}
	out_text(out, "\";\n");
}

struct warnings {
	struct out *out;
	size_t count;
};

static void put_warning(void *context, const char *text)
{
	struct warnings *warnings = context;
	_free_ char *name = xasprintf("tracerd_warning_%zu", ++warnings->count);

	put_setting(warnings->out, name, text);
}

/* Trace Compass chooses its analyses and the names that it looks for by these. */
static void put_environment(struct out *out, const struct ctf_domain *domain)
{
	const struct trace_summary *summary = domain->summary;

	out_text(out, "env {\n");
	put_setting(out, "hostname", summary->info.host[0] ? summary->info.host : summary->info.target);
	put_setting(out, "domain", domain->is_kernel ? "kernel" : "ust");
	put_setting(out, "sysname", "Linux");
	put_setting(out, "kernel_release", summary->info.kernel);
	put_setting(out, "tracer_name", domain->is_kernel ? "lttng-modules" : "lttng-ust");
	out_text(out, "\ttracer_major = 2;\n\ttracer_minor = 11;\n\ttracer_patchlevel = 0;\n");
	put_setting(out, "trace_name", summary->info.name);
	put_setting(out, "tracerd_version", TRACERD_VERSION);
	trust_each_caveat(summary, put_warning, &(struct warnings){.out = out});
	out_text(out, "};\n\n");
}

/* Traces whose clocks have one uuid are of one host. */
static void put_clock(struct out *out, const struct trace_info *info)
{
	uint64_t low = hash_mix(0, info->uid);

	out_printf(out, "clock {\n\tname = \"monotonic\";\n\tuuid = \"%08x-%04x-4%03x-8%03x-%012" PRIx64 "\";\n",
		   (uint32_t)(info->uid >> 32), (uint16_t)(info->uid >> 16), (unsigned)(info->uid & 0xfff),
		   (unsigned)(low >> 52), low & 0xffffffffffff);
	out_printf(out,
		   "\tfreq = 1000000000;\n\toffset_s = %" PRIu64 ";\n\toffset = %" PRIu64
		   ";\n\tabsolute = true;\n};\n\n",
		   info->realtime_ns / NS_PER_SEC, info->realtime_ns % NS_PER_SEC);
}

static void write_metadata(const struct ctf_trace *trace)
{
	const struct ctf_domain *domain = trace->domain;
	_cleanup_(out_free) struct out out = OUT_TO_MEMORY;
	_free_ char *path = xasprintf("%s/metadata", trace->name);

	out_text(&out, metadata_types);
	put_environment(&out, domain);
	put_clock(&out, &domain->summary->info);
	out_printf(&out, metadata_stream,
		   domain->is_kernel ? "int32 _tid; int32 _pid;"
				     : "int32 _vtid; int32 _vpid; string _procname; hex64 _ip;");
	out_bytes(&out, domain->declarations.data, domain->declarations.used);
	directory_append(domain->directory, path, &out);
}

void ctf_domain_finish(struct ctf_domain *domain)
{
	VEC_FOREACH(each, &domain->traces) {
		struct ctf_trace *trace = *each;

		if (trace->streams.count == 0)
			stream_at(trace, &(struct ctf_place){.time_ns = domain->summary->from_ns});
		ctf_trace_flush(trace);
		write_metadata(trace);
		map_free(&trace->streams);
		free(trace->name);
		free(trace);
	}
	vec_free(&domain->traces);
	map_free(&domain->ids);
	out_free(&domain->declarations);
}
