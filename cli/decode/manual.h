/* The event table as a page of the manual: `make docs` keeps docs/events.md equal to it. */
#pragma once

#include "lib/text/out.h"
#include "proto/events.h"

void manual_print(struct out *out);
/* `size, result, "path"`: the names of a type's arguments and, in quotes, of its strings. */
void event_print_fields(struct out *out, const struct event *event);
