/* Numbers distinct strings from 0, for the formats that keep their text in a table. */
#pragma once

#include "lib/base/map.h"
#include "lib/base/vec.h"

struct texts {
	VEC(char *) all; /* by number */
	struct map by_hash;
};

#define TEXTS_EMPTY ((struct texts){.by_hash = MAP_OF(uint32_t)})

/* Copies the text if it is new, which `added` then says. `added` may be NULL. */
uint32_t texts_number(struct texts *texts, const char *text, bool *added);
/* Adds nothing: a new text gives `otherwise`. */
uint32_t texts_find(const struct texts *texts, const char *text, uint32_t otherwise);
void texts_free(struct texts *texts);
