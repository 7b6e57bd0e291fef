/* The part of report heap that says what became of the blocks that were followed while the zone was sampled. */
#pragma once

#include "cli/model/leaks.h"
#include "cli/report/report.h"

/* Appends those that the report is about, worst first. */
void followed_gather(const struct report *report, struct leaks *leaks, leak_list *rows);
void followed_print(const struct report *report, const leak_list *rows, struct out *out);
/* The key `followed`. */
void followed_write(const struct report *report, const leak_list *rows, struct json *json);
