/* All that the page draws against time: the lanes, the live heap, the charts, marks, and what is missing. The first
 * pass chooses what to show, and a second one fills it in. The two models are never in memory together. */
#pragma once

#include "cli/export/export.h"
#include "cli/report/report.h"

struct timeline;

/* Observes the first pass, which is that of this summary. */
struct timeline *timeline_new(const struct report *summary);
void timeline_free(struct timeline *timeline);
DEFINE_CLEANUP(struct timeline *, timeline_free)

/* Once the summary has concluded. Nothing of the first pass is needed afterwards. */
void timeline_choose(struct timeline *timeline, const struct report *summary, struct span window);
/* Reads the capture again, and writes one object. */
int timeline_write(struct timeline *timeline, const struct export_job *job, struct json *json, const char *key,
		   struct error *error);
