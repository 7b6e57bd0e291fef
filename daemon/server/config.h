/* The configuration directory: tracerd.conf holds the daemon's limits, and captures.d/NAME.conf a schedule each. */
#pragma once

#include "lib/settings/settings.h"

#define SCHEDULE_LIMIT 256

struct limits {
	uint64_t min_free_bytes, max_captures, max_clients;
	char metrics_file[1024]; /* empty for none */
};

#define LIMITS_DEFAULT ((struct limits){.min_free_bytes = 256 * MIB, .max_captures = 16, .max_clients = 64})

struct config_schedule {
	char *name, *file;
	char *fault;       /* it begins with FILE:LINE; NULL for a good file */
	setting_list list; /* as written. It is empty after any fault but an ambiguous value. */
};

/* All zeros is an empty one. */
struct config {
	struct limits limits;
	char *ambiguity; /* of a value in tracerd.conf, which is read as release 0.1.0 read it; or NULL */
	VEC(struct config_schedule) schedules;
};

/* What is missing has its default. An error begins with FILE:LINE. A bad schedule is no error, but has a `fault`.
 * Free `config` either way. */
int config_load(const char *directory, struct config *config, struct error *error);
void config_free(struct config *config);

/* The content of one file. `file` is for messages. */
int config_parse_limits(const char *file, struct bytes text, struct limits *limits, struct error *error);
int config_parse_schedule(const char *file, struct bytes text, setting_list *list, struct error *error);
