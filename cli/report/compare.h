/* What changed between two reports of one kind, per second of capture. */
#pragma once

#include "cli/report/report.h"

/* Both are concluded and available, of a kind that has measures. */
void compare_print(struct report *before, struct report *after, struct out *out);
void compare_write(struct report *before, struct report *after, struct json *json);
