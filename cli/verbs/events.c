/* tracectl events: the types that a capture can hold, and what other tracers call them. */
#include <strings.h>

#include "cli/decode/manual.h"
#include "cli/decode/types.h"
#include "cli/decode/zone_texts.h"
#include "cli/foreign/origins.h"
#include "cli/term/console.h"
#include "cli/term/table.h"
#include "cli/verbs/verb.h"
#include "lib/text/json.h"

#define ORIGIN_KEYS "maple, celog or rtems"

static void print_zone(struct out *out, const struct type_set *types, enum zone zone, bool *first)
{
	_cleanup_(table_free) struct table table = table_new("||");
	const struct zone_text *text = &zone_texts[zone];
	bool any = false;

	for (const struct event *event = event_next(NULL); event; event = event_next(event)) {
		_cleanup_(out_free) struct out fields = OUT_TO_MEMORY;

		if (event->zone != zone || !type_set_has(types, event->type))
			continue;
		event_print_fields(&fields, event);
		table_cell(&table, event->name);
		table_cellf(&table, "%3u", event->type);
		table_cellf(&table, fields.used ? "%s (%s)" : "%s", event->summary, out_string(&fields));
		any = true;
	}
	if (!any)
		return;
	out_printf(out, "%s%s: %s\n", TAKE(*first, false) ? "" : "\n", zone_name(zone), text->records);
	if (*text->cost)
		out_printf(out, "cost: %s\n", text->cost);
	table.indent = 2;
	table_print(&table, out);
}

static void write_arg(struct json *json, const struct event_arg *arg)
{
	json_begin_object(json, NULL);
	json_text(json, "name", arg->name);
	json_text(json, "kind", arg_kind_name(arg->kind));
	if (arg_value_name(arg->kind, 0)) {
		json_begin_array(json, "values");
		for (uint64_t value = 0; arg_value_name(arg->kind, value); value++)
			json_text(json, NULL, arg_value_name(arg->kind, value));
		json_end_array(json);
	}
	json_end_object(json);
}

static void write_event(struct json *json, const struct event *event)
{
	json_begin_object(json, NULL);
	json_text(json, "type", event->name);
	json_uint(json, "number", event->type);
	json_text(json, "zone", zone_name(event->zone));
	json_begin_array(json, "args");
	for (unsigned i = 0; i < event->arg_count; i++)
		write_arg(json, &event->args[i]);
	json_end_array(json);
	json_begin_array(json, "strings");
	for (unsigned i = 0; i < event->string_count; i++)
		json_text(json, NULL, event->strings[i]);
	json_end_array(json);
	json_text(json, "summary", event->summary);
	json_end_object(json);
}

static void show_types(struct out *out, const struct type_set *types, bool as_json)
{
	struct json json = JSON_TO(out);
	bool first = true;

	if (!as_json) {
		for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
			print_zone(out, types, zone, &first);
		return;
	}
	json_begin_array(&json, NULL);
	for (const struct event *event = event_next(NULL); event; event = event_next(event))
		if (type_set_has(types, event->type))
			write_event(&json, event);
	json_end_array(&json);
}

static void write_name(struct json *json, const struct origin_name *name)
{
	json_begin_object(json, NULL);
	json_text(json, "name", name->name);
	json_text(json, "type", event_table[name->types[0]].name);
	json_begin_array(json, "types");
	for (size_t i = 0; i < ORIGIN_MAX_TYPES && name->types[i]; i++)
		json_text(json, NULL, event_table[name->types[i]].name);
	json_end_array(json);
	json_text(json, "note", name->types[0] && *name->note ? name->note : NULL);
	json_text(json, "reason", name->types[0] ? NULL : name->note);
	json_end_object(json);
}

static void add_name(struct table *table, const struct origin_name *name)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	origin_print_types(&text, name, ", ");
	if (*name->note)
		out_printf(&text, name->types[0] ? " (%s)" : "none: %s", name->note);
	table_cell(table, name->name);
	table_cell(table, out_string(&text));
}

static bool is_chosen(const struct origin_name *name, const struct type_set *types)
{
	for (size_t i = 0; i < ORIGIN_MAX_TYPES; i++)
		if (type_set_has(types, name->types[i]))
			return true;
	return false;
}

static void show_names(struct out *out, const struct origin *origin, const struct type_set *types, bool as_json)
{
	_free_ char *titles = xasprintf("%s...|TYPE HERE", origin->prefix);
	_cleanup_(table_free) struct table table = table_new(titles);
	struct json json = JSON_TO(out);
	origin_names names = {0};

	origin->list(&names);
	if (as_json)
		json_begin_array(&json, NULL);
	VEC_FOREACH(name, &names) {
		if (is_chosen(name, types) && as_json)
			write_name(&json, name);
		else if (is_chosen(name, types))
			add_name(&table, name);
	}
	if (as_json)
		json_end_array(&json);
	else
		table_print(&table, out);
	vec_free(&names);
}

static int option_origin(const struct cli_option *option, const char *text, struct error *error)
{
	for (const struct origin *origin = origins; origin->key; origin++)
		if (strcasecmp(origin->key, text) == 0) {
			*(const struct origin **)option->to = origin;
			return 0;
		}
	return error_set(error, EINVAL, "there is no list for \"%s\": choose " ORIGIN_KEYS, text);
}

static int run_events(const struct global_options *global, int argc, char **argv)
{
	const struct origin *origin = NULL;
	struct type_set types = {0};
	bool as_json = false, as_markdown = false;
	const struct cli_option options[] = {
		OPTIONS_TYPES(&types),
		{"names", 0, "TRACER", "list another tracer's names, with our types: " ORIGIN_KEYS, option_origin,
		 &origin},
		OPTION_JSON(&as_json),
		{"markdown", 0, NULL, "print the manual's page of events", option_flag, &as_markdown},
		{0},
	};
	struct command command = {
		.name = "events",
		.usage = "[OPTIONS]",
		.about = "Lists the types of event by zone, each with its number, meaning and arguments.",
		.groups = {{"Options", options}},
		.examples = "tracectl events --zones lockwait\ntracectl events --names celog",
	};

	(void)global;
	if (!command_parse(&command, argc, argv))
		return command.status;
	if (as_markdown && (as_json || origin || types.is_narrowed))
		return fail_usage("events", "--markdown prints the whole page, and takes no other option");
	if (as_markdown)
		manual_print(console_out());
	else if (origin)
		show_names(console_out(), origin, &types, as_json);
	else
		show_types(console_out(), &types, as_json);
	return EXIT_DONE;
}

VERB(.name = "events", .group = VERBS_OTHER, .summary = "list the types of event, and other tracers' names for them",
     .run = run_events);
