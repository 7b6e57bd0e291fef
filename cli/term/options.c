#include "cli/term/options.h"

#include "cli/term/console.h"
#include "cli/verbs/verb.h"
#include "lib/text/suggest.h"
#include "lib/text/units.h"

#define HELP_COLUMN 28
#define HELP_WIDTH 100

int option_flag(const struct cli_option *option, const char *text, struct error *error)
{
	(void)text, (void)error;
	*(bool *)option->to = true;
	return 0;
}

static int refuse_empty(const struct cli_option *option, const char *text, struct error *error)
{
	return *text ? 0 : error_set(error, EINVAL, "the value is empty; give %s", option->value);
}

int option_string(const struct cli_option *option, const char *text, struct error *error)
{
	*(const char **)option->to = text;
	return refuse_empty(option, text, error);
}

int option_uint(const struct cli_option *option, const char *text, struct error *error)
{
	return parse_uint(text, 0, UINT64_MAX, option->to, error);
}

int option_ids(const struct cli_option *option, const char *text, struct error *error)
{
	_free_ char *copy = xstrdup(text);

	for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
		uint64_t id;
		int r = parse_uint(word, 1, UINT32_MAX, &id, error);

		if (r < 0)
			return r;
		vec_push((id_list *)option->to, id);
	}
	return 0;
}

/* Words from `column` on, broken into lines that begin there. */
static void print_wrapped(struct out *out, const char *text, size_t column)
{
	size_t at = column;

	while (*text) {
		size_t size = strcspn(text, " \n");

		if (at > column && at + 1 + size > HELP_WIDTH) {
			out_char(out, '\n');
			out_repeat(out, ' ', at = column);
		} else if (at > column) {
			out_char(out, ' ');
			at++;
		}
		out_bytes(out, text, size);
		at += size;
		text += size;
		if (*text == '\n' && text[1]) {
			out_char(out, '\n');
			out_repeat(out, ' ', at = column);
		}
		text += *text != '\0';
	}
	out_char(out, '\n');
}

void help_print_row(struct out *out, const char *term, const char *help)
{
	size_t used = 2 + strlen(term);

	out_printf(out, "  %s", term);
	if (used + 2 > HELP_COLUMN) {
		out_char(out, '\n');
		used = 0;
	}
	out_repeat(out, ' ', HELP_COLUMN - used);
	print_wrapped(out, help, HELP_COLUMN);
}

static void print_group(struct out *out, const struct option_group *group)
{
	out_printf(out, "\n%s:\n", group->title);
	for (const struct cli_option *option = group->options; option->name; option++) {
		char letter[] = {'-', option->letter, ',', ' ', '\0'};
		_free_ char *term = xasprintf("%s--%s%s%s", option->letter ? letter : "", option->name,
					      option->value ? " " : "", option->value ? option->value : "");

		if (option->help)
			help_print_row(out, term, option->help);
	}
}

static void print_lines(struct out *out, const char *first_prefix, const char *prefix, const char *name,
			const char *text)
{
	do {
		int size = (int)strcspn(text, "\n");

		out_printf(out, "%s%s%s%.*s\n", first_prefix, name, *name && size ? " " : "", size, text);
		first_prefix = prefix;
		text += size + (text[size] != '\0');
	} while (*text);
}

static void command_print_help(const struct command *command, struct out *out)
{
	print_lines(out, "Usage: tracectl ", "       tracectl ", command->name, command->usage ? command->usage : "");
	if (command->about) {
		out_char(out, '\n');
		print_wrapped(out, command->about, 0);
	}
	if (command->more_help)
		command->more_help(out);
	for (size_t i = 0; i < COMMAND_MAX_GROUPS; i++)
		if (command->groups[i].options)
			print_group(out, &command->groups[i]);
	if (command->examples) {
		out_text(out, "\nExamples:\n");
		print_lines(out, "  ", "  ", "", command->examples);
	}
}

/* By name, or by letter if `name` is NULL. */
static const struct cli_option *find_option(const struct command *command, const char *name, char letter,
					    struct suggestion *suggestion)
{
	for (size_t i = 0; i < COMMAND_MAX_GROUPS; i++)
		for (const struct cli_option *option = command->groups[i].options; option && option->name; option++) {
			if (name ? streq(option->name, name) : option->letter == letter)
				return option;
			if (option->help)
				suggestion_offer(suggestion, option->name);
		}
	return NULL;
}

/* Takes the option at argv[*at], and moves *at on to its value if that is the next word. */
static int parse_option(const struct command *command, int argc, char **argv, int *at)
{
	const char *word = argv[*at];
	bool is_long = word[1] == '-';
	_free_ char *typed = xstrndup(word, strcspn(word, "="));
	struct suggestion suggestion = {.typed = typed + 1 + is_long};
	const struct cli_option *option = find_option(command, is_long ? typed + 2 : NULL, word[1], &suggestion);

	if (!option && suggestion.best)
		return fail_usage(command->name, "%s has no option %s (did you mean --%s?)", command->name, typed,
				  suggestion.best);
	if (!option)
		return fail_usage(command->name, "%s has no option %s", command->name, typed);

	if (!is_long)
		typed[2] = '\0';
	const char *value = word[strlen(typed)] ? word + strlen(typed) + is_long : NULL;
	if (value && !option->value)
		return fail_usage(command->name, "%s takes no value", typed);
	if (!value && option->value) {
		/* "-o --json" is a forgotten value far more often than a file of that name. */
		if (*at + 1 == argc || starts_with(argv[*at + 1], "--"))
			return fail_usage(command->name, "%s needs a value: %s %s", typed, typed, option->value);
		value = argv[++*at];
	}

	struct error error = {0};
	if (option->parse(option, value, &error) < 0) {
		fail("%s: %s", typed, error.text);
		return EXIT_USAGE;
	}
	return EXIT_DONE;
}

static bool asks_for_help(int argc, char **argv)
{
	for (int at = 1; at < argc && !streq(argv[at], "--"); at++)
		if (streq(argv[at], "--help") || streq(argv[at], "-h"))
			return true;
	return false;
}

static int check_operands(const struct command *command)
{
	const char *usage = command->usage ? command->usage : "";

	if (command->operand_count < command->min_operands)
		return fail_usage(command->name, "too few arguments for %s %.*s", command->name,
				  (int)strcspn(usage, "\n"), usage);
	if (command->operand_count > command->max_operands)
		return fail_usage(command->name, "%s does not expect \"%s\"%s", command->name,
				  command->operands[command->max_operands],
				  command->takes_command && !command->rest ? " (a command goes after --)" : "");
	return EXIT_DONE;
}

bool command_parse(struct command *command, int argc, char **argv)
{
	bool only_operands = false;

	command->operands = argv + 1;
	command->operand_count = 0;
	command->rest = NULL;
	command->status = EXIT_DONE;
	if (asks_for_help(argc, argv)) {
		command_print_help(command, console_out());
		return false;
	}
	for (int at = 1; at < argc && !command->rest && command->status == EXIT_DONE; at++) {
		if (only_operands || argv[at][0] != '-' || argv[at][1] == '\0')
			command->operands[command->operand_count++] = argv[at];
		else if (!streq(argv[at], "--"))
			command->status = parse_option(command, argc, argv, &at);
		else if (command->takes_command)
			command->rest = argv + at + 1;
		else
			only_operands = true;
	}
	if (command->status == EXIT_DONE)
		command->status = check_operands(command);
	return command->status == EXIT_DONE;
}
