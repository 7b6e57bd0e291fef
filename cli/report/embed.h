/* Reports for other verbs: the summary that ends a recording, and the JSON inside the HTML export. */
#pragma once

#include <stdio.h>

#include "cli/model/source.h"
#include "cli/model/wait_graph.h"

/* Reads the capture and writes `tracectl report summary PATH` as text. Returns 0 or a negative errno. */
int report_print_summary(const char *path, FILE *out, struct error *error);

/* Every report that takes no argument, riding on the caller's pass over a capture. */
struct report_set;

/* Before the model's first entry. The window is the model's; each report keeps its `top` worst rows. */
struct report_set *report_set_new(struct model *model, const struct source *source, const char *shown_path, size_t top);
/* The graph that the reports share. */
struct wait_graph *report_set_wait_graph(struct report_set *set);
/* After model_finish: one JSON object that holds, under each report's name, what its --json prints. */
void report_set_write_json(struct report_set *set, FILE *out);
void report_set_free(struct report_set *set);
DEFINE_CLEANUP(struct report_set *, report_set_free)
