/* tracectl export html: one file that holds the page's style, its scripts and its data as JSON. The scripts build the
 * page from the data, so text from the capture is never markup. Each part of the data has a limit, and the limits add
 * up to less than 5 MB. */
#include "cli/export/html/graph.h"
#include "cli/export/html/shrink.h"
#include "cli/export/html/timeline.h"
#include "cli/export/pass.h"
#include "cli/report/embed.h"
#include "cli/report/trust.h"

#define REPORT_ROWS 25
#define REPORTS_BUDGET_BYTES (640 * KIB)
#define CAPTURE_BUDGET_BYTES (100 * KIB)

/* Defines a string that holds these files. The Makefile makes this object depend on them. */
#define FILE_TEXT(name) ".incbin \"cli/export/html/" name "\"\n"
#define EMBED(symbol, files)                                                          \
	__asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection"); \
	extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(page_head, FILE_TEXT("head.html"));
EMBED(page_style, FILE_TEXT("page.css"));
EMBED(page_script, FILE_TEXT("common.js") FILE_TEXT("flame.js") FILE_TEXT("charts.js") FILE_TEXT("timeline.js")
			   FILE_TEXT("tables.js") FILE_TEXT("page.js"));

static const enum export_profile graphs[] = {PROFILE_LOCKS, PROFILE_OFFCPU, PROFILE_CPU, PROFILE_HEAP, PROFILE_ALLOC};

struct page {
	struct export_job *job;
	struct model *model;
	struct report_set *reports;
	struct timeline *timeline;
	struct profile profiles[ARRAY_SIZE(graphs)];
};

static void page_free(struct page *page)
{
	for (size_t i = 0; i < ARRAY_SIZE(graphs); i++)
		profile_free(&page->profiles[i]);
	timeline_free(page->timeline);
	report_set_free(page->reports);
	model_free(page->model);
}

/* The page is passed on to others, to whom the directories above the capture are nothing. */
static char *capture_file_name(const char *path)
{
	_free_ char *copy = xstrdup(path);

	for (size_t length = strlen(copy); length > 1 && copy[length - 1] == '/'; length--)
		copy[length - 1] = '\0';
	return xstrdup(basename(copy));
}

static char *reports_json(struct report_set *reports)
{
	char *text = NULL;
	size_t size;
	FILE *memory = open_memstream(&text, &size);

	if (!memory)
		abort(); /* out of memory, as in xcalloc */
	report_set_write_json(reports, memory);
	if (fclose(memory) != 0)
		abort();
	return text;
}

static void write_data(struct page *page, const char *name)
{
	struct json json = {page->job->out, .for_html = true};
	_cleanup_(out_free) struct out part = OUT_TO_MEMORY;
	_free_ char *reports = reports_json(page->reports);

	json_begin_object(&json, NULL);
	json_text(&json, "version", TRACERD_VERSION);
	trust_write_json(&JSON_TO(&part), NULL, reader_summary(page->job->source.reader), name);
	json_shrunk(&json, "capture", out_string(&part), CAPTURE_BUDGET_BYTES);
	json_shrunk(&json, "reports", reports, REPORTS_BUDGET_BYTES);
	timeline_write(page->timeline, &json, "timeline");
	json_begin_array(&json, "flames");
	for (size_t i = 0; i < ARRAY_SIZE(graphs); i++)
		graph_write(&json, graphs[i], &page->profiles[i], page->job);
	json_end_array(&json);
	json_end_object(&json);
}

static int write_html(struct export_job *job, struct error *error)
{
	_free_ char *name = capture_file_name(job->source.path);
	_cleanup_(page_free) struct page page = {job, pass_model_new(job)};

	page.reports = report_set_new(page.model, &job->source, name, REPORT_ROWS);
	page.timeline = timeline_new(page.model);
	for (size_t i = 0; i < ARRAY_SIZE(graphs); i++)
		profile_observe(&page.profiles[i], graphs[i], false, page.model, report_set_wait_graph(page.reports));
	pass_run(job, page.model, NULL, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(graphs); i++)
		profile_settle(&page.profiles[i], job);

	int r = timeline_fill(page.timeline, job, error);

	if (r < 0)
		return r;
	out_printf(job->out, "%s<style>\n%s</style>\n<body>\n", page_head, page_style);
	out_text(job->out,
		 "<noscript><p>This report draws itself with a script, and needs no network.</p></noscript>\n");
	out_text(job->out, "<script type=\"application/json\" id=\"data\">");
	write_data(&page, name);
	out_printf(job->out, "</script>\n<script>\n'use strict';\n%s</script>\n", page_script);
	return 0;
}

EXPORT_FORMAT(html, .summary = "one page with the findings, tables, flame graphs and a timeline", .is_text = true,
	      .write = write_html);
