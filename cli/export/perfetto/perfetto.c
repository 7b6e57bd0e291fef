/* tracectl export perfetto: what the model finds, as slices on each thread's rows. */
#include <ctype.h>

#include "cli/export/pass.h"
#include "cli/export/perfetto/cpus.h"
#include "cli/export/perfetto/item.h"
#include "cli/export/perfetto/tracks.h"
#include "cli/model/cause.h"
#include "lib/text/units.h"
#include "proto/events.h"
#include "proto/syscalls.h"

#define CPU_MODE_USER 2
#define WARNINGS_SHOWN 64 /* Perfetto nests slices only so deep */

/* A function that was open when the window began. All those have one beginning, and arrive innermost first. */
struct open_function {
	uint64_t track;
	uint32_t location;
	struct span span;
};

struct interrupts {
	uint64_t track;
	uint32_t depth;
};

struct perfetto {
	struct export_job *job;
	struct stream stream;
	struct tracks tracks;
	struct cpus *cpus;
	uint64_t marks, notes; /* tracks of the whole trace */
	struct row gaps;
	struct map interrupts; /* by CPU */
	VEC(struct open_function) open_functions;
	bool has_place[EVENT_TYPE_LIMIT]; /* the type is shown through the model's spans */
	uint64_t call_names[EVENT_TYPE_LIMIT];
};

static void begin_named(struct perfetto *perfetto, struct item *item, enum zone zone, const char *constant)
{
	item_begin(item, &perfetto->stream, zone_name(zone),
		   stream_constant_name(&perfetto->stream, NAMES_EVENT, constant));
}

static void begin_text(struct perfetto *perfetto, struct item *item, const char *category, const char *text)
{
	item_begin(item, &perfetto->stream, category, stream_name(&perfetto->stream, NAMES_EVENT, text));
}

static void write_in_row(struct perfetto *perfetto, struct item *item, const struct thread *thread, enum thread_row row,
			 const struct span *span)
{
	item_write_slice(item, tracks_fit_thread(&perfetto->tracks, thread, row, span), span);
}

static uint64_t trace_track(struct perfetto *perfetto, uint64_t *track, const char *name, uint64_t time_ns)
{
	if (!*track)
		*track = tracks_add(&perfetto->tracks, 0, name, time_ns);
	return *track;
}

static void on_interval(void *context, const struct interval *interval)
{
	struct perfetto *perfetto = context;
	bool on_cpu_track = cpus_add(perfetto->cpus, interval);
	struct item item;

	tracks_of_thread(&perfetto->tracks, interval->thread);
	if (interval->activity == ACTIVITY_BLOCKED && span_ns(&interval->span) > 0) {
		struct cause cause = cause_of(interval);
		_free_ char *name =
			cause_text(&cause, interval->stack, perfetto->stream.dictionary, perfetto->stream.frames);

		begin_text(perfetto, &item, "blocked", name);
		item_add_stack(&item, "stack", interval->stack);
		item_add_weight(&item, interval->weight);
		item_add_thread(&item, "waker", interval->wake.tid);
		item_add_stack(&item, "waker_stack", interval->wake.stack);
		if (interval->wake.name[0])
			item_add_text(&item, "waker_name", bytes_of(interval->wake.name));
		if (interval->wake.seen && interval->wake.context != WAKE_TASK)
			item_add_constant(&item, "woken_by", arg_value_name(ARG_WAKE_CONTEXT, interval->wake.context));
	} else if (!on_cpu_track) {
		begin_named(perfetto, &item, ZONE_SCHED, "not blocked: running on an unknown CPU");
	} else if (interval->activity == ACTIVITY_UNKNOWN && interval->cpu != ENTRY_NO_CPU) {
		begin_named(perfetto, &item, ZONE_SCHED, "state unknown");
	} else {
		return;
	}
	write_in_row(perfetto, &item, interval->thread, ROW_BLOCKED, &interval->span);
}

static void on_thread_end(void *context, const struct thread *thread)
{
	struct perfetto *perfetto = context;

	cpus_end_thread(perfetto->cpus, thread);
	tracks_end_thread(&perfetto->tracks, thread);
}

