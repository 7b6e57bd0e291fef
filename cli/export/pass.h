/* One pass of an export through the model, and the stretches of time in which the capture misses events. */
#pragma once

#include "cli/export/export.h"
#include "cli/model/model.h"

/* A hole in the capture's coverage, other than sampling, cut to the window. The text is raw. */
typedef void gap_handler(void *context, const struct span *span, const struct hole *hole, const char *text);

/* A model of the job's window. */
struct model *pass_model_new(const struct export_job *job);
/* Feeds the model the whole capture and finishes it. `on_gap` may be NULL. */
void pass_run(struct export_job *job, struct model *model, gap_handler *on_gap, void *context);

/* After the pass: the part of the job's window that the capture covers. It has no length if there is none. */
struct span pass_window(const struct export_job *job);
/* After the pass: what the zone recorded of the window. */
struct coverage_view pass_coverage(const struct export_job *job, enum zone zone);
/* After the pass: the trust line, escaped, with the window if it is not the whole capture. The caller frees it. */
char *pass_trust_line(const struct export_job *job);
