/* The file is read through a window, not mapped: its writer may be appending to it or cutting it back. */
#include "lib/trace/zstd_frames.h"

#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "lib/trace/bounds.h"
#include "lib/trace/wire.h"

#define READ_BYTES (256 * KIB)

static const uint8_t magic[] = {0x28, 0xb5, 0x2f, 0xfd};

struct zstd_frames {
	ZSTD_DCtx *context;
	int fd, read_error;
	bool at_end;
	unsigned bad_frames;
	uint64_t offset; /* of window[start] */
	uint8_t *window, *content;
	size_t start, end, window_size, content_size;
};

struct zstd_frames *zstd_frames_new(void)
{
	struct zstd_frames *frames = xcalloc(1, sizeof(*frames));

	frames->context = ZSTD_createDCtx();
	if (!frames->context)
		abort();
	frames->fd = -1;
	frames->at_end = true;
	frames->window_size = READ_BYTES;
	frames->window = xreallocarray(NULL, frames->window_size, 1);
	return frames;
}

void zstd_frames_free(struct zstd_frames *frames)
{
	if (!frames)
		return;
	ZSTD_freeDCtx(frames->context);
	closep(&frames->fd);
	free(frames->window);
	free(frames->content);
	free(frames);
}

void zstd_frames_start(struct zstd_frames *frames, int fd)
{
	closep(&frames->fd);
	frames->fd = fd;
	frames->at_end = false;
	frames->read_error = 0;
	frames->bad_frames = 0;
	frames->offset = frames->start = frames->end = 0;
}

static size_t held(const struct zstd_frames *frames)
{
	return frames->end - frames->start;
}

static void advance(struct zstd_frames *frames, size_t size)
{
	frames->start += size;
	frames->offset += size;
}

/* False if the file has no more. */
static bool read_more(struct zstd_frames *frames)
{
	if (frames->at_end)
		return false;
	memmove(frames->window, frames->window + frames->start, held(frames));
	frames->end = held(frames);
	frames->start = 0;
	if (frames->end > frames->window_size / 2 && frames->window_size <= FRAME_MAX_BYTES) {
		frames->window_size *= 2;
		frames->window = xreallocarray(frames->window, frames->window_size, 1);
	}
	ssize_t got =
		TEMP_FAILURE_RETRY(read(frames->fd, frames->window + frames->end, frames->window_size - frames->end));

	if (got < 0)
		frames->read_error = errno;
	frames->at_end = got <= 0;
	frames->end += MAX(got, 0);
	return got > 0;
}

static struct frame_result damaged(const char *cause)
{
	return (struct frame_result){.status = FRAME_DAMAGED, .cause = cause};
}

static struct frame_result decompress(struct zstd_frames *frames, size_t size)
{
	const uint8_t *frame = frames->window + frames->start;
	unsigned long long room = ZSTD_getFrameContentSize(frame, size);

	if (room == ZSTD_CONTENTSIZE_UNKNOWN)
		room = FRAME_MAX_BYTES;
	if (room > FRAME_MAX_BYTES)
		return damaged("the frame would expand past the limit of 32 MiB");
	if (room + WIRE_PADDING > frames->content_size) {
		frames->content_size = room + WIRE_PADDING;
		frames->content = xreallocarray(frames->content, frames->content_size, 1);
	}
	size_t got = ZSTD_decompressDCtx(frames->context, frames->content, room, frame, size);

	if (ZSTD_isError(got))
		return damaged(ZSTD_getErrorCode(got) == ZSTD_error_checksum_wrong ? "wrong checksum"
										   : "corrupt frame");
	memset(frames->content + got, 0, WIRE_PADDING);
	return (struct frame_result){.status = FRAME_INTACT, .size = size, .content = {frames->content, got}};
}

/* Reads the frame at the start of the window, which is not empty, and stays there. */
static struct frame_result try_frame(struct zstd_frames *frames)
{
	for (;;) {
		const uint8_t *frame = frames->window + frames->start;

		if (memcmp(frame, magic, MIN(held(frames), sizeof(magic))) != 0)
			return damaged("no frame begins there");
		size_t size = ZSTD_findFrameCompressedSize(frame, held(frames));

		if (!ZSTD_isError(size))
			return decompress(frames, size);
		if (ZSTD_getErrorCode(size) != ZSTD_error_srcSize_wrong)
			return damaged("corrupt frame");
		if (held(frames) > FRAME_MAX_BYTES)
			return damaged("the frame is longer than the limit of 32 MiB");
		if (!read_more(frames))
			return (struct frame_result){.status = FRAME_CUT_OFF};
	}
}

/* Moves past the start of the window to where a frame may begin. False at the end of the file. */
static bool seek_magic(struct zstd_frames *frames)
{
	advance(frames, 1);
	do {
		const uint8_t *from = frames->window + frames->start;
		const uint8_t *found = memmem(from, held(frames), magic, sizeof(magic));

		if (found && frames->bad_frames < SLICE_MAX_BAD_FRAMES) {
			advance(frames, found - from);
			return true;
		}
		advance(frames, held(frames) - MIN(held(frames), sizeof(magic) - 1));
	} while (read_more(frames));
	advance(frames, held(frames));
	return false;
}

struct frame_result zstd_frames_next(struct zstd_frames *frames)
{
	struct frame_result result = {.status = FRAME_NONE};

	if (held(frames) > 0 || read_more(frames))
		result = try_frame(frames);
	result.offset = frames->offset;
	if (result.status == FRAME_INTACT) {
		advance(frames, result.size);
		return result;
	}
	if (result.status != FRAME_NONE) {
		bool found = false;

		for (; !found && seek_magic(frames); frames->bad_frames++)
			found = try_frame(frames).status == FRAME_INTACT;
		if (found && result.status == FRAME_CUT_OFF)
			result.cause = "the frame is torn";
		if (found)
			result.status = FRAME_DAMAGED;
		result.size = frames->offset - result.offset;
	}
	if (frames->read_error && held(frames) == 0) {
		result.status = FRAME_DAMAGED;
		result.cause = strerror(TAKE(frames->read_error, 0));
	}
	return result;
}
