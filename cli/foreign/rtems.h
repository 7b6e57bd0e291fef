/* An RTEMS recording in memory. The binary and the text parser fill it with dated items; rtems_convert.c makes entries
 * of them. */
#pragma once

#include "cli/foreign/import.h"
#include "lib/base/vec.h"

#define RTEMS_EVENT_LIMIT 1024
#define RTEMS_FIRST_USER_EVENT 512
#define RTEMS_CPU_LIMIT 1024
#define RTEMS_UNDATED UINT64_MAX

/* What an event is, whatever its number in a version. */
enum rtems_kind {
	REC_UNNAMED, /* USER_n or SYSTEM_n */
#define E(name, v5, v9, v10) REC_##name,
#include "cli/foreign/rtems_events.def"
#undef E
	REC_KIND_COUNT,
};

struct rtems_item {
	uint64_t time_ns; /* the target's uptime, or RTEMS_UNDATED */
	uint64_t data;
	uint32_t place; /* in the file */
	uint16_t cpu, number, kind;
};

struct rtems_recording {
	struct import *import;
	uint32_t version;                  /* 0 if the file does not say */
	uint16_t kinds[RTEMS_EVENT_LIMIT]; /* enum rtems_kind, by number */
	uint32_t cpu_count;
	uint64_t ring_items, ring_tail;
	uint64_t block_items_left; /* of those that the last PER_CPU_HEAD announced */
	bool cut_off;              /* and said so */
	VEC(struct rtems_item) items;
};

/* rtems.c */

int rtems_set_version(struct rtems_recording *recording, uint64_t version, struct error *error);
/* Keeps an item, or takes in what it says of the recording. The last one kept is then a PER_CPU_OVERFLOW if it tells
 * of a loss. Returns whether one was kept. */
bool rtems_add(struct rtems_recording *recording, struct rtems_item item);
/* Sets the item's kind and number. False for a name that no version has. */
bool rtems_find_event(const struct rtems_recording *recording, const char *name, struct rtems_item *item);
/* `buffer` is for a name that is made of the number. */
const char *rtems_event_name(const struct rtems_item *item, char buffer[static 16]);

/* Each gives -ENOEXEC if the content is not in its form. */
int rtems_parse_binary(struct rtems_recording *recording, struct bytes content, struct error *error);
int rtems_parse_text(struct rtems_recording *recording, struct bytes content, struct error *error);
/* The stream inside base64 or zlib, as a target's console prints it. */
int rtems_parse_wrapped(struct rtems_recording *recording, struct bytes content, struct error *error);

int rtems_convert(struct rtems_recording *recording, struct error *error);

/* Threads of RTEMS's internal API are its idle threads. */
static inline bool rtems_is_idle(uint64_t id)
{
	return (id >> 24 & 7) == 1;
}
