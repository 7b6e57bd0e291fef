/* A call stack as profile viewers need it: never empty, and with a frame that says so where it is cut short. */
#pragma once

#include "cli/symbols/names.h"

struct callpath {
	const struct frame_name *frames[STACK_MAX_NAMES + 1]; /* innermost first, inlined ones included */
	uint32_t depth;
};

/* `call_site` stands in for a stack that was not recorded, and may be 0 too. */
void callpath_of(struct names *names, uint32_t stack, uint32_t call_site, struct callpath *path);
/* A number that no other frame has. */
uint64_t callpath_frame_key(const struct frame_name *frame);

/* In hexadecimal; empty without an image or a build id. The caller frees it. */
char *image_build_id_text(const struct image *image);

/* What follows the frame's label. Flame graph tools know a kernel frame by it. */
static inline const char *callpath_label_ending(const struct frame_name *frame)
{
	return frame->kind == FRAME_KIND_KERNEL ? "_[k]" : "";
}
