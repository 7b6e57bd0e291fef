/* A frame for a pipe or a file. */
#pragma once

#include "cli/top/frame.h"

/* A table of the services, and then the first finding of each that has one. */
void top_frame_print(const struct top_frame *frame, const char *target, struct out *out);
/* One line. The frame was made for JSON. */
void top_frame_write(const struct top_frame *frame, struct json *json);
