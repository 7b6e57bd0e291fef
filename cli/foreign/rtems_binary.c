/* RTEMS's record stream. An item has only 22 bits of a counter, so each CPU's items are dated by stepping from an
 * anchor: the next one, backwards, where there has been none yet or items were lost since. */
#include <inttypes.h>

#include "cli/foreign/rtems.h"

#define HEADER_BYTES 8
#define MAGIC 0x82e14ec1
#define EVENT_BITS 10
#define TIME_MASK ((1U << 22) - 1)
#define VERSION_EVENT 1
#define V10_LAST_UNTIMED_EVENT 16

struct cpu_clock {
	bool anchored, stepping, has_fraction;
	uint32_t bits, fraction;
	uint64_t anchor_ns, ticks; /* the ticks are since the anchor */
	VEC(uint32_t) undated;     /* items that wait for an anchor; their time_ns holds ticks */
};

struct stream {
	struct rtems_recording *recording;
	bool big_endian;
	size_t data_bytes;
	uint64_t frequency, cpu, unreliable;
	struct cpu_clock *clocks;
};

static uint64_t load(const struct stream *stream, const uint8_t *at, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | at[stream->big_endian ? i : size - 1 - i];
	return value;
}

static uint64_t ticks_to_ns(const struct stream *stream, uint64_t ticks)
{
	__uint128_t ns = (__uint128_t)ticks * NS_PER_SEC / MAX(stream->frequency, 1);

	return MIN(ns, INT64_MAX / 2);
}

static void set_anchor(struct stream *stream, struct cpu_clock *clock, uint32_t seconds)
{
	clock->anchor_ns = seconds * NS_PER_SEC + (clock->fraction * NS_PER_SEC >> 32);
	VEC_FOREACH(place, &clock->undated) {
		struct rtems_item *item = &stream->recording->items.items[*place];
		uint64_t before_ns = ticks_to_ns(stream, clock->ticks - item->time_ns);

		item->time_ns = clock->anchor_ns - MIN(before_ns, clock->anchor_ns);
	}
	clock->undated.count = 0;
	clock->ticks = 0;
	clock->anchored = true;
}

/* No anchor will come for the waiting items, so they follow on from the last known time. */
static void give_up_anchor(struct stream *stream, struct cpu_clock *clock)
{
	VEC_FOREACH(place, &clock->undated) {
		struct rtems_item *item = &stream->recording->items.items[*place];

		item->time_ns =
			clock->anchor_ns ? clock->anchor_ns + ticks_to_ns(stream, item->time_ns) : RTEMS_UNDATED;
	}
	stream->unreliable += clock->undated.count;
	clock->undated.count = 0;
}

static void step(struct cpu_clock *clock, uint32_t bits)
{
	if (clock->stepping)
		clock->ticks += (bits - clock->bits) & TIME_MASK;
	clock->bits = bits;
	clock->stepping = true;
}

static void add_item(struct stream *stream, struct rtems_item item, uint32_t bits)
{
	struct rtems_recording *recording = stream->recording;
	struct cpu_clock *clock = &stream->clocks[item.cpu];
	bool timed = recording->version >= 10 ? item.number > V10_LAST_UNTIMED_EVENT : bits != 0;

	if (timed || item.kind == REC_UPTIME_LOW || item.kind == REC_UPTIME_HIGH)
		step(clock, bits);
	if (item.kind == REC_UPTIME_HIGH && clock->has_fraction)
		set_anchor(stream, clock, item.data);
	if (item.kind == REC_UPTIME_LOW)
		clock->fraction = item.data;
	if (timed || item.kind == REC_UPTIME_LOW)
		clock->has_fraction = item.kind == REC_UPTIME_LOW;
	if (timed)
		item.time_ns = clock->anchored ? clock->anchor_ns + ticks_to_ns(stream, clock->ticks) : clock->ticks;
	if (!rtems_add(recording, item))
		return;
	if (recording->items.items[recording->items.count - 1].kind == REC_PER_CPU_OVERFLOW) {
		give_up_anchor(stream, clock);
		clock->anchored = clock->stepping = clock->has_fraction = false;
		recording->items.items[recording->items.count - 1].time_ns = RTEMS_UNDATED;
	} else if (timed && !clock->anchored) {
		vec_push(&clock->undated, recording->items.count - 1);
	}
}

