/* report summary: the diagnosis, each finding with the command that shows more. The rules are in cli/diagnosis/. The
 * other reports run beside them, for their facts and for the findings that only they can make. */
#include "cli/diagnosis/diagnosis.h"
#include "cli/report/totals.h"

/* The overview says what the reports of these zones would. */
#define ZONES_OF_OVERVIEW (ZONES_OF_WAITS | ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_PROFILE))
#define DETAIL_INDENT 5

struct summary {
	struct report report;
	VEC(struct report *) parts; /* the most urgent first */
	struct diagnosis diagnosis;
	struct overview overview;
};

static int most_urgent_first(const void *a, const void *b)
{
	const struct report_kind *x = (*(struct report *const *)a)->kind, *y = (*(struct report *const *)b)->kind;

	return COMPARE(x->summary_order, y->summary_order) ?: strcmp(x->name, y->name);
}

static void start(struct report *report)
{
	struct summary *summary = (struct summary *)report;

	for (const struct report_kind *const *kind = report_kinds(); *kind; kind++)
		if ((*kind)->summary_order)
			vec_push(&summary->parts, report_new(*kind, report->input));
	vec_sort(&summary->parts, most_urgent_first);
	diagnosis_start(&summary->diagnosis, report);
}

struct report *summary_part(const struct report *report, size_t index)
{
	const struct summary *summary = (const struct summary *)report;

	return index < summary->parts.count ? summary->parts.items[index] : NULL;
}

const struct diagnosis *summary_diagnosis(const struct report *report)
{
	return &((const struct summary *)report)->diagnosis;
}

static void print_path_option(struct out *out, const char *name, const char *path)
{
	if (!path)
		return;
	out_printf(out, " --%s ", name);
	out_shell_path(out, path);
}

static char *command_for(const struct report *report, const struct finding *finding)
{
	const struct filter *filter = &report->input->options->filter;
	const struct name_options *names = &report->input->options->names;
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	out_printf(&text, "tracectl report %s ", finding->report);
	out_shell_path(&text, report->input->shown_path);
	if (filter->from_ns > 0)
		out_printf(&text, " --from %s", format_duration_exact(filter->from_ns).text);
	if (filter->to_ns < UINT64_MAX)
		out_printf(&text, " --to %s", format_duration_exact(filter->to_ns).text);
	for (size_t i = 0; i < filter->pids.count; i++)
		out_printf(&text, " --pid %u", filter->pids.items[i]);
	for (size_t i = 0; i < filter->tids.count; i++)
		out_printf(&text, " --tid %u", filter->tids.items[i]);
	print_path_option(&text, "debug-dir", names->debug_dir);
	print_path_option(&text, "map", names->map);
	if (names->lines)
		out_text(&text, " --lines");
	if (report->input->options->full)
		out_text(&text, " --full");
	return out_take(&text);
}

/* Of the zones that are on unless one says otherwise, those that could show nothing. */
static bool note_missing_zones(struct report *report)
{
	static const struct {
		enum zone zone;
		const char *subject;
	} zones[] = {
		{.zone = ZONE_SCHED, .subject = "thread states"},
		{.zone = ZONE_LOCKWAIT, .subject = "lock waits and deadlocks"},
		{.zone = ZONE_PROFILE, .subject = "hot code and stalls in it"},
		{.zone = ZONE_SYSCALL, .subject = "syscalls and busy loops"},
		{.zone = ZONE_HEAP, .subject = "allocations"},
		{.zone = ZONE_COUNTERS, .subject = "quotas and resident memory"},
	};
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	for (size_t i = 0; i < ARRAY_SIZE(zones); i++)
		if (!report_has_zone(report, zones[i].zone))
			out_printf(&text, "%s%s (%s)", text.used ? ", " : "", zones[i].subject,
				   report_zone_state(report, zones[i].zone).text);
	if (text.used)
		report_note(report, "Not looked at: %s.", out_string(&text));
	return text.used > 0;
}

static void say_no_problem(struct summary *summary, bool lacks_zones)
{
	struct report *report = &summary->report;
	const struct trace_summary *trust = report->input->summary;
	const char *description = summary->overview.description;
	struct span window = report_window(report);
	_free_ char *where = NULL;

	if (trust->lost > 0 || trust->zones_with_gaps != 0)
		where = xstrdup(" in what was recorded");
	else if (lacks_zones)
		where = xstrdup(" in what was looked at");
	else
		where = xasprintf(" in %s", report_duration(report, span_ns(&window)).text);
	report_find(report, "No problem found%s.%s%s", where, description ? " " : "", description ?: "");
}

static const struct frame_name *unnamed_in(const struct report *report, uint32_t site)
{
	struct stack_names names = site_frames(report, site);
	uint32_t lead = stack_lead(names);

	for (uint32_t i = lead; i < MIN(names.count, lead + FINDING_FRAMES); i++)
		if (frame_lacks_name(names.details[i]) && (i == lead || frame_is_own(names, i)))
			return names.details[i];
	return NULL;
}

