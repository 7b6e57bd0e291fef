/* Merges the CPUs' items by time and makes entries of them. The whole target becomes one process. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/foreign/rtems_names.h"

#define TARGET_PID 1
#define SWITCH_ITEMS 3                    /* out, stack, in */
#define ANCHOR_JITTER_NS (10 * NS_PER_US) /* a step back that is too small to mention */
#define FUNCTION_MAX_DEPTH 1024

struct thread {
	VEC(uint64_t) functions; /* those that are open */
};

struct conversion {
	struct rtems_recording *recording;
	struct import *import;
	struct map names;     /* struct rtems_name by place */
	struct map threads;   /* by id */
	struct map locations; /* ids by address */
	struct map loss_ends; /* the time of the CPU's next item, by a loss's place */
	uint32_t running[RTEMS_CPU_LIMIT];
};

/* Makes times count from the first item. One without a time takes that of the item before it on its CPU. */
static void settle_times(struct conversion *conversion)
{
	struct rtems_recording *recording = conversion->recording;
	uint64_t origin_ns = RTEMS_UNDATED, latest_ns[RTEMS_CPU_LIMIT] = {}, adjusted = 0;
	const struct rtems_item *open_loss[RTEMS_CPU_LIMIT] = {};

	VEC_FOREACH(item, &recording->items)
		origin_ns = MIN(origin_ns, item->time_ns);
	VEC_FOREACH(item, &recording->items) {
		bool dated = item->time_ns != RTEMS_UNDATED;
		uint64_t time_ns = dated ? item->time_ns - origin_ns : 0;

		adjusted += dated && time_ns + ANCHOR_JITTER_NS < latest_ns[item->cpu];
		item->time_ns = latest_ns[item->cpu] = MAX(time_ns, latest_ns[item->cpu]);
		if (dated && open_loss[item->cpu])
			*(uint64_t *)map_put(&conversion->loss_ends, TAKE_PTR(open_loss[item->cpu])->place, NULL) =
				item->time_ns;
		if (item->kind == REC_PER_CPU_OVERFLOW)
			open_loss[item->cpu] = item;
	}
	conversion->import->info.untimed = origin_ns == RTEMS_UNDATED;
	if (origin_ns != RTEMS_UNDATED)
		conversion->import->info.boottime_ns = conversion->import->info.monotonic_ns = origin_ns;
	else
		VEC_FOREACH(item, &recording->items)
			item->time_ns = item->place;
	if (adjusted)
		import_warn(conversion->import,
			    "time ran backwards for %" PRIu64
			    " events of the imported file; they have the time of the event before",
			    adjusted);
}

static int compare_items(const void *left, const void *right)
{
	const struct rtems_item *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->place, b->place);
}

static bool is_user_event(const struct rtems_item *item)
{
	return item->kind == REC_UNNAMED && item->number >= RTEMS_FIRST_USER_EVENT;
}

static uint32_t zones_of(const struct rtems_recording *recording)
{
	uint32_t zones = 0;

	for (size_t i = 0; i < recording->items.count; i++) {
		enum rtems_kind kind = recording->items.items[i].kind;

		if (kind == REC_THREAD_SWITCH_IN || kind == REC_THREAD_SWITCH_OUT)
			zones |= ZONE_BIT(ZONE_SCHED);
		else if (kind == REC_INTERRUPT_ENTRY || kind == REC_INTERRUPT_EXIT)
			zones |= ZONE_BIT(ZONE_IRQ);
		else if (kind == REC_FUNCTION_ENTRY || kind == REC_FUNCTION_EXIT)
			zones |= ZONE_BIT(ZONE_FUNCTION);
		else if (is_user_event(&recording->items.items[i]))
			zones |= ZONE_BIT(ZONE_USER);
	}
	return zones;
}

static void set_name(const struct conversion *conversion, const struct rtems_item *item, struct entry *entry)
{
	const struct rtems_name *name = map_get(&conversion->names, item->place);

	entry->data[0] = bytes_of(name ? name->text : NULL);
	entry->data_count = name != NULL;
}

