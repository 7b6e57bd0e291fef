/* What changed between two reports of one kind, per second of capture. */
#pragma once

#include "cli/report/report.h"

/* "stats_lock in get < main". A name that ends with the place's first function, as "LWLock in XLogFlush" can, does not
 * get it twice. The place may be empty. The caller frees it. */
char *compare_row_title(const char *name, const char *place);

/* Both are concluded and available, of a kind that has measures. */
void compare_print(struct report *before, struct report *after, struct out *out);
void compare_write(struct report *before, struct report *after, struct json *json);
