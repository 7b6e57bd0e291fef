#include "lib/trace/slices.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/trace/bounds.h"
#include "lib/trace/definitions.h"
#include "lib/trace/header.h"
#include "lib/trace/meta.h"
#include "lib/trace/wire.h"
#include "lib/trace/zstd_frames.h"

struct slice {
	char name[NAME_MAX + 1];
	uint64_t frame_offset, entries, promised_entries;
	bool open, has_header, has_trailer, damaged;
};

struct slices {
	struct tally *tally;
	struct dictionary *dictionary;
	struct zstd_frames *frames;
	int dir_fd; /* -1 for a slice that is read alone */
	VEC(uint32_t) numbers;
	size_t next;
	uint64_t expected_no; /* 0 if any will do */
	struct slice slice;
	struct trace_progress meta;
	bool has_meta, has_uid, has_info, has_span, cut_short;
	struct error refusal; /* why the first header was not accepted */
	struct bytes first_frame;
	uint64_t total_bytes;
};

#define damage(slices, ...)                                                                             \
	((slices)->tally->summary.damages++, (slices)->tally->damaged = (slices)->slice.damaged = true, \
	 tally_warn((slices)->tally, __VA_ARGS__))

void slices_malformed(struct slices *slices)
{
	damage(slices, "%s: the frame at offset %" PRIu64 " holds a malformed message, which was skipped",
	       slices->slice.name, slices->slice.frame_offset);
}

static void *unpack(struct slices *slices, const ProtobufCMessageDescriptor *descriptor, struct bytes message)
{
	ProtobufCMessage *proto = NULL;

	if (message.size <= META_MAX_BYTES)
		proto = protobuf_c_message_unpack(descriptor, NULL, message.size, message.data);
	if (proto)
		slices->tally->summary.unknown_fields += proto->n_unknown_fields;
	else
		slices_malformed(slices);
	return proto;
}

/* Gives up the rest of the file. */
static void abandon_slice(struct slices *slices, const char *why)
{
	damage(slices, "%s was skipped: %s", slices->slice.name, why);
	slices->slice.open = false;
}

static void read_header(struct slices *slices, struct bytes message)
{
	Tracer__LogHeaderProto *header = unpack(slices, &tracer__log_header_proto__descriptor, message);
	struct trace_summary *summary = &slices->tally->summary;
	struct trace_info info;

	if (!header)
		return;
	if (header_to_info(header, summary->info.uid, &info, &slices->refusal) < 0) {
		abandon_slice(slices, slices->refusal.text);
	} else {
		if (!slices->has_info)
			summary->info = info;
		if (!slices->has_span)
			summary->from_ns = header->from_ns;
		slices->has_info = slices->has_span = slices->slice.has_header = true;
	}
	tracer__log_header_proto__free_unpacked(header, NULL);
}

static void read_trailer(struct slices *slices, struct bytes message)
{
	Tracer__LogTrailerProto *trailer = unpack(slices, &tracer__log_trailer_proto__descriptor, message);

	if (!trailer)
		return;
	slices->slice.has_trailer = true;
	slices->slice.promised_entries += trailer->events;
	slices->tally->summary.to_ns = MAX(slices->tally->summary.to_ns, trailer->to_ns);
	tracer__log_trailer_proto__free_unpacked(trailer, NULL);
}

static void read_definition(struct slices *slices, const struct wire_field *field)
{
	int result = definition_read(slices->dictionary, field->tag >> 3, field->bytes);

	if (result == -ENOSPC)
		tally_warn(slices->tally,
			   "names and stacks past the first 512 MiB read as unknown; read one slice at a time");
	else if (result < 0)
		slices_malformed(slices);
	else
		slices->tally->summary.unknown_fields += result;
}

static void read_field(struct slices *slices, const struct wire_field *field)
{
	struct trace_summary *summary = &slices->tally->summary;

	switch (field->tag) {
	case WIRE_TAG(SLICE_UID, WIRE_VARINT):
		if (!slices->has_uid)
			summary->info.uid = field->number;
		slices->has_uid = true;
		if (field->number != summary->info.uid)
			abandon_slice(slices, "it belongs to another capture");
		break;
	case WIRE_TAG(SLICE_NO, WIRE_VARINT):
		if (slices->dir_fd >= 0 && field->number != slices->numbers.items[slices->next - 1])
			abandon_slice(slices, "it holds a slice of another number");
		break;
	case WIRE_TAG(SLICE_HEADER, WIRE_BYTES):
		read_header(slices, field->bytes);
		break;
	case WIRE_TAG(SLICE_IMAGE, WIRE_BYTES):
	case WIRE_TAG(SLICE_LOCATION, WIRE_BYTES):
	case WIRE_TAG(SLICE_STACK, WIRE_BYTES):
		read_definition(slices, field);
		break;
	case WIRE_TAG(SLICE_TRAILER, WIRE_BYTES):
		read_trailer(slices, field->bytes);
		break;
	default:
		summary->unknown_fields++;
	}
}

