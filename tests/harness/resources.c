#include "tests/harness/resources.h"

#include "lib/base/map.h"

struct reading {
	struct recorded_waits *result;
	struct map resources, slices; /* by id: the resource, and the last slice that has defined it */
	struct map names, open_waits; /* by thread: its name, and 1 more than the index of its wait */
	struct map requests;          /* by id: likewise */
	uint64_t slice;
};

static void free_waits(void *pointer)
{
	struct recorded_waits *waits = pointer;

	VEC_FOREACH(resource, &waits->resources) {
		vec_free(&(*resource)->ends);
		free(*resource);
	}
	vec_free(&waits->resources);
	vec_free(&waits->waits);
	vec_free(&waits->requests);
	free(waits);
}

static struct recorded_resource *used(struct reading *reading, uint64_t id)
{
	const uint64_t *slice = map_get(&reading->slices, id);

	check(slice && *slice == reading->slice, "resource %lu is used in a slice that does not define it", id);
	return *(struct recorded_resource **)map_get(&reading->resources, id);
}

static void define(struct reading *reading, const struct entry *entry)
{
	struct recorded_resource **resource = map_put(&reading->resources, entry->as.RESOURCE.resource, NULL);

	if (!*resource) {
		*resource = xcalloc(1, sizeof(**resource));
		vec_push(&reading->result->resources, *resource);
	}
	(*resource)->is = entry->as.RESOURCE;
	(*resource)->name = entry_text(entry, 0);
	*(uint64_t *)map_put(&reading->slices, entry->as.RESOURCE.resource, NULL) = reading->slice;
}

static void add_end(struct reading *reading, const struct entry *entry)
{
	struct recorded_resource *resource = used(reading, entry->as.OTHER_END.resource);

	resource->looked_up = true;
	if (entry->as.OTHER_END.count == 0)
		return;
	if (entry->as.OTHER_END.index == 0) {
		resource->ends.count = 0;
		resource->first_end_name = entry_text(entry, 0);
	}
	vec_push(&resource->ends, entry->as.OTHER_END.pid);
}

static void add_wait(struct reading *reading, const struct entry *entry)
{
	size_t *place = map_put(&reading->open_waits, entry->tid, NULL);
	const char **name = map_get(&reading->names, entry->tid);

	if (!*place) {
		vec_push(&reading->result->waits, (struct recorded_wait){});
		*place = reading->result->waits.count;
	}
	reading->result->waits.items[*place - 1] = (struct recorded_wait){
		.tid = entry->tid,
		.thread_name = name ? *name : "",
		.holder_name = entry_text(entry, 0),
		.is = entry->as.WAIT_FOR,
		.resource = used(reading, entry->as.WAIT_FOR.resource),
		.limit = entry->as.WAIT_FOR.limit ? used(reading, entry->as.WAIT_FOR.limit) : NULL,
		.is_open = true,
	};
}

static void end_wait(struct reading *reading, const struct entry *entry)
{
	const size_t *place = map_get(&reading->open_waits, entry->tid);

	if (!place)
		return;
	struct recorded_wait *wait = &reading->result->waits.items[*place - 1];

	wait->is_open = false;
	if (entry->type == EV_WAKEUP)
		wait->wake = entry->as.WAKEUP;
	map_remove(&reading->open_waits, entry->tid);
}

static void add_request(struct reading *reading, const struct entry *entry)
{
	size_t *place = map_put(&reading->requests, entry->as.REPLY_WAIT.request, NULL);

	if (!*place) {
		vec_push(&reading->result->requests, (struct recorded_request){});
		*place = reading->result->requests.count;
	}
	reading->result->requests.items[*place - 1] = (struct recorded_request){
		.is = entry->as.REPLY_WAIT, .resource = used(reading, entry->as.REPLY_WAIT.resource)};
}

static void add_entry(struct reading *reading, const struct entry *entry)
{
	switch (entry->type) {
	case EV_SETTINGS:
		reading->slice += (entry->flags & ENTRY_RESYNC) != 0;
		break;
	case EV_THREAD_START:
	case EV_SYNC_THREAD:
	case EV_THREAD_NAME:
		*(const char **)map_put(&reading->names, entry->tid, NULL) = entry_text(entry, 0);
		break;
	case EV_RESOURCE:
		define(reading, entry);
		break;
	case EV_OTHER_END:
		add_end(reading, entry);
		break;
	case EV_WAIT_FOR:
		add_wait(reading, entry);
		break;
	case EV_WAKEUP:
	case EV_SWITCH_IN:
		end_wait(reading, entry);
		break;
	case EV_REPLY_WAIT:
		add_request(reading, entry);
		break;
	default:
		break;
	}
}

const struct recorded_waits *waits_of(const char *capture)
{
	struct reading reading = {
		.result = at_test_end(free_waits, xcalloc(1, sizeof(struct recorded_waits))),
		.resources = MAP_OF(struct recorded_resource *),
		.slices = MAP_OF(uint64_t),
		.names = MAP_OF(const char *),
		.open_waits = MAP_OF(size_t),
		.requests = MAP_OF(size_t),
	};

	ENTRY_FOREACH(entry, capture_open(capture))
		add_entry(&reading, entry);
	map_free(&reading.resources);
	map_free(&reading.slices);
	map_free(&reading.names);
	map_free(&reading.open_waits);
	map_free(&reading.requests);
	return reading.result;
}

bool has_end(const struct recorded_resource *resource, uint64_t pid)
{
	VEC_FOREACH(end, &resource->ends)
		if (*end == pid)
			return true;
	return false;
}

void attach_and_sample_waits(const char *capture, pid_t pid)
{
	attach(capture, ARGV("--zones", "sched,lockwait", "--max-overhead", "2%", "--children", "none"), pid);
	WAIT_UNTIL(strstr(tracectl_ok("status", "--json")->out, "\"sampled\""));
}
