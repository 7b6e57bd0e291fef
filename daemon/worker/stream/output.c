#include "daemon/worker/stream/output.h"

#include "lib/text/units.h"
#include "proto/events.h"

/* With the time that entries wait in the merge, this stays under a second. */
#define FRAME_PERIOD_NS (800 * NS_PER_MS)
#define BACKLOG_BYTES (16 * MIB)
/* Of --max-size: for the meta file, the last entry and the trailer. */
#define RESERVE_BYTES (3 * KIB)
#define SMALLEST_FRAME_BYTES 512
#define SHORTEST_SLICE_NS (100 * NS_PER_MS)

static uint64_t slice_limit(const struct settings *settings)
{
	return settings->ring_ns ? MIN(settings->slice_bytes, HISTORY_MAX_BYTES / HISTORY_SLICES)
				 : settings->slice_bytes;
}

/* What --max-size still allows. */
static uint64_t room(const struct output *output)
{
	uint64_t limit = output->settings->max_size_bytes, used = output->bytes + RESERVE_BYTES;

	return !limit || output->settings->ring_ns ? UINT64_MAX : limit - MIN(limit, used);
}

static void set_frame_limit(struct output *output)
{
	uint64_t limit = MIN(FRAME_TARGET_BYTES, slice_limit(output->settings));

	output->frame_limit = MAX(MIN(limit, room(output)), SMALLEST_FRAME_BYTES);
}

void output_init(struct output *output, const struct settings *settings, const struct trace_info *info,
		 struct dictionary *dictionary, struct sink *sink, struct news *news)
{
	*output = (struct output){settings, sink, news, encoder_new(info, dictionary), compressor_new()};
	set_frame_limit(output);
}

void output_free(struct output *output)
{
	encoder_free(output->encoder);
	compressor_free(output->compressor);
}

static void record_dropped(struct output *output)
{
	if (output->dropped)
		encoder_add(output->encoder, &(struct entry){.time_ns = output->now_ns,
							     .type = EV_DATA_LOSS,
							     .cpu = ENTRY_NO_CPU,
							     ARGS(output->dropped, LOSS_DISK_STALL, output->now_ns)});
	output->dropped = 0;
}

static void send_frame(struct output *output, bool ends_slice)
{
	record_dropped(output);
	struct frame frame = encoder_take(output->encoder, ends_slice, output->now_ns);

	output->frame_from_ns = output->now_ns;
	if (frame.size == 0)
		return;
	compressor_run(output->compressor, &frame);
	output->bytes += frame.size;
	output->slice_bytes += frame.size;
	output->slice_full |= output->slice_bytes >= slice_limit(output->settings);
	sink_add(output->sink, (struct timed_frame){frame, output->slice_from_ns, output->now_ns});
	set_frame_limit(output);
}

static void check_backlog(struct output *output)
{
	output->stalled = sink_backlog(output->sink) > (output->stalled ? BACKLOG_BYTES / 2 : BACKLOG_BYTES);
	if (!output->stalled)
		record_dropped(output);
}

static void end_frame(struct output *output)
{
	send_frame(output, false);
	check_backlog(output);
	if (room(output) >= SMALLEST_FRAME_BYTES)
		return;
	output_end_slice(output);
	news_end(output->news, 0, "it reached the size limit of %s",
		 format_size_exact(output->settings->max_size_bytes).text);
}

void output_begin_slice(struct output *output)
{
	output->open = true;
	output->slice_full = false;
	output->slice_bytes = 0;
	output->slice_from_ns = output->now_ns;
	encoder_begin_slice(output->encoder, output->now_ns);
}

void output_end_slice(struct output *output)
{
	if (TAKE(output->open, false))
		send_frame(output, true);
}

/* A loss is told at its first event, so that nothing is paired across it, and the rest are counted in later entries. */
static void drop(struct output *output)
{
	if (output->dropped++ == 0 && TAKE(output->dropped_from_ns, output->now_ns) < output->frame_from_ns)
		record_dropped(output);
}

void output_add(struct output *output, const struct entry *entry)
{
	if (!output->open)
		return;
	if (output->stalled && event_table[entry->type].zone != ZONE_PROCESS) {
		drop(output);
		return;
	}
	encoder_add(output->encoder, entry);
	if (encoder_pending(output->encoder) >= output->frame_limit)
		end_frame(output);
}

void output_emit(struct output *output, struct entry entry)
{
	entry.time_ns = output->time_ns;
	entry.cpu = output->cpu;
	entry.flags |= output->flags;
	output_add(output, &entry);
}

void output_tick(struct output *output)
{
	uint64_t ring_ns = output->settings->ring_ns;

	if (!output->open)
		return;
	check_backlog(output);
	if (ring_ns && output->now_ns - output->slice_from_ns >= MAX(ring_ns / HISTORY_SLICES, SHORTEST_SLICE_NS))
		output->slice_full = true;
	else if (output->now_ns - output->frame_from_ns >= FRAME_PERIOD_NS)
		end_frame(output);
}
