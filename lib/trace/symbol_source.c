#include "lib/trace/symbol_source.h"

struct naming naming_ask(symbol_source *const *sources, size_t count, void *context, const struct location *known)
{
	struct naming naming = {.location = *known};

	for (uint32_t i = 0; i < known->inlined_count; i++)
		naming_add_inlined(&naming, &known->inlined[i]);
	for (size_t i = 0; i < count; i++)
		sources[i](context, &naming);
	return naming;
}

void naming_free(struct naming *naming)
{
	VEC_FOREACH(text, &naming->texts)
		free(*text);
	vec_free(&naming->texts);
	vec_free(&naming->inlined);
}

const char *naming_keep(struct naming *naming, char *text)
{
	vec_push(&naming->texts, text);
	return text;
}

static const char *keep_copy(struct naming *naming, const char *text)
{
	return text ? naming_keep(naming, xstrdup(text)) : NULL;
}

void naming_set_function(struct naming *naming, const char *name, uint64_t start, enum frame_kind kind)
{
	struct location *location = &naming->location;

	if (location->symbol)
		return;
	location->symbol = keep_copy(naming, name);
	location->symbol_offset = location->offset - start;
	location->kind = kind;
}

void naming_set_line(struct naming *naming, const char *file, uint32_t line)
{
	struct inlined_frame *innermost = naming->inlined.count ? &naming->inlined.items[0] : NULL;

	if (innermost && !innermost->file) {
		innermost->file = keep_copy(naming, file);
		innermost->line = line;
	} else if (!innermost && !naming->location.file) {
		naming->location.file = keep_copy(naming, file);
		naming->location.line = line;
	}
}

void naming_add_inlined(struct naming *naming, const struct inlined_frame *frame)
{
	struct inlined_frame copy = {.line = frame->line};

	copy.function = keep_copy(naming, frame->function);
	copy.file = keep_copy(naming, frame->file);
	vec_push(&naming->inlined, copy);
	naming->location.inlined = naming->inlined.items;
	naming->location.inlined_count = naming->inlined.count;
}
