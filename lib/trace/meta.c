#include "lib/trace/meta.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/checksum.h"
#include "lib/trace/bounds.h"
#include "lib/trace/header.h"

#define SLICE_PREFIX "slice-"

struct slice_name slice_name(uint32_t slice_no)
{
	struct slice_name name;

	snprintf(name.text, sizeof(name.text), SLICE_PREFIX "%06u.pb.zst", slice_no);
	return name;
}

uint32_t slice_number(const char *name)
{
	uint32_t number = starts_with(name, SLICE_PREFIX) ? strtoul(name + strlen(SLICE_PREFIX), NULL, 10) : 0;

	return streq(slice_name(number).text, name) ? number : 0;
}

static int replace_meta(int dir_fd, mode_t mode, struct bytes content, bool durable)
{
	_close_ int fd = openat(dir_fd, META_NEXT_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

	if (fd < 0)
		return -errno;
	int result = write_all(fd, content.data, content.size);

	if (result == 0 && durable && fdatasync(fd) < 0)
		result = -errno;
	if (result == 0 && renameat(dir_fd, META_NEXT_NAME, dir_fd, META_NAME) < 0)
		result = -errno;
	if (result < 0)
		unlinkat(dir_fd, META_NEXT_NAME, 0);
	else if (durable)
		fsync(dir_fd); /* not every file system or descriptor can, and the file itself is safe */
	return result;
}

int meta_write(int dir_fd, mode_t mode, const struct trace_info *info, const struct trace_progress *progress,
	       struct error *error)
{
	Tracer__LogMetaProto meta = TRACER__LOG_META_PROTO__INIT;
	struct header header;

	header_from_info(&header, info, progress->from_ns);
	meta.uid = info->uid;
	meta.slice_count = progress->slice_count;
	meta.header = &header.proto;
	PROTO_SET(meta, complete, progress->complete);
	PROTO_SET(meta, first_slice_no, progress->first_slice_no);
	PROTO_SET(meta, events, progress->events);
	PROTO_SET(meta, lost, progress->lost);
	PROTO_SET(meta, bytes, progress->bytes);
	PROTO_SET(meta, to_ns, progress->to_ns);
	PROTO_SET(meta, cost_ppm, progress->cost_ppm);
	PROTO_SET(meta, failed, progress->failed);
	PROTO_SET_TEXT(meta, end_reason, progress->end_reason);

	size_t size;
	_free_ uint8_t *data = checksum_pack(&meta.base, &size);
	int result = replace_meta(dir_fd, mode, (struct bytes){data, size}, progress->complete);

	return result < 0 ? error_set(error, result, "cannot write the capture's meta file: %m") : 0;
}

static int meta_from_proto(const Tracer__LogMetaProto *meta, struct trace_info *info, struct trace_progress *progress,
			   struct error *error)
{
	if (!meta->header)
		return error_set(error, EMEDIUMTYPE, "it is a Maple log; convert it with tracectl import");
	int result = header_to_info(meta->header, meta->uid, info, error);

	if (result < 0)
		return result;
	*progress = (struct trace_progress){
		.complete = meta->complete,
		.first_slice_no = meta->first_slice_no,
		.slice_count = meta->slice_count,
		.events = meta->events,
		.lost = meta->lost,
		.bytes = meta->bytes,
		.from_ns = meta->header->from_ns,
		.to_ns = meta->to_ns,
		.cost_ppm = meta->cost_ppm,
		.failed = meta->failed,
	};
	proto_copy_text(progress->end_reason, sizeof(progress->end_reason), meta->end_reason);
	return 0;
}

int meta_read(int dir_fd, struct trace_info *info, struct trace_progress *progress, struct error *error)
{
	_free_ char *data = NULL;
	struct stat status;
	size_t size;

	/* Opening a pipe would wait for ever. */
	if (fstatat(dir_fd, META_NAME, &status, 0) == 0 && !S_ISREG(status.st_mode))
		return error_set(error, EBADMSG, "its meta file is not a regular file");
	int result = read_file_at(dir_fd, META_NAME, META_MAX_BYTES, &data, &size);

	if (result < 0)
		return error_set(error, result, "its meta file cannot be read: %m");
	Tracer__LogMetaProto *meta =
		checksum_unpack(&tracer__log_meta_proto__descriptor, (struct bytes){(uint8_t *)data, size});

	if (!meta)
		return error_set(error, EBADMSG, "its meta file is damaged");
	result = meta_from_proto(meta, info, progress, error);
	tracer__log_meta_proto__free_unpacked(meta, NULL);
	return result;
}
