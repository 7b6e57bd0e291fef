/* tracectl info: what a capture holds, and how far to trust it. */
#include <time.h>

#include "cli/model/source.h"
#include "cli/report/trust.h"
#include "cli/term/table.h"
#include "cli/verbs/verb.h"
#include "lib/text/units.h"
#include "proto/events.h"

#define MAX_KILLS_SHOWN 5

static void add_start(struct table *table, const struct trace_summary *summary)
{
	time_t seconds = (time_t)((summary->info.realtime_ns + summary->from_ns) / NS_PER_SEC);
	char text[64];
	struct tm local;

	if (summary->info.realtime_ns == 0 || !localtime_r(&seconds, &local) ||
	    !strftime(text, sizeof(text), "%F %T %Z", &local))
		return;
	table_cell(table, "started");
	table_cell(table, text);
}

static void add_zones(struct table *table, const struct trace_summary *summary, enum zone_state state)
{
	_cleanup_(out_free) struct out list = OUT_TO_MEMORY;

	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		if (summary->zones[zone] == state)
			out_printf(&list, "%s%s%s", list.used ? ", " : "", zone_name(zone),
				   state == ZONE_ON && (summary->zones_with_gaps & ZONE_BIT(zone)) ? " (with gaps)"
												   : "");
	if (list.used == 0)
		return;
	table_cellf(table, "zones %s", arg_value_name(ARG_ZONE_STATE, state));
	table_cell(table, out_string(&list));
}

static void add_sampling(void *table, const char *text)
{
	table_cell(table, "sampling");
	table_cell(table, text);
}

static void add_if_known(struct table *table, const char *label, const char *value)
{
	if (!*value)
		return;
	table_cell(table, label);
	table_cell(table, value);
}

static void add_oom_kills(struct table *table, const struct trace_summary *summary)
{
	size_t shown = MIN(summary->oom_kills.count, MAX_KILLS_SHOWN);

	for (size_t i = 0; i < shown; i++) {
		const struct oom_kill *kill = &summary->oom_kills.items[i];

		table_cell(table, i == 0 ? "killed" : "");
		table_cellf(table, "at %.3f s %s", (double)kill->time_ns / NS_PER_SEC, oom_kill_text(kill).text);
	}
	if (summary->counts[EV_OOM_KILL] > shown) {
		table_cell(table, "");
		table_cellf(table, "and %s more", format_count(summary->counts[EV_OOM_KILL] - shown).text);
	}
}

static void print_facts(struct out *out, const struct trace_summary *summary, const char *path)
{
	_cleanup_(table_free) struct table table = table_new("|");
	const struct trace_info *info = &summary->info;

	table_cell(&table, "capture");
	table_cellf(&table, "%s (%s)", path, summary->complete ? "complete" : "incomplete");
	add_if_known(&table, "id", trace_id_format(info->id).text);
	if (info->host[0]) {
		table_cell(&table, "host");
		table_cellf(&table, "%s, Linux %s, %u CPU%s", info->host, info->kernel, info->cpu_count,
			    info->cpu_count == 1 ? "" : "s");
	}
	add_if_known(&table, "machine id", trace_id_format(info->machine_id).text);
	add_if_known(&table, "architecture", info->architecture);
	add_if_known(&table, "unit", info->unit);
	add_if_known(&table, "container", info->container);
	add_if_known(&table, "pod", info->pod);
	add_if_known(&table, "cgroup", info->cgroup);
	add_start(&table, summary);
	if (summary->from_ns > 0 && !info->untimed) {
		table_cell(&table, "covers");
		table_cellf(&table, "%.3f s to %.3f s", (double)summary->from_ns / NS_PER_SEC,
			    (double)summary->to_ns / NS_PER_SEC);
	}
	if (summary->end_reason[0]) {
		table_cell(&table, "ended");
		table_cell(&table, summary->end_reason);
	}
	add_oom_kills(&table, summary);
	table_cell(&table, "events");
	table_cellf(&table, "%s recorded, %s lost", format_count(summary->events).text,
		    format_count(summary->lost).text);
	table_cell(&table, "size");
	table_cellf(&table, "%s in %u slice%s", format_size(summary->bytes).text, summary->slices,
		    summary->slices == 1 ? "" : "s");
	add_zones(&table, summary, ZONE_ON);
	add_zones(&table, summary, ZONE_SAMPLED);
	add_zones(&table, summary, ZONE_SHED);
	add_zones(&table, summary, ZONE_UNAVAILABLE);
	trust_each_sampling(summary, add_sampling, &table);
	table_print(&table, out);
}

static void print_counts(struct out *out, const struct trace_summary *summary)
{
	_cleanup_(table_free) struct table table = table_new("TYPE|ZONE|>COUNT");

	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		for (const struct event *event = event_next(NULL); event; event = event_next(event)) {
			if (event->zone != zone || summary->counts[event->type] == 0)
				continue;
			table_cell(&table, event->name);
			table_cell(&table, zone_name(zone));
			table_cell(&table, format_count(summary->counts[event->type]).text);
		}
	table_print(&table, out);
}

static int run_info(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(source_close) struct source source = {0};
	struct out *out = console_out();
	bool as_json = false;
	const struct cli_option options[] = {OPTION_JSON(&as_json), {0}};
	struct command command = {
		.name = "info",
		.usage = "CAPTURE [--json]",
		.about = "Reads a capture through, and says what it holds and what was lost, sampled, shed or "
			 "damaged.\n" CAPTURE_HELP,
		.groups = {{"Options", options}},
		.min_operands = 1,
		.max_operands = 1,
	};
	struct error error;

	if (!command_parse(&command, argc, argv))
		return command.status;
	if (source_open(&source, global->socket, command.operands[0], NULL, &error) < 0)
		return fail_with(&error);
	while (source_next(&source))
		;

	const struct trace_summary *summary = reader_summary(source.reader);
	if (as_json) {
		trust_write_json(&JSON_TO(out), NULL, summary, source.path);
		return EXIT_DONE;
	}
	trust_print(out, summary);
	out_char(out, '\n');
	print_facts(out, summary, source.path);
	out_char(out, '\n');
	print_counts(out, summary);
	return EXIT_DONE;
}

VERB(.name = "info", .group = VERBS_READ, .summary = "say what a capture holds and how far to trust it",
     .run = run_info);
