/* One pass over a capture, with every report that a store takes totals from, and what identifies the capture. */
#pragma once

#include "cli/report/report.h"

/* Must not move. For `_cleanup_(fleet_reading_free) struct fleet_reading reading = {0}`. */
struct fleet_reading {
	struct report_run run; /* of the summary */
	struct report *waits;
	struct report_options options;
	id_list images; /* of the targets, each once, in order of appearance */
	struct map seen_images;
	uint32_t program; /* the image of the first target's program, or 0 */
	uint32_t first_pid;
	char service[256]; /* what the capture suggests */
	struct trace_id_text id;
	uint64_t start; /* in seconds since 1970 */
};

int fleet_reading_take(struct fleet_reading *reading, const char *socket, const char *capture,
		       const struct name_options *names, struct error *error);
struct report *fleet_reading_report(const struct fleet_reading *reading, const char *name);
void fleet_reading_free(struct fleet_reading *reading);
