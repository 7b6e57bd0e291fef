#include "cli/export/callpath.h"

void callpath_of(const struct dictionary *dictionary, uint32_t stack_id, uint32_t call_site, struct callpath *path)
{
	const struct stack *stack = dictionary_stack(dictionary, stack_id);

	path->depth = 0;
	if (stack) {
		for (; path->depth < MIN(stack->depth, STACK_MAX_FRAMES); path->depth++)
			path->frames[path->depth] = stack->frames[path->depth];
		if (stack->incomplete || stack->depth != path->depth || path->depth == 0)
			path->frames[path->depth++] = CALLPATH_INCOMPLETE;
	} else if (stack_id) {
		path->frames[path->depth++] = 0; /* its definition was lost, and this is the unknown location */
	} else {
		if (call_site)
			path->frames[path->depth++] = call_site;
		path->frames[path->depth++] = CALLPATH_NO_STACK;
	}
}

const char *callpath_frame_name(struct names *names, uint32_t frame)
{
	if (frame == CALLPATH_NO_STACK)
		return "[no stack]";
	return frame == CALLPATH_INCOMPLETE ? FRAME_INCOMPLETE : names_frame(names, frame)->text;
}

char *image_build_id_text(const struct image *image)
{
	struct out text = OUT_TO_MEMORY;

	for (size_t i = 0; image && i < image->build_id.size; i++)
		out_printf(&text, "%02x", image->build_id.data[i]);
	return out_take(&text);
}
