#include "cli/report/finding.h"

static const struct {
	const char *name, *title;
} causes[CAUSE_COUNT] = {
	[CAUSE_OOM_KILL] = {.name = "oom-kill", .title = "Out of memory"},
	[CAUSE_DEADLOCK] = {.name = "deadlock", .title = "Deadlock"},
	[CAUSE_HANG] = {.name = "hang", .title = "Hang"},
	[CAUSE_RACE] = {.name = "race", .title = "Race"},
	[CAUSE_LOCK] = {.name = "lock", .title = "Lock"},
	[CAUSE_CPU] = {.name = "cpu", .title = "CPU"},
	[CAUSE_SPIN] = {.name = "spin", .title = "Spin"},
	[CAUSE_STALL] = {.name = "stall", .title = "Stall"},
	[CAUSE_NO_CPU] = {.name = "no-cpu", .title = "No CPU"},
	[CAUSE_THROTTLED] = {.name = "throttled", .title = "Throttled"},
	[CAUSE_DISK] = {.name = "disk", .title = "Disk"},
	[CAUSE_PAGING] = {.name = "paging", .title = "Paging"},
	[CAUSE_PEER] = {.name = "peer", .title = "Peer"},
	[CAUSE_SLEEP] = {.name = "sleep", .title = "Sleep"},
	[CAUSE_KERNEL] = {.name = "kernel", .title = "Kernel"},
	[CAUSE_HEAP] = {.name = "heap", .title = "Heap"},
	[CAUSE_MAPPING] = {.name = "mapping", .title = "Mappings"},
	[CAUSE_DESCRIPTORS] = {.name = "descriptors", .title = "Descriptors"},
	[CAUSE_THREADS] = {.name = "threads", .title = "Threads"},
	[CAUSE_FRAGMENTATION] = {.name = "fragmentation", .title = "Fragmentation"},
	[CAUSE_MEMORY] = {.name = "memory", .title = "Memory"},
	[CAUSE_LOCK_ORDER] = {.name = "lock-order", .title = "Lock order"},
	[CAUSE_STACK] = {.name = "stack", .title = "Stack"},
};

const char *finding_cause_name(enum finding_cause cause)
{
	return causes[cause].name;
}

const char *finding_cause_title(enum finding_cause cause)
{
	return causes[cause].title;
}

struct finding *finding_add(finding_list *list, enum finding_cause cause, const char *report, const char *format, ...)
{
	struct out text = OUT_TO_MEMORY;
	va_list args;

	va_start(args, format);
	out_vprintf(&text, format, args);
	va_end(args);
	vec_push(list, (struct finding){.cause = cause, .report = report, .text = out_take(&text)});
	return &list->items[list->count - 1];
}

void finding_detail(struct finding *finding, const char *label, const char *format, ...)
{
	struct out text = OUT_TO_MEMORY;
	va_list args;

	va_start(args, format);
	out_vprintf(&text, format, args);
	va_end(args);
	vec_push(&finding->details, (struct finding_detail){.label = label, .text = out_take(&text)});
}

void finding_free(struct finding *finding)
{
	VEC_FOREACH(detail, &finding->details)
		free(detail->text);
	vec_free(&finding->details);
	vec_free(&finding->suspects);
	free(finding->text);
	free(finding->object);
	free(finding->other_doing);
}

void finding_list_free(finding_list *list)
{
	VEC_FOREACH(finding, list)
		finding_free(finding);
	vec_free(list);
}
