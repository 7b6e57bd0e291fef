/* The user-space traces, in the names of lttng-ust 2.11. Trace Compass knows a heap block by its address alone, so each
 * process has a trace of its own: "ust" for the first, then "ust-PID". */
#include "cli/export/ctf.h"

struct mapping {
	uint32_t image;
	uint64_t low, high;
};

struct user_process {
	struct ctf_trace *trace; /* NULL until it has an event */
	VEC(struct mapping) mappings;
};

struct caller {
	uint32_t pid, cpu;
	VEC(uint64_t) functions; /* the addresses of those that are open */
};

static struct ctf_place place_of(const struct ctf *ctf, uint32_t cpu, uint32_t tid, uint32_t pid)
{
	return (struct ctf_place){.time_ns = ctf->now_ns,
				  .cpu = cpu,
				  .tid = tid,
				  .pid = pid,
				  .name = reader_thread_name(ctf->reader, tid)};
}

static void write_mapping(struct ctf *ctf, struct ctf_trace *trace, const struct ctf_place *place,
			  const struct mapping *mapping, bool is_new)
{
	const struct image *image = dictionary_image(reader_dictionary(ctf->reader), mapping->image);

	if (image)
		ctf_write(trace, place,
			  CTF_EVENT("lttng_ust_", is_new ? "lib:load" : "statedump:bin_info",
				    CTF_HEX("baddr", mapping->low), CTF_UINT("memsz", mapping->high - mapping->low),
				    CTF_TEXT("path", image->path), CTF_UINT("is_pic", image->base == 0),
				    CTF_UINT("has_build_id", 0), CTF_UINT("has_debug_link", 0)));
}

static void dump_mappings(struct ctf *ctf, struct user_process *process, const struct ctf_place *place)
{
	ctf_write(process->trace, place, &(struct ctf_event){.prefix = "lttng_ust_statedump:", .name = "start"});
	VEC_FOREACH(mapping, &process->mappings)
		write_mapping(ctf, process->trace, place, mapping, false);
	ctf_write(process->trace, place, &(struct ctf_event){.prefix = "lttng_ust_statedump:", .name = "end"});
}

static struct ctf_trace *trace_of(struct ctf *ctf, const struct ctf_place *place)
{
	struct user_process *process = map_put(&ctf->processes, place->pid, NULL);

	if (!process->trace) {
		_free_ char *name = xasprintf(ctf->user.traces.count ? "ust-%u" : "ust", place->pid);

		process->trace = ctf_trace_new(&ctf->user, name);
		dump_mappings(ctf, process, place);
	}
	return process->trace;
}

/* Where the entry's location is in its process; in the file's own terms if its mapping is unknown. */
static uint64_t address_of(const struct ctf *ctf, const struct entry *entry)
{
	const struct dictionary *dictionary = reader_dictionary(ctf->reader);
	const struct location *location = dictionary_location(dictionary, entry->location);

	if (!location)
		return 0;
	const struct user_process *process = map_get(&ctf->processes, entry->pid);
	const struct image *image = dictionary_image(dictionary, location->image);

	for (size_t i = 0; image && process && i < process->mappings.count; i++)
		if (process->mappings.items[i].image == location->image)
			return process->mappings.items[i].low + location->offset - image->base;
	return location->offset;
}

static void follow_image(struct ctf *ctf, const struct entry *entry)
{
	struct user_process *process = map_put(&ctf->processes, entry->pid, NULL);
	struct ctf_place place = place_of(ctf, ctf_cpu_of(entry), entry->tid, entry->pid);
	struct mapping mapping = {.image = entry->as.IMAGE_LOAD.image,
				  .low = entry->as.IMAGE_LOAD.low,
				  .high = entry->as.IMAGE_LOAD.high};
	size_t at = 0;

	while (at < process->mappings.count && process->mappings.items[at].low != mapping.low)
		at++;
	if (at < process->mappings.count && entry->type == EV_SYNC_IMAGE)
		return;
	if (at < process->mappings.count)
		vec_remove(&process->mappings, at);
	if (entry->type != EV_IMAGE_UNLOAD)
		vec_push(&process->mappings, mapping);
	if (process->trace && entry->type == EV_IMAGE_UNLOAD)
		ctf_write(process->trace, &place, CTF_EVENT("lttng_ust_", "lib:unload", CTF_HEX("baddr", mapping.low)));
	else if (process->trace)
		write_mapping(ctf, process->trace, &place, &mapping, true);
}

