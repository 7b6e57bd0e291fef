/* What all reports do alike: say whether the capture can answer, and frame the answer with how far to trust it. */
#include "cli/report/report.h"

#include <malloc.h>
#include <stdio.h>

#include "cli/report/growth_table.h"
#include "cli/report/trust.h"
#include "cli/report/wait_table.h"
#include "proto/events.h"

#define ROUGH_FACTOR 10

static char *name_variable(void *names, uint32_t image, uint64_t offset)
{
	return names_variable(names, image, offset);
}

struct report_input report_input_of(const struct source *source, struct model *model,
				    const struct report_options *options)
{
	model_name_objects(model, name_variable, source->names);
	return (struct report_input){
		.path = source->path,
		.shown_path = source->path,
		.model = model,
		.summary = reader_summary(source->reader),
		.dictionary = reader_dictionary(source->reader),
		.names = source->names,
		.options = options,
		.sites_by_text = MAP_OF(uint32_t),
	};
}

void report_input_forget_sites(struct report_input *input)
{
	id_map_free(&input->sites);
	id_map_free(&input->sites_by_name);
}

void report_input_free(struct report_input *input)
{
	growth_table_free(input->growth_table);
	wait_table_free(input->wait_table);
	wait_graph_free(input->wait_graph);
	report_input_forget_sites(input);
	map_free(&input->sites_by_text);
}

struct report *report_new(const struct report_kind *kind, struct report_input *input)
{
	struct report *report = xcalloc(1, kind->size);

	report->kind = kind;
	report->input = input;
	model_observe(input->model, &kind->observer, report);
	if (kind->start)
		kind->start(report);
	return report;
}

void report_free(struct report *report)
{
	if (!report)
		return;
	if (!report->is_shrunk)
		report->kind->free(report);
	VEC_FOREACH(note, &report->notes)
		free(*note);
	vec_free(&report->notes);
	vec_free(&report->awaited_pids);
	free(report->finding);
	free(report->fact);
	free(report->failure);
	free(report);
}

static char *format_text(const char *format, va_list args)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	out_vprintf(&text, format, args);
	return out_take(&text);
}

void report_find(struct report *report, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	char *finding = format_text(format, args);

	va_end(args);
	free(report->finding);
	report->finding = finding;
}

void report_note(struct report *report, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vec_push(&report->notes, format_text(format, args));
	va_end(args);
}

void print_line(struct out *out, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	_free_ char *text = format_text(format, args);

	va_end(args);
	out_escaped(out, text);
	out_char(out, '\n');
}

static struct coverage_view coverage_from(const struct report *report, enum zone zone, uint64_t from_ns)
{
	const struct filter *filter = &report->input->options->filter;

	return coverage_view(report->input->summary->coverage, zone, MAX(from_ns, report->life.begin_ns),
			     MIN(filter->to_ns, report->life.end_ns ?: UINT64_MAX),
			     filter->pids.count == 1 ? filter->pids.items[0] : 0);
}

static struct span life_of_selected_process(const struct report *report)
{
	const struct filter *filter = &report->input->options->filter;
	const struct thread *thread;
	struct span life = {0};

	for (size_t i = 0; filter->pids.count == 1 && (thread = model_thread_at(report->input->model, i)); i++) {
		if (thread->process->pid != filter->pids.items[0])
			continue;
		life.begin_ns = life.end_ns ? MIN(life.begin_ns, thread->start_ns) : thread->start_ns;
		life.end_ns = MAX(life.end_ns, thread->exited ? thread->end_ns : UINT64_MAX);
	}
	return life;
}

struct coverage_view report_coverage(const struct report *report, enum zone zone)
{
	return coverage_from(report, zone, report_window(report).begin_ns);
}

bool report_has_zone(const struct report *report, enum zone zone)
{
	return report_coverage(report, zone).is_recorded;
}

bool report_zone_is_whole(const struct report *report, enum zone zone)
{
	struct coverage_view view = report_coverage(report, zone);

	/* A wait whose beginning was lost before the window is missing within it too. */
	if (zone == ZONE_LOCKWAIT && coverage_from(report, zone, 0).has_losses)
		return false;
	return coverage_is_whole(&view);
}

struct formatted report_zone_state(const struct report *report, enum zone zone)
{
	struct formatted state;

	snprintf(state.text, sizeof(state.text), "%s was %s", zone_name(zone),
		 hole_cause_name(report_coverage(report, zone).missing));
	return state;
}

struct span report_window(const struct report *report)
{
	const struct filter *filter = &report->input->options->filter;
	uint64_t from_ns = MAX(filter->from_ns, report->input->summary->from_ns);