static bool is_about_thread(const struct rtems_item *item)
{
	return (item->kind == REC_THREAD_ID || item->kind == REC_THREAD_CREATE || item->kind == REC_THREAD_DELETE ||
		item->kind == REC_THREAD_SWITCH_IN || item->kind == REC_THREAD_SWITCH_OUT) &&
	       item->data > TARGET_PID && item->data <= INT32_MAX;
}

/* A thread was there from the start unless the first that is heard of it is its creation. */
static void resync(struct conversion *conversion)
{
	struct entry entry = {.type = EV_SYNC_PROCESS,
			      .tid = TARGET_PID,
			      .cpu = ENTRY_NO_CPU,
			      .flags = ENTRY_RESYNC,
			      .as.SYNC_PROCESS = {.pid = TARGET_PID},
			      .arg_count = EVENT_ARG_INDEX(SYNC_PROCESS, pid) + 1,
			      .data = {bytes_of("RTEMS")},
			      .data_count = 1};

	import_add(conversion->import, &entry);
	VEC_FOREACH(item, &conversion->recording->items) {
		bool added = false;

		if (is_about_thread(item))
			map_put(&conversion->threads, item->data, &added);
		if (!added || item->kind == REC_THREAD_CREATE)
			continue;
		entry = (struct entry){.type = EV_SYNC_THREAD,
				       .tid = item->data,
				       .cpu = ENTRY_NO_CPU,
				       .flags = ENTRY_RESYNC,
				       .as.SYNC_THREAD = {.pid = TARGET_PID},
				       .arg_count = EVENT_ARG_INDEX(SYNC_THREAD, pid) + 1};
		set_name(conversion, item, &entry);
		import_add(conversion->import, &entry);
		map_remove(&conversion->names, item->place);
	}
	import_add(conversion->import,
		   &(struct entry){.type = EV_SYNC_END, .cpu = ENTRY_NO_CPU, .flags = ENTRY_RESYNC});
}