/* A process that reuses an id goes on in the trace of that id, after a new dump of its mappings. */
static void follow_process(struct ctf *ctf, const struct entry *entry)
{
	struct user_process *process = map_put(&ctf->processes, entry->pid, NULL);
	struct user_process *parent =
		entry->type == EV_PROGRAM_START ? map_get(&ctf->processes, entry->as.PROGRAM_START.parent) : NULL;
	struct ctf_place place = place_of(ctf, ctf_cpu_of(entry), entry->tid, entry->pid);

	vec_free(&process->mappings);
	for (size_t i = 0; parent && i < parent->mappings.count; i++)
		vec_push(&process->mappings, parent->mappings.items[i]);
	if (process->trace && entry->type == EV_PROGRAM_EXIT)
		ctf_trace_flush(process->trace);
	else if (process->trace)
		dump_mappings(ctf, process, &place);
}

/* Without a trace, this and put_heap_call only declare the event. */
static void put(struct ctf *ctf, struct ctf_trace *trace, const struct ctf_place *place, const struct ctf_event *event)
{
	if (trace)
		ctf_write(trace, place, event);
	else
		ctf_declare(&ctf->user, event);
}

static bool put_heap_call(struct ctf *ctf, struct ctf_trace *trace, const struct ctf_place *place,
			  const struct entry *entry)
{
	static const char libc[] = "lttng_ust_libc:";

	if (entry->type == EV_AFTER_MALLOC || entry->type == EV_AFTER_VALLOC)
		put(ctf, trace, place,
		    CTF_EVENT(libc, "malloc", CTF_UINT("size", entry->as.AFTER_MALLOC.size),
			      CTF_HEX("ptr", entry->as.AFTER_MALLOC.result)));
	else if (entry->type == EV_AFTER_CALLOC)
		put(ctf, trace, place,
		    CTF_EVENT(libc, "calloc", CTF_UINT("nmemb", entry->as.AFTER_CALLOC.count),
			      CTF_UINT("size", entry->as.AFTER_CALLOC.size),
			      CTF_HEX("ptr", entry->as.AFTER_CALLOC.result)));
	else if (entry->type == EV_AFTER_REALLOC)
		put(ctf, trace, place,
		    CTF_EVENT(libc, "realloc", CTF_HEX("in_ptr", entry->as.AFTER_REALLOC.pointer),
			      CTF_UINT("size", entry->as.AFTER_REALLOC.size),
			      CTF_HEX("ptr", entry->as.AFTER_REALLOC.result)));
	else if (entry->type == EV_AFTER_MEMALIGN)
		put(ctf, trace, place,
		    CTF_EVENT(libc, "memalign", CTF_UINT("alignment", entry->as.AFTER_MEMALIGN.alignment),
			      CTF_UINT("size", entry->as.AFTER_MEMALIGN.size),
			      CTF_HEX("ptr", entry->as.AFTER_MEMALIGN.result)));
	else if (entry->type == EV_BEFORE_FREE)
		put(ctf, trace, place, CTF_EVENT(libc, "free", CTF_HEX("ptr", entry->as.BEFORE_FREE.pointer)));
	else
		return false;
	return true;
}

static const struct ctf_event *function_event(struct ctf_event *event, struct ctf_field *field, bool enters,
					      uint64_t address)
{
	*field = (struct ctf_field)CTF_HEX("addr", address);
	*event = (struct ctf_event){.prefix = "lttng_ust_cyg_profile_fast:",
				    .name = enters ? "func_entry" : "func_exit",
				    .fields = field,
				    .field_count = 1};
	return event;
}

static void write_function(struct ctf *ctf, uint32_t tid, const struct caller *caller, bool enters, uint64_t address)
{
	struct ctf_place place = place_of(ctf, caller->cpu, tid, caller->pid);

	place.ip = address;
	if (ctf->writing)
		ctf_write(trace_of(ctf, &place), &place,
			  function_event(&(struct ctf_event){}, &(struct ctf_field){}, enters, address));
}

/* An exit pops exactly one frame in Trace Compass, so the model supplies those that were skipped. */
static void on_function_end(void *context, const struct call *call)
{
	struct ctf *ctf = context;
	struct caller *caller = map_get(&ctf->callers, call->thread->tid);

	if (!caller || !call->entry)
		return;
	if (call->exit)
		caller->cpu = ctf_cpu_of(call->exit);
	while (caller->functions.count > call->depth)
		write_function(ctf, call->thread->tid, caller, false,
			       caller->functions.items[--caller->functions.count]);
	if (caller->functions.count == 0) {
		vec_free(&caller->functions);
		map_remove(&ctf->callers, call->thread->tid);
	}
}

