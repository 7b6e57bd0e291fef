/* The flame graphs' data for flame.js: of each graph, the widest frames that fit a fixed number of bytes. */
#pragma once

#include "cli/export/profile.h"
#include "cli/report/report.h"

struct flames;

/* Observes the pass of this summary, which has not begun. */
struct flames *flames_new(const struct report *summary);
void flames_free(struct flames *flames);
DEFINE_CLEANUP(struct flames *, flames_free)

/* After the summary has concluded: an array of the graphs that are not empty. */
void flames_write(struct flames *flames, const struct export_job *job, struct json *json, const char *key);
