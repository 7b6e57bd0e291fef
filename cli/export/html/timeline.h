/* The timeline's data for timeline.js: a fixed number of cells of time, for a fixed number of threads. A first pass
 * finds the busiest threads and how long the capture is; a second fills the cells. */
#pragma once

#include "cli/export/export.h"
#include "cli/model/model.h"

#define TIMELINE_CELLS 4096
#define TIMELINE_LANES 80

struct timeline;

/* Observes the first pass. */
struct timeline *timeline_new(struct model *model);
void timeline_free(struct timeline *timeline);
DEFINE_CLEANUP(struct timeline *, timeline_free)

/* After the first pass, while its model lives. Reads the capture again. */
int timeline_fill(struct timeline *timeline, const struct export_job *job, struct error *error);
void timeline_write(const struct timeline *timeline, struct json *json, const char *key);
