/* A slice or instant of a Perfetto trace, put together with its arguments and then written. */
#pragma once

#include "cli/export/perfetto/stream.h"

#define ITEM_MAX_ARGUMENTS (2 * (ENTRY_MAX_ARGS + ENTRY_MAX_DATA + 3) + 4)

struct item {
	struct stream *stream;
	Perfetto__TrackEvent event;
	Perfetto__Argument arguments[ITEM_MAX_ARGUMENTS], *pointers[ITEM_MAX_ARGUMENTS];
	char *owned[ITEM_MAX_ARGUMENTS];
	size_t owned_count;
};

/* `category` and the names of arguments are constants. `name_id` is an event name; 0 leaves it to item_set_name. */
void item_begin(struct item *item, struct stream *stream, const char *category, uint64_t name_id);
/* For names that seldom repeat. */
void item_set_name(struct item *item, struct bytes text);

void item_add_address(struct item *item, const char *name, uint64_t value);
void item_add_constant(struct item *item, const char *name, const char *text);
void item_add_text(struct item *item, const char *name, struct bytes text);
/* These three add nothing for 0 or NULL. */
void item_add_stack(struct item *item, const char *name, uint32_t stack);
void item_add_location(struct item *item, const char *name, uint32_t location);
/* How many such things it stands for, if that is more than one. */
void item_add_weight(struct item *item, uint64_t weight);
void item_add_thread(struct item *item, const char *name, uint32_t tid);
/* The arguments from the `first` on, the strings, payload and stack, as the event table names them. */
void item_add_entry(struct item *item, const struct entry *entry, unsigned first);

/* One of these ends the item. Track 0 discards it. A slice says so if its length is not exact. */
void item_write_instant(struct item *item, uint64_t track, uint64_t time_ns);
void item_write_slice(struct item *item, uint64_t track, const struct span *span);
/* The halves of a slice, for callers that must order them. */
void item_write_begin(struct item *item, uint64_t track, const struct span *span);
void item_write_end(struct stream *stream, uint64_t track, uint64_t time_ns);