static void note_unnamed_frames(struct report *report, const finding_list *findings)
{
	const struct frame_name *frame = NULL;

	VEC_FOREACH(finding, findings)
		frame = frame ?: unnamed_in(report, finding->site) ?: unnamed_in(report, finding->other_site);
	report_note_unnamed(report, frame);
}

static void conclude(struct report *report)
{
	struct summary *summary = (struct summary *)report;
	finding_list *findings = &summary->diagnosis.findings;
	bool recorded_elsewhere = false;
	size_t available = 0;
	struct coverage_view sparsest = {0};

	for (size_t i = 0; i < summary->parts.count; i++) {
		struct report *part = summary->parts.items[i];

		report_conclude(part);
		if (part->available && part->kind->diagnose)
			part->kind->diagnose(part, findings);
		report->deadlocked |= part->deadlocked;
		available += part->available;
		recorded_elsewhere |= !part->available && (part->fact || part->covered.missing == HOLE_PAUSE);
		if (part->covered.max_weight > sparsest.max_weight)
			sparsest = part->covered;
	}
	diagnosis_conclude(&summary->diagnosis);
	summary->overview = overview_of(&summary->diagnosis);
	report->row_count = findings->count;
	report->stands_out = findings->count > 0;
	bool lacks_zones = note_missing_zones(report);

	note_unnamed_frames(report, findings);
	wait_table_note_merging(report);
	if (findings->count > 0)
		report_find(report, "%s: %s", finding_cause_title(findings->items[0].cause), findings->items[0].text);
	else if (available > 0 || summary->overview.description)
		say_no_problem(summary, lacks_zones);
	else if (recorded_elsewhere)
		report_find(report, "No answer: this time was not recorded.");
	else
		report_find(report, "No answer: the capture has none of the zones that reports read.");
	if (sparsest.max_weight > 1)
		report_note_rate(report, sparsest.zone);
}

static void print_finding(struct report *report, struct out *out, const struct finding *finding, size_t number)
{
	_cleanup_(table_free) struct table details = table_new("|");

	out_char(out, '\n');
	print_line(out, "%zu. %s: %s", number, finding_cause_title(finding->cause), finding->text);
	VEC_FOREACH(detail, &finding->details) {
		table_cell(&details, detail->label);
		table_cell(&details, detail->text);
	}
	table_cell(&details, "more");
	table_take(&details, command_for(report, finding));
	details.indent = DETAIL_INDENT;
	table_print(&details, out);
}

static void print_facts(struct summary *summary, struct out *out)
{
	_cleanup_(table_free) struct table facts = table_new("|");
	uint32_t told = summary->overview.description ? ZONES_OF_OVERVIEW : 0;

	if (summary->overview.levels)
		told |= ZONE_BIT(ZONE_HEAP);
	VEC_FOREACH(part, &summary->parts) {
		/* To the overview, threads that have all missed their wake-up are just idle. */
		bool is_told =
			(*part)->kind->zones & told && !((*part)->kind == &deadlock_report && (*part)->available);

		if ((*part)->fact && !is_told) {
			table_cell(&facts, (*part)->kind->name);
			table_cell(&facts, (*part)->fact);
		}
	}
	if (facts.cells.count > facts.column_count)
		out_char(out, '\n');
	facts.indent = 2;
	table_print(&facts, out);
}

/* The one process that was attached to, whose descendants all the others are; or NULL. */
static const struct process *running_target(const struct model *model)
{
	const struct process *process, *root = NULL;

	for (size_t i = 0; (process = model_process_at(model, i)); i++) {
		if (process->peer_of || model_end_process(model, &(struct other_end){.pid = process->parent_pid}))
			continue;
		if (root)
			return NULL;
		root = process;
	}
	return root && !root->exited ? root : NULL;
}

static void print(struct report *report, struct out *out)
{
	struct summary *summary = (struct summary *)report;

	if (report->row_count == 0)
		print_line(out, "%s", report->finding);
	for (size_t i = 0; i < report_shown(report); i++)
		print_finding(report, out, &summary->diagnosis.findings.items[i], i + 1);
	overview_print(&summary->overview, &summary->diagnosis.evidence, out);
	print_facts(summary, out);
	const struct process *target = report->row_count == 0 ? running_target(report->input->model) : NULL;

	if (target && summary->overview.description)
		out_printf(out,
			   "For a problem that comes and goes: tracectl start --ring 10s --dump-on 'stall>100ms' %u\n",
			   target->pid);
}

static void write_other_end(const struct report *report, struct json *json, const struct finding *finding)
{
	const struct party *other = &finding->other;

	if (!other->thread && !other->pid && !other->tid) {
		json_none(json, "other_end");
		return;
	}
	const struct process *process =
		other->thread ? other->thread->process
			      : model_end_process(report->input->model, &(struct other_end){.pid = other->pid});

	json_begin_object(json, "other_end");
	party_write(json, other);
	json_text(json, "process", process ? process->name : other->name[0] ? other->name : NULL);
	json_text(json, "doing", finding->other_doing);
	site_write(report, json, finding->other_site);
	json_end_object(json);
}

