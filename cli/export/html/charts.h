/* The charts' data for charts.js: memory, mappings, descriptors and threads over time, of the processes that changed
 * most. Like the timeline's lanes, they are chosen after the first pass and filled in the second. */
#pragma once

#include "cli/model/model.h"
#include "lib/text/json.h"

#define CHART_PROCESSES 4
#define CHART_POINTS 256

struct charts;

/* `surveyed` has finished the first pass, and outlives the charts. They observe `again`, which is to read the same. */
struct charts *charts_new(const struct model *surveyed, struct span window, struct model *again);
void charts_free(struct charts *charts);
void charts_write(const struct charts *charts, struct json *json);
