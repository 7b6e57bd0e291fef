/* tracectl schedule: captures that the daemon starts by itself. */
#include <time.h>

#include "cli/client/call.h"
#include "cli/client/plan.h"
#include "cli/client/show.h"
#include "cli/term/console.h"
#include "cli/term/options.h"
#include "cli/term/table.h"
#include "lib/control/target.h"
#include "lib/text/escape.h"
#include "lib/text/json.h"

#define TIME_FORMAT "%Y-%m-%d %H:%M:%S"
#define ABOUT                                                                                                        \
	"A schedule looks up its target for each run, skips a run if the previous one is still going, and survives " \
	"restarts. Its runs are "                                                                                    \
	"named NAME-TIMESTAMP in `tracectl list`."

static struct formatted format_next(const Control__Schedule *schedule)
{
	uint64_t wait_ns = schedule->next_ns - MIN(schedule->next_ns, clock_ns(CLOCK_REALTIME));
	bool on_the_minute = schedule->next_ns % (60 * NS_PER_SEC) == 0;

	if (schedule->broken)
		return (struct formatted){"never"};
	if (!schedule->next_ns)
		return (struct formatted){"always"};
	if (wait_ns > NS_PER_SEC * 6 * 24 * 3600)
		return format_local_time(schedule->next_ns, "%Y-%m-%d %H:%M %Z");
	return format_local_time(schedule->next_ns, on_the_minute ? "%a %H:%M %Z" : "%a %H:%M:%S %Z");
}

/* A run in progress is shown as degraded for as long as its conditions could miss something. */
static Control__Run shown_run(const Control__Schedule *schedule, size_t index)
{
	Control__Run run = *schedule->runs[index];

	if (run.outcome == CONTROL__OUTCOME__OUTCOME_RUNNING && *schedule->degraded) {
		run.outcome = CONTROL__OUTCOME__OUTCOME_DEGRADED;
		run.why = schedule->degraded;
	}
	return run;
}

/* A store that was taken out of the settings may have left a backlog. */
static bool pushes(const Control__Schedule *schedule)
{
	if (!schedule->backlog)
		return false;
	for (size_t i = 0; i < schedule->n_settings; i++)
		if (streq(schedule->settings[i]->key, "store"))
			return true;
	return schedule->backlog->captures > 0;
}

static void write_json_time(struct json *json, const char *key, uint64_t realtime_ns)
{
	json_text(json, key, realtime_ns ? format_local_time(realtime_ns, FORMAT_ISO_TIME).text : NULL);
}

static void write_json_push(struct json *json, const Control__Schedule *schedule)
{
	const Control__Backlog *backlog = schedule->backlog;

	if (!pushes(schedule)) {
		json_none(json, "push");
		return;
	}
	json_begin_object(json, "push");
	json_uint(json, "backlog", backlog->captures);
	write_json_time(json, "oldest", backlog->oldest_ns);
	json_text(json, "fault", backlog->captures && *backlog->fault ? backlog->fault : NULL);
	json_uint(json, "pushed", backlog->pushed);
	write_json_time(json, "last_pushed", backlog->pushed_ns);
	json_uint(json, "removed_unsent", backlog->removed_unsent);
	json_text(json, "last_removed_unsent", *backlog->last_removed ? backlog->last_removed : NULL);
	json_uint(json, "unsendable", backlog->unsendable);
	json_text(json, "last_unsendable", *backlog->last_unsendable ? backlog->last_unsendable : NULL);
	json_end_object(json);
}

