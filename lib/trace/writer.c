#include "lib/trace/writer.h"

#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include "lib/base/directory.h"

#define COMPRESSION_LEVEL 1

struct compressor {
	ZSTD_CCtx *context;
	uint8_t *scratch;
	size_t scratch_size;
};

struct writer {
	int dir_fd, slice_fd;
	mode_t mode;
	struct trace_info info;
	uint32_t first_slice_no, slice_no, slice_count;
	uint64_t slice_bytes, events, lost, bytes;
};

struct compressor *compressor_new(void)
{
	struct compressor *compressor = xcalloc(1, sizeof(*compressor));

	compressor->context = ZSTD_createCCtx();
	if (!compressor->context)
		abort();
	ZSTD_CCtx_setParameter(compressor->context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(compressor->context, ZSTD_c_checksumFlag, 1);
	return compressor;
}

void compressor_free(struct compressor *compressor)
{
	if (!compressor)
		return;
	ZSTD_freeCCtx(compressor->context);
	free(compressor->scratch);
	free(compressor);
}

void compressor_run(struct compressor *compressor, struct frame *frame)
{
	size_t bound = ZSTD_compressBound(frame->size);

	if (bound > compressor->scratch_size) {
		compressor->scratch = xreallocarray(compressor->scratch, bound, 1);
		compressor->scratch_size = bound;
	}
	size_t size = ZSTD_compress2(compressor->context, compressor->scratch, bound, frame->data, frame->size);

	if (ZSTD_isError(size))
		abort(); /* with room for the bound, only for want of memory */
	free(frame->data);
	frame->data = memcpy(xreallocarray(NULL, size, 1), compressor->scratch, size);
	frame->size = size;
}

int writer_open(int dir_fd, mode_t mode, const struct trace_info *info, struct writer **writer, struct error *error)
{
	int result = directory_check_empty(dir_fd);

	if (result == -ENOTEMPTY)
		return error_set(error, result, "the output directory is not empty; name a new or an empty one");
	if (result < 0)
		return error_set(error, result, "cannot read the output directory: %m");
	_cleanup_(writer_freep) struct writer *made = xcalloc(1, sizeof(*made));

	*made = (struct writer){
		.dir_fd = fcntl(dir_fd, F_DUPFD_CLOEXEC, 3), .slice_fd = -1, .mode = mode, .info = *info};
	if (made->dir_fd < 0)
		return error_set(error, errno, "cannot keep the output directory open: %m");
	result = writer_update(made, &(struct trace_progress){}, error);
	if (result < 0)
		return result;
	*writer = TAKE_PTR(made);
	return 0;
}

static int begin_slice(struct writer *writer, uint32_t slice_no)
{
	closep(&writer->slice_fd);
	writer->slice_fd = openat(writer->dir_fd, slice_name(slice_no).text,
				  O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, writer->mode);
	if (writer->slice_fd < 0)
		return -errno;
	if (writer->slice_count++ == 0)
		writer->first_slice_no = slice_no;
	writer->slice_no = slice_no;
	writer->slice_bytes = 0;
	return 0;
}

int writer_append(struct writer *writer, const struct frame *frame, struct error *error)
{
	struct slice_name name = slice_name(frame->slice_no);
	int result =
		writer->slice_fd >= 0 && frame->slice_no == writer->slice_no ? 0 : begin_slice(writer, frame->slice_no);

	if (result < 0)
		return error_set(error, result, "cannot create %s: %m", name.text);
	result = write_all(writer->slice_fd, frame->data, frame->size);
	if (result < 0) {
		bool torn = ftruncate(writer->slice_fd, (off_t)writer->slice_bytes) < 0;

		return error_set(error, result, "cannot write %s%s: %m", name.text,
				 torn ? ", whose last frame is torn" : "");
	}
	writer->slice_bytes += frame->size;
	writer->bytes += frame->size;
	writer->events += frame->events;
	writer->lost += frame->lost;
	if (!frame->ends_slice)
		return 0;
	result = fdatasync(writer->slice_fd) < 0 ? -errno : 0;
	closep(&writer->slice_fd);
	return result < 0 ? error_set(error, result, "cannot sync %s: %m", name.text) : 0;
}

int writer_update(struct writer *writer, struct trace_progress *progress, struct error *error)
{
	progress->first_slice_no = writer->first_slice_no;
	progress->slice_count = writer->slice_count;
	progress->events = writer->events;
	progress->lost = writer->lost;
	progress->bytes = writer->bytes;
	return meta_write(writer->dir_fd, writer->mode, &writer->info, progress, error);
}

void writer_free(struct writer *writer)
{
	if (!writer)
		return;
	closep(&writer->slice_fd);
	closep(&writer->dir_fd);
	free(writer);
}
