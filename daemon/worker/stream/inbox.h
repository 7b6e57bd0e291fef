/* Records that the worker's own threads add to the capture. They are merged by time with the kernel's. */
#pragma once

#include <pthread.h>

#include "daemon/worker/stream/record_list.h"

/* All zeros is an empty one. Any thread may use it. */
struct inbox {
	pthread_mutex_t lock;
	record_list records;
	uint64_t held_ns;
};

/* Stamps the record with the time, unless it has one. */
void inbox_add(struct inbox *inbox, struct record head, const union record_args *args, const char *string);
/* An event of the capture itself, with all its arguments: INBOX_ADD_EVENT(inbox, MARK, text, .baseline = true). */
#define INBOX_ADD_EVENT(inbox, name, string, ...)                                           \
	inbox_add(inbox, (struct record){.type = EV_##name, .args = EVENT_ARG_COUNT(name)}, \
		  &(union record_args){.name = {__VA_ARGS__}}, string)
void inbox_add_with_frames(struct inbox *inbox, struct record head, const union record_args *args,
			   const uint64_t *frames);
void inbox_add_list(struct inbox *inbox, const record_list *list);
void inbox_note(struct inbox *inbox, enum note_kind kind, enum zone zone, const char *format, ...) _printf_(4, 5);
/* Records of this time or later are still to come, so the stream must wait there. 0 lets it go on. */
void inbox_hold(struct inbox *inbox, uint64_t time_ns);
/* Moves what is there to the end of `list`. Returns the time that is held, or UINT64_MAX. */
uint64_t inbox_take(struct inbox *inbox, record_list *list);
