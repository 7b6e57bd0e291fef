/* Text that a target keeps as characters of one width. */
#pragma once

#include "lib/base/base.h"

/* Each code point takes `width` bytes: 1, 2 or 4. A surrogate becomes U+FFFD. The caller frees the result. */
char *unicode_to_utf8(const void *characters, size_t count, size_t width);
/* The same for UTF-16, where a pair of surrogates is one code point. */
char *utf16_to_utf8(const uint16_t *units, size_t count);