	from_ns = MAX(from_ns, report->from_ns);
	return (struct span){.begin_ns = from_ns,
			     .end_ns = MAX(from_ns, MIN(filter->to_ns, report->input->summary->to_ns))};
}

size_t report_shown(const struct report *report)
{
	return MIN(report->row_count, report->input->options->top ?: SIZE_MAX);
}

void report_note_rate(struct report *report, enum zone zone)
{
	struct coverage_view view = report_coverage(report, zone);

	if (view.max_weight > 1)
		report_note(report, "One call in %s was recorded: counts and totals are scaled up, and are estimates.",
			    format_count(view.max_weight).text);
	if (view.sampled_ns > 0) {
		_free_ char *how = trust_sampled_text(&view);

		report_note(report, "To limit the overhead, %s. Counts and totals are scaled up, and are estimates.",
			    how);
	}
}

void report_note_rough_count(struct report *report, struct range count)
{
	if (count.value > 0 && count.high > ROUGH_FACTOR * count.low)
		report_note(report, "Go by the intervals, not the counts: the bursts were few, or the calls so "
				    "frequent that the probes took nearly all of each burst.");
}

static void explain_missing_zone(struct report *report)
{
	const struct trace_summary *summary = report->input->summary;
	const char *name = zone_name(report->covered.zone), *cause = hole_cause_name(report->covered.missing);

	if (coverage_view(summary->coverage, report->covered.zone, 0, UINT64_MAX, 0).is_recorded) {
		report->fact = xasprintf("not recorded in this time (%s was %s)", name, cause);
		report_find(report, "No answer: this time was not recorded, because the %s zone was %s.", name, cause);
	} else if (summary->info.source[0]) {
		report_find(report, "No answer: this %s import has no %s events.", summary->info.source, name);
	} else if (report->covered.missing == HOLE_UNAVAILABLE) {
		report_find(report, "No answer: the %s zone was unavailable, for the reason in the warning.", name);
	} else if (report->covered.missing == HOLE_SHED) {
		report_find(report, "No answer: the %s zone was shed to limit the overhead. " KEEP_ZONE_ADVICE, name);
	} else if (report->covered.missing == HOLE_BURSTS) {
		report_find(report, "No answer: the %s zone was sampled, and had no burst yet. Record for longer.",
			    name);
	} else if (report->covered.missing == HOLE_OFF) {
		report_find(report, "No answer: the %s zone was off. Record with --zones %s (" NO_LIMIT_CAVEAT ").",
			    name, name);
	} else {
		report_find(report, "No answer: nothing was recorded, because the %s zone was %s.", name, cause);
	}
}

static void note_gaps(struct report *report, const struct coverage_view *view)
{
	/* For the report's main zone, the finding has the figures. */
	if (view->zone != report->covered.zone && coverage_is_partial(view) && report_is_timed(report)) {
		_free_ char *recorded = trust_recorded_text(view);

		report_note(report, "What comes from the %s zone covers only %s.", zone_name(view->zone), recorded);
	} else if (!coverage_is_whole(view) && !coverage_is_partial(view)) {
		report_note(report, "The %s zone missed part of the capture, and this report misses it too.",
			    zone_name(view->zone));
	}
}

static bool check_zones(struct report *report)
{
	uint32_t zones = report->kind->zones;

	if (zones == 0)
		return true;
	report->covered = report_coverage(report, __builtin_ctz(zones));
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		struct coverage_view view = report_coverage(report, zone);

		if (!(zones & ZONE_BIT(zone)) || !view.is_recorded)
			continue;
		if (!report->covered.is_recorded)
			report->covered = view;
		note_gaps(report, &view);
	}
	if (!report->covered.is_recorded)
		explain_missing_zone(report);
	return report->covered.is_recorded;
}

static bool selects_a_thread(const struct report *report)
{
	const struct filter *filter = &report->input->options->filter;
	const struct thread *thread;

	for (size_t i = 0; (thread = model_thread_at(report->input->model, i)); i++)
		if (report_wants(report, thread))
			return true;
	return filter->tids.count == 0 && filter->pids.count == 0;
}

/* The finding and the fact are quoted alone, so each carries its own limit. */
static void say_what_is_covered(struct report *report)
{
	const struct coverage_view *view = &report->covered;

	if (report->row_count == 0 && view->window_ns > 0 && view->lossy_ns == view->window_ns) {
		report->available = false;
		free(TAKE_PTR(report->fact));
		report_find(report, "No answer: this time was not recorded, because events were lost throughout it.");
		return;
	}
	if (!coverage_is_partial(view) || !report_is_timed(report))
		return;
	_free_ char *recorded = trust_recorded_text(view), *fact = TAKE_PTR(report->fact);

	report_find(report, "%s This covers only %s.", report->finding, recorded);
	if (fact)
		report->fact =
			xasprintf("%s, in the %s of %s that were recorded", fact,
				  format_duration(view->recorded_ns).text, format_duration(view->window_ns).text);
}

