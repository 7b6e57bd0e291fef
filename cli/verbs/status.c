/* tracectl status: the captures that are running. */
#include "cli/client/call.h"
#include "cli/client/show.h"
#include "cli/term/console.h"
#include "cli/term/options.h"
#include "cli/term/table.h"
#include "lib/text/escape.h"

#define PPM 1e6

static void add_row(struct table *table, const Control__Capture *capture)
{
	_free_ char *target = format_target(capture);

	table_cell(table, capture->name);
	table_cell(table, target);
	bool is_degraded = *capture->degraded && capture->state == CONTROL__STATE__STATE_RECORDING;

	table_cell(table, is_degraded ? "degraded" : state_name(capture->state));
	if (capture->for_ns && capture->for_ns % NS_PER_SEC == 0 && capture->for_ns < 1000 * NS_PER_SEC)
		table_cellf(table, "%ju/%ju s", capture->elapsed_ns / NS_PER_SEC, capture->for_ns / NS_PER_SEC);
	else if (capture->for_ns)
		table_cellf(table, "%s/%s", format_duration(capture->elapsed_ns).text,
			    format_duration(capture->for_ns).text);
	else
		table_cell(table, format_duration(capture->elapsed_ns).text);
	table_cell(table, format_percent(capture->cost_ppm / PPM).text);
	if (capture->ring_ns)
		table_cellf(table, "%s ring", format_duration(capture->ring_ns).text);
	else
		table_cell(table, format_size(capture->bytes).text);
	table_cell(table, format_count(capture->lost).text);
}

static void print_heading(const Control__Capture *capture)
{
	out_char(console_out(), '\n');
	out_escaped(console_out(), capture->name);
	out_char(console_out(), '\n');
}

/* What the table has no room for. */
static void print_notes(const Control__Capture *capture)
{
	bool lacks_zones = false, costs_others = capture->others_cost_ppm >= PPM / 1000;

	for (size_t i = 0; i < capture->n_zones; i++)
		lacks_zones |= capture->zones[i]->state != ZONE_ON;
	if (lacks_zones || costs_others || *capture->degraded || capture->slows_target || *capture->oom_kill)
		print_heading(capture);
	if (*capture->oom_kill) {
		out_escaped(console_out(), capture->oom_kill);
		out_char(console_out(), '\n');
	}
	if (*capture->degraded)
		out_printf(console_out(), "degraded  %s\n", capture->degraded);
	if (lacks_zones)
		show_zones(stdout, capture);
	if (capture->slows_target) {
		_free_ char *text = slowdown_text(capture);

		out_escaped(console_out(), text);
		out_char(console_out(), '\n');
	}
	if (costs_others)
		out_printf(console_out(), "the syscall zone also costs other processes about %s of the machine\n",
			   format_percent(capture->others_cost_ppm / PPM).text);
}

static void print_status(const Control__Reply *reply)
{
	_cleanup_(table_free) struct table table = table_new("NAME|TARGET|STATE|TIME|COST|SIZE|LOST");

	if (!reply->n_captures) {
		out_text(console_out(), "no capture is running\n");
		return;
	}
	for (size_t i = 0; i < reply->n_captures; i++)
		add_row(&table, reply->captures[i]);
	table_print(&table, console_out());
	for (size_t i = 0; i < reply->n_captures; i++)
		print_notes(reply->captures[i]);
}

static int run(const struct global_options *global, int argc, char **argv)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	_message_ Control__Reply *reply = NULL;
	bool as_json = false;
	const struct cli_option options[] = {OPTION_JSON(&as_json), {0}};
	struct command command = {
		.name = "status",
		.usage = "[--json]",
		.about = "Shows the captures that are running. COST is the estimated slowdown of the target.",
		.groups = {{"Options", options}},
	};

	if (!command_parse(&command, argc, argv))
		return command.status;
	request.verb = CONTROL__VERB__VERB_STATUS;
	if (call_daemon(global, &request, NULL, &reply) != EXIT_DONE)
		return EXIT_FAILED;
	if (as_json)
		show_captures_json(stdout, reply->captures, reply->n_captures);
	else
		print_status(reply);
	return EXIT_DONE;
}

VERB(.name = "status", .group = VERBS_RECORD, .summary = "show the captures that are running", .run = run);
