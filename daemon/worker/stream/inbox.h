/* Records that the worker's own threads add to the capture. They are merged by time with the kernel's. */
#pragma once

#include <pthread.h>

#include "daemon/worker/stream/record.h"

/* All zeros is an empty one. Any thread may use it. */
struct inbox {
	pthread_mutex_t lock;
	record_list records;
};

/* Stamps the record with the time, unless it has one. */
void inbox_add(struct inbox *inbox, struct record head, const uint64_t *args, const char *string);
void inbox_add_list(struct inbox *inbox, const record_list *list);
void inbox_note(struct inbox *inbox, enum note_kind kind, enum zone zone, const char *format, ...) _printf_(4, 5);
/* Moves what is there to the end of `list`. */
void inbox_take(struct inbox *inbox, record_list *list);
