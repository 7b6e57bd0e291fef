/* tracectl's verbs. Each is one file that ends with its row: VERB(.name = "info", ...). */
#pragma once

#include <stdbool.h>

enum exit_status {
	EXIT_DONE = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_DEADLOCK = 3,
	EXIT_BAD_CAPTURE = 65, /* this and the next are as in sysexits.h */
	EXIT_TRY_LATER = 75,
	EXIT_RECORD_FAILED = 125,
};

enum verb_group {
	VERBS_RECORD,
	VERBS_READ,
	VERBS_OTHER,
};

/* What comes before the verb on the command line. */
struct global_options {
	const char *socket; /* --socket, TRACERD_SOCKET or the default */
};

struct verb {
	const char *name;
	enum verb_group group;
	const char *summary;
	/* argv[0] is the verb. Handles --help itself. Returns an enum exit_status. */
	int (*run)(const struct global_options *global, int argc, char **argv);
};

/* The linker gathers the rows into the table that main.c reads. */
#define VERB(...)                                           \
	static const struct verb this_verb = {__VA_ARGS__}; \
	static const struct verb *const verb_row __attribute__((used, section("verbs"))) = &this_verb
