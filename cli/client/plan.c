#include "cli/client/plan.h"

#include <time.h>
#include <unistd.h>

#include "cli/client/named_target.h"
#include "cli/client/output.h"
#include "cli/symbols/names.h"
#include "cli/term/console.h"
#include "cli/term/options.h"
#include "cli/verbs/verb.h"
#include "lib/control/target.h"
#include "lib/text/units.h"

#define WHY_DURATION "5s"
#define TOP_HISTORY "10s"

typedef VEC(struct cli_option) option_table;

static int add_setting(const struct cli_option *option, const char *text, struct error *error)
{
	return setting_list_add(option->to, option->name, text ?: "yes", error);
}

/* The rows of the settings table that have this flag, as options. The caller frees them. */
static struct cli_option *options_for(unsigned flag, setting_list *list)
{
	option_table table = {0};

	for (const struct setting *row = setting_table; row->key; row++)
		if (row->flags & flag)
			vec_push(&table, (struct cli_option){.name = row->key,
							     .letter = row->letter,
							     .value = row->argument,
							     .help = row->make_help ? row->make_help() : row->help,
							     .parse = add_setting,
							     .to = list});
	vec_push(&table, (struct cli_option){0});
	return table.items;
}

static bool is_in_foreground(const struct plan *plan)
{
	return plan->verb == PLAN_RECORD || plan->verb == PLAN_WHY;
}

static bool has_target_option(const struct plan *plan)
{
	VEC_FOREACH(given, &plan->list)
		if (setting_find(given->key)->flags & SETTING_TARGET)
			return true;
	return false;
}

static int take_pids_or_name(struct plan *plan, const struct command *command, struct error *error)
{
	bool has_target = has_target_option(plan);

	for (int i = 0; i < command->operand_count; i++) {
		const char *operand = command->operands[i];
		bool is_name = operand[strspn(operand, "0123456789,")];

		if (is_name && (has_target || command->operand_count > 1))
			return error_set(error, EINVAL, "'%s' is a name, and cannot go with another target", operand);
		if (is_name)
			plan->name = operand;
		else if (setting_list_add(&plan->list, "pid", operand, error) < 0)
			return -EINVAL;
	}
	return 0;
}

static int take_why_operands(struct plan *plan, const struct command *command, struct error *error)
{
	if (setting_list_has(&plan->list, "ring"))
		return error_set(error, EINVAL,
				 "why answers from one capture: for a flight recorder, use `tracectl start`");
	if (!has_target_option(plan) && !command->operand_count)
		return error_set(error, EINVAL,
				 "there is nothing to look at: give a PID, or the name of a process or unit");
	if (take_pids_or_name(plan, command, error) < 0)
		return -EINVAL;
	return setting_list_has(&plan->list, "for") ? 0 : setting_list_add(&plan->list, "for", WHY_DURATION, error);
}

static int take_top_operands(struct plan *plan, const struct command *command, struct error *error)
{
	int r = has_target_option(plan) || command->operand_count ? take_pids_or_name(plan, command, error)
								  : setting_list_add(&plan->list, "all", "yes", error);

	return r < 0 ? r : setting_list_add(&plan->list, "ring", TOP_HISTORY, error);
}

/* A live view always has the default zones, and lasts until it is left. */
static void keep_settings_of_top(struct cli_option *options)
{
	struct cli_option *kept = options;

	for (const struct cli_option *option = options; option->name; option++)
		if (streq(option->name, "max-overhead") || streq(option->name, "children") ||
		    streq(option->name, "peers"))
			*kept++ = *option;
	*kept = (struct cli_option){0};
}

static int option_frames(const struct cli_option *option, const char *text, struct error *error)
{
	return parse_uint(text, 1, UINT32_MAX, option->to, error);
}

