#include "daemon/worker/stream/history.h"

/* How many frames from `first` make a finished slice; 0 if it is not finished. */
static size_t slice_length(const compressed_frame_list *frames, size_t first)
{
	for (size_t i = first; i < frames->count; i++)
		if (frames->items[i].frame.ends_slice)
			return i + 1 - first;
	return 0;
}

static void drop_old(struct history *history, uint64_t now_ns)
{
	compressed_frame_list *frames = &history->frames;

	for (size_t length; (length = slice_length(frames, 0)) && slice_length(frames, length);) {
		if (frames->items[length - 1].to_ns + history->span_ns > now_ns && history->bytes <= HISTORY_MAX_BYTES)
			return;
		while (length--) {
			history->bytes -= frames->items[0].frame.size;
			free(frames->items[0].frame.data);
			vec_remove(frames, 0);
		}
	}
}

void history_add(struct history *history, struct compressed_frame frame)
{
	pthread_mutex_lock(&history->lock);
	vec_push(&history->frames, frame);
	history->bytes += frame.frame.size;
	if (!history->saving)
		drop_old(history, frame.to_ns);
	pthread_mutex_unlock(&history->lock);
}

int history_read(struct history *history, history_reader *each, void *context)
{
	size_t count = 0;
	int r = 0;

	pthread_mutex_lock(&history->lock);
	history->saving = true;
	for (size_t length; (length = slice_length(&history->frames, count));)
		count += length;
	for (size_t i = 0; i < count && r == 0; i++) {
		struct compressed_frame frame = history->frames.items[i];

		pthread_mutex_unlock(&history->lock);
		r = each(context, &frame);
		pthread_mutex_lock(&history->lock);
	}
	history->saving = false;
	if (history->frames.count)
		drop_old(history, history->frames.items[history->frames.count - 1].to_ns);
	pthread_mutex_unlock(&history->lock);
	return r;
}

void history_free(struct history *history)
{
	VEC_FOREACH(frame, &history->frames)
		free(frame->frame.data);
	vec_free(&history->frames);
}