static void on_syscall(void *context, const struct call *call)
{
	struct perfetto *perfetto = context;
	const struct entry *known = call->entry ?: call->exit;
	const char *name = syscall_name(known->as.SYSCALL_ENTRY.number, entry_syscall_abi(known));
	struct item item;
	/* The reports count no call for an exit alone, such as a new thread's side of its clone. */
	const char *category = call->entry ? zone_name(ZONE_SYSCALL) : "syscall_exit";

	if (name) {
		item_begin(&item, &perfetto->stream, category,
			   stream_constant_name(&perfetto->stream, NAMES_EVENT, name));
	} else {
		_free_ char *numbered = xasprintf("syscall_%lld", (long long)known->as.SYSCALL_ENTRY.number);

		begin_text(perfetto, &item, category, numbered);
	}
	if (call->entry)
		item_add_entry(&item, call->entry, 1);
	if (call->exit)
		item_add_entry(&item, call->exit, 1);
	item_add_weight(&item, call->weight);
	write_in_row(perfetto, &item, call->thread, ROW_SYSCALLS, &call->span);
}

/* "pthread_mutex_lock" for BEFORE_PTHREAD_MUTEX_LOCK and its AFTER. */
static uint64_t call_name(struct perfetto *perfetto, const struct event *event)
{
	if (!perfetto->call_names[event->type]) {
		_free_ char *name = xstrdup(strchr(event->name, '_') + 1);

		for (char *letter = name; *letter; letter++)
			*letter = (char)tolower(*letter);
		perfetto->call_names[event->type] = stream_name(&perfetto->stream, NAMES_EVENT, name);
	}
	return perfetto->call_names[event->type];
}

static void on_library_call(void *context, const struct call *call)
{
	struct perfetto *perfetto = context;
	const struct entry *fullest = call->exit ?: call->entry;
	const struct event *event = event_by_type(fullest->type);
	struct item item;

	item_begin(&item, &perfetto->stream, zone_name(event->zone), call_name(perfetto, event));
	item_add_entry(&item, fullest, 0);
	if (!fullest->stack && call->entry && call->entry->stack)
		item_add_stack(&item, "stack", call->entry->stack);
	else if (!fullest->stack)
		item_add_location(&item, "caller", fullest->location);
	item_add_weight(&item, call->weight);
	write_in_row(perfetto, &item, call->thread, ROW_LIBRARY_CALLS, &call->span);
}

static void begin_function(struct perfetto *perfetto, struct item *item, uint32_t location)
{
	item_begin(item, &perfetto->stream, zone_name(ZONE_FUNCTION),
		   stream_location_name(&perfetto->stream, location));
}

static void on_function(void *context, const struct call *call)
{
	struct perfetto *perfetto = context;
	struct thread_tracks *thread = tracks_of_thread(&perfetto->tracks, call->thread);
	const struct entry *known = call->entry ?: call->exit;
	struct item item;

	if (!thread->functions)
		thread->functions = tracks_add(&perfetto->tracks, thread->own, "functions", call->thread->start_ns);
	if (call->span.begin_ns == perfetto->tracks.from_ns && span_ns(&call->span) > 0) {
		vec_push(&perfetto->open_functions, (struct open_function){.track = thread->functions,
									   .location = known->location,
									   .span = call->span});
		item_write_end(&perfetto->stream, thread->functions, call->span.end_ns);
		return;
	}
	begin_function(perfetto, &item, known->location);
	item_add_stack(&item, "stack", known->stack);
	item_add_weight(&item, call->weight);
	item_write_slice(&item, thread->functions, &call->span);
}

static void begin_open_functions(struct perfetto *perfetto)
{
	while (perfetto->open_functions.count > 0) {
		const struct open_function *open = &perfetto->open_functions.items[--perfetto->open_functions.count];
		struct item item;

		begin_function(perfetto, &item, open->location);
		item_write_begin(&item, open->track, &open->span);
	}
}

static void on_user_span(void *context, const struct user_span *span)
{
	struct perfetto *perfetto = context;
	struct item item;

	item_begin(&item, &perfetto->stream, zone_name(ZONE_USER), 0);
	item_set_name(&item, bytes_of(span->name));
	item_add_location(&item, "location", span->location);
	item_add_stack(&item, "stack", span->stack);
	write_in_row(perfetto, &item, span->thread, ROW_USER_SPANS, &span->span);
}

