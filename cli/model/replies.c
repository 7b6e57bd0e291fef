/* The requests of event loops, from the first entry that tells of one to its reply. */
#include "cli/model/internal.h"

static void hand_over(struct model *model, struct reply_wait *wait)
{
	uint64_t whole_ns = span_ns(&wait->span);

	if (wait->span.end_ns < model->from_ns)
		return;
	if (wait->span.begin_ns < model->from_ns) {
		wait->span.begin_ns = model->from_ns;
		wait->span.flags |= SPAN_CLIPPED;
		wait->stands_for_ns = (__uint128_t)wait->stands_for_ns * span_ns(&wait->span) / whole_ns;
	}
	NOTIFY(model, reply_wait, wait);
}

void replies_add(struct model *model, struct task *task, const struct entry *entry)
{
	const struct args_of_REPLY_WAIT *args = &entry->as.REPLY_WAIT;
	const struct resource_record *record = resources_find(model, args->resource);
	uint64_t now_ns = model->at_ns;

	if (!record)
		return;
	uint64_t since_end_ns = args->age - MIN(args->length, args->age);
	struct reply_wait wait = {
		.span = {.begin_ns = now_ns - MIN(args->age, now_ns),
			 .end_ns = now_ns - MIN(since_end_ns, now_ns),
			 .flags = args->age > now_ns ? SPAN_NO_BEGIN : 0},
		.thread = &task->record->thread,
		.resource = &record->resource,
		.state = MIN(args->state, REPLY_CLOSED),
		.flags = args->flags,
		.length_ns = args->length,
		.stands_for_ns = args->stands_for,
	};

	if (wait.state == REPLY_PENDING) {
		*(struct reply_wait *)map_put(&model->requests, args->request, NULL) = wait;
		return;
	}
	map_remove(&model->requests, args->request);
	hand_over(model, &wait);
}

void replies_finish(struct model *model, uint32_t flags)
{
	MAP_FOREACH(struct reply_wait, wait, &model->requests) {
		wait->span.flags |= flags;
		hand_over(model, wait);
	}
	map_free(&model->requests);
}
