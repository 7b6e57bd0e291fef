#include "daemon/worker/stream/preamble.h"

#include "daemon/worker/libc/libc.h"

/* Of each kind, so that other notes cannot crowd out a warning. */
#define MAX_NOTES 128

static bool is_allocator(const struct entry *entry)
{
	return entry->type == EV_NOTE && entry->as.NOTE.kind == NOTE_ALLOCATOR;
}

/* The C library is mapped beside any other allocator, which takes its place. */
static bool yields_to(const struct preamble_entry *a, const struct preamble_entry *b)
{
	return is_allocator(&a->entry) && is_allocator(&b->entry) && libc_is_name(a->text) && !libc_is_name(b->text);
}

static bool replaces(const struct preamble_entry *new, const struct preamble_entry *old)
{
	if (new->entry.type != old->entry.type)
		return false;
	return new->entry.type == EV_SETTINGS || yields_to(old, new) ||
	       (EV_ZONE_STATE == new->entry.type && old->entry.as.ZONE_STATE.zone == new->entry.as.ZONE_STATE.zone);
}

bool preamble_add(struct preamble *preamble, const struct entry *entry)
{
	_free_ char *text = xstrndup(entry->data[0].data, entry->data[0].size);
	struct preamble_entry new = {.entry = *entry, .text = text};
	size_t like_notes = 0;

	for (size_t i = preamble->entries.count; i-- > 0;) {
		struct preamble_entry *old = &preamble->entries.items[i];

		if (entry->type == EV_NOTE && old->entry.type == EV_NOTE &&
		    (streq(old->text, text) || yields_to(&new, old)))
			return false;
		like_notes += entry->type == EV_NOTE && old->entry.type == EV_NOTE &&
			      old->entry.as.NOTE.kind == entry->as.NOTE.kind;
		if (replaces(&new, old)) {
			free(old->text);
			vec_remove(&preamble->entries, i);
		}
	}
	if (like_notes == MAX_NOTES && entry->as.NOTE.kind == NOTE_WARNING) {
		free(text);
		new.text = text = xstrdup("there were more warnings than each slice repeats");
	}
	new.entry.data[0] = bytes_of(text);
	new.entry.flags = 0;
	if (like_notes < MAX_NOTES + (entry->as.NOTE.kind == NOTE_WARNING)) {
		vec_push(&preamble->entries, new);
		text = NULL;
	}
	return true;
}

void preamble_resync(const struct preamble *preamble, struct slicer *slicer)
{
	VEC_FOREACH(kept, &preamble->entries)
		slicer_emit(slicer, kept->entry);
}

void preamble_free(struct preamble *preamble)
{
	VEC_FOREACH(kept, &preamble->entries)
		free(kept->text);
	vec_free(&preamble->entries);
}
