#include "cli/report/embed.h"

#include "cli/report/report.h"

/* The reports that findings refer to, but that the summary does not run. */
static const char *const further_kinds[] = {"waits", "goroutines"};

struct report_set {
	struct report_options options;
	struct report_input input;
	struct report *summary, *further[ARRAY_SIZE(further_kinds)];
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

	set->options =
		(struct report_options){.filter = {window.begin_ns, window.end_ns}, .top = top, .for_page = true};
	set->input = report_input_of(source, model, &set->options);
	set->input.shown_path = shown_path;
	set->summary = report_new(&summary_report, &set->input);
	for (size_t i = 0; i < ARRAY_SIZE(further_kinds); i++) {
		const struct report_kind *kind = NULL;

		report_kind_find(further_kinds[i], false, &kind, NULL);
		set->further[i] = report_new(kind, &set->input);
	}
	return set;
}

void report_set_conclude(struct report_set *set)
{
	report_conclude(set->summary);
	for (size_t i = 0; i < ARRAY_SIZE(further_kinds); i++)
		report_conclude(set->further[i]);
}

struct report *report_set_at(const struct report_set *set, size_t index)
{
	if (index == 0)
		return set->summary;
	if (!set->summary->available)
		return NULL;
	if (index <= ARRAY_SIZE(further_kinds))
		return set->further[index - 1];
	return summary_part(set->summary, index - 1 - ARRAY_SIZE(further_kinds));
}

void report_set_free(struct report_set *set)
{
	if (!set)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(further_kinds); i++)
		report_free(set->further[i]);
	report_free(set->summary);
	report_input_free(&set->input);
	free(set);
}
