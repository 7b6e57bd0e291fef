/* Users' text (thread names, paths, symbols) made safe for a terminal: control characters, characters that reorder
 * text and bytes that are not UTF-8 become \n, \x1b, \u202e and \xff. Escaping twice changes nothing more. */
#pragma once

#include "lib/text/out.h"

void out_escaped(struct out *out, const char *text);
void out_escaped_bytes(struct out *out, struct bytes text);
/* In double quotes, with " and \ escaped too. */
void out_quoted(struct out *out, struct bytes text);
/* A path as one word of a command that the user may paste into a shell. The result is still raw text. */
void out_shell_path(struct out *out, const char *word);
/* The caller frees it. */
char *escaped(const char *text) __attribute__((returns_nonnull));

/* The columns that escaped text takes on a terminal. */
size_t text_width(const char *text);

/* The length of the character that `text` begins with, or 0 if it is not well-formed UTF-8. `size` is at least 1. */
unsigned utf8_decode(const uint8_t *text, size_t size, uint32_t *character);
/* Whether a terminal or an editor would act on the character instead of showing it. */
bool character_is_control(uint32_t character);
