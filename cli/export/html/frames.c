#include "cli/export/html/frames.h"

#include "cli/export/html/shrink.h"

void frame_write(struct json *json, const struct frame_name *frame)
{
	const char *file = frame->file ? basename(frame->file) : "";
	_free_ char *place = file[0] && frame->line ? xasprintf("%s:%u", file, frame->line) : xstrdup(file);

	json_begin_array(json, NULL);
	json_short_string(json, NULL, frame->function, NAME_LIMIT_BYTES);
	json_short_string(json, NULL, place, NAME_LIMIT_BYTES);
	json_word(json, NULL, frame->inline_depth > 0 ? "inlined" : frame_kind_name(frame->kind) ?: "native");
	json_word(json, NULL, frame->role == ROLE_OWN ? "own" : frame->role == ROLE_RUNTIME ? "runtime" : "");
	if (!streq(frame->brief, frame->function))
		json_short_string(json, NULL, frame->brief, NAME_LIMIT_BYTES);
	json_end_array(json);
}

void frame_write_plain(struct json *json, const char *name)
{
	json_begin_array(json, NULL);
	json_short_string(json, NULL, name, NAME_LIMIT_BYTES);
	json_word(json, NULL, "");
	json_word(json, NULL, "");
	json_end_array(json);
}
