/* What changed between two reports of one kind, per second of capture. */
#pragma once

#include "cli/report/report.h"

/* "stats_lock in get < main". A name that ends with the place's first function, as "LWLock in XLogFlush" can, does not
 * get it twice. The place may be empty. The caller frees it. */
char *compare_row_title(const char *name, const char *place);

struct comparison;

struct comparison *comparison_new(void);
void comparison_free(struct comparison *comparison);
DEFINE_CLEANUP(struct comparison *, comparison_free)

/* The run before, and then the one after. Each is concluded and available, and of a kind that has measures. This takes
 * its rows and calls report_run_shrink, so two runs are never whole at once. Both outlive the comparison. */
void comparison_add(struct comparison *comparison, struct report_run *run);
void comparison_print(const struct comparison *comparison, struct out *out);
void comparison_write(const struct comparison *comparison, struct json *json);
