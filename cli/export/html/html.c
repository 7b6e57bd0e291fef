/* tracectl export html: one file that holds the page's style, its scripts and its data as JSON. The scripts build the
 * page from the data, so text from the capture is never markup. Each part of the data has a limit, and the limits add
 * up to less than 10 MB. */
#include "cli/export/html/flames.h"
#include "cli/export/html/shrink.h"
#include "cli/export/html/timeline.h"
#include "cli/export/html/waits_for.h"
#include "cli/export/pass.h"
#include "cli/report/embed.h"
#include "cli/report/trust.h"

#define REPORT_ROWS 60
#define REPORT_BUDGET_BYTES (160 * KIB)
#define CAPTURE_BUDGET_BYTES (100 * KIB)

/* Defines a string that holds these files. The Makefile makes this object depend on them. */
#define FILE_TEXT(name) ".incbin \"cli/export/html/" name "\"\n"
#define EMBED(symbol, files)                                                          \
	__asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection"); \
	extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(page_head, FILE_TEXT("head.html"));
EMBED(page_style, FILE_TEXT("page.css"));
/* clang-format off */
EMBED(page_script,
      FILE_TEXT("common.js") FILE_TEXT("units.js") FILE_TEXT("trust.js") FILE_TEXT("tracks.js") FILE_TEXT("lane.js")
      FILE_TEXT("charts.js") FILE_TEXT("timeline.js") FILE_TEXT("flame.js") FILE_TEXT("waits.js")
      FILE_TEXT("labels.js") FILE_TEXT("tables.js") FILE_TEXT("reports.js") FILE_TEXT("findings.js")
      FILE_TEXT("page.js"));
/* clang-format on */

/* The page is passed on to others, to whom the directories above the capture are nothing. */
static char *capture_file_name(const char *path)
{
	_free_ char *copy = xstrdup(path);

	for (size_t length = strlen(copy); length > 1 && copy[length - 1] == '/'; length--)
		copy[length - 1] = '\0';
	return xstrdup(basename(copy));
}

static void write_capture(const struct export_job *job, const char *name, struct json *json)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	trust_write_json(&JSON_TO(&text), NULL, reader_summary(job->source.reader), name);
	json_shrunk(json, "capture", out_string(&text), CAPTURE_BUDGET_BYTES);
}

/* What each zone that was ever asked for has recorded of the page's window. */
static void write_coverage(const struct export_job *job, struct json *json)
{
	const struct trace_summary *summary = reader_summary(job->source.reader);

	json_begin_array(json, "coverage");
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		struct coverage_view view = pass_coverage(job, zone);

		if (summary->zones[zone] == ZONE_OFF && !coverage_was_on(summary->coverage, zone))
			continue;
		json_begin_object(json, NULL);
		json_word(json, "zone", zone_name(zone));
		json_uint(json, "bit", ZONE_BIT(zone));
		json_double(json, "share", coverage_share(&view));
		json_bool(json, "partial", coverage_is_partial(&view));
		json_bool(json, "has_gaps", view.has_gaps);
		json_word(json, "cause", hole_cause_name(view.missing));
		json_bool(json, "estimated", coverage_is_estimated(&view));
		json_bool(json, "bursts", coverage_has_bursts(&view));
		json_double(json, "seen_share", coverage_seen_share(&view));
		json_uint(json, "rate", MAX(view.max_weight, 1));
		json_uint(json, "wait_rate", view.waits.rate);
		json_uint(json, "long_wait_ns", view.waits.long_wait_ns);
		json_end_object(json);
	}
	json_end_array(json);
}

/* Under each report's name, what its --json prints. */
static void write_reports(const struct report_set *reports, struct json *json)
{
	struct report *report;

	json_begin_object(json, "reports");
	for (size_t i = 0; (report = report_set_at(reports, i)); i++) {
		_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

		report_write(report, &JSON_TO(&text), NULL);
		json_shrunk(json, report->kind->name, out_string(&text), REPORT_BUDGET_BYTES);
	}
	json_end_object(json);
}

/* Writes all but the timeline, which it returns ready for the second pass. */
static struct timeline *write_first_pass(struct export_job *job, struct json *json)
{
	_free_ char *name = capture_file_name(job->source.path);
	_cleanup_(model_freep) struct model *model = pass_model_new(job);
	_cleanup_(report_set_freep) struct report_set *reports = report_set_new(model, &job->source, name, REPORT_ROWS);
	const struct report *summary = report_set_at(reports, 0);
	_cleanup_(flames_freep) struct flames *flames = flames_new(summary);
	struct timeline *timeline = timeline_new(summary);

	pass_run(job, model, NULL, NULL);
	report_set_conclude(reports);
	write_capture(job, name, json);
	write_coverage(job, json);
	write_reports(reports, json);
	waits_for_write(summary, json, "waits");
	flames_write(flames, job, json, "flames");
	timeline_choose(timeline, summary, pass_window(job));
	return timeline;
}

static int write_html(struct export_job *job, struct error *error)
{
	struct json json = {.out = job->out, .for_html = true};

	out_printf(job->out, "%s<style>\n%s</style>\n<body>\n", page_head, page_style);
	out_text(job->out,
		 "<noscript><p>This report draws itself with a script, and needs no network.</p></noscript>\n");
	out_text(job->out, "<script type=\"application/json\" id=\"data\">");
	json_begin_object(&json, NULL);
	json_text(&json, "version", TRACERD_VERSION);

	_cleanup_(timeline_freep) struct timeline *timeline = write_first_pass(job, &json);
	int r = timeline_write(timeline, job, &json, "timeline", error);

	if (r < 0)
		return r;
	json_end_object(&json);
	out_printf(job->out, "</script>\n<script>\n'use strict';\n%s</script>\n", page_script);
	return 0;
}

EXPORT_FORMAT(html, .summary = "one page with the findings and their evidence, for a ticket", .is_text = true,
	      .write = write_html);
