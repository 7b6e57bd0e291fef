/* The one way in which a location gets its names. A program has a table of symbol sources, and asks each in turn. The
 * worker's sources name an address when it is recorded, and tracectl's add to what the capture says. What an earlier
 * source has said stays, so the order of a table is the order of trust. */
#pragma once

#include "lib/base/vec.h"
#include "lib/trace/dictionary.h"

/* A location while it is being named. It owns the texts that were added to it. All zeros is an empty one. */
struct naming {
	struct location location;
	VEC(struct inlined_frame) inlined; /* what location.inlined points to */
	VEC(char *) texts;
};

/* Adds what it knows of the location, if anything. `context` is the same for every source of a table. */
typedef void symbol_source(void *context, struct naming *naming);

/* Starts from what `known` says, whose texts must outlive the result. The caller frees the result. */
struct naming naming_ask(symbol_source *const *sources, size_t count, void *context, const struct location *known);
void naming_free(struct naming *naming);

/* For sources: the address to look up, in the terms of location.offset. It is inside the call for a return address. */
static inline uint64_t naming_address(const struct naming *naming)
{
	return naming->location.offset - naming->location.is_return;
}

/* These copy their texts. The first names the function that holds the address and begins at `start`, unless it has a
 * name. */
void naming_set_function(struct naming *naming, const char *name, uint64_t start, enum frame_kind kind);
/* The line that the instruction itself came from, which is the innermost frame's, unless that has one. */
void naming_set_line(struct naming *naming, const char *file, uint32_t line);
/* Adds a frame outside those that were added before. A source adds all of a location's, and only if it has none. */
void naming_add_inlined(struct naming *naming, const struct inlined_frame *frame);
/* Takes over an allocated text, so that it can be put in the location directly. */
const char *naming_keep(struct naming *naming, char *text);
