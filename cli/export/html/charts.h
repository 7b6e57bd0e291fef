/* The charts' data for charts.js: memory, mappings, descriptors and threads over time, of the processes that changed
 * most. Like the timeline's lanes, they are chosen after the first pass and filled in the second. */
#pragma once

#include "cli/report/report.h"

#define CHART_PROCESSES 4
#define CHART_POINTS 256

struct charts;

/* `summary` has concluded the first pass, of which nothing is needed afterwards. */
struct charts *charts_new(const struct report *summary, struct span window);
void charts_observe(struct charts *charts, struct model *again);
void charts_free(struct charts *charts);
void charts_write(const struct charts *charts, struct json *json);
