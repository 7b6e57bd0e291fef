#include "cli/report/embed.h"

#include "cli/report/doing.h"

struct report_set {
	struct report_options options;
	struct report_input input;
	struct report *summary;
};

int report_print_summary(const char *path, FILE *out, struct error *error)
{
	const struct report_options options = {.filter = FILTER_ALL};
	_cleanup_(report_run_free) struct report_run run = {0};
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	int r = source_open(&run.source, NULL, path, NULL, error);

	if (r < 0)
		return r;
	report_run(&run, &summary_report, &options);
	progress_clear();
	report_print(run.report, &text);
	fputs(out_string(&text), out);
	return 0;
}

struct report_set *report_set_new(struct model *model, const struct source *source, const char *shown_path, size_t top)
{
	struct report_set *set = xcalloc(1, sizeof(*set));
	struct span window = model_window(model);

	set->options = (struct report_options){.filter = {window.begin_ns, window.end_ns}, .top = top};
	set->input = report_input_of(source, model, &set->options);
	set->input.shown_path = shown_path;
	set->summary = report_new(&summary_report, &set->input);
	return set;
}

struct wait_graph *report_set_wait_graph(struct report_set *set)
{
	return report_wait_graph(set->summary);
}

void report_set_write_json(struct report_set *set, FILE *out)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	struct json json = {.out = &text, .for_html = true};
	struct report *part;

	report_conclude(set->summary);
	json_begin_object(&json, NULL);
	report_write(set->summary, &json, summary_report.name);
	for (size_t i = 0; set->summary->available && (part = summary_part(set->summary, i)); i++)
		report_write(part, &json, part->kind->name);
	json_end_object(&json);
	fputs(out_string(&text), out);
}

void report_set_free(struct report_set *set)
{
	if (!set)
		return;
	report_free(set->summary);
	report_input_free(&set->input);
	free(set);
}
