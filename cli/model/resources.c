/* Resources, their other ends, and the reason that each interval is given. */
#include "cli/model/internal.h"

/* More than a worker lists, so that bad input cannot take all memory. */
#define MAX_ENDS 256

static char *text_of(const struct entry *entry, unsigned index)
{
	if (index >= entry->data_count)
		return xstrdup("");
	return xstrndup(entry->data[index].data, entry->data[index].size);
}

static struct other_end end_of(const struct entry *entry, uint32_t pid, uint32_t tid)
{
	struct other_end end = {.pid = pid, .tid = tid};

	if (entry->data_count > 0 && entry->data[0].size > 0)
		memcpy(end.name, entry->data[0].data, MIN(entry->data[0].size, sizeof(end.name) - 1));
	return end;
}

struct resource_record *resources_find(const struct model *model, uint64_t id)
{
	struct resource_record **record = map_get(&model->resources_by_id, id);

	return record ? *record : NULL;
}

/* An observer may have kept the text, so it is replaced only if it differs. */
static void set_text(const char **text, char *fresh)
{
	if (*text && streq(*text, fresh)) {
		free(fresh);
		return;
	}
	free((char *)*text);
	*text = fresh;
}

static void define(struct model *model, const struct entry *entry)
{
	const struct args_of_RESOURCE *args = &entry->as.RESOURCE;
	struct resource_record *record = resources_find(model, args->resource);

	if (!record) {
		record = xcalloc(1, sizeof(*record));
		record->resource.index = model->resources.count;
		vec_push(&model->resources, record);
		*(struct resource_record **)map_put(&model->resources_by_id, args->resource, NULL) = record;
	}
	struct resource *resource = &record->resource;

	resource->kind = args->kind < RESOURCE_KIND_COUNT ? args->kind : RESOURCE_OTHER;
	resource->traits = args->traits;
	resource->number = args->number;
	resource->amount = args->amount;
	resource->period_ns = args->period;
	set_text(&resource->name, text_of(entry, 0));
	set_text(&resource->address, text_of(entry, 1));
}

static void add_end(struct resource *resource, const struct entry *entry)
{
	const struct args_of_OTHER_END *args = &entry->as.OTHER_END;

	resource->looked_up = true;
	if (args->count == 0)
		return;
	if (args->index == 0)
		resource->ends.count = 0;
	if (resource->ends.count < MAX_ENDS)
		vec_push(&resource->ends, end_of(entry, args->pid, args->tid));
	resource->end_count = MAX(MIN(args->count, UINT32_MAX), resource->ends.count);
}

void resources_add(struct model *model, const struct entry *entry)
{
	if (entry->type == EV_RESOURCE) {
		if (entry->as.RESOURCE.resource)
			define(model, entry);
		return;
	}
	struct resource_record *record = resources_find(model, entry->as.OTHER_END.resource);

	if (record)
		add_end(&record->resource, entry);
}

void resources_explain(struct model *model, struct task *task, const struct entry *entry)
{
	const struct args_of_WAIT_FOR *args = &entry->as.WAIT_FOR;
	const struct resource_record *record = resources_find(model, args->resource);
	const struct resource_record *limit = resources_find(model, args->limit);
	struct interval *interval = &task->interval;
	bool for_cpu = args->action == ACTION_RUN;

	if (interval->activity != (for_cpu ? ACTIVITY_RUNNABLE : ACTIVITY_BLOCKED))
		return;
	/* Whoever has the CPU while a thread is throttled has not taken it from that thread. */
	if (!record || (interval->reason.resource && interval->reason.resource->kind == RESOURCE_QUOTA))
		return;
	interval->reason = (struct wait_reason){
		.resource = &record->resource,
		.action = args->action < ACTION_COUNT ? args->action : ACTION_WAIT,
		.flags = args->flags,
		.fd = (int)args->fd,
		.holder = end_of(entry, args->holder_pid, args->holder),
		.limit = limit ? &limit->resource : NULL,
	};
	if (record->resource.kind == RESOURCE_QUOTA)
		interval->preempted = false;
}

const struct other_end *wait_other_end(const struct wait_reason *reason, const struct process *waiter)
{
	if (reason->holder.pid)
		return &reason->holder;
	if (!reason->resource || reason->resource->ends.count == 0)
		return NULL;
	VEC_FOREACH(end, &reason->resource->ends)
		if (end->pid != waiter->pid)
			return end;
	return &reason->resource->ends.items[0];
}

const struct process *model_end_process(const struct model *model, const struct other_end *end)
{
	struct process_record **record = end->pid ? map_get(&model->processes_by_pid, end->pid) : NULL;

	return record ? &(*record)->process : NULL;
}

void resources_free(struct model *model)
{
	VEC_FOREACH(record, &model->resources) {
		free((char *)(*record)->resource.name);
		free((char *)(*record)->resource.address);
		vec_free(&(*record)->resource.ends);
		free(*record);
	}
	vec_free(&model->resources);
	map_free(&model->resources_by_id);
}