/* Perfetto draws an arrow to the beginning of a slice, so each end of this one is an instant. */
static void write_arrow(struct perfetto *perfetto, const struct lock_wait *wait)
{
	uint64_t flow = ++perfetto->stream.last_flow;
	struct item item;

	begin_named(perfetto, &item, ZONE_LOCKWAIT, "release");
	item_add_text(&item, "object", bytes_of(object_name(wait->object)));
	item_add_stack(&item, "stack", wait->release_stack);
	item.event.has_flow_start = true;
	item.event.flow_start = flow;
	item_write_instant(&item, tracks_of_thread(&perfetto->tracks, wait->releaser)->own,
			   MIN(MAX(wait->woken_ns, perfetto->tracks.from_ns), wait->span.end_ns));

	begin_named(perfetto, &item, ZONE_LOCKWAIT, "resume");
	item.event.has_flow_end = true;
	item.event.flow_end = flow;
	item_write_instant(&item, tracks_of_thread(&perfetto->tracks, wait->thread)->own, wait->span.end_ns);
}

static void on_lock_wait(void *context, const struct lock_wait *wait)
{
	struct perfetto *perfetto = context;
	struct item item;

	begin_text(perfetto, &item, lock_kind_contends(wait->kind) ? "lock_wait" : "idle_wait",
		   object_name(wait->object));
	item_add_constant(&item, "kind", arg_value_name(ARG_LOCK_KIND, wait->kind) ?: "unknown");
	item_add_address(&item, "address", wait->object->address);
	item_add_thread(&item, "holder", wait->holder_tid);
	item_add_thread(&item, "dead_owner", wait->dead_owner);
	item_add_thread(&item, "releaser", wait->releaser_tid);
	item_add_stack(&item, "stack", wait->stack);
	item_add_weight(&item, wait->weight);
	write_in_row(perfetto, &item, wait->thread, ROW_LOCK_WAITS, &wait->span);
	if (wait->woken && wait->releaser && !(wait->span.flags & SPAN_UNFINISHED))
		write_arrow(perfetto, wait);
}

static void on_hold(void *context, const struct hold *hold)
{
	struct perfetto *perfetto = context;
	struct item item;

	begin_text(perfetto, &item, "lock_hold", object_name(hold->object));
	if (hold->shared)
		item_add_constant(&item, "mode", "shared");
	item_add_location(&item, "caller", hold->location);
	item_add_stack(&item, "stack", hold->stack);
	write_in_row(perfetto, &item, hold->thread, ROW_HELD_LOCKS, &hold->span);
}

static void on_block_begin(void *context, const struct block *block)
{
	struct perfetto *perfetto = context;

	tracks_change_heap(&perfetto->tracks, block->thread->process, block->size * block->weight, block->time_ns);
}

static void on_block_end(void *context, const struct block *block, enum block_fate fate, uint64_t time_ns)
{
	struct perfetto *perfetto = context;

	if (fate != BLOCK_LIVE && fate != BLOCK_LEFT)
		tracks_change_heap(&perfetto->tracks, block->thread->process, -(block->size * block->weight), time_ns);
}

static void write_sample(struct perfetto *perfetto, const struct entry *entry, const struct thread *thread)
{
	Perfetto__Sample sample = PERFETTO__SAMPLE__INIT;
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	tracks_of_thread(&perfetto->tracks, thread);
	sample.cpu = entry->cpu == ENTRY_NO_CPU ? 0 : entry->cpu;
	sample.pid = tracks_pid(thread);
	sample.tid = thread->tid;
	sample.stack_id = stream_sample_stack(&perfetto->stream, entry->stack);
	sample.cpu_mode = CPU_MODE_USER;
	packet.sample = &sample;
	stream_write_at(&perfetto->stream, &packet, entry->time_ns);
}

static void end_interrupts(struct perfetto *perfetto, uint64_t time_ns)
{
	MAP_FOREACH(struct interrupts, cpu, &perfetto->interrupts)
		for (; cpu->depth > 0; cpu->depth--)
			item_write_end(&perfetto->stream, cpu->track, time_ns);
}