static int take_operands(struct plan *plan, const struct command *command, struct error *error)
{
	const char *first = command->operand_count ? command->operands[0] : NULL;

	switch (plan->verb) {
	case PLAN_START:
		for (int i = 0; i < command->operand_count; i++)
			if (setting_list_add(&plan->list, "pid", command->operands[i], error) < 0)
				return -EINVAL;
		return 0;
	case PLAN_WHY:
		return take_why_operands(plan, command, error);
	case PLAN_TOP:
		return take_top_operands(plan, command, error);
	case PLAN_RECORD:
		if (first)
			return error_set(error, EINVAL,
					 "'%s' is no option: put -- before a command, or -p before a PID", first);
		if (command->rest && !command->rest[0])
			return error_set(error, EINVAL, "there is no command after --");
		if (!command->rest && !plan->list.count)
			return error_set(error, EINVAL,
					 "there is nothing to record: give -- COMMAND, or a target such as -p PID");
		plan->command = command->rest;
		return 0;
	default:
		plan->name = first;
		return plan->verb == PLAN_SCHEDULE ? name_check(first, error) : 0;
	}
}

static int check_settings(struct plan *plan, struct error *error)
{
	enum settings_use use = plan->verb == PLAN_SCHEDULE ? SETTINGS_FOR_SCHEDULE
				: plan->command             ? SETTINGS_FOR_COMMAND
							    : SETTINGS_FOR_TARGET;

	if (plan->verb == PLAN_SET) {
		for (size_t i = 0; i < plan->list.count; i++)
			if (!(setting_find(plan->list.items[i].key)->flags & SETTING_LIVE))
				return error_set(error, EINVAL, "--%s cannot change while recording",
						 plan->list.items[i].key);
		return plan->list.count
			       ? 0
			       : error_set(error, EINVAL,
					   "there is nothing to change: give a setting such as --zones or --level");
	}
	if (plan->output && plan->verb == PLAN_SCHEDULE)
		return error_set(
			error, EINVAL,
			"a schedule writes to tracerd's store: leave out -o, and use --on-finish to move its captures");
	if (plan->output && !*plan->output)
		return error_set(error, EINVAL, "-o: the directory's name is empty");
	return settings_parse(&plan->list, use, &plan->settings, error);
}

int plan_parse(struct plan *plan, enum plan_verb verb, const char *usage, const char *about, int argc, char **argv)
{
	static const char *const names[] = {
		[PLAN_START] = "start", [PLAN_RECORD] = "record",         [PLAN_WHY] = "why",
		[PLAN_TOP] = "top",     [PLAN_SCHEDULE] = "schedule add", [PLAN_SET] = "set"};
	static const char *const output_help[PLAN_SET + 1] = {
		[PLAN_START] = "a new or empty directory for the capture (default: tracerd's store)",
		[PLAN_RECORD] = "a new or empty directory for the capture (default: ./NAME-TIMESTAMP.trace)",
		[PLAN_WHY] = "a new or empty directory for the capture (default: ./NAME-TIMESTAMP.trace)",
	};
	_free_ struct cli_option *targets = options_for(SETTING_TARGET, &plan->list);
	_free_ struct cli_option *timing = options_for(SETTING_SCHEDULE, &plan->list);
	_free_ struct cli_option *settings = options_for(SETTING_CAPTURE, &plan->list);
	const struct cli_option own[] = {
		OPTION_JSON(&plan->json),
		{verb == PLAN_SET ? NULL : "output", 'o', "DIR", output_help[verb], option_string, &plan->output},
		verb == PLAN_WHY ? (struct cli_option)OPTION_FULL(&plan->full) : (struct cli_option){0},
		{0},
	};
	const struct cli_option own_of_top[] = {
		{"json", 0, NULL, "print each frame as a line of JSON", option_flag, &plan->json},
		{"frames", 0, "N", "end after this many frames", option_frames, &plan->frames},
		{0},
	};
	bool named = verb == PLAN_SCHEDULE || verb == PLAN_SET;
	struct command command = {.name = names[verb],
				  .usage = usage,
				  .about = about,
				  .min_operands = named,
				  .max_operands = named ? 1 : OPERANDS_UNLIMITED,
				  .takes_command = verb == PLAN_RECORD};
	struct option_group *group = command.groups;
	struct error error;

	/* `set` knows the others too, so that it can say why it does not take them. */
	for (struct cli_option *option = settings; verb == PLAN_SET && option->name; option++)
		if (!(setting_find(option->name)->flags & SETTING_LIVE))
			option->help = NULL;
	if (verb == PLAN_TOP)
		keep_settings_of_top(settings);
	if (verb == PLAN_SCHEDULE)
		*group++ = (struct option_group){.title = "Schedule", .options = timing};
	if (verb != PLAN_SET)
		*group++ = (struct option_group){.title = "Target", .options = targets};
	*group++ = (struct option_group){.title = "Settings", .options = settings};
	*group = (struct option_group){.title = "Options", .options = verb == PLAN_TOP ? own_of_top : own};
	plan->verb = verb;
	if (!command_parse(&command, argc, argv))
		return command.status;
	if (take_operands(plan, &command, &error) < 0)
		return fail_usage(command.name, "%s", error.text);
	if ((verb == PLAN_WHY || verb == PLAN_TOP) && plan->name &&
	    named_target_find(plan->name, &plan->list, &error) < 0)
		return fail_with(&error);
	if (check_settings(plan, &error) < 0)
		return fail_usage(command.name, "%s", error.text);
	return -1;
}

