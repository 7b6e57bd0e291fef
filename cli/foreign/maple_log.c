#include "cli/foreign/maple_log.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/trace/bounds.h"
#include "lib/trace/codec.h"
#include "lib/trace/wire.h"
#include "proto/maple_sinfo.pb-c.h"

#define MAPLE_FILE_MAX_BYTES (256 * MIB)

/* With WIRE_PADDING bytes after it. */
static int read_padded(int dir_fd, const char *name, char **content, size_t *size)
{
	int result = read_file_at(dir_fd, name, MAPLE_FILE_MAX_BYTES, content, size);

	if (result < 0)
		return result;
	*content = xreallocarray(*content, *size + WIRE_PADDING, 1);
	memset(*content + *size, 0, WIRE_PADDING);
	return 0;
}

/* Maple writes its meta file last, so the log of a program that crashed has only slices. */
static bool first_slice_is_maples(struct maple_log *log)
{
	_free_ char *content = NULL;
	struct wire_field uid = {}, number = {};
	size_t size = 0;

	if (read_padded(log->dir_fd, "1", &content, &size) < 0 || size == 0)
		return false;
	const uint8_t *end = (uint8_t *)content + size, *at = wire_get_field((uint8_t *)content, end, &uid);

	if (!at || at == end || !wire_get_field(at, end, &number))
		return false;
	log->uid = uid.number;
	return uid.tag == WIRE_TAG(SLICE_UID, WIRE_VARINT) && number.tag == WIRE_TAG(SLICE_NO, WIRE_VARINT) &&
	       number.number == 1;
}

int maple_log_open(struct maple_log *log, int dir_fd, struct error *error)
{
	struct trace_progress progress;
	struct trace_info info;
	_free_ char *content = NULL;
	size_t size;
	int result = meta_read(dir_fd, &info, &progress, NULL);

	*log = (struct maple_log){.dir_fd = dir_fd};
	if (result == 0 || result == -EPROTONOSUPPORT)
		return error_set(error, EINVAL, "it is a capture already; read it with tracectl info");
	if (!first_slice_is_maples(log))
		return result == -EMEDIUMTYPE
			       ? error_set(error, EBADMSG,
					   "it is a Maple log whose first slice, the file 1, is missing or damaged")
			       : -ENOEXEC;
	if (result != -EMEDIUMTYPE || read_file_at(dir_fd, META_NAME, META_MAX_BYTES, &content, &size) < 0)
		return 0;
	Tracer__LogMetaProto *meta = tracer__log_meta_proto__unpack(NULL, size, (uint8_t *)content);

	log->has_meta = meta && meta->uid == log->uid;
	log->slice_count = log->has_meta ? meta->slice_count : 0;
	tracer__log_meta_proto__free_unpacked(meta, NULL);
	return 0;
}

static int walk_slice(struct maple_log *log, uint32_t number, void (*visit)(void *, const Tracer__LogEntryProto *),
		      void *context)
{
	_free_ char *content = NULL;
	char name[16];
	size_t size;

	snprintf(name, sizeof(name), "%u", number);
	int result = read_padded(log->dir_fd, name, &content, &size);

	if (result == -ENOENT && number > log->slice_count)
		return result;
	if (result < 0)
		return error_set(&log->fault, result,
				 "the Maple log was imported up to its slice %u, which cannot be read: %m", number);
	const uint8_t *start = (uint8_t *)content, *end = start + size, *next;

	for (const uint8_t *at = start; at < end || size == 0; at = next) {
		struct wire_field field = {};
		Tracer__LogEntryProto *entry = NULL;

		next = size ? wire_get_field(at, end, &field) : NULL;
		if (next && field.tag == WIRE_TAG(SLICE_UID, WIRE_VARINT) && field.number != log->uid)
			return error_set(&log->fault, EBADMSG,
					 "the Maple log was imported up to its slice %u, which is of another run",
					 number);
		if (next && field.tag != WIRE_TAG(SLICE_ENTRY, WIRE_BYTES))
			continue;
		if (next && field.bytes.size <= STRING_MAX_BYTES)
			entry = tracer__log_entry_proto__unpack(NULL, field.bytes.size, field.bytes.data);
		if (!entry)
			return error_set(&log->fault, EBADMSG,
					 "the Maple log is cut off or damaged in its slice %u at offset %td, and was "
					 "imported up to there",
					 number, at - start);
		visit(context, entry);
		tracer__log_entry_proto__free_unpacked(entry, NULL);
	}
	return 0;
}

void maple_log_walk(struct maple_log *log, void (*visit)(void *context, const Tracer__LogEntryProto *entry),
		    void *context)
{
	log->fault.text[0] = '\0';
	for (uint32_t number = 1; walk_slice(log, number, visit, context) == 0; number++)
		;
}

static void define_instruction(struct dictionary *dictionary, const Maple__Instruction *instruction)
{
	const Maple__SourceLine *source = instruction->debug_info;
	_free_ char *line = source ? xasprintf("%.4096s:%d", source->file_name, source->line) : NULL;
	uint32_t image = dictionary_image(dictionary, instruction->image_id) ? instruction->image_id : 0;

	if (image || instruction->offset)
		dictionary_define_location(
			dictionary, instruction->id,
			&(struct location){.image = image, .offset = instruction->offset, .symbol = line});
}

int maple_read_sinfo(int dir_fd, const char *path, struct dictionary *dictionary, struct error *error)
{
	_free_ char *content = NULL;
	size_t size;
	int result = read_file_at(dir_fd, path, MAPLE_FILE_MAX_BYTES, &content, &size);

	if (result < 0)
		return error_set(error, result, "cannot read %s: %m", path);
	Maple__StaticInfo *info = maple__static_info__unpack(NULL, size, (uint8_t *)content);
	bool usable = info && info->n_image > 0;

	for (size_t i = 0; usable && i < info->n_image; i++)
		if (!streq(info->image[i]->name, MAPLE_PSEUDO_IMAGE))
			dictionary_define_image(dictionary, info->image[i]->id,
						&(struct image){.path = info->image[i]->name});
	for (size_t i = 0; usable && i < info->n_inst; i++)
		define_instruction(dictionary, info->inst[i]);
	maple__static_info__free_unpacked(info, NULL);
	return usable ? 0
		      : error_set(
				error, EBADMSG,
				"%s is damaged, or is not Maple's static information; give the right one with --sinfo",
				path);
}