static void write_growth(const struct report *report, struct json *json, const struct finding *finding)
{
	if (!finding->growth.unit) {
		json_none(json, "growth");
		return;
	}
	json_begin_object(json, "growth");
	json_word(json, "unit", finding->growth.unit);
	json_double(json, "per_second", finding->growth.per_second);
	if (finding->growth.limit_ns)
		json_uint(json, "limit_ns", finding->growth.limit_ns);
	else
		json_none(json, "limit_ns");
	json_end_object(json);
	json_begin_array(json, "suspects");
	VEC_FOREACH(suspect, &finding->suspects) {
		json_begin_object(json, NULL);
		json_double(json, "share", suspect->share);
		json_text(json, "function", site_function(report, suspect->site));
		site_write(report, json, suspect->site);
		json_end_object(json);
	}
	json_end_array(json);
}

void summary_write_finding(const struct report *report, struct json *json, const struct finding *finding)
{
	_free_ char *command = report->input->shown_path ? command_for(report, finding) : NULL;
	_free_ char *sentence = xasprintf("%s: %s", finding_cause_title(finding->cause), finding->text);

	json_begin_object(json, NULL);
	json_text(json, "report", finding->report);
	json_text(json, "finding", sentence);
	json_text(json, "command", command);
	json_word(json, "cause", finding_cause_name(finding->cause));
	if (finding->share.value > 0) {
		json_double(json, "share", finding->share.value);
		range_write(json, "share", finding->share);
	} else {
		json_none(json, "share");
	}
	site_write(report, json, finding->site);
	json_text(json, "function", finding->function);
	json_text(json, "object", finding->object);
	thread_write(json, finding->thread, 0);
	write_other_end(report, json, finding);
	write_growth(report, json, finding);
	json_begin_array(json, "details");
	VEC_FOREACH(detail, &finding->details) {
		json_begin_object(json, NULL);
		json_text(json, "label", detail->label);
		json_text(json, "text", detail->text);
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
}

static void write_rows(struct report *report, struct json *json)
{
	struct summary *summary = (struct summary *)report;

	json_begin_object(json, "facts");
	for (size_t i = 0; i < summary->parts.count; i++)
		if (summary->parts.items[i]->fact)
			json_text(json, summary->parts.items[i]->kind->name, summary->parts.items[i]->fact);
	json_end_object(json);
	overview_write(&summary->overview, &summary->diagnosis.evidence, json);
	json_begin_array(json, "rows");
	for (size_t i = 0; i < report_shown(report); i++)
		summary_write_finding(report, json, &summary->diagnosis.findings.items[i]);
	json_end_array(json);
}

/* A shortage of CPU is the same finding whatever happened to be running, and a cgroup is named after its container. */
static uint64_t key_of(const struct finding *finding)
{
	uint64_t key = hash_text(0, finding_cause_name(finding->cause));

	if (finding->cause == CAUSE_NO_CPU || finding->cause == CAUSE_THROTTLED)
		return key;
	return total_key_of_object(hash_text(key, finding->function ?: ""), finding->object ?: "");
}

static void add_totals(struct report *report, struct totals *totals)
{
	struct span window = report_window(report);
	double ns = (double)span_ns(&window);

	VEC_FOREACH(finding, &((struct summary *)report)->diagnosis.findings) {
		const struct range *share = &finding->share;
		_free_ char *sentence = xasprintf("%s: %s", finding_cause_title(finding->cause), finding->text);
		double error = share->is_exact ? 0 : (share->high - share->low) / 4 * ns;
		struct total total = {
			.key = key_of(finding),
			.figures = {[TOTAL_VALUE] = (share->value > 0 ? share->value : 1) * ns,
				    [TOTAL_VARIANCE] = error * error,
				    [TOTAL_COUNT] = share->value > 0,
				    [TOTAL_EXTRA1] = finding_weight(finding),
				    [TOTAL_PEAK] = finding_urgency(finding)},
			.texts = {[TOTAL_KIND] = finding_cause_name(finding->cause),
				  [TOTAL_NAME] = finding->function,
				  [TOTAL_OBJECT] = finding->object,
				  [TOTAL_SENTENCE] = sentence,
				  [TOTAL_OTHER] = total_party_name(&finding->other)},
			.site = finding->site,
			.other_site = finding->other_site,
		};

		totals_add(totals, &total);
	}
}

static void free_summary(struct report *report)
{
	struct summary *summary = (struct summary *)report;

	VEC_FOREACH(part, &summary->parts)
		report_free(*part);
	vec_free(&summary->parts);
	overview_free(&summary->overview);
	diagnosis_free(&summary->diagnosis);
}

const struct report_kind summary_report = {
	.name = "summary",
	.summary = "the likely causes, ranked, and where the time went",
	.answers_first = true,
	.help_order = 10,
	.size = sizeof(struct summary),
	.start = start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_summary,
	.totals = add_totals,
};
REPORT(summary_report);