/* With no anchor on any CPU, time counts from each one's first item. */
static void finish_clocks(struct stream *stream)
{
	bool any_anchor = false;

	for (size_t cpu = 0; cpu < RTEMS_CPU_LIMIT; cpu++)
		any_anchor |= stream->clocks[cpu].anchor_ns != 0;
	for (struct cpu_clock *clock = stream->clocks; clock < stream->clocks + RTEMS_CPU_LIMIT; clock++) {
		if (!any_anchor)
			clock->anchor_ns = 1;
		give_up_anchor(stream, clock);
		vec_free(&clock->undated);
	}
	if (stream->unreliable)
		import_warn(stream->recording->import,
			    "the times of %" PRIu64
			    " events are unreliable: the imported file has no uptime anchor for them",
			    stream->unreliable);
}

static int read_items(struct stream *stream, struct bytes content, struct error *error)
{
	struct rtems_recording *recording = stream->recording;
	size_t item_bytes = 4 + stream->data_bytes, at = HEADER_BYTES;

	for (; content.size - at >= item_bytes; at += item_bytes) {
		uint32_t word = load(stream, content.data + at, 4);
		struct rtems_item item = {.time_ns = RTEMS_UNDATED,
					  .data = load(stream, content.data + at + 4, stream->data_bytes),
					  .number = word % RTEMS_EVENT_LIMIT};

		if (at == HEADER_BYTES && item.number != VERSION_EVENT)
			return error_set(error, EBADMSG,
					 "it is an RTEMS record stream that does not begin with its version");
		int result = at == HEADER_BYTES ? rtems_set_version(recording, item.data, error) : 0;

		if (result < 0)
			return result;
		item.kind = recording->kinds[item.number];
		if ((item.kind == REC_PROCESSOR && item.data >= RTEMS_CPU_LIMIT) ||
		    (item.kind == REC_VERSION && at != HEADER_BYTES))
			break;
		if (item.kind == REC_PROCESSOR)
			stream->cpu = item.data;
		if (item.kind == REC_FREQUENCY && !stream->frequency)
			stream->frequency = item.data;
		item.cpu = stream->cpu;
		add_item(stream, item, word >> EVENT_BITS);
	}
	recording->cut_off |= at < content.size;
	if (content.size - at >= item_bytes)
		import_warn(recording->import,
			    "the imported file is damaged, or another recording begins, at offset %zu: the rest was "
			    "left out",
			    at);
	else if (at < content.size)
		import_warn(recording->import, "the imported file is cut off in the item at offset %zu", at);
	if (!stream->frequency && recording->items.count)
		return error_set(error, EBADMSG,
				 "it is an RTEMS record stream without a FREQUENCY, so its events cannot be dated");
	return 0;
}

int rtems_parse_binary(struct rtems_recording *recording, struct bytes content, struct error *error)
{
	if (content.size < HEADER_BYTES)
		return -ENOEXEC;
	/* The first word is 0x11111111 times the format: little-endian with 32 or 64 bits, then big-endian likewise. */
	unsigned format = content.data[0] / 0x11;
	struct stream stream = {.recording = recording, .big_endian = format > 2, .data_bytes = format % 2 ? 4 : 8};

	if (format < 1 || format > 4 || load(&stream, content.data, 4) != format * 0x11111111 ||
	    load(&stream, content.data + 4, 4) != MAGIC)
		return -ENOEXEC;
	stream.clocks = xcalloc(RTEMS_CPU_LIMIT, sizeof(*stream.clocks));
	int result = read_items(&stream, content, error);

	finish_clocks(&stream);
	free(stream.clocks);
	return result;
}
