/* The parts of a live view that are text and no table. */
#pragma once

#include "cli/top/frame.h"
#include "cli/top/lines.h"

enum line_style style_of_service(const struct service_row *service);
/* At most `limit` findings with their details, or what the summary says in their place. */
void texts_findings(struct lines *lines, const struct service_row *service, size_t limit);
/* The stacks of the service's own row or of one of its threads, a frame a line. */
void texts_stacks(struct lines *lines, const struct top_frame *frame, const struct service_row *service,
		  const struct row *row);
/* How far to trust the frame. `service` may be NULL. */
void texts_notes(struct lines *lines, const struct top_frame *frame, const struct service_row *service);
void texts_help(struct lines *lines);
