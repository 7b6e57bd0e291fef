#include "cli/decode/manual.h"

#include "cli/decode/zone_texts.h"
#include "cli/foreign/origins.h"

void event_print_fields(struct out *out, const struct event *event)
{
	for (unsigned i = 0; i < event->arg_count; i++)
		out_printf(out, "%s%s", i > 0 ? ", " : "", event->args[i].name);
	for (unsigned i = 0; i < event->string_count; i++)
		out_printf(out, "%s\"%s\"", i > 0 || event->arg_count > 0 ? ", " : "", event->strings[i]);
}

static void print_zones(struct out *out)
{
	out_text(out, "\n## Zones\n\n| Zone | Records | Through | Cost |\n|---|---|---|---|\n");
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
		const struct zone_text *text = &zone_texts[zone];

		out_printf(out, "| [%s](#%s) | %s | %s | %s |\n", zone_name(zone), zone_name(zone), text->records,
			   text->through, text->cost);
	}
	out_printf(out, "\n%s\n", zone_costs_source);
}

static void print_types(struct out *out, enum zone zone)
{
	out_printf(out, "\n### %s\n\n| Type | No. | Arguments | Meaning |\n|---|---|---|---|\n", zone_name(zone));
	for (const struct event *event = event_next(NULL); event; event = event_next(event)) {
		if (event->zone != zone)
			continue;
		out_printf(out, "| `%s` | %u | ", event->name, event->type);
		event_print_fields(out, event);
		out_printf(out, " | %s |\n", event->summary);
	}
}

static void print_users(struct out *out, enum arg_kind kind)
{
	const char *separator = "";

	for (const struct event *event = event_next(NULL); event; event = event_next(event))
		for (unsigned i = 0; i < event->arg_count; i++) {
			if (event->args[i].kind != kind)
				continue;
			out_printf(out, "%s%s of `%s`", separator, event->args[i].name, event->name);
			separator = ", ";
		}
}

static void print_values(struct out *out)
{
	out_text(out, "\n## Named values\n\nA slice stores a value's place in its list, from 0.\n\n"
		      "| Values | Arguments |\n|---|---|\n");
	for (enum arg_kind kind = 0; kind < ARG_KIND_COUNT; kind++) {
		if (!arg_value_name(kind, 0))
			continue;
		for (uint64_t value = 0; arg_value_name(kind, value); value++)
			out_printf(out, "%s`%s`", value > 0 ? ", " : "| ", arg_value_name(kind, value));
		out_text(out, " | ");
		print_users(out, kind);
		out_text(out, " |\n");
	}
}

static void print_origins(struct out *out)
{
	out_text(out,
		 "\n## Other tracers' names\n\n"
		 "Each command lists a tracer's names with the type that carries the same fact, or with the reason "
		 "why none does.\nMaple's types keep their names, numbers and argument order.\n\n"
		 "| Tracer | Command | Names | With a type |\n|---|---|---|---|\n");
	for (const struct origin *origin = origins; origin->key; origin++) {
		origin_names names = {0};
		size_t typed = 0;

		origin->list(&names);
		VEC_FOREACH(name, &names)
			typed += name->types[0] != 0;
		out_printf(out, "| %s | `tracectl events --names %s` | %zu | %zu |\n", origin->title, origin->key,
			   names.count, typed);
		vec_free(&names);
	}
}

void manual_print(struct out *out)
{
	out_text(out,
		 "<!-- Written by `make docs` from proto/events.def and proto/zones.def. -->\n"
		 "# Events\n\n"
		 "A capture is a sequence of entries. Each has a type, a time, a thread and a CPU, and may have a call "
		 "site and a stack.\n`--zones` chooses what is recorded, and [`tracectl dump`](reading.md) prints it. "
		 "`tracectl events` prints this list.\n");
	print_zones(out);
	out_text(out,
		 "\n## Types\n\nArguments are in the order of a slice's `arg`; those in quotes are strings. An entry "
		 "may stop before its last\narguments. Its thread is the one that did the thing, unless the meaning "
		 "says otherwise. In proto/log.proto\neach name begins with `LOG_ENTRY_`.\n");
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		print_types(out, zone);
	print_values(out);
	print_origins(out);
}
