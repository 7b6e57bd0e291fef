/* The command line of a verb: one table parses it and prints its --help.
 *
 *	const struct cli_option options[] = {
 *		{"top", 'n', "N", "show this many rows", option_uint, &top},
 *		OPTION_JSON(&as_json),
 *		{0},
 *	};
 *	struct command command = {.name = "report", .usage = "KIND CAPTURE [OPTIONS]", .about = "...",
 *				  .groups = {{"Options", options}}, .min_operands = 2, .max_operands = 2};
 *
 *	if (!command_parse(&command, argc, argv))
 *		return command.status;
 */
#pragma once

#include "lib/base/error.h"
#include "lib/base/vec.h"
#include "lib/text/out.h"

#define COMMAND_MAX_GROUPS 6
#define OPERANDS_UNLIMITED INT32_MAX

struct cli_option {
	const char *name;  /* without dashes; NULL ends a table */
	char letter;       /* or 0 */
	const char *value; /* what help calls its value; NULL if it takes none */
	const char *help;  /* NULL hides it */
	/* `text` is NULL if it takes no value. The parser puts the option's name before the error. */
	int (*parse)(const struct cli_option *option, const char *text, struct error *error);
	void *to;
};

/* A table that is defined elsewhere, such as the settings, joins in as a group whose rows are made at run time and
 * share one `parse`, which tells them apart by name. */
struct option_group {
	const char *title;
	const struct cli_option *options;
};

struct command {
	const char *name;  /* "dump", "schedule add" */
	const char *usage; /* what follows the name; a line for each form */
	const char *about;
	struct option_group groups[COMMAND_MAX_GROUPS];
	void (*more_help)(struct out *out); /* printed after `about`; may be NULL */
	const char *examples;               /* a line each; may be NULL */
	int min_operands, max_operands;
	bool takes_command; /* what follows `--` goes to `rest`, not to the operands */

	/* The result. Both lists point into argv, whose order changes. */
	char **operands;
	int operand_count;
	char **rest; /* ends with NULL; itself NULL without a `--` */
	int status;
};

/* Options may stand before and after operands, as --name VALUE, --name=VALUE, -x VALUE or -xVALUE. argv[0] is skipped.
 * False means that it has printed help or a usage error, and the verb is to return command->status. */
bool command_parse(struct command *command, int argc, char **argv);
/* A row of help in the layout of the options, for more_help. */
void help_print_row(struct out *out, const char *term, const char *help);

/* Parsers, with what `to` points at. */
int option_flag(const struct cli_option *option, const char *text, struct error *error);   /* bool */
int option_string(const struct cli_option *option, const char *text, struct error *error); /* const char * */
int option_uint(const struct cli_option *option, const char *text, struct error *error);   /* uint64_t */
/* This may be repeated, and adds to a list that the caller frees with vec_free. */
int option_ids(const struct cli_option *option, const char *text, struct error *error); /* id_list; "7,8" */

typedef VEC(uint32_t) id_list;

/* clang-format off */
#define OPTION_JSON(flag) {"json", 0, NULL, "print JSON", option_flag, (flag)}
/* clang-format on */
