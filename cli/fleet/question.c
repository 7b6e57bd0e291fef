#include "cli/fleet/question.h"

#include "cli/fleet/schema.h"

#define JSON_DEFAULT_TOP 100

static void list_kinds(struct out *out)
{
	out_text(out, "Kinds:\n");
	for (const struct fleet_kind *kind = fleet_kinds; kind->name; kind++)
		if (!kind->is_by_stack)
			help_print_row(out, kind->name, kind->summary);
}

static int option_top(const struct cli_option *option, const char *text, struct error *error)
{
	uint64_t *top = option->to;
	int r = parse_uint(text, 0, FLEET_ROWS_MAX, top, error);

	if (r < 0)
		return r;
	*top = *top ?: FLEET_ROWS_MAX;
	return 0;
}

static int check(struct question *question, const struct command *command, bool by_stack)
{
	const struct selection *selection = &question->selection;
	struct error error;

	if (fleet_kind_find(command->operands[0], by_stack, &question->kind, &error) < 0)
		return fail_usage(command->name, "%s", error.text);
	if (selection->until && selection->since >= selection->until)
		return fail_usage(command->name, "--since must be earlier than --until");
	question->top = question->top ?: question->json ? JSON_DEFAULT_TOP : REPORT_DEFAULT_TOP;
	return 0;
}

bool question_parse(struct question *question, struct command *command, const struct cli_option *own, int argc,
		    char **argv)
{
	bool by_stack = false;
	const struct cli_option selection[] = {OPTIONS_SELECTION(&question->selection), {0}};
	const struct cli_option store[] = {OPTIONS_STORE(&question->store_options), {0}};
	const struct cli_option output[] = {
		{"top", 'n', "N", "show N rows, or up to 5000 for 0 (10 in text, 100 in JSON)", option_top,
		 &question->top},
		{"by-stack", 0, NULL, "cpu, locks: a row for each whole stack", option_flag, &by_stack},
		OPTION_JSON(&question->json),
		{0},
	};
	struct command whole = *command;

	whole.groups[0] = (struct option_group){.title = "Options", .options = own};
	whole.groups[1] = (struct option_group){.title = "Which captures", .options = selection};
	whole.groups[2] = (struct option_group){.title = "Output", .options = output};
	whole.groups[3] = (struct option_group){.title = "The store", .options = store};
	whole.more_help = list_kinds;
	whole.min_operands = whole.max_operands = 1;
	bool goes_on = command_parse(&whole, argc, argv);

	command->status = goes_on ? check(question, &whole, by_stack) : whole.status;
	return goes_on && command->status == 0;
}

int question_open(struct question *question, struct error *error)
{
	int r = clickhouse_open(&question->store, &question->store_options, error);

	if (r < 0)
		return r;
	return schema_check(&question->store, error);
}

void question_free(struct question *question)
{
	clickhouse_close(&question->store);
	selection_free(&question->selection);
}