/* Perfetto pairs these itself. */
static void write_interrupt(struct perfetto *perfetto, const struct entry *entry)
{
	struct interrupts *cpu = map_put(&perfetto->interrupts, entry->cpu, NULL);
	struct item item;

	if (!cpu->track) {
		_free_ char *name = xasprintf("CPU %d interrupts", (int)entry->cpu);

		cpu->track = tracks_add(&perfetto->tracks, 0, name, entry->time_ns);
	}
	if (entry->type == EV_IRQ_ENTRY || entry->type == EV_SOFTIRQ_ENTRY) {
		begin_named(perfetto, &item, ZONE_IRQ, "interrupt");
		if (entry->data_count > 0 && entry->data[0].size > 0)
			item_set_name(&item, entry->data[0]);
		item_add_entry(&item, entry, 0);
		item_write_begin(&item, cpu->track, &(struct span){entry->time_ns});
		cpu->depth++;
	} else if (cpu->depth > 0) {
		item_write_end(&perfetto->stream, cpu->track, entry->time_ns);
		cpu->depth--;
	}
}

/* Any type that has no place of its own, as the event table describes it. */
static void write_instant(struct perfetto *perfetto, const struct entry *entry, const struct thread *thread)
{
	const struct event *event = event_by_type(entry->type);
	bool names_itself = entry->type == EV_MARK || entry->type == EV_RTEMS_EVENT || event->zone == ZONE_USER;
	struct item item;
	uint64_t track;

	if (entry->type == EV_MARK || entry->type == EV_USER_MARK)
		track = trace_track(perfetto, &perfetto->marks, "Marks", entry->time_ns);
	else if (thread)
		track = tracks_of_thread(&perfetto->tracks, thread)->own;
	else
		track = trace_track(perfetto, &perfetto->notes, "Capture events", entry->time_ns);

	begin_named(perfetto, &item, event->zone, event->name);
	if (names_itself && entry->data_count > 0 && entry->data[0].size > 0)
		item_set_name(&item, entry->data[0]);
	item_add_entry(&item, entry, 0);
	item_add_weight(&item, entry->weight);
	item_add_location(&item, "location", entry->location);
	item_add_thread(&item, "thread", entry->type == EV_USER_MARK ? entry->tid : 0);
	item_add_thread(&item, "of_process", thread ? 0 : entry->pid);
	item_write_instant(&item, track, entry->time_ns);
}

static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct perfetto *perfetto = context;

	if (coverage_interrupts(reader_coverage(perfetto->job->source.reader), ZONE_IRQ))
		end_interrupts(perfetto, entry->time_ns);
	if ((entry->type == EV_SWITCH_OUT || entry->type == EV_SWITCH_IN) && thread)
		cpus_switch(perfetto->cpus, thread);
	if (perfetto->has_place[entry->type] || (entry->flags & ENTRY_RESYNC))
		return;
	if (entry->type == EV_CPU_SAMPLE && thread)
		write_sample(perfetto, entry, thread);
	else if (entry->type >= EV_IRQ_ENTRY && entry->type <= EV_SOFTIRQ_EXIT)
		write_interrupt(perfetto, entry);
	else if (entry->type != EV_USER_COUNTER || !thread ||
		 !tracks_count(&perfetto->tracks, thread->process, entry->data[0], entry->as.USER_COUNTER.value,
			       entry->time_ns))
		write_instant(perfetto, entry, thread);
}

static void on_process_counters(void *context, const struct process *process)
{
	tracks_read_counters(&((struct perfetto *)context)->tracks, process);
}

static void on_gap(void *context, const struct span *span, const struct hole *hole, const char *text)
{
	struct perfetto *perfetto = context;
	struct item item;

	(void)hole;
	item_begin(&item, &perfetto->stream, "gap", 0);
	item_set_name(&item, bytes_of(text));
	item_write_slice(&item, tracks_fit(&perfetto->tracks, &perfetto->gaps, 0, "Events missing", span), span);
}