/* Protobuf promises no order of fields, so all definitions are taken in before any entry is given out.
 * Returns the part of the frame that is well formed. */
static struct bytes survey_frame(struct slices *slices, struct bytes frame)
{
	const uint8_t *at = frame.data, *end = at + frame.size;
	uint64_t entries = 0;

	while (at < end && slices->slice.open) {
		struct wire_field field = {};
		const uint8_t *next = wire_get_field(at, end, &field);

		if (!next) {
			slices_malformed(slices);
			break;
		}
		if (field.tag == WIRE_TAG(SLICE_ENTRY, WIRE_BYTES))
			entries++;
		else
			read_field(slices, &field);
		at = next;
	}
	slices->slice.entries += entries;
	return (struct bytes){frame.data, slices->slice.open ? at - frame.data : 0};
}

static void end_slice(struct slices *slices)
{
	struct slice *slice = &slices->slice;

	slice->open = false;
	if (!slice->has_trailer) {
		slices->cut_short = true;
		slices->tally->summary.damages++;
		slices->tally->damaged |= slices->next < slices->numbers.count || slices->meta.complete;
		if (!slices->has_meta || slices->meta.complete || slices->next < slices->numbers.count)
			tally_warn(slices->tally,
				   "%s is incomplete: it has no trailer, so its last events may be missing",
				   slice->name);
	} else if (slice->entries != slice->promised_entries) {
		damage(slices, "%s: read %" PRIu64 " of its %" PRIu64 " events", slice->name, slice->entries,
		       slice->promised_entries);
	} else if (!slice->has_header && !slice->damaged) {
		damage(slices, "%s has lost its beginning", slice->name);
	}
}

/* Notes the slices that should have come before this one. */
static void expect_slice(struct slices *slices, uint64_t number)
{
	uint64_t expected = slices->expected_no;

	if (expected && number == expected + 1)
		damage(slices, "%s is missing", slice_name(expected).text);
	else if (expected && number > expected)
		damage(slices, "%s to %s are missing", slice_name(expected).text, slice_name(number - 1).text);
	slices->expected_no = number + 1;
}

static void begin_slice(struct slices *slices, const char *name, int fd)
{
	slices->slice = (struct slice){.open = true};
	memcpy(slices->slice.name, name, strnlen(name, NAME_MAX));
	if (fd < 0) {
		abandon_slice(slices, strerror(errno));
		return;
	}
	slices->tally->summary.slices++;
	zstd_frames_start(slices->frames, fd);
}

