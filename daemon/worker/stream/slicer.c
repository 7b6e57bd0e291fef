#include "daemon/worker/stream/slicer.h"

#include "lib/text/units.h"
#include "proto/events.h"

/* With the time that entries wait in the merge, this stays under a second. */
#define FRAME_PERIOD_NS (800 * NS_PER_MS)
#define BACKLOG_BYTES (16 * MIB)
/* Of --max-size: for the meta file, the last entry and the trailer. */
#define RESERVE_BYTES (3 * KIB)
#define SMALLEST_FRAME_BYTES 512
#define LONGEST_HOLD_NS (8 * NS_PER_SEC)
#define MOST_HELD_BYTES (8 * MIB)
#define SHORTEST_SLICE_NS (100 * NS_PER_MS)

static uint64_t slice_limit(const struct settings *settings)
{
	return settings->ring_ns ? MIN(settings->slice_bytes, HISTORY_MAX_BYTES / HISTORY_SLICES)
				 : settings->slice_bytes;
}

/* What --max-size still allows. */
static uint64_t room(const struct slicer *slicer)
{
	uint64_t limit = slicer->settings->max_size_bytes, used = slicer->bytes + RESERVE_BYTES;

	return !limit || slicer->settings->ring_ns ? UINT64_MAX : limit - MIN(limit, used);
}

static void set_frame_limit(struct slicer *slicer)
{
	uint64_t limit = MIN(FRAME_TARGET_BYTES, slice_limit(slicer->settings));

	slicer->frame_limit = MAX(MIN(limit, room(slicer)), SMALLEST_FRAME_BYTES);
}

void slicer_init(struct slicer *slicer, const struct settings *settings, const struct trace_info *info,
		 struct dictionary *dictionary, struct spooler *spooler, struct notifier *notifier)
{
	*slicer = (struct slicer){
		.settings = settings,
		.origin_ns = info->boottime_ns,
		.spooler = spooler,
		.notifier = notifier,
		.encoder = encoder_new(info, dictionary),
		.compressor = compressor_new(),
		.lines = lines_new(dictionary),
	};
	set_frame_limit(slicer);
}

void slicer_free(struct slicer *slicer)
{
	VEC_FOREACH(held, &slicer->held) {
		free(held->timed.frame.data);
		vec_free(&held->locations);
	}
	vec_free(&slicer->held);
	vec_free(&slicer->unlined);
	lines_free(slicer->lines);
	encoder_free(slicer->encoder);
	compressor_free(slicer->compressor);
}

static void record_dropped(struct slicer *slicer)
{
	if (slicer->dropped)
		encoder_add(slicer->encoder, &(struct entry){.time_ns = slicer->now_ns,
							     .type = EV_DATA_LOSS,
							     .cpu = ENTRY_NO_CPU,
							     .as.DATA_LOSS = {.count = slicer->dropped,
									      .cause = LOSS_DISK_STALL,
									      .until = slicer->now_ns},
							     .arg_count = EVENT_ARG_INDEX(DATA_LOSS, zone)});
	slicer->dropped = 0;
}

void slicer_ask_lines(struct slicer *slicer, const struct mapped_file *file, uint32_t location)
{
	if (lines_ask(slicer->lines, file, location))
		vec_push(&slicer->unlined, location);
}

static void send_lines(struct slicer *slicer, const struct held_frame *held)
{
	struct compressed_frame lines = held->timed;

	lines.frame = encoder_redefine(slicer->encoder, &held->timed.frame, held->timed.from_ns, held->locations.items,
				       held->locations.count);
	if (lines.frame.size == 0)
		return;
	compressor_run(slicer->compressor, &lines.frame);
	if (lines.frame.size + encoder_pending(slicer->encoder) > room(slicer)) {
		free(lines.frame.data);
		return;
	}
	slicer->bytes += lines.frame.size;
	set_frame_limit(slicer);
	spooler_add(slicer->spooler, lines);
}

