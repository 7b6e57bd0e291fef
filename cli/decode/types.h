/* A choice of event types, as --type and --zones make it. */
#pragma once

#include "cli/term/options.h"
#include "proto/events.h"

/* All zeros holds every type. */
struct type_set {
	bool chosen[EVENT_TYPE_LIMIT];
	bool is_narrowed;
};

/* Parsers whose `to` is a struct type_set. Each adds what a list with commas names: types or globs, and zones. */
int option_types(const struct cli_option *option, const char *text, struct error *error);
int option_zones(const struct cli_option *option, const char *text, struct error *error);

/* clang-format off */
#define OPTIONS_TYPES(set) \
	{"type", 't', "TYPE[,TYPE]", "only these types; a glob such as 'SYSCALL_*' names several", option_types, (set)}, \
	{"zones", 0, "ZONE[,ZONE]", "only the types of these zones, and those of --type", option_zones, (set)}
/* clang-format on */

static inline bool type_set_has(const struct type_set *set, uint32_t type)
{
	return !set->is_narrowed || set->chosen[type];
}
