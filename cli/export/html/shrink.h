/* Keeps the page small whatever the capture holds, by cutting long text and long lists. Each cut leaves "..." behind.
 */
#pragma once

#include "lib/text/json.h"

/* A string of at most `limit` bytes and the dots, cut between characters. */
void json_short_string(struct json *json, const char *key, const char *text, size_t limit);

/* Writes `value`, which is JSON from our own writer, cut just enough to fit the budget, or null if nothing does.
 * The result can stand inside a script element. */
void json_shrunk(struct json *json, const char *key, const char *value, size_t budget_bytes);
