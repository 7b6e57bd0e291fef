/* tracectl report: answers a question from a capture. */
#include "cli/report/report.h"

#include "cli/launch/brief_capture.h"
#include "cli/verbs/verb.h"

#define TOP_NOT_GIVEN UINT64_MAX
/* A tree that is cut after ten rows shows one branch. */
#define TREE_DEFAULT_TOP 100

struct request {
	const struct report_kind *kind;
	const char *capture;
	struct report_options options;
	uint64_t live_pid;
	bool json;
};

static void request_free(struct request *request)
{
	filter_free(&request->options.filter);
}

static void list_kinds(struct out *out)
{
	out_text(out, "Reports:\n");
	for (const struct report_kind *const *kind = report_kinds(); *kind; kind++)
		help_print_row(out, (*kind)->name, (*kind)->summary);
}

static int check(struct request *request)
{
	const struct report_kind *kind = request->kind;
	struct filter *filter = &request->options.filter;

	/* -p is short for --pid wherever a process is the target. */
	if (kind->takes_process && !request->capture && !request->live_pid && filter->pids.count == 1)
		request->live_pid = filter->pids.items[--filter->pids.count];
	if (request->live_pid && (!kind->takes_process || request->capture))
		return fail_usage("report",
				  "-p goes with 'report deadlock' and no capture; --pid picks a process in a capture");
	if (request->live_pid > INT32_MAX)
		return fail_usage("report", "-p: %ju is no process id", (uintmax_t)request->live_pid);
	if (!request->live_pid && !request->capture)
		return fail_usage("report", "report %s needs a capture: a directory, a name, or 'last'", kind->name);
	if (kind->needs_tid && filter->tids.count != 1)
		return fail_usage("report", "report %s needs one --tid; 'report threads' lists them", kind->name);
	if (request->options.idle && !kind->takes_idle)
		return fail_usage("report", "--idle goes with 'report locks' and 'report waits'");
	if (request->options.tree && !kind->takes_tree)
		return fail_usage("report", "--tree goes with 'report functions'");
	if (request->options.top == TOP_NOT_GIVEN)
		request->options.top = request->json           ? 0
				       : request->options.tree ? TREE_DEFAULT_TOP
							       : REPORT_DEFAULT_TOP;
	return filter_check(filter, "report");
}

static int answer(const struct global_options *global, const struct request *request)
{
	_cleanup_(brief_capture_removep) char *brief_capture = NULL;
	_cleanup_(report_run_free) struct report_run run = {0};
	struct error error;

	if (request->live_pid && brief_capture_take(global, request->live_pid, &brief_capture, &error) < 0)
		return fail_with(&error);
	if (source_open(&run.source, global->socket, brief_capture ?: request->capture, &request->options.names,
			&error) < 0)
		return fail_with(&error);
	report_run(&run, request->kind, &request->options);
	progress_clear();
	if (run.report->failure)
		return fail("%s", run.report->failure);
	if (request->json)
		report_write(run.report, &JSON_TO(console_out()), NULL);
	else
		report_print(run.report, console_out());
	names_warn(run.source.names);
	if (run.report->deadlocked)
		return EXIT_DEADLOCK;
	return brief_capture && !run.report->available ? EXIT_FAILED : EXIT_DONE;
}

static int run_report(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(request_free) struct request request = {.options = {FILTER_ALL, TOP_NOT_GIVEN}};
	const struct cli_option options[] = {
		{"top", 'n', "N", "show N rows, or all for 0 (10 in text, all in JSON)", option_uint,
		 &request.options.top},
		OPTIONS_WINDOW(&request.options.filter),
		OPTIONS_THREADS(&request.options.filter),
		{"process", 'p', "PID", "deadlock: look at a running process instead of a capture", option_uint,
		 &request.live_pid},
		OPTION_IDLE(&request.options),
		{"tree", 0, NULL, "functions: show the call tree", option_flag, &request.options.tree},
		OPTIONS_NAMES(&request.options.names),
		OPTION_JSON(&request.json),
		{0},
	};
	struct command command = {
		.name = "report",
		.usage = "KIND CAPTURE [OPTIONS]\ndeadlock -p PID",
		.about = "Says why a program was slow, stuck or growing.",
		.groups = {{"Options", options}},
		.more_help = list_kinds,
		.examples = "tracectl report summary last\ntracectl report locks last --from 2s --to 5s\ntracectl "
			    "report deadlock -p 17293",
		.min_operands = 1,
		.max_operands = 2,
	};

	if (!command_parse(&command, argc, argv))
		return command.status;
	struct error error;

	if (report_kind_find(command.operands[0], false, &request.kind, &error) < 0)
		return fail_usage("report", "%s", error.text);
	request.capture = command.operand_count > 1 ? command.operands[1] : NULL;
	int status = check(&request);

	if (status != 0)
		return status;
	return answer(global, &request);
}

VERB(.name = "report", .group = VERBS_READ, .summary = "say why a program was slow, stuck or growing",
     .run = run_report);
