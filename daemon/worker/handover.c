#include "daemon/worker/handover.h"

#include <fcntl.h>

static Control__Slice *slice_of(struct handover *handover, const struct frame *frame)
{
	size_t count = handover->slices.count;

	if (count > 0 && handover->slices.items[count - 1]->number == frame->slice_no)
		return handover->slices.items[count - 1];
	Control__Slice *slice = xcalloc(1, sizeof(*slice));

	control__slice__init(slice);
	slice->number = frame->slice_no;
	vec_push(&handover->slices, slice);
	return slice;
}

static int write_frame(void *context, const struct compressed_frame *timed)
{
	struct handover *handover = context;
	Control__Slice *slice = slice_of(handover, &timed->frame);

	slice->bytes += timed->frame.size;
	slice->events += timed->frame.events;
	slice->lost += timed->frame.lost;
	return write_all(handover->fd, timed->frame.data, timed->frame.size);
}

int handover_write(struct handover *handover, struct capture *capture, struct error *error)
{
	/* Only files in memory have seals. A write to anything else could block the worker for ever. */
	if (fcntl(handover->fd, F_GET_SEALS) < 0)
		return error_set(error, EBADF, "the descriptor for the history is no memfd");
	int r = capture_read_history(capture, write_frame, handover);

	if (r < 0)
		return error_set(error, r, "cannot hand over the last seconds of the capture: %m");
	return handover->slices.count > 0 ? 0 : error_set(error, ENODATA, "the capture has no history");
}

void handover_free(struct handover *handover)
{
	VEC_FOREACH(slice, &handover->slices)
		free(*slice);
	vec_free(&handover->slices);
}
