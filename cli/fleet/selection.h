/* Which of a store's captures a question is about: its options, and the same as SQL. */
#pragma once

#include "cli/term/options.h"

typedef VEC(const char *) text_list;

/* The texts are the command line's. All zeros is every capture. */
struct selection {
	text_list services, hosts, builds; /* any of each list */
	text_list labels;                  /* all of them, as KEY=VALUE */
	uint64_t since, until;             /* in seconds since 1970; 0 for no limit. `until` is not included. */
	const struct selection *within;    /* that applies too; may be NULL */
};

/* clang-format off */
#define OPTIONS_SELECTION(selection) \
	{"service", 0, "NAME", "only this service; may be repeated", option_texts, &(selection)->services}, \
	{"host", 0, "NAME", "only this host; may be repeated", option_texts, &(selection)->hosts}, \
	{"label", 0, "KEY=VALUE", "only captures with this label; may be repeated", option_labels, &(selection)->labels}, \
	{"build", 0, "ID", "only captures with a program or library whose build id begins so", option_builds, &(selection)->builds}, \
	{"since", 0, "WHEN", "only captures that began then or later: 7d, yesterday, 2026-03-10, '2026-03-10 14:00'", option_when, &(selection)->since}, \
	{"until", 0, "WHEN", "only captures that began before then", option_when, &(selection)->until}
/* clang-format on */

/* Each adds to a text_list. */
int option_texts(const struct cli_option *option, const char *text, struct error *error);
int option_labels(const struct cli_option *option, const char *text, struct error *error);
int option_builds(const struct cli_option *option, const char *text, struct error *error);
/* Into a uint64_t. */
int option_when(const struct cli_option *option, const char *text, struct error *error);
/* Into a struct selection: KEY=VALUE, build:ID, host:NAME, service:NAME or WHEN..WHEN. */
int option_side(const struct cli_option *option, const char *text, struct error *error);

/* Whether one of the labels has the key of `label`. */
bool labels_have_key(const text_list *labels, const char *label);

bool selection_is_everything(const struct selection *selection);
void selection_free(struct selection *selection);

/* A condition on the table `captures`. The caller frees it. */
char *selection_of_captures(const struct selection *selection);
/* "PREWHERE ...", which picks the rows of `totals` of one kind. The caller frees it. */
char *selection_of_totals(const struct selection *selection, const char *kind);
