/* The typed array that a USER_DATA entry has as its payload. Its characters are a string, and the rest numbers. */
#pragma once

#include "lib/text/json.h"
#include "lib/trace/entry.h"

/* `[1, -2]` or `"text"`, and `...` if the entry has only the array's beginning. */
void elements_print(struct out *out, const struct entry *entry);
void elements_write(struct json *json, const char *key, const struct entry *entry);
