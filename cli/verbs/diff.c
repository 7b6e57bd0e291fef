/* tracectl diff: what changed between two captures. */
#include "cli/report/compare.h"
#include "cli/verbs/verb.h"

static void list_kinds(struct out *out)
{
	out_text(out, "Kinds:\n");
	for (const struct report_kind *const *kind = report_kinds(); *kind; kind++)
		if ((*kind)->measure)
			help_print_row(out, (*kind)->name, (*kind)->summary);
}

static int read_side(struct comparison *comparison, struct report_run *run, const struct report_kind *kind,
		     const struct report_options *options)
{
	enum zone zone = __builtin_ctz(kind->zones);

	report_run(run, kind, options);
	progress_clear();
	if (!run->report->available)
		return fail("%s: %s", run->source.path, run->report->finding);
	if (!report_is_timed(run->report))
		return fail("%s has no times, so it cannot be compared per second; use 'tracectl report' on each",
			    run->source.path);
	if (!report_has_zone(run->report, zone))
		return fail("%s has nothing to compare: %s; record with that zone", run->source.path,
			    report_zone_state(run->report, zone).text);
	comparison_add(comparison, run);
	return EXIT_DONE;
}

static int run_diff(const struct global_options *global, int argc, char **argv)
{
	struct report_options options = {.filter = FILTER_ALL, .top = UINT64_MAX};
	bool json = false;
	const struct cli_option table[] = {
		{"top", 'n', "N", "show N rows, or all for 0 (10 in text, all in JSON)", option_uint, &options.top},
		OPTIONS_WINDOW(&options.filter),
		OPTION_IDLE(&options),
		OPTION_FULL(&options.full),
		OPTIONS_NAMES(&options.names),
		OPTION_JSON(&json),
		{0},
	};
	struct command command = {
		.name = "diff",
		.usage = "KIND BEFORE AFTER [OPTIONS]",
		.about = "Shows what changed between two captures, per second of capture, matched by name and stack.",
		.groups = {{"Options", table}},
		.more_help = list_kinds,
		.examples = "tracectl diff locks monday.trace tuesday.trace",
		.min_operands = 3,
		.max_operands = 3,
	};
	_cleanup_(report_run_free) struct report_run before = {0}, after = {0};
	_cleanup_(comparison_freep) struct comparison *comparison = comparison_new();
	const struct report_kind *kind;
	struct error error;

	if (!command_parse(&command, argc, argv))
		return command.status;
	if (report_kind_find(command.operands[0], true, &kind, &error) < 0)
		return fail_usage("diff", "%s", error.text);
	if (options.idle && !kind->takes_idle)
		return fail_usage("diff", "--idle goes with 'diff locks' and 'diff waits'");
	if (filter_check(&options.filter, "diff"))
		return EXIT_USAGE;
	if (options.top == UINT64_MAX)
		options.top = json ? 0 : REPORT_DEFAULT_TOP;
	if (source_open(&before.source, global->socket, command.operands[1], &options.names, &error) < 0 ||
	    source_open(&after.source, global->socket, command.operands[2], &options.names, &error) < 0)
		return fail_with(&error);
	if (read_side(comparison, &before, kind, &options) || read_side(comparison, &after, kind, &options))
		return EXIT_FAILED;
	if (json)
		comparison_write(comparison, &JSON_TO(console_out()));
	else
		comparison_print(comparison, console_out());
	names_warn(after.source.names);
	return EXIT_DONE;
}

VERB(.name = "diff", .group = VERBS_READ, .summary = "show what changed between two captures", .run = run_diff);