static void enter_function(struct ctf *ctf, const struct entry *entry)
{
	struct caller *caller = map_put(&ctf->callers, entry->tid, NULL);
	uint64_t address = address_of(ctf, entry);

	caller->pid = entry->pid;
	caller->cpu = ctf_cpu_of(entry);
	vec_push(&caller->functions, address);
	write_function(ctf, entry->tid, caller, true, address);
}

static void write_entry(struct ctf *ctf, const struct entry *entry)
{
	struct ctf_place place = place_of(ctf, ctf_cpu_of(entry), entry->tid, entry->pid);
	struct ctf_trace *trace = trace_of(ctf, &place);

	place.ip = address_of(ctf, entry);
	/* A free from a burst would take a block off Trace Compass's heap, where no allocation from a burst puts one.
	 */
	if ((entry->flags & ENTRY_IN_BURST) || !put_heap_call(ctf, trace, &place, entry))
		ctf_write_generic(trace, &place, entry);
}

void ctf_user_add(struct ctf *ctf, const struct entry *entry)
{
	enum zone zone = event_table[entry->type].zone;

	/* The model ends a burst's functions at the first entry after it. */
	if (zone == ZONE_PROCESS || zone == ZONE_FUNCTION ||
	    coverage_state(reader_coverage(ctf->reader), ZONE_FUNCTION) == ZONE_SAMPLED ||
	    coverage_interrupts(reader_coverage(ctf->reader), ZONE_FUNCTION))
		model_add(ctf->model, entry);
	if (entry->type == EV_IMAGE_LOAD || entry->type == EV_IMAGE_UNLOAD || entry->type == EV_SYNC_IMAGE)
		follow_image(ctf, entry);
	else if (entry->type == EV_PROGRAM_START || entry->type == EV_PROGRAM_EXIT || entry->type == EV_PROCESS_EXEC)
		follow_process(ctf, entry);
	else if (entry->type == EV_FUNCTION_ENTRY && entry->tid)
		enter_function(ctf, entry);
	else if (ctf->writing && (ZONE_BIT(zone) & ZONES_UPROBE) && (entry->type != EV_FUNCTION_EXIT || !entry->tid))
		write_entry(ctf, entry);
}

void ctf_user_begin(struct ctf *ctf)
{
	static const struct observer observer = {.function = on_function_end};

	ctf->processes = MAP_OF(struct user_process);
	ctf->callers = MAP_OF(struct caller);
	ctf->model = model_new(reader_coverage(ctf->reader), 0, UINT64_MAX);
	model_observe(ctf->model, &observer, ctf);
	/* Trace Compass offers an analysis only if all its events are declared. posix_memalign is recorded as memalign.
	 */
	for (uint32_t type = 0; type < EVENT_TYPE_LIMIT; type++)
		put_heap_call(ctf, NULL, NULL, &(struct entry){.type = type});
	ctf_declare(&ctf->user, CTF_EVENT("lttng_ust_libc:", "posix_memalign", CTF_HEX("out_ptr", 0),
					  CTF_UINT("alignment", 0), CTF_UINT("size", 0)));
	for (int enters = 0; enters < 2; enters++)
		ctf_declare(&ctf->user, function_event(&(struct ctf_event){}, &(struct ctf_field){}, enters, 0));
}

void ctf_user_open_window(struct ctf *ctf)
{
	MAP_FOREACH(struct caller, caller, &ctf->callers)
		VEC_FOREACH(address, &caller->functions)
			write_function(ctf, map_key(caller), caller, true, *address);
}

void ctf_user_finish(struct ctf *ctf)
{
	model_finish(ctf->model, ctf->now_ns);
	model_free(ctf->model);
	if (ctf->user.traces.count == 0)
		ctf_trace_new(&ctf->user, "ust");
	ctf_domain_finish(&ctf->user);
	MAP_FOREACH(struct user_process, process, &ctf->processes)
		vec_free(&process->mappings);
	MAP_FOREACH(struct caller, caller, &ctf->callers)
		vec_free(&caller->functions);
	map_free(&ctf->processes);
	map_free(&ctf->callers);
}