static void release_frames(struct slicer *slicer, bool all)
{
	uint64_t answered = lines_collect(slicer->lines);

	while (slicer->held.count > 0) {
		struct held_frame *held = &slicer->held.items[0];
		bool may_wait = !all && slicer->now_ns - held->timed.to_ns < LONGEST_HOLD_NS &&
				slicer->held_bytes < MOST_HELD_BYTES;

		if (held->asked > answered && may_wait)
			return;
		if (held->asked > answered)
			lines_note_late(slicer->lines);
		send_lines(slicer, held);
		slicer->held_bytes -= held->timed.frame.size;
		spooler_add(slicer->spooler, held->timed);
		vec_free(&held->locations);
		vec_remove(&slicer->held, 0);
	}
}

void slicer_flush(struct slicer *slicer)
{
	release_frames(slicer, true);
}

static void send_frame(struct slicer *slicer, bool ends_slice)
{
	record_dropped(slicer);
	struct frame frame = encoder_take(slicer->encoder, ends_slice, slicer->now_ns);

	slicer->frame_from_ns = slicer->now_ns;
	if (frame.size == 0)
		return;
	compressor_run(slicer->compressor, &frame);
	slicer->bytes += frame.size;
	slicer->slice_bytes += frame.size;
	slicer->slice_full |= slicer->slice_bytes >= slice_limit(slicer->settings);
	struct held_frame held = {.timed = {.frame = frame, .from_ns = slicer->slice_from_ns, .to_ns = slicer->now_ns},
				  .asked = slicer->unlined.count ? lines_asked(slicer->lines) : 0};

	held.locations = TAKE(slicer->unlined, (location_list){});
	vec_push(&slicer->held, held);
	slicer->held_bytes += frame.size;
	release_frames(slicer, false);
	set_frame_limit(slicer);
}

static void check_backlog(struct slicer *slicer)
{
	slicer->stalled = spooler_backlog(slicer->spooler) > (slicer->stalled ? BACKLOG_BYTES / 2 : BACKLOG_BYTES);
	if (!slicer->stalled)
		record_dropped(slicer);
}

static void end_frame(struct slicer *slicer)
{
	send_frame(slicer, false);
	check_backlog(slicer);
	if (room(slicer) >= SMALLEST_FRAME_BYTES)
		return;
	slicer_end_slice(slicer);
	notifier_end(slicer->notifier, 0, "it reached the size limit of %s",
		     format_size_exact(slicer->settings->max_size_bytes).text);
}

void slicer_begin_slice(struct slicer *slicer)
{
	slicer->open = true;
	slicer->slice_full = false;
	slicer->slice_bytes = 0;
	slicer->slice_from_ns = slicer->now_ns;
	slicer->unlined.count = 0;
	lines_list_open(slicer->lines, &slicer->unlined);
	encoder_begin_slice(slicer->encoder, slicer->now_ns);
}

void slicer_end_slice(struct slicer *slicer)
{
	if (!slicer->open)
		return;
	slicer->open = false;
	send_frame(slicer, true);
}

/* A loss is told at its first event, so that nothing is paired across it, and the rest are counted in later entries. */
static void drop(struct slicer *slicer)
{
	slicer->dropped++;
	if (slicer->dropped > 1)
		return;
	if (slicer->dropped_from_ns < slicer->frame_from_ns)
		record_dropped(slicer);
	slicer->dropped_from_ns = slicer->now_ns;
}

void slicer_add(struct slicer *slicer, const struct entry *entry)
{
	if (!slicer->open)
		return;
	if (slicer->stalled && event_table[entry->type].zone != ZONE_PROCESS) {
		drop(slicer);
		return;
	}
	encoder_add(slicer->encoder, entry);
	if (encoder_pending(slicer->encoder) >= slicer->frame_limit)
		end_frame(slicer);
}

void slicer_emit(struct slicer *slicer, struct entry entry)
{
	entry.time_ns = slicer->time_ns;
	entry.cpu = slicer->cpu;
	entry.flags |= slicer->flags;
	slicer_add(slicer, &entry);
}

void slicer_tick(struct slicer *slicer)
{
	uint64_t ring_ns = slicer->settings->ring_ns;

	release_frames(slicer, false);
	if (!slicer->open)
		return;
	check_backlog(slicer);
	if (ring_ns && slicer->now_ns - slicer->slice_from_ns >= MAX(ring_ns / HISTORY_SLICES, SHORTEST_SLICE_NS))
		slicer->slice_full = true;
	else if (slicer->now_ns - slicer->frame_from_ns >= FRAME_PERIOD_NS)
		end_frame(slicer);
}
