/* tracectl fleet: many hosts' captures in one ClickHouse store. cli/fleet/ has the actions. */
#include "cli/fleet/verbs.h"
#include "cli/term/console.h"

static const struct {
	const char *word, *summary;
	int (*run)(const struct global_options *global, int argc, char **argv);
} actions[] = {
	{.word = "push", .summary = "send the findings and totals of captures to the store", .run = fleet_push},
	{.word = "report", .summary = "rank findings, functions, locks, waits or growth", .run = fleet_report},
	{.word = "diff", .summary = "compare two periods, labels or builds", .run = fleet_diff},
};

static void list_actions(struct out *out)
{
	out_text(out, "Actions:\n");
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
		help_print_row(out, actions[i].word, actions[i].summary);
}

static int run(const struct global_options *global, int argc, char **argv)
{
	struct command command = {
		.name = "fleet",
		.usage = "push CAPTURE... --store URL [OPTIONS]\nreport KIND --store URL [OPTIONS]\n"
			 "diff KIND --store URL (--at WHEN | --before WHICH --after WHICH) [OPTIONS]",
		.about =
			"Keeps many hosts' captures in a ClickHouse server, and says which hosts have a problem, since "
			"when, and whether a release caused it. Each action has its own --help.",
		.more_help = list_actions,
		.max_operands = OPERANDS_UNLIMITED,
	};

	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(actions); i++)
		if (streq(argv[1], actions[i].word))
			return actions[i].run(global, argc - 1, argv + 1);
	if (!command_parse(&command, MIN(argc, 2), argv))
		return command.status;
	return fail_usage("fleet", "say what to do: push, report or diff");
}

VERB(.name = "fleet", .group = VERBS_READ, .summary = "collect many hosts' captures, and rank or compare them",
     .run = run);
