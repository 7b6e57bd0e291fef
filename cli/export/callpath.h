/* A call stack as profile viewers need it: never empty, and with a frame that says so where it is cut short. */
#pragma once

#include "cli/symbols/names.h"

/* Frames that are no location. */
#define CALLPATH_NO_STACK UINT32_MAX
#define CALLPATH_INCOMPLETE (UINT32_MAX - 1)

struct callpath {
	uint32_t frames[STACK_MAX_FRAMES + 1]; /* innermost first */
	uint32_t depth;
};

/* `call_site` stands in for a stack that was not recorded, and may be 0 too. */
void callpath_of(const struct dictionary *dictionary, uint32_t stack, uint32_t call_site, struct callpath *path);
/* Raw text. */
const char *callpath_frame_name(struct names *names, uint32_t frame);

/* In hexadecimal; empty without an image or a build id. The caller frees it. */
char *image_build_id_text(const struct image *image);
