/* The command line that fleet report and fleet diff share. */
#pragma once

#include "cli/fleet/query.h"

/* For `_cleanup_(question_free) struct question question = {0}`. */
struct question {
	const struct fleet_kind *kind;
	struct selection selection;
	uint64_t top;
	bool json;
	struct store_options store_options;
	struct clickhouse store;
};

/* `command` has its texts, and `own` its further options. False means that the verb is to return command->status. */
bool question_parse(struct question *question, struct command *command, const struct cli_option *own, int argc,
		    char **argv);
/* Connects, and checks the tables. */
int question_open(struct question *question, struct error *error);
void question_free(struct question *question);
