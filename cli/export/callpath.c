#include "cli/export/callpath.h"

#include <assert.h>

static const struct frame_name no_stack = FRAME_MARK("[no stack]");

void callpath_of(struct names *names, uint32_t stack, uint32_t call_site, struct callpath *path)
{
	bool has_only_site = !stack && call_site;
	struct stack_names frames = has_only_site ? names_location(names, call_site) : names_stack(names, stack);

	assert(frames.count + has_only_site <= ARRAY_SIZE(path->frames));
	for (path->depth = 0; path->depth < frames.count; path->depth++)
		path->frames[path->depth] = frames.details[path->depth];
	if (!stack)
		path->frames[path->depth++] = &no_stack;
	else if (path->depth == 0)
		path->frames[path->depth++] = &frame_incomplete;
}

uint64_t callpath_frame_key(const struct frame_name *frame)
{
	if (frame == &no_stack)
		return UINT32_MAX;
	if (frame == &frame_incomplete)
		return UINT32_MAX - 1;
	if (frame == &frame_left_out)
		return UINT32_MAX - 2;
	return (uint64_t)frame->inline_depth << 32 | frame->location;
}

char *image_build_id_text(const struct image *image)
{
	struct out text = OUT_TO_MEMORY;

	for (size_t i = 0; image && i < image->build_id.size; i++)
		out_printf(&text, "%02x", image->build_id.data[i]);
	return out_take(&text);
}