void report_conclude(struct report *report)
{
	const struct filter *filter = &report->input->options->filter;
	const struct trace_summary *summary = report->input->summary;

	if (filter->from_ns > summary->to_ns || filter->to_ns < summary->from_ns) {
		report_find(report, "No answer: --from and --to lie outside the capture.");
		return;
	}
	report->life = life_of_selected_process(report);
	if (!check_zones(report))
		return;
	if (!report->kind->needs_tid && !selects_a_thread(report)) {
		report_find(report, "No answer: --tid and --pid select no thread of this capture%s.",
			    filter->to_ns < summary->to_ns ? " before --to" : "");
		return;
	}
	if (report->failure) {
		report_find(report, "No answer: %s.", report->failure);
		return;
	}
	if (report->kind->needs_times && !report_is_timed(report)) {
		report_find(report, "No answer: this capture has no times, only the order of its events.");
		return;
	}
	report->available = true;
	report->kind->conclude(report);
	if (report->available && report->kind->zones)
		say_what_is_covered(report);
	if (report->finding && report->kind->zones)
		report_note_unnamed(report, names_find_unnamed(report->input->names, report->finding));
	if (!report_is_timed(report))
		report_note(report,
			    "This capture has no times, only the order of its events, so no duration is shown.");
}

void report_print(struct report *report, struct out *out)
{
	size_t hidden = report->row_count - report_shown(report);
	bool answers_first = report->kind->answers_first && report->available;

	trust_print_line(out, report->input->summary);
	out_char(out, '\n');
	if (!answers_first) {
		trust_print_warnings(out, report->input->summary);
		print_line(out, "%s", report->finding);
	}
	if (report->available)
		report->kind->print(report, out);
	if (report->row_count > 0 && (hidden > 0 || report->notes.count > 0))
		out_char(out, '\n');
	if (hidden > 0)
		print_line(out, "Not shown: %s more row%s (--top 0).", format_count(hidden).text, PLURAL(hidden));
	VEC_FOREACH(note, &report->notes)
		print_line(out, "%s", *note);
	if (answers_first)
		trust_print_warnings(out, report->input->summary);
}

void report_write(struct report *report, struct json *json, const char *key)
{
	json_begin_object(json, key);
	trust_write_json(json, "capture", report->input->summary, report->input->shown_path);
	json_text(json, "report", report->kind->name);
	json_bool(json, "available", report->available);
	json_text(json, "finding", report->finding);
	json_bool(json, "stands_out", report->stands_out);
	json_begin_array(json, "notes");
	VEC_FOREACH(note, &report->notes)
		json_text(json, NULL, *note);
	json_end_array(json);
	if (report->kind->zones) {
		report_write_ns(report, json, "window_ns", report->covered.window_ns);
		report_write_ns(report, json, "recorded_ns", report->covered.recorded_ns);
	}
	json_uint(json, "row_count", report->row_count);
	if (report->available) {
		report->kind->write(report, json);
	} else {
		json_begin_array(json, "rows");
		json_end_array(json);
	}
	json_end_object(json);
}

void report_run(struct report_run *run, const struct report_kind *kind, const struct report_options *options)
{
	struct model *model =
		model_new(reader_coverage(run->source.reader), options->filter.from_ns, options->filter.to_ns);

	run->input = report_input_of(&run->source, model, options);
	run->input.findings_only = kind == &summary_report;
	run->report = report_new(kind, &run->input);
	for (const struct entry *entry; (entry = source_next(&run->source));)
		model_add(model, entry);
	model_finish(model, run->input.summary->to_ns);
	report_conclude(run->report);
}

void report_run_shrink(struct report_run *run)
{
	run->report->kind->free(run->report);
	run->report->is_shrunk = true;
	model_free(TAKE_PTR(run->input.model));
	growth_table_free(TAKE_PTR(run->input.growth_table));
	wait_table_free(TAKE_PTR(run->input.wait_table));
	wait_graph_free(TAKE_PTR(run->input.wait_graph));
	report_input_forget_sites(&run->input);
	names_forget_stacks(run->source.names);
	malloc_trim(0);
}

void report_run_free(struct report_run *run)
{
	report_free(run->report);
	model_free(run->input.model);
	report_input_free(&run->input);
	source_close(&run->source);
}