static void begin_next_slice(struct slices *slices)
{
	uint32_t number = slices->numbers.items[slices->next++];
	struct slice_name name = slice_name(number);

	expect_slice(slices, number);
	begin_slice(slices, name.text, openat(slices->dir_fd, name.text, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
}

static bool find_frame(struct slices *slices, struct bytes *frame)
{
	struct slice *slice = &slices->slice;

	while (slice->open || slices->next < slices->numbers.count) {
		if (!slice->open) {
			begin_next_slice(slices);
			continue;
		}
		struct frame_result found = zstd_frames_next(slices->frames);

		slices->tally->summary.bytes += found.size;
		slice->frame_offset = found.offset;
		if (found.status == FRAME_NONE) {
			end_slice(slices);
		} else if (found.status == FRAME_CUT_OFF) {
			slices->cut_short = true;
			tally_warn(slices->tally, "%s is cut off in the frame at offset %" PRIu64 ", which was skipped",
				   slice->name, found.offset);
		} else if (found.status == FRAME_DAMAGED) {
			damage(slices, "%s is damaged at offset %" PRIu64 " (%s): skipped %" PRIu64 " bytes",
			       slice->name, found.offset, found.cause, found.size);
		} else {
			*frame = survey_frame(slices, found.content);
			if (frame->size)
				return true;
		}
	}
	return false;
}

static void end_capture(struct slices *slices)
{
	const struct trace_progress *meta = &slices->meta;
	struct trace_summary *summary = &slices->tally->summary;

	if (slices->has_meta) {
		expect_slice(slices, (uint64_t)meta->first_slice_no + meta->slice_count);
		if (meta->failed)
			tally_warn(slices->tally, "the capture ended early: %s", meta->end_reason);
		else if (!meta->complete)
			tally_warn(slices->tally,
				   "the capture is incomplete: it is still being written, or its recorder was killed");
		slices->cut_short |= !meta->complete || meta->failed;
		snprintf(summary->end_reason, sizeof(summary->end_reason), "%s", meta->end_reason);
	}
	summary->complete = !slices->cut_short && !slices->tally->damaged;
	summary->to_ns = MAX(summary->to_ns, summary->from_ns);
}

bool slices_next_frame(struct slices *slices, struct bytes *frame)
{
	*frame = TAKE(slices->first_frame, (struct bytes){});
	if (frame->size || find_frame(slices, frame))
		return true;
	end_capture(slices);
	return false;
}

double slices_progress(const struct slices *slices)
{
	uint64_t done = slices->tally->summary.bytes;

	return done < slices->total_bytes ? (double)done / (double)slices->total_bytes : 1;
}

static int compare_numbers(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static int list_slices(struct slices *slices, const char *path, struct error *error)
{
	DIR *dir = opendir(path);
	struct stat status;

	if (!dir)
		return error_set(error, errno, "%m");
	for (const struct dirent *item; slices->numbers.count <= SLICES_MAX && (item = readdir(dir));) {
		uint32_t number = slice_number(item->d_name);

		if (number)
			vec_push(&slices->numbers, number);
		if (number && fstatat(slices->dir_fd, item->d_name, &status, 0) == 0)
			slices->total_bytes += status.st_size;
	}
	closedir(dir);
	vec_sort(&slices->numbers, compare_numbers);
	if (slices->numbers.count > SLICES_MAX)
		return error_set(error, E2BIG, "it has more than %d slices; read them one at a time", SLICES_MAX);
	return 0;
}

/* The meta file is read first, so every slice that it counts is there to be listed, even during a recording. */
static int open_directory(struct slices *slices, const char *path, struct error *error)
{
	struct trace_summary *summary = &slices->tally->summary;
	int meta_result = meta_read(slices->dir_fd, &summary->info, &slices->meta, error);

	if (meta_result == -EPROTONOSUPPORT || meta_result == -EACCES)
		return meta_result;
	int result = list_slices(slices, path, error);

	if (result < 0)
		return result;
	if (meta_result == -ENOENT && slices->numbers.count == 0)
		return error_set(error, ENOENT, "it is not a capture: it has no meta file and no slice");
	if (meta_result < 0) {
		slices->cut_short = true;
		tally_warn(slices->tally, "the capture may be incomplete: its meta file is %s",
			   meta_result == -ENOENT ? "missing" : "damaged");
		return slices->numbers.count ? 0 : meta_result;
	}
	slices->has_meta = slices->has_uid = slices->has_info = true;
	slices->has_span = slices->meta.complete && slices->numbers.count &&
			   slices->numbers.items[0] == slices->meta.first_slice_no;
	slices->expected_no = slices->meta.first_slice_no;
	summary->from_ns = slices->meta.from_ns;
	summary->to_ns = slices->meta.to_ns;
	summary->cost_ppm = slices->meta.cost_ppm;
	return 0;
}

static int open_path(struct slices *slices, const char *path, struct error *error)
{
	_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(error, errno, "%m");
	if (S_ISDIR(status.st_mode)) {
		slices->dir_fd = TAKE_FD(fd);
		int result = open_directory(slices, path, error);

		if (result < 0)
			return result;
	} else if (S_ISREG(status.st_mode)) {
		slices->total_bytes = status.st_size;
		begin_slice(slices, basename(path), TAKE_FD(fd));
	} else {
		return error_set(error, EINVAL, "it is neither a capture's directory nor a slice file");
	}
	/* The first frame tells the caller what capture this is, before any entry is read. */
	bool found = find_frame(slices, &slices->first_frame);

	if (slices->refusal.text[0] && !slices->has_info)
		return error_set(error, EPROTONOSUPPORT, "%s", slices->refusal.text);
	if (!slices->has_meta && (!found || !slices->has_uid))
		return error_set(error, EBADMSG,
				 "it has no intact frame of a capture; for an RTEMS or Maple log, use tracectl import");
	return 0;
}

int slices_open(const char *path, struct tally *tally, struct dictionary *dictionary, struct slices **slices,
		struct error *error)
{
	struct slices *made = xcalloc(1, sizeof(*made));
	struct error cause;

	*made = (struct slices){.tally = tally, .dictionary = dictionary, .frames = zstd_frames_new(), .dir_fd = -1};
	int result = open_path(made, path, &cause);

	if (result < 0) {
		slices_free(made);
		return error_set(error, result, "cannot read %s: %s", path, cause.text);
	}
	*slices = made;
	return 0;
}

void slices_free(struct slices *slices)
{
	if (!slices)
		return;
	zstd_frames_free(slices->frames);
	closep(&slices->dir_fd);
	vec_free(&slices->numbers);
	free(slices);
}
