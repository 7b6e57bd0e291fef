/* The timeline's lanes. A first pass finds the threads that matter most and how long the capture is. A second, with a
 * model of its own, fills a lane for each. */
#pragma once

#include "cli/report/report.h"

struct lanes;

/* Observes the first pass, which is that of this summary. */
struct lanes *lanes_new(const struct report *summary);
void lanes_free(struct lanes *lanes);

/* Once the summary has concluded. Nothing of the first pass is needed afterwards. */
void lanes_choose(struct lanes *lanes, const struct report *summary, struct span window);
/* Observes the second pass. `report` stands for it, and lasts until the lanes are written. */
void lanes_observe(struct lanes *lanes, const struct report *report);
/* The keys `threads`, `cell_ns`, `digits` and `lanes`, and those of activities_write. */
void lanes_write(struct lanes *lanes, struct json *json);