/* Gives the entry a type and its arguments up to `last`. RTEMS does not record the later ones. */
#define SET_TYPE(entry, name, last, ...)                                                  \
	((entry)->type = EV_##name, (entry)->arg_count = EVENT_ARG_INDEX(name, last) + 1, \
	 (entry)->as.name = (struct args_of_##name){__VA_ARGS__})

static uint32_t next_thread(const struct conversion *conversion, const struct rtems_item *out)
{
	const struct rtems_item *end = conversion->recording->items.items + conversion->recording->items.count;

	for (const struct rtems_item *item = out + 1; item < end && item < out + SWITCH_ITEMS; item++)
		if (item->kind == REC_THREAD_SWITCH_IN && item->cpu == out->cpu && is_about_thread(item))
			return item->data;
	return 0;
}

/* Leaves the type at 0 if the item says nothing new. */
static void convert_thread_item(struct conversion *conversion, const struct rtems_item *item, struct entry *entry)
{
	uint32_t *running = &conversion->running[item->cpu];

	entry->tid = item->data;
	set_name(conversion, item, entry);
	if (item->kind == REC_THREAD_ID && entry->data_count)
		entry->type = EV_THREAD_NAME;
	else if (item->kind == REC_THREAD_CREATE)
		SET_TYPE(entry, THREAD_START, pid, .parent = *running, .pid = TARGET_PID);
	else if (item->kind == REC_THREAD_DELETE)
		entry->type = EV_THREAD_EXIT;
	else if (item->kind == REC_THREAD_SWITCH_IN)
		SET_TYPE(entry, SWITCH_IN, previous, .previous = *running);
	else if (item->kind == REC_THREAD_SWITCH_OUT)
		SET_TYPE(entry, SWITCH_OUT, next,
			 .state = rtems_is_idle(item->data) ? THREAD_RUNNABLE : THREAD_STATE_UNKNOWN,
			 .next = next_thread(conversion, item));
	if (entry->type == EV_SWITCH_IN || entry->type == EV_SWITCH_OUT)
		*running = entry->tid;
}

/* RTEMS gives no frame address, by which entries and exits are paired. One that falls with the depth stands in. */
static void convert_function(struct conversion *conversion, const struct rtems_item *item, struct entry *entry)
{
	struct thread *thread = map_put(&conversion->threads, entry->tid, NULL);
	uint32_t *location = map_put(&conversion->locations, item->data, NULL);
	size_t depth = thread->functions.count;

	if (!*location)
		*location = dictionary_add_location(builder_dictionary(conversion->import->builder),
						    &(struct location){.offset = item->data});
	entry->location = *location;
	if (item->kind == REC_FUNCTION_ENTRY) {
		if (depth < FUNCTION_MAX_DEPTH)
			vec_push(&thread->functions, item->data);
		SET_TYPE(entry, FUNCTION_ENTRY, frame, .frame = FUNCTION_MAX_DEPTH + 1 - depth);
		return;
	}
	while (depth && thread->functions.items[depth - 1] != item->data)
		depth--;
	if (depth)
		thread->functions.count = depth - 1;
	else
		entry->flags = ENTRY_UNPAIRED;
	SET_TYPE(entry, FUNCTION_EXIT, frame, .frame = depth ? FUNCTION_MAX_DEPTH + 2 - depth : 0);
}

static void convert_loss(struct conversion *conversion, const struct rtems_item *item, struct entry *entry)
{
	const uint64_t *end_ns = map_get(&conversion->loss_ends, item->place);

	SET_TYPE(entry, DATA_LOSS, until, .count = item->data, .cause = LOSS_IMPORTED,
		 .until = end_ns ? *end_ns : item->time_ns);
	entry->tid = conversion->running[item->cpu] = 0;
}

static void convert_item(struct conversion *conversion, const struct rtems_item *item)
{
	struct entry entry = {.time_ns = item->time_ns, .tid = conversion->running[item->cpu], .cpu = item->cpu};
	char buffer[16];

	if (is_about_thread(item)) {
		convert_thread_item(conversion, item, &entry);
	} else if (item->kind == REC_PER_CPU_OVERFLOW) {
		convert_loss(conversion, item, &entry);
	} else if (item->kind == REC_FUNCTION_ENTRY || item->kind == REC_FUNCTION_EXIT) {
		convert_function(conversion, item, &entry);
	} else if (item->kind == REC_INTERRUPT_ENTRY) {
		SET_TYPE(&entry, IRQ_ENTRY, irq, .irq = item->data);
	} else if (item->kind == REC_INTERRUPT_EXIT) {
		SET_TYPE(&entry, IRQ_EXIT, irq, .irq = item->data);
	} else if (is_user_event(item)) {
		SET_TYPE(&entry, USER_VALUE, value, .id = item->number - RTEMS_FIRST_USER_EVENT, .value = item->data);
	} else if (item->kind != REC_THREAD_NAME) {
		SET_TYPE(&entry, RTEMS_EVENT, data, .event = item->number, .data = item->data);
		entry.data[entry.data_count++] = bytes_of(rtems_event_name(item, buffer));
	}
	if (entry.type)
		import_add(conversion->import, &entry);
}

int rtems_convert(struct rtems_recording *recording, struct error *error)
{
	struct conversion conversion = {.recording = recording,
					.import = recording->import,
					.names = rtems_names(recording),
					.threads = MAP_OF(struct thread),
					.locations = MAP_OF(uint32_t),
					.loss_ends = MAP_OF(uint64_t)};
	struct trace_info *info = &recording->import->info;
	uint32_t zones = zones_of(recording);

	snprintf(info->source, sizeof(info->source), TRACE_SOURCE_RTEMS);
	snprintf(info->target, sizeof(info->target), "RTEMS");
	snprintf(info->kernel, sizeof(info->kernel), recording->version ? "RTEMS, record version %u" : "RTEMS",
		 recording->version);
	info->cpu_count = recording->cpu_count;
	settle_times(&conversion);
	vec_sort(&recording->items, compare_items);
	if (zones & ZONE_BIT(ZONE_SCHED))
		import_warn(recording->import, "RTEMS does not record why a thread leaves its CPU: blocked time "
					       "includes time spent preempted");
	int result = import_begin(recording->import, zones, error);

	if (result == 0) {
		resync(&conversion);
		VEC_FOREACH(item, &recording->items)
			convert_item(&conversion, item);
	}
	MAP_FOREACH(struct thread, thread, &conversion.threads)
		vec_free(&thread->functions);
	map_free(&conversion.threads);
	map_free(&conversion.names);
	map_free(&conversion.locations);
	map_free(&conversion.loss_ends);
	return result;
}
