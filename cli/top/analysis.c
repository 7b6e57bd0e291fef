#include "cli/top/analysis.h"

#include <time.h>

#include "cli/report/trust.h"

/* The rules want a cause to take up to half of the window, so one that has just begun shows within 3 s. */
#define WINDOW_NS (3 * NS_PER_SEC)
/* Each follows a chain of waits through one more service. */
#define MAX_PASSES 3
/* Growth is judged without them. */
#define ZONES_OF_TIME (ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT) | ZONE_BIT(ZONE_SYSCALL))

struct summary_run {
	struct report_input input;
	struct report *report;
};

struct service_run {
	bool is_due;
	struct summary_run recent, whole; /* the second has no model while the window is all of the history */
	uint64_t last_entry;              /* the number of the latest that it was given */
	uint32_t first_pid;
};

struct pass {
	struct service_map *service_map;
	struct source source;
	struct report_options recent_options, whole_options;
	struct service_run *runs; /* by the index of their service */
	uint64_t entries;
};

/* The time on a CPU is the rise of a counter, from the last reading before the window to the last in it. So the window
 * is made as long as the time between two readings. */
static uint64_t window_begin_ns(const struct service_map *service_map)
{
	uint64_t history_ns = service_map->to_ns - service_map->from_ns, best_ns = 0;

	VEC_FOREACH(reading_ns, &service_map->readings_ns) {
		uint64_t span_ns = service_map->readings_ns.items[service_map->readings_ns.count - 1] - *reading_ns;

		if (span_ns > 0 &&
		    (!best_ns || llabs((int64_t)(span_ns - WINDOW_NS)) < llabs((int64_t)(best_ns - WINDOW_NS))))
			best_ns = span_ns;
	}
	return history_ns <= WINDOW_NS ? 0 : service_map->to_ns - MIN(best_ns ?: WINDOW_NS, history_ns);
}

static void summary_start(struct summary_run *run, const struct source *source, const struct report_options *options)
{
	struct model *model =
		model_new(reader_coverage(source->reader), options->filter.from_ns, options->filter.to_ns);

	run->input = report_input_of(source, model, options);
	run->input.shown_path = NULL;
	run->input.findings_only = true;
	run->input.is_partial = true;
	run->report = report_new(&summary_report, &run->input);
}

static void summary_conclude(struct summary_run *run)
{
	if (!run->report)
		return;
	model_finish(run->input.model, run->input.summary->to_ns);
	report_conclude(run->report);
}

static void summary_free(struct summary_run *run)
{
	report_free(run->report);
	model_free(run->input.model);
	report_input_free(&run->input);
	*run = (struct summary_run){0};
}

static void give(struct pass *pass, struct service_run *run, const struct entry *entry)
{
	if (!run->is_due || run->last_entry == pass->entries)
		return;
	run->last_entry = pass->entries;
	model_add(run->recent.input.model, entry);
	if (run->whole.report && (!(ZONES_OF_TIME & ZONE_BIT(event_table[entry->type].zone)) ||
				  coverage_changes(reader_coverage(pass->source.reader))->count > 0))
		model_add(run->whole.input.model, entry);
}

static void give_to_all(struct pass *pass, const struct entry *entry)
{
	for (size_t i = 0; i < pass->service_map->services.count; i++)
		give(pass, &pass->runs[i], entry);
}

/* Makes the entry what it would be in a capture of that service alone. */
static void give_to_host(struct pass *pass, uint32_t host, const struct member *member, const struct entry *entry)
{
	struct service_run *run = &pass->runs[host];
	bool announces_guest = (entry->type == EV_PROGRAM_START || entry->type == EV_SYNC_PROCESS) &&
			       member->service != host && !member->peer_of;
	/* The capture names a waker only if it is not traced. */
	bool lacks_waker = entry->type == EV_WAKEUP && entry->data_count == 0;

	if (!run->is_due || (!announces_guest && !lacks_waker)) {
		give(pass, run, entry);
		return;
	}
	struct entry changed = *entry;

	if (announces_guest) {
		changed.type = EV_SYNC_PROCESS;
		changed.as.SYNC_PROCESS.peer_of = run->first_pid;
	} else {
		changed.data[changed.data_count++] =
			bytes_of(reader_thread_name(pass->source.reader, entry->as.WAKEUP.waker));
	}
	give(pass, run, &changed);
}

static void route(struct pass *pass, const struct entry *entry)
{
	struct member *const *members;
	size_t count;

	pass->entries++;
	if (!service_map_follow(pass->service_map, entry, &members, &count)) {
		give_to_all(pass, entry);
		return;
	}
	for (size_t i = 0; i < count; i++)
		VEC_FOREACH(host, &members[i]->hosts)
			give_to_host(pass, *host, members[i], entry);
	/* A model learns of a hole with the entry that shows it, and every model must. */
	if (coverage_changes(reader_coverage(pass->source.reader))->count > 0)
		give_to_all(pass, &(struct entry){.type = EV_NOTE, .time_ns = entry->time_ns, .cpu = ENTRY_NO_CPU});
}

