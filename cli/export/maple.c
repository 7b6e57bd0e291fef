/* Export maple: Maple's own directory (meta, 1, 2...) and its sinfo.db, with only its types, fields and arguments.
 * What was there before the capture or the window is announced as if it had just started. */
#include <fcntl.h>
#include <stdio.h>

#include "cli/export/directory.h"
#include "cli/export/export.h"
#include "cli/foreign/maple_log.h"
#include "cli/report/trust.h"
#include "cli/term/console.h"
#include "lib/base/map.h"
#include "lib/text/escape.h"
#include "lib/trace/codec.h"
#include "lib/trace/header.h"
#include "lib/trace/wire.h"
#include "proto/events.h"
#include "proto/maple_sinfo.pb-c.h"

#define SLICE_ENTRIES 131072
#define PSEUDO_ID 1 /* of the image for code in no file, and of the instruction for an unknown call site */

enum sinfo_field {
	SINFO_IMAGE = 1,
	SINFO_INSTRUCTION,
};

struct maple {
	struct directory directory;
	const struct dictionary *dictionary;
	uint64_t uid, programs;
	uint32_t slice_no, slice_entries;
	struct out slice, sinfo;
	struct map images, instructions; /* Maple's ids, by ours */
	struct map announced;            /* the processes, threads and images that have started and not ended */
};

static void put_message(struct out *out, unsigned field, const ProtobufCMessage *message)
{
	size_t size = protobuf_c_message_get_packed_size(message);
	uint8_t *start = (uint8_t *)out_reserve(out, 1 + VARINT_MAX_BYTES + size);
	uint8_t *at = wire_put_length(start, field, size);

	out->used += at + protobuf_c_message_pack(message, at) - start;
}

static void write_image(struct maple *maple, uint32_t id, const char *path)
{
	Maple__Image proto = MAPLE__IMAGE__INIT;
	_free_ char *name = escaped(path); /* Maple's readers need UTF-8 */

	proto.id = id;
	proto.name = name;
	put_message(&maple->sinfo, SINFO_IMAGE, &proto.base);
}

static void write_instruction(struct maple *maple, uint32_t id, uint32_t image, uint64_t offset)
{
	Maple__Instruction proto = MAPLE__INSTRUCTION__INIT;

	proto.id = id;
	proto.image_id = image;
	proto.offset = offset;
	put_message(&maple->sinfo, SINFO_INSTRUCTION, &proto.base);
}

static uint32_t image_id(struct maple *maple, uint32_t ours)
{
	const struct image *image = dictionary_image(maple->dictionary, ours);
	uint32_t *id = map_put(&maple->images, ours, NULL);

	if (!*id) {
		*id = PSEUDO_ID + maple->images.count;
		write_image(maple, *id, image ? image->path : "[unknown]");
	}
	return *id;
}

static uint32_t instruction_id(struct maple *maple, uint32_t ours)
{
	const struct location *location = dictionary_location(maple->dictionary, ours);

	if (!location)
		return PSEUDO_ID;
	uint32_t *id = map_put(&maple->instructions, ours, NULL);

	if (!*id) {
		const struct image *image = dictionary_image(maple->dictionary, location->image);

		*id = PSEUDO_ID + maple->instructions.count;
		write_instruction(maple, *id, location->image ? image_id(maple, location->image) : PSEUDO_ID,
				  location->offset - (image ? image->base : 0));
	}
	return *id;
}

static void end_slice(struct maple *maple)
{
	char name[16];

	snprintf(name, sizeof(name), "%u", maple->slice_no);
	directory_append(&maple->directory, name, &maple->slice);
	directory_append(&maple->directory, MAPLE_SINFO_NAME, &maple->sinfo);
	maple->slice_entries = 0;
}

static void write_proto(struct maple *maple, const Tracer__LogEntryProto *proto)
{
	if (maple->slice_entries == SLICE_ENTRIES)
		end_slice(maple);
	if (maple->slice_entries++ == 0) {
		uint8_t head[2 * (1 + VARINT_MAX_BYTES)], *at = wire_put_number(head, SLICE_UID, maple->uid);

		out_bytes(&maple->slice, head, wire_put_number(at, SLICE_NO, ++maple->slice_no) - head);
	}
	put_message(&maple->slice, SLICE_ENTRY, &proto->base);
}

