#include "daemon/worker/stream/inbox.h"

#include <stdarg.h>
#include <stdio.h>

#include "daemon/worker/clock.h"

static void append(record_list *to, const record_list *from)
{
	if (from->count == 0)
		return;
	vec_reserve(to, from->count);
	memcpy(to->items + to->count, from->items, from->count);
	to->count += from->count;
}

void inbox_add(struct inbox *inbox, struct record head, const union record_args *args, const char *string)
{
	pthread_mutex_lock(&inbox->lock);
	head.time_ns = head.time_ns ?: kernel_now_ns();
	head.cpu = RECORD_NO_CPU;
	record_add(&inbox->records, &head, args, string);
	pthread_mutex_unlock(&inbox->lock);
}

void inbox_add_with_frames(struct inbox *inbox, struct record head, const union record_args *args,
			   const uint64_t *frames)
{
	pthread_mutex_lock(&inbox->lock);
	head.time_ns = kernel_now_ns();
	head.cpu = RECORD_NO_CPU;
	record_add_with_frames(&inbox->records, &head, args, frames);
	pthread_mutex_unlock(&inbox->lock);
}

void inbox_add_list(struct inbox *inbox, const record_list *list)
{
	pthread_mutex_lock(&inbox->lock);
	append(&inbox->records, list);
	pthread_mutex_unlock(&inbox->lock);
}

void inbox_note(struct inbox *inbox, enum note_kind kind, enum zone zone, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	INBOX_ADD_EVENT(inbox, NOTE, text, .kind = kind, .zone = zone);
}

void inbox_hold(struct inbox *inbox, uint64_t time_ns)
{
	pthread_mutex_lock(&inbox->lock);
	inbox->held_ns = time_ns;
	pthread_mutex_unlock(&inbox->lock);
}

uint64_t inbox_take(struct inbox *inbox, record_list *list)
{
	pthread_mutex_lock(&inbox->lock);
	uint64_t held_ns = inbox->held_ns ?: UINT64_MAX;

	append(list, &inbox->records);
	vec_free(&inbox->records);
	pthread_mutex_unlock(&inbox->lock);
	return held_ns;
}
