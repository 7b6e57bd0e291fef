#include "cli/foreign/origins.h"

#include <fnmatch.h>

/* clang-format off */
#define IS(name, note, ...) {name, {__VA_ARGS__}, note},
#define NONE(name, reason) {name, {0}, reason},
/* clang-format on */

static const struct origin_name celog_rows[] = {
#include "cli/foreign/origins_celog.def"
};

static const struct origin_name rtems_rules[] = {
#include "cli/foreign/origins_rtems.def"
};

/* The importer's list, and the two families that have numbers for names. */
static const char *const rtems_names[] = {
#define E(name, ...) #name,
#include "cli/foreign/rtems_events.def"
#undef E
	"SYSTEM_n",
	"USER_n",
};

static void list_maple(origin_names *names)
{
	vec_push(names, (struct origin_name){.name = "INVALID", .types = {0}, .note = "Maple never writes it"});
	for (const struct event *event = event_next(NULL); event; event = event_next(event))
		if (event_is_maple(event->type))
			vec_push(names, (struct origin_name){.name = event->name, .types = {event->type}, .note = ""});
}

static void list_celog(origin_names *names)
{
	for (size_t i = 0; i < ARRAY_SIZE(celog_rows); i++)
		vec_push(names, celog_rows[i]);
}

/* A name that no rule matches gets neither a type nor a reason, which a test refuses. */
static void list_rtems(origin_names *names)
{
	for (size_t i = 0; i < ARRAY_SIZE(rtems_names); i++) {
		struct origin_name row = {.note = ""};

		for (size_t rule = ARRAY_SIZE(rtems_rules); rule-- > 0;)
			if (fnmatch(rtems_rules[rule].name, rtems_names[i], FNM_EXTMATCH) == 0)
				row = rtems_rules[rule];
		row.name = rtems_names[i];
		vec_push(names, row);
	}
}

const struct origin origins[] = {
	{"maple", "Maple", "LOG_ENTRY_", list_maple},
	{"celog", "Windows CE's CeLog", "CELID_", list_celog},
	{"rtems", "RTEMS's event recording", "RTEMS_RECORD_", list_rtems},
	{0},
};

void origin_print_types(struct out *out, const struct origin_name *name, const char *separator)
{
	for (size_t i = 0; i < ORIGIN_MAX_TYPES && name->types[i]; i++) {
		out_text(out, i > 0 ? separator : "");
		out_text(out, event_table[name->types[i]].name);
	}
}
