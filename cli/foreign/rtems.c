/* What the forms of an RTEMS recording share: the events of each version, and the items that describe the stream. */
#include "cli/foreign/rtems.h"

#include <inttypes.h>
#include <stdio.h>

#define NO (-1)

static const struct {
	const char *name;
	int16_t v5, v9, v10;
} events[REC_KIND_COUNT] = {
#define E(name, v5, v9, v10) [REC_##name] = {#name, v5, v9, v10},
#include "cli/foreign/rtems_events.def"
#undef E
};

static int number_in(uint32_t version, enum rtems_kind kind)
{
	if (version == 4) /* version 5 added only THREAD_NAME */
		return kind == REC_THREAD_NAME ? NO : events[kind].v5 - (events[kind].v5 > events[REC_THREAD_NAME].v5);
	return version == 5 ? events[kind].v5 : version == 9 ? events[kind].v9 : events[kind].v10;
}

int rtems_set_version(struct rtems_recording *recording, uint64_t version, struct error *error)
{
	if (version != 4 && version != 5 && version != 9 && version != 10)
		return error_set(error, EPROTONOSUPPORT,
				 "it is an RTEMS recording of version %" PRIu64
				 "; the versions that can be read are 4, 5, 9 and 10",
				 version);
	if (recording->version)
		return error_set(error, EINVAL, "it holds more than one RTEMS recording; split it before each VERSION");
	recording->version = version;
	for (int kind = REC_UNNAMED + 1; kind < REC_KIND_COUNT; kind++)
		if (number_in(version, kind) != NO)
			recording->kinds[number_in(version, kind)] = kind;
	return 0;
}

const char *rtems_event_name(const struct rtems_item *item, char buffer[static 16])
{
	if (item->kind != REC_UNNAMED)
		return events[item->kind].name;
	snprintf(buffer, 16, "%s_%u", item->number < RTEMS_FIRST_USER_EVENT ? "SYSTEM" : "USER",
		 item->number % RTEMS_FIRST_USER_EVENT);
	return buffer;
}

static int compare_name(const void *name, const void *event)
{
	return strcmp(name, *(const char *const *)event);
}

bool rtems_find_event(const struct rtems_recording *recording, const char *name, struct rtems_item *item)
{
	const __typeof__(*events) *found = bsearch(name, events + 1, REC_KIND_COUNT - 1, sizeof(*events), compare_name);
	const char *digits = strrchr(name, '_');
	char buffer[16];

	if (found) {
		item->kind = found - events;
		item->number = MAX(number_in(recording->version, item->kind), 0);
		return true;
	}
	item->kind = REC_UNNAMED;
	item->number = strtoul(digits ? digits + 1 : "", NULL, 10) % RTEMS_FIRST_USER_EVENT;
	if (starts_with(name, "USER_"))
		item->number += RTEMS_FIRST_USER_EVENT;
	return streq(rtems_event_name(item, buffer), name);
}

static bool keep(struct rtems_recording *recording, struct rtems_item item)
{
	item.place = recording->items.count;
	recording->cpu_count = MAX(recording->cpu_count, item.cpu + 1U);
	vec_push(&recording->items, item);
	return true;
}

/* Tail and head run freely in 32 bits. What lies between them beyond the ring's size has been overwritten. */
static bool begin_block(struct rtems_recording *recording, struct rtems_item head)
{
	uint32_t produced = head.data - recording->ring_tail;

	recording->block_items_left = MIN(produced, recording->ring_items);
	if (recording->ring_items == 0 || produced <= recording->ring_items)
		return false;
	head.kind = REC_PER_CPU_OVERFLOW;
	head.data = produced - recording->ring_items;
	return keep(recording, head);
}

bool rtems_add(struct rtems_recording *recording, struct rtems_item item)
{
	struct rtems_item *last = recording->items.count ? &recording->items.items[recording->items.count - 1] : NULL;

	recording->block_items_left -= recording->block_items_left > 0;
	switch (item.kind) {
	case REC_PROCESSOR_MAXIMUM:
		recording->cpu_count = MAX(recording->cpu_count, MIN(item.data, RTEMS_CPU_LIMIT - 1) + 1);
		return false;
	case REC_PER_CPU_COUNT:
		recording->ring_items = item.data;
		return false;
	case REC_PER_CPU_TAIL:
		recording->ring_tail = item.data;
		return false;
	case REC_PER_CPU_HEAD:
		return begin_block(recording, item);
	case REC_PER_CPU_OVERFLOW:
		/* Up to version 9 a dump's overflow only repeats what its tail and head have said. */
		if (recording->version < 10 && last && last->kind == item.kind && last->cpu == item.cpu)
			return false;
		return keep(recording, item);
	case REC_EMPTY:
	case REC_VERSION:
	case REC_FREQUENCY:
	case REC_PROCESSOR:
	case REC_UPTIME_LOW:
	case REC_UPTIME_HIGH:
		return false;
	default:
		return keep(recording, item);
	}
}

static void check_ending(struct rtems_recording *recording)
{
	size_t last = recording->items.count - 1;

	if (last > 0 && recording->items.items[last].kind == REC_THREAD_STACK_CURRENT)
		last--;
	if (recording->cut_off)
		return;
	if (recording->items.items[last].kind == REC_THREAD_SWITCH_OUT)
		import_warn(recording->import, "the imported file is cut off in the middle of a thread switch");
	else if (recording->block_items_left > 1) /* a full ring keeps one place free */
		import_warn(recording->import, "the imported file is cut off: its last block lacks %" PRIu64 " items",
			    recording->block_items_left);
}

int import_rtems(struct import *import, struct bytes content, struct error *error)
{
	struct rtems_recording recording = {.import = import};
	int result = rtems_parse_binary(&recording, content, error);

	if (result == -ENOEXEC)
		result = rtems_parse_wrapped(&recording, content, error);
	if (result == -ENOEXEC)
		result = rtems_parse_text(&recording, content, error);
	if (result == 0 && recording.items.count == 0)
		result = error_set(error, ENODATA, "it is an RTEMS recording that ends before its first event");
	if (result == 0) {
		check_ending(&recording);
		result = rtems_convert(&recording, error);
	}
	vec_free(&recording.items);
	return result;
}
