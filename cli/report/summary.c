/* report summary: what stands out in the other reports, each with the command that shows more. */
#include "cli/report/report.h"

struct summary {
	struct report report;
	VEC(struct report *) parts; /* the most urgent first */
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
}

struct report *summary_part(const struct report *report, size_t index)
{
	const struct summary *summary = (const struct summary *)report;

	return index < summary->parts.count ? summary->parts.items[index] : NULL;
}

static void print_word(struct out *out, const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@,=";

	if (word[0] == '-')
		out_text(out, "./");
	if (word[strspn(word, plain)] == '\0') {
		out_text(out, word);
		return;
	}
	out_char(out, '\'');
	for (; *word; word++)
		if (*word == '\'')
			out_text(out, "'\\''");
		else
			out_char(out, *word);
	out_char(out, '\'');
}

static void print_path_option(struct out *out, const char *name, const char *path)
{
	if (!path)
		return;
	out_printf(out, " --%s ", name);
	print_word(out, path);
}

static char *command_for(const struct report *part)
{
	const struct filter *filter = &part->input->options->filter;
	const struct name_options *names = &part->input->options->names;
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	out_printf(&text, "tracectl report %s ", part->kind->name);
	print_word(&text, part->input->shown_path);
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
	return out_take(&text);
}

/* Of the zones that are on unless one says otherwise, those that could show nothing. */
static void note_missing_zones(struct report *report)
{
	static const enum zone zones[] = {ZONE_SCHED, ZONE_LOCKWAIT, ZONE_SYSCALL, ZONE_HEAP};
	static const char *const subjects[] = {"thread states", "lock waits and deadlocks", "syscalls", "memory"};
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	for (size_t i = 0; i < ARRAY_SIZE(zones); i++)
		if (!report_has_zone(report, zones[i]))
			out_printf(&text, "%s%s (%s)", text.used ? ", " : "", subjects[i],
				   report_zone_state(report, zones[i]).text);
	if (text.used)
		report_note(report, "Not looked at: %s.", out_string(&text));
}

static void conclude(struct report *report)
{
	struct summary *summary = (struct summary *)report;
	const struct trace_summary *trust = report->input->summary;
	bool whole = trust->lost == 0 && trust->zones_with_gaps == 0, recorded_elsewhere = false;
	size_t available = 0;
	struct coverage_view sparsest = {0};

	for (size_t i = 0; i < summary->parts.count; i++) {
		struct report *part = summary->parts.items[i];

		report_conclude(part);
		report->row_count += part->stands_out;
		available += part->available;
		recorded_elsewhere |= !part->available && (part->fact || part->covered.missing == HOLE_PAUSE);
		if (part->covered.max_weight > sparsest.max_weight)
			sparsest = part->covered;
	}
	report->stands_out = report->row_count > 0;
	if (report->row_count > 0)
		report_find(report, "%zu finding%s.", report->row_count, PLURAL(report->row_count));
	else if (available == 0 && recorded_elsewhere)
		report_find(report, "No answer: this time was not recorded.");
	else if (available == 0)
		report_find(report, "No answer: the capture has none of the zones that reports read.");
	else
		report_find(report, whole ? "Nothing stands out." : "Nothing stands out in what was recorded.");
	note_missing_zones(report);
	report_note_rate(report, sparsest.zone);
}

static void print(struct report *report, struct out *out)
{
	struct summary *summary = (struct summary *)report;
	_cleanup_(table_free) struct table facts = table_new("|");
	size_t shown = 0;

	for (size_t i = 0; i < summary->parts.count; i++) {
		const struct report *part = summary->parts.items[i];
		_free_ char *command = command_for(part);

		if (part->stands_out && shown++ < report_shown(report)) {
			out_char(out, '\n');
			print_line(out, "%s", part->finding);
			print_line(out, "  %s", command);
		}
		if (part->fact) {
			table_cell(&facts, part->kind->name);
			table_cell(&facts, part->fact);
		}
	}
	if (shown > 0 && facts.cells.count > facts.column_count)
		out_char(out, '\n');
	facts.indent = 2;
	table_print(&facts, out);
}

static void write_rows(struct report *report, struct json *json)
{
	struct summary *summary = (struct summary *)report;
	size_t shown = 0;

	json_begin_object(json, "facts");
	for (size_t i = 0; i < summary->parts.count; i++)
		if (summary->parts.items[i]->fact)
			json_text(json, summary->parts.items[i]->kind->name, summary->parts.items[i]->fact);
	json_end_object(json);
	json_begin_array(json, "rows");
	for (size_t i = 0; i < summary->parts.count; i++) {
		const struct report *part = summary->parts.items[i];
		_free_ char *command = command_for(part);

		if (!part->stands_out || shown++ >= report_shown(report))
			continue;
		json_begin_object(json, NULL);
		json_text(json, "report", part->kind->name);
		json_text(json, "finding", part->finding);
		json_text(json, "command", command);
		json_end_object(json);
	}
	json_end_array(json);
}

static void free_summary(struct report *report)
{
	struct summary *summary = (struct summary *)report;

	VEC_FOREACH(part, &summary->parts)
		report_free(*part);
	vec_free(&summary->parts);
}

const struct report_kind summary_report = {
	.name = "summary",
	.summary = "what stands out in the other reports",
	.help_order = 10,
	.size = sizeof(struct summary),
	.start = start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_summary,
};
REPORT(summary_report);