static void write_json_schedule(struct json *json, const Control__Schedule *schedule)
{
	json_begin_object(json, NULL);
	json_text(json, "name", schedule->name);
	json_text(json, "file", *schedule->file ? schedule->file : NULL);
	write_json_time(json, "next", schedule->next_ns);
	json_bool(json, "broken", schedule->broken);
	json_text(json, "fault", *schedule->fault ? schedule->fault : NULL);
	write_json_push(json, schedule);
	json_uint(json, "disk_bytes", schedule->disk_bytes);
	json_uint(json, "max_disk_bytes", schedule->max_disk_bytes);
	json_begin_array(json, "settings");
	for (size_t i = 0; i < schedule->n_settings; i++) {
		json_begin_object(json, NULL);
		json_text(json, "key", schedule->settings[i]->key);
		json_text(json, "value", schedule->settings[i]->value);
		json_end_object(json);
	}
	json_end_array(json);
	json_begin_array(json, "runs");
	for (size_t i = 0; i < schedule->n_runs; i++) {
		Control__Run run = shown_run(schedule, i);

		json_begin_object(json, NULL);
		json_text(json, "time", format_local_time(run.time_ns, FORMAT_ISO_TIME).text);
		json_text(json, "outcome", outcome_name(run.outcome));
		json_text(json, "why", *run.why ? run.why : NULL);
		json_text(json, "capture", *run.capture ? run.capture : NULL);
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
}

static void add_row(struct table *table, const Control__Schedule *schedule)
{
	table_cell(table, schedule->name);
	table_cell(table, format_next(schedule).text);
	if (schedule->broken) {
		table_cell(table, "broken");
	} else if (schedule->n_runs) {
		Control__Run last = shown_run(schedule, schedule->n_runs - 1);

		table_cellf(table, "%s%s%s", outcome_name(last.outcome), *last.why ? "; " : "", last.why);
	} else {
		table_cell(table, "-");
	}
	if (schedule->max_disk_bytes)
		table_cellf(table, "%s of %s", format_size(schedule->disk_bytes).text,
			    format_size(schedule->max_disk_bytes).text);
	else
		table_cell(table, format_size(schedule->disk_bytes).text);
}

static _printf_(2, 3) void print_remark(const Control__Schedule *schedule, const char *format, ...)
{
	_cleanup_(out_free) struct out line = OUT_TO_MEMORY;
	va_list arguments;

	out_printf(&line, "%s: ", schedule->name);
	va_start(arguments, format);
	out_vprintf(&line, format, arguments);
	va_end(arguments);
	out_escaped(console_out(), out_string(&line));
	out_char(console_out(), '\n');
}

/* What is too long for the table. */
static void print_remarks(const Control__Schedule *schedule)
{
	const Control__Backlog *backlog = schedule->backlog;

	if (*schedule->fault)
		print_remark(schedule, "%s", schedule->fault);
	if (!pushes(schedule))
		return;
	if (backlog->captures && *backlog->fault)
		print_remark(schedule, "the backlog goes back to %s, and the last push failed: %s",
			     format_local_time(backlog->oldest_ns, TIME_FORMAT).text, backlog->fault);
	if (backlog->removed_unsent)
		print_remark(schedule, "retention removed %ju unsent capture%s; the last was %s, at %s",
			     backlog->removed_unsent, backlog->removed_unsent == 1 ? "" : "s", backlog->last_removed,
			     format_local_time(backlog->last_removed_ns, TIME_FORMAT).text);
	if (backlog->unsendable)
		print_remark(schedule, "%ju capture%s can never be pushed; the last was %s", backlog->unsendable,
			     backlog->unsendable == 1 ? "" : "s", backlog->last_unsendable);
}

static void print_table(const Control__Reply *reply)
{
	bool any_pushes = false;

	for (size_t i = 0; i < reply->n_schedules; i++)
		any_pushes |= pushes(reply->schedules[i]);
	_cleanup_(table_free) struct table table =
		table_new(any_pushes ? "NAME|NEXT|LAST|DISK|>BACKLOG" : "NAME|NEXT|LAST|DISK");

	for (size_t i = 0; i < reply->n_schedules; i++) {
		const Control__Schedule *schedule = reply->schedules[i];

		add_row(&table, schedule);
		if (any_pushes)
			table_cell(&table, pushes(schedule) ? format_count(schedule->backlog->captures).text : "-");
	}
	table_print(&table, console_out());
	for (size_t i = 0; i < reply->n_schedules; i++)
		print_remarks(reply->schedules[i]);
}

static void print_history(const Control__Schedule *schedule)
{
	_cleanup_(table_free) struct table table = table_new("TIME|OUTCOME|CAPTURE|WHY");

	for (size_t i = 0; i < schedule->n_runs; i++) {
		Control__Run run = shown_run(schedule, i);

		table_cell(&table, format_local_time(run.time_ns, TIME_FORMAT).text);
		table_cell(&table, outcome_name(run.outcome));
		table_cell(&table, *run.capture ? run.capture : "-");
		table_cell(&table, run.why);
	}
	if (!schedule->n_runs)
		return;
	out_char(console_out(), '\n');
	table_print(&table, console_out());
}

static void print_schedules(const Control__Reply *reply, bool as_json)
{
	struct json json = JSON_TO(console_out());

	if (as_json) {
		json_begin_array(&json, NULL);
		for (size_t i = 0; i < reply->n_schedules; i++)
			write_json_schedule(&json, reply->schedules[i]);
		json_end_array(&json);
		return;
	}
	if (reply->n_schedules)
		print_table(reply);
	else
		out_text(console_out(), "there are no schedules\n");
}

/* A name or a unit may turn up by the time of the run, but it may also be mistyped. A PID will not turn up. */
static int check_target(struct plan *plan)
{
	const struct target *target = &plan->settings.target;
	struct error error;

	if (target_open(target, &plan->fds, &error) < 0) {
		if (target->kind == TARGET_PIDS)
			return fail_with(&error);
		warning("runs will be skipped for now: %s", error.text);
	}
	if (target->kind == TARGET_COMM && !comm_is_running(target->text))
		warning("runs will be skipped for now: no process is named %s", target->text);
	return EXIT_DONE;
}

/* 6m is six minutes, but somebody may mean months. */
static void warn_of_short_keep(const struct settings *settings)
{
	uint64_t period_ns = settings->timing.weekdays ? NS_PER_SEC * 24 * 3600 : settings->timing.every_ns;

	if (settings->keep_ns && settings->keep_ns < period_ns)
		warning("each capture will be removed after %s, before the next run",
			format_duration_exact(settings->keep_ns).text);
}

static int run_add(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(plan_close) struct plan plan = {0};
	_message_ Control__Reply *reply = NULL;
	int status = plan_parse(&plan, PLAN_SCHEDULE,
				"NAME [SETTINGS] TARGET (--every DURATION | --at WHEN) [--jitter DURATION]\nNAME "
				"[SETTINGS] TARGET --ring DURATION",
				ABOUT
				" With --ring and no time, it is a flight recorder that runs whenever its target does.",
				argc, argv);

	if (status >= 0)
		return status;
	Control__Request request = plan_request(&plan, CONTROL__VERB__VERB_SCHEDULE_ADD);

	if (check_target(&plan) != EXIT_DONE || call_daemon(global, &request, NULL, &reply) != EXIT_DONE)
		return EXIT_FAILED;
	warn_of_short_keep(&plan.settings);
	print_schedules(reply, plan.json);
	return EXIT_DONE;
}

static void show_list(const Control__Request *request, const Control__Reply *reply, bool as_json)
{
	print_schedules(reply, as_json);
	if (*request->name && reply->n_schedules && !as_json)
		print_history(reply->schedules[0]);
}

static void show_run(const Control__Request *request, const Control__Reply *reply, bool as_json)
{
	(void)request;
	if (reply->n_captures)
		(as_json ? show_capture_json : show_started)(stdout, reply->captures[0]);
}

static void show_removal(const Control__Request *request, const Control__Reply *reply, bool as_json)
{
	(void)reply;
	if (!as_json)
		notice("removed the schedule %s; its captures stay", request->name);
}

static const struct action {
	const char *word, *usage, *about;
	Control__Verb verb;
	void (*show)(const Control__Request *request, const Control__Reply *reply, bool as_json);
} actions[] = {
	{"list", "[NAME]", "Lists the schedules; with a name, also how each of its last runs went.",
	 CONTROL__VERB__VERB_SCHEDULE_LIST, show_list},
	{"run", "NAME", "Starts a run now, and returns once its probes are live.", CONTROL__VERB__VERB_SCHEDULE_RUN,
	 show_run},
	{"remove", "NAME", "Removes a schedule and ends its run, if one is in progress. Its captures stay.",
	 CONTROL__VERB__VERB_SCHEDULE_REMOVE, show_removal},
};

static int run_action(const struct action *action, const struct global_options *global, int argc, char **argv)
{
	_free_ char *name = xasprintf("schedule %s", action->word);
	Control__Request request = CONTROL__REQUEST__INIT;
	_message_ Control__Reply *reply = NULL;
	bool as_json = false;
	const struct cli_option options[] = {OPTION_JSON(&as_json), {0}};
	struct command command = {
		.name = name,
		.usage = action->usage,
		.about = action->about,
		.groups = {{"Options", options}},
		.min_operands = action->verb != CONTROL__VERB__VERB_SCHEDULE_LIST,
		.max_operands = 1,
	};

	if (!command_parse(&command, argc, argv))
		return command.status;
	request.verb = action->verb;
	if (command.operand_count)
		request.name = command.operands[0];
	if (call_daemon(global, &request, NULL, &reply) != EXIT_DONE)
		return EXIT_FAILED;
	action->show(&request, reply, as_json);
	return EXIT_DONE;
}

static int run(const struct global_options *global, int argc, char **argv)
{
	struct command command = {
		.name = "schedule",
		.usage = "add NAME [SETTINGS] TARGET (--every DURATION | --at WHEN) [--jitter DURATION]\nlist "
			 "[NAME]\nrun NAME\nremove NAME",
		.about = ABOUT " `tracectl schedule add --help` lists the settings.",
		.examples =
			"tracectl schedule add nightly --unit memcached --at 02:00 --for 30s --keep 7d --max-disk 2GB",
		.max_operands = OPERANDS_UNLIMITED,
	};

	if (argc > 1 && streq(argv[1], "add"))
		return run_add(global, argc - 1, argv + 1);
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(actions); i++)
		if (streq(argv[1], actions[i].word))
			return run_action(&actions[i], global, argc - 1, argv + 1);
	if (!command_parse(&command, MIN(argc, 2), argv))
		return command.status;
	return fail_usage("schedule", "say what to do: add, list, run or remove");
}

VERB(.name = "schedule", .group = VERBS_RECORD, .summary = "add, list, run or remove captures that repeat", .run = run);
