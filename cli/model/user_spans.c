/* Pairs the program's own spans. They need not nest: an end closes the thread's latest span of its name. */
#include "cli/model/internal.h"

static void end_span(struct model *model, struct user_span span, uint32_t flags)
{
	if (span_close(model, &span.span, flags))
		NOTIFY(model, user_span, &span);
	free((char *)span.name);
}

void user_spans_close(struct model *model, struct task *task, uint32_t flags)
{
	while (task->user_spans.count > 0)
		end_span(model, task->user_spans.items[--task->user_spans.count], flags);
}

void user_spans_add(struct model *model, struct task *task, const struct entry *entry)
{
	if (entry->type != EV_USER_SPAN_BEGIN && entry->type != EV_USER_SPAN_END)
		return;
	struct user_span span = {.span = {model->at_ns},
				 .thread = &task->record->thread,
				 .name = xstrndup(entry->data[0].data, MIN(entry->data[0].size, USER_SPAN_NAME_BYTES)),
				 .location = entry->location,
				 .stack = entry->stack};

	if (entry->type == EV_USER_SPAN_BEGIN) {
		uint32_t flags;

		if (task->user_spans.count == MAX_OPEN_USER_SPANS)
			user_spans_close(model, task, SPAN_UNFINISHED);
		vec_push(&task->user_spans, span);
		if (!model_can_pair(model, entry, &flags))
			user_spans_close(model, task, flags);
		return;
	}
	for (size_t at = task->user_spans.count; at-- > 0;) {
		if (streq(task->user_spans.items[at].name, span.name)) {
			end_span(model, task->user_spans.items[at], 0);
			vec_remove(&task->user_spans, at);
			free((char *)span.name);
			return;
		}
	}
	end_span(model, span, SPAN_NO_BEGIN | (entry->flags & ENTRY_IN_BURST ? SPAN_SAMPLED : 0));
}