/* A slice as long as the window, so that the trace is as long as the capture, with each warning as one within it. */
static void write_trust(struct perfetto *perfetto)
{
	struct span window = pass_window(perfetto->job);
	uint64_t track = tracks_add(&perfetto->tracks, 0, "Capture", window.begin_ns);
	const struct trace_summary *summary = reader_summary(perfetto->job->source.reader);
	_free_ char *line = pass_trust_line(perfetto->job);
	_free_ char *crowded = NULL;
	size_t depth = 1;
	struct item item;

	if (perfetto->tracks.crowded_out) {
		crowded = xasprintf("%s slices are left out, because a row has room for %d at a time",
				    format_count(perfetto->tracks.crowded_out).text, ROW_MAX_LANES);
		warning("%s", crowded);
	}
	begin_text(perfetto, &item, "capture", line);
	item_add_text(&item, "host", bytes_of(summary->info.host));
	item_write_begin(&item, track, &window);
	for (size_t i = 0; i < summary->warnings.count + !!crowded && depth < WARNINGS_SHOWN; i++, depth++) {
		begin_text(perfetto, &item, "warning",
			   i < summary->warnings.count ? summary->warnings.items[i] : crowded);
		item_write_begin(&item, track, &window);
	}
	while (depth-- > 0)
		item_write_end(&perfetto->stream, track, window.end_ns);
}

static void find_places(bool has_place[EVENT_TYPE_LIMIT])
{
	static const enum event_type placed[] = {
		EV_SWITCH_OUT,      EV_SWITCH_IN,     EV_WAKEUP,      EV_SYSCALL_ENTRY,   EV_SYSCALL_EXIT,
		EV_LOCK_WAIT_BEGIN, EV_LOCK_WAIT_END, EV_LOCK_WAKE,   EV_FUNCTION_ENTRY,  EV_FUNCTION_EXIT,
		EV_DATA_LOSS,       EV_COVERAGE_GAP,  EV_OBJECT_NAME, EV_USER_SPAN_BEGIN, EV_USER_SPAN_END,
	};

	for (size_t i = 0; i < ARRAY_SIZE(placed); i++)
		has_place[placed[i]] = true;
	for (const struct event *event = event_next(NULL); event; event = event_next(event))
		if (event->zone == ZONE_PTHREAD || event->zone == ZONE_HEAP)
			has_place[event->type] = event->phase != PHASE_NONE;
		else if (event->zone == ZONE_COUNTERS)
			has_place[event->type] = true;
}

static int write_perfetto(struct export_job *job, struct error *error)
{
	static const struct observer observer = {
		.entry = on_entry,
		.thread_end = on_thread_end,
		.interval = on_interval,
		.syscall = on_syscall,
		.library_call = on_library_call,
		.function = on_function,
		.user_span = on_user_span,
		.lock_wait = on_lock_wait,
		.hold = on_hold,
		.block_begin = on_block_begin,
		.block_end = on_block_end,
		.process_counters = on_process_counters,
	};
	_cleanup_(model_freep) struct model *model = pass_model_new(job);
	struct perfetto perfetto = {.job = job, .interrupts = MAP_OF(struct interrupts)};

	(void)error;
	stream_begin(&perfetto.stream, job->out, &job->source);
	tracks_init(&perfetto.tracks, &perfetto.stream, job->filter.from_ns);
	perfetto.cpus = cpus_new(&perfetto.stream);
	find_places(perfetto.has_place);
	model_observe(model, &observer, &perfetto);

	pass_run(job, model, on_gap, &perfetto);
	begin_open_functions(&perfetto);
	end_interrupts(&perfetto, pass_window(job).end_ns);
	cpus_finish(perfetto.cpus);
	tracks_finish(&perfetto.tracks);
	write_trust(&perfetto);

	vec_free(&perfetto.open_functions);
	vec_free(&perfetto.gaps.lanes);
	map_free(&perfetto.interrupts);
	cpus_free(perfetto.cpus);
	tracks_free(&perfetto.tracks);
	stream_end(&perfetto.stream);
	return 0;
}

EXPORT_FORMAT(perfetto, .summary = "a timeline for the Perfetto UI: CPUs, thread states, syscalls, locks, heap",
	      .write = write_perfetto);