char *plan_default_output(const struct plan *plan)
{
	const struct target *target = &plan->settings.target;
	struct process_facts facts = {.comm = "process"};
	_free_ char *stem = NULL, *stamped = NULL;
	char *path;

	if (target->pids.count)
		process_facts((pid_t)target->pids.items[0], &facts);
	stem = target_stem(target, plan->command ? plan->command[0] : target->pids.count ? facts.comm : NULL);
	stamped = name_with_time(plan->settings.name ?: stem, clock_ns(CLOCK_REALTIME));
	/* Whoever asks why wants the answer, wherever they happen to stand. Another user must not be able to guess the
	 * name, make that directory first, and so become the capture's owner. */
	if (plan->verb != PLAN_RECORD && access(".", W_OK) < 0)
		return xasprintf("%s/%s-%08x.trace", getenv("TMPDIR") ?: "/tmp", stamped, arc4random());
	path = xasprintf("%s.trace", stamped);
	for (unsigned number = 2; access(path, F_OK) == 0; number++) {
		free(path);
		path = xasprintf("%s-%u.trace", stamped, number);
	}
	return path;
}

int plan_open(struct plan *plan, struct error *error)
{
	struct output_directory output = {0};
	_free_ char *chosen = NULL;
	int result = target_open(&plan->settings.target, &plan->fds, error);

	if (result < 0 || (!plan->output && !is_in_foreground(plan)))
		return result;
	chosen = plan->output ? xstrdup(plan->output) : plan_default_output(plan);
	result = output_open(chosen, &output, error);
	plan->path = output.path;
	plan->created = output.created;
	if (result < 0)
		return result;
	fd_list_add(&plan->fds, CONTROL__FD_ROLE__FD_OUTPUT, result);
	return 0;
}

Control__Request plan_request(struct plan *plan, Control__Verb verb)
{
	Control__Request request = CONTROL__REQUEST__INIT;

	free(plan->rows);
	plan->rows = settings_to_message(&plan->list);
	request.verb = verb;
	request.settings = plan->rows;
	request.n_settings = plan->list.count;
	if (plan->verb == PLAN_SET || plan->verb == PLAN_SCHEDULE)
		request.name = (char *)plan->name;
	return request;
}

int plan_start(struct plan *plan, int control_fd, Control__Reply **reply, struct error *error)
{
	Control__Request request =
		plan_request(plan, plan->verb == PLAN_TOP ? CONTROL__VERB__VERB_WATCH : CONTROL__VERB__VERB_START);
	int result;

	request.path = plan->path;
	request.tied = is_in_foreground(plan) || plan->verb == PLAN_TOP;
	request.command = plan->command ? plan->command[0] : NULL;
	result = control_call(control_fd, &request, &plan->fds, reply, error);
	fd_list_close(&plan->fds);
	if (result == 0 && !(*reply)->n_captures)
		return error_set(error, EBADMSG, "tracerd's answer names no capture");
	return result;
}

void plan_close(struct plan *plan)
{
	struct output_directory output = {.path = plan->path, .created = plan->created};

	output_close(&output);
	fd_list_close(&plan->fds);
	free(plan->rows);
	setting_list_free(&plan->list);
	settings_free(&plan->settings);
	*plan = (struct plan){0};
}