static bool add_guest(struct service_map *service_map, uint32_t host, const struct finding *finding)
{
	uint32_t pid = finding->other.thread ? finding->other.thread->process->pid : finding->other.pid;
	struct member *member = service_map_find(service_map, pid);

	/* Whoever had the CPU is no part of a chain of waits. */
	if (!member || finding->cause == CAUSE_NO_CPU)
		return false;
	VEC_FOREACH(known, &member->hosts)
		if (*known == host)
			return false;
	vec_push(&member->hosts, host);
	return true;
}

/* Returns whether the service has new guests, and must be read again. */
static bool add_guests(struct service_map *service_map, uint32_t host, const struct report *report)
{
	bool has_new = false;

	VEC_FOREACH(finding, &summary_diagnosis(report)->findings)
		has_new |= add_guest(service_map, host, finding);
	return has_new;
}

static void read_entries(struct pass *pass)
{
	bool has_more_history = pass->recent_options.filter.from_ns > 0;

	for (size_t i = 0; i < pass->service_map->services.count; i++) {
		if (pass->runs[i].is_due)
			summary_start(&pass->runs[i].recent, &pass->source, &pass->recent_options);
		if (pass->runs[i].is_due && has_more_history)
			summary_start(&pass->runs[i].whole, &pass->source, &pass->whole_options);
	}
	for (const struct entry *entry; (entry = reader_next(pass->source.reader));)
		route(pass, entry);
}

/* Returns whether some service is still due. */
static bool conclude_services(struct pass *pass, bool may_go_on, bool for_json, struct top_frame *frame)
{
	bool goes_on = false;

	for (uint32_t i = 0; i < pass->service_map->services.count; i++) {
		struct service_run *run = &pass->runs[i];

		if (!run->is_due)
			continue;
		summary_conclude(&run->recent);
		run->is_due = may_go_on && add_guests(pass->service_map, i, run->recent.report);
		goes_on |= run->is_due;
		if (!run->is_due) {
			summary_conclude(&run->whole);
			top_frame_add(frame, &pass->service_map->services.items[i], run->recent.report,
				      run->whole.report ?: run->recent.report, for_json);
		}
		summary_free(&run->recent);
		summary_free(&run->whole);
	}
	return goes_on;
}

static bool was_recorded(const struct trace_summary *summary, enum zone zone, uint64_t from_ns)
{
	return coverage_view(summary->coverage, zone, from_ns, UINT64_MAX, 0).is_recorded;
}

static void describe_capture(struct top_frame *frame, struct trace_summary summary, uint64_t from_ns, bool for_json)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	frame->realtime_ns = summary.info.realtime_ns + summary.to_ns;
	frame->history_ns = summary.to_ns - summary.from_ns;
	frame->window_ns = summary.to_ns - MAX(from_ns, summary.from_ns);
	frame->has_waits = was_recorded(&summary, ZONE_SCHED, from_ns);
	frame->has_running = frame->has_waits || was_recorded(&summary, ZONE_COUNTERS, from_ns) ||
			     was_recorded(&summary, ZONE_PROFILE, from_ns);
	trust_print_limits(&text, &summary);
	frame->limits = out_take(&text);
	VEC_FOREACH(warning, &summary.warnings)
		vec_push(&frame->warnings, xstrdup(*warning));
	if (!for_json)
		return;
	trust_write_json(&JSON_TO(&text), NULL, &summary, NULL);
	text.used--; /* its newline */
	frame->capture_json = out_take(&text);
}

static int read_service_map(struct service_map *service_map, const struct recent *recent, bool for_json,
			    struct top_frame *frame, struct error *error)
{
	_cleanup_(reader_freep) struct reader *reader = NULL;
	_free_ char *path = recent_path(recent);
	int r = reader_open(path, &reader, error);

	if (r < 0)
		return r;
	service_map_read(service_map, reader);
	struct trace_summary summary = *reader_summary(reader);

	summary.cost_ppm = recent->reply->captures[0]->cost_ppm;
	describe_capture(frame, summary, window_begin_ns(service_map), for_json);
	return 0;
}

int analyse(struct service_map *service_map, const struct recent *recent, bool for_json, struct top_frame *frame,
	    struct error *error)
{
	int r = read_service_map(service_map, recent, for_json, frame, error);

	if (r < 0)
		return r;
	_free_ struct service_run *runs = xcalloc(service_map->services.count + 1, sizeof(*runs));
	_free_ char *path = recent_path(recent);
	struct pass pass = {.service_map = service_map,
			    .runs = runs,
			    .recent_options.filter = {.from_ns = window_begin_ns(service_map), .to_ns = UINT64_MAX},
			    .whole_options.filter = FILTER_ALL};
	bool goes_on = true;

	VEC_FOREACH(member, &service_map->members)
		if ((*member)->service != NO_SERVICE && !runs[(*member)->service].is_due)
			runs[(*member)->service] = (struct service_run){.is_due = true, .first_pid = (*member)->pid};
	for (unsigned number = 1; goes_on && r == 0; number++) {
		/* A download would hold up every frame. */
		r = source_open(&pass.source, NULL, path, &(struct name_options){.is_offline = true}, error);
		if (r == 0) {
			read_entries(&pass);
			goes_on = conclude_services(&pass, number < MAX_PASSES, for_json, frame);
		}
		source_close(&pass.source);
	}
	return r;
}
