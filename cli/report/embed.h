/* Reports for other verbs: the summary that ends a recording, and the JSON inside the HTML export. */
#pragma once

#include <stdio.h>

#include "cli/model/model.h"
#include "cli/model/source.h"

/* Reads the capture and writes `tracectl report summary PATH` as text. Returns 0 or a negative errno. */
int report_print_summary(const char *path, FILE *out, struct error *error);

/* Every report that takes no argument, riding on the caller's pass over a capture. */
struct report_set;

/* Before the model's first entry. The window is the model's; each report keeps its `top` worst rows by each figure. */
struct report_set *report_set_new(struct model *model, const struct source *source, const char *shown_path, size_t top);
/* After model_finish. */
void report_set_conclude(struct report_set *set);
/* The summary at 0, then the others until NULL. They stay the set's. */
struct report *report_set_at(const struct report_set *set, size_t index);
void report_set_free(struct report_set *set);
DEFINE_CLEANUP(struct report_set *, report_set_free)