/* thd_clk counts instructions, which a capture does not. It stays 0, as when Maple's own counting is off. */
static void write_entry(struct maple *maple, uint32_t type, const struct entry *entry)
{
	Tracer__LogEntryProto proto = TRACER__LOG_ENTRY_PROTO__INIT;
	_cleanup_(out_free) struct out opcode = OUT_TO_MEMORY;
	uint64_t args[ENTRY_MAX_ARGS];
	char *strings[1];

	memcpy(args, entry->arg, sizeof(args));
	PROTO_SET(proto, type, type);
	proto.arg = args;
	proto.n_arg = event_maple_arg_count(type);
	proto.thd_id = entry->tid;
	proto.has_thd_id = type > EV_IMAGE_UNLOAD;
	proto.has_thd_clk = proto.has_thd_id && type != EV_THREAD_START;
	if (type > EV_THREAD_MAIN)
		PROTO_SET(proto, inst_id, instruction_id(maple, entry->location));
	if (type == EV_IMAGE_LOAD || type == EV_IMAGE_UNLOAD)
		args[EVENT_ARG_INDEX(IMAGE_LOAD, image)] = image_id(maple, entry->as.IMAGE_LOAD.image);
	if (entry->type == EV_SYNC_THREAD && (int64_t)entry->as.SYNC_THREAD.parent <= 0)
		args[EVENT_ARG_INDEX(THREAD_START, parent)] = entry->tid == entry->pid ? MAPLE_NO_THREAD : entry->pid;
	if (type == EV_BEFORE_ATOMIC_INST || type == EV_AFTER_ATOMIC_INST) {
		out_escaped_bytes(&opcode, entry->data[0]);
		strings[proto.n_str_arg++] = (char *)out_string(&opcode);
		proto.str_arg = strings;
	}
	maple->programs += type == EV_PROGRAM_START;
	write_proto(maple, &proto);
}

/* Maple's type for the entry, or 0 for a resync that says nothing new. */
static uint32_t follow_lifecycle(struct maple *maple, const struct entry *entry)
{
	static const struct {
		uint32_t start, sync, end;
	} lives[] = {
		{EV_PROGRAM_START, EV_SYNC_PROCESS, EV_PROGRAM_EXIT},
		{EV_THREAD_START, EV_SYNC_THREAD, EV_THREAD_EXIT},
		{EV_IMAGE_LOAD, EV_SYNC_IMAGE, EV_IMAGE_UNLOAD},
	};

	for (size_t i = 0; i < ARRAY_SIZE(lives); i++) {
		uint64_t key = hash_mix(i << 32 | entry->tid, 0) ^
			       (lives[i].start == EV_IMAGE_LOAD ? entry->as.IMAGE_LOAD.low : 0);
		bool added = false;

		if (entry->type == lives[i].end)
			map_remove(&maple->announced, key);
		if (entry->type == lives[i].start || entry->type == lives[i].sync)
			map_put(&maple->announced, key, &added);
		if (entry->type == lives[i].start || entry->type == lives[i].end)
			return entry->type;
		if (added)
			return lives[i].start;
	}
	return 0;
}

static void write_meta(struct maple *maple)
{
	Tracer__LogMetaProto meta = TRACER__LOG_META_PROTO__INIT;
	_cleanup_(out_free) struct out out = OUT_TO_MEMORY;

	meta.uid = maple->uid;
	meta.slice_count = maple->slice_no;
	uint8_t *at = (uint8_t *)out_reserve(&out, tracer__log_meta_proto__get_packed_size(&meta));

	out.used += tracer__log_meta_proto__pack(&meta, at);
	directory_append(&maple->directory, META_NAME, &out);
}

static void put_line(void *out, const char *text)
{
	out_escaped(out, text);
	out_char(out, '\n');
}

static void write_warnings(struct maple *maple, const struct trace_summary *summary)
{
	_cleanup_(out_free) struct out out = OUT_TO_MEMORY;

	trust_each_caveat(summary, put_line, &out);
	if (summary->counts[EV_BURST] > 0)
		put_line(&out,
			 "Maple's format has no weights: calls from bursts count once, and may lack their other end");
	if (out.used)
		directory_append(&maple->directory, MAPLE_WARNINGS_NAME, &out);
	if (maple->programs > 1)
		warning("Maple's format is for one process, and the capture has several: their addresses are mixed");
}

static int write_maple(struct export_job *job, struct error *error)
{
	const struct trace_summary *summary = reader_summary(job->source.reader);
	struct maple maple = {
		.directory = {job->dir_fd, job->output},
		.dictionary = reader_dictionary(job->source.reader),
		.uid = summary->info.realtime_ns / NS_PER_SEC,
		.slice = OUT_TO_MEMORY,
		.sinfo = OUT_TO_MEMORY,
		.images = MAP_OF(uint32_t),
		.instructions = MAP_OF(uint32_t),
	};

	write_image(&maple, PSEUDO_ID, MAPLE_PSEUDO_IMAGE);
	write_instruction(&maple, PSEUDO_ID, PSEUDO_ID, 0);
	for (const struct entry *entry; !maple.directory.failure && (entry = export_next(job));) {
		uint32_t lifecycle =
			event_table[entry->type].zone == ZONE_PROCESS ? follow_lifecycle(&maple, entry) : 0;

		if (lifecycle && entry->time_ns <= job->filter.to_ns)
			write_entry(&maple, lifecycle, entry);
		else if (event_is_maple(entry->type) && filter_has_time(&job->filter, entry->time_ns))
			write_entry(&maple, entry->type, entry);
	}
	if (maple.slice_no == 0) /* Maple's readers die of a log without an entry */
		write_entry(&maple, EV_PROGRAM_START, &(struct entry){});
	end_slice(&maple);
	write_meta(&maple);
	write_warnings(&maple, summary);
	out_free(&maple.slice);
	out_free(&maple.sinfo);
	map_free(&maple.images);
	map_free(&maple.instructions);
	map_free(&maple.announced);
	return directory_result(&maple.directory, error);
}

EXPORT_FORMAT(maple, .summary = "a Maple log and its sinfo.db", .is_directory = true, .write = write_maple);
