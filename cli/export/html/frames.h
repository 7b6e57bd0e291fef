/* A frame as the page's scripts take it: an array of its function, its file and line, its kind, "own" or "runtime"
 * if it has that role, and its short name if it has one. */
#pragma once

#include "cli/symbols/names.h"

#define NAME_LIMIT_BYTES 300

void frame_write(struct json *json, const struct frame_name *frame);
/* The same shape, for a name that is no frame. */
void frame_write_plain(struct json *json, const char *name);
