/* tracectl report: answers a question from a capture. */
#include "cli/report/report.h"

#include "cli/launch/brief_capture.h"
#include "cli/model/thread_names.h"
#include "cli/verbs/verb.h"
#include "lib/text/suggest.h"
#include "proto/syscalls.h"

#define TOP_NOT_GIVEN UINT64_MAX
/* A tree that is cut after ten rows shows one branch. */
#define TREE_DEFAULT_TOP 100
/* How far a look at running processes goes on to those that they wait for. */
#define MAX_LOOKS 4
#define MAX_AWAITED 16
/* No processor's table has a higher number. */
#define SYSCALL_NUMBERS 1024

struct request {
	const struct report_kind *kind;
	const char *capture;
	struct report_options options;
	id_list live_pids;
	bool json;
	bool is_misused; /* the capture shows that a name on the command line is wrong */
};

static void request_free(struct request *request)
{
	filter_free(&request->options.filter);
	vec_free(&request->live_pids);
	word_list_free(&request->options.syscalls);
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
	if (kind->takes_process && !request->capture && request->live_pids.count == 0)
		request->live_pids = TAKE(filter->pids, (id_list){0});
	if (request->live_pids.count > 0 && (!kind->takes_process || request->capture))
		return fail_usage(
			"report",
			"-p goes with 'report deadlock' or 'report goroutines' and no capture; --pid picks a process "
			"in a capture");
	VEC_FOREACH(pid, &request->live_pids)
		if (*pid > INT32_MAX)
			return fail_usage("report", "-p: %u is no process id", *pid);
	if (request->live_pids.count == 0 && !request->capture)
		return fail_usage("report", "report %s needs a capture: a directory, a name, or 'last'", kind->name);
	if (kind->needs_tid && filter->tids.count + filter->thread_names.count != 1)
		return fail_usage("report", "report %s needs one --tid; 'report threads' lists them", kind->name);
	if (request->options.idle && !kind->takes_idle)
		return fail_usage("report", "--idle goes with 'report locks' and 'report waits'");
	if (request->options.syscalls.count > 0 && !kind->takes_syscalls)
		return fail_usage("report", "a syscall's name, or --syscall, goes with 'report syscalls'");
	if (request->options.tree && !kind->takes_tree)
		return fail_usage("report", "--tree goes with 'report functions'");
	if (request->options.top == TOP_NOT_GIVEN)
		request->options.top = request->json           ? 0
				       : request->options.tree ? TREE_DEFAULT_TOP
							       : REPORT_DEFAULT_TOP;
	return filter_check(filter, "report");
}

/* A report, and the capture that was taken for it, if one was. */
struct look {
	char *brief_capture;
	struct report_run run;
};

static void look_free(struct look *look)
{
	if (!look)
		return;
	report_run_free(&look->run);
	brief_capture_remove(look->brief_capture);
	free(look);
}
DEFINE_CLEANUP(struct look *, look_free)

static int check_syscall(const char *typed, enum processor processor, struct error *error)
{
	struct suggestion suggestion = {.typed = typed};

	/* That is what the report calls one that has no name. */
	if (starts_with(typed, "syscall_"))
		return 0;
	for (uint64_t i = 0; i < 2 * SYSCALL_NUMBERS; i++) {
		const char *name = syscall_name(i / 2, (struct syscall_abi){.processor = processor, .compat = i % 2});

		if (name && streq(name, typed))
			return 0;
		if (name)
			suggestion_offer(&suggestion, name);
	}
	if (suggestion.best)
		return error_set(error, ENOENT, "there is no syscall \"%s\"; did you mean \"%s\"?", typed,
				 suggestion.best);
	return error_set(error, ENOENT,
			 "there is no syscall \"%s\"; without a name, 'report syscalls' lists those that were called",
			 typed);
}

static int resolve_names(struct request *request, const struct source *source, struct error *error)
{
	struct filter *filter = &request->options.filter;
	int r = thread_names_resolve(filter, source->path, error);

	if (r < 0)
		return r;
	if (request->kind->needs_tid && filter->tids.count > 1)
		return error_set(error, EINVAL,
				 "report %s needs one thread, and %zu are named \"%s\"; give an id, such as --tid %u",
				 request->kind->name, filter->tids.count, filter->thread_names.items[0],
				 filter->tids.items[0]);
	VEC_FOREACH(name, &request->options.syscalls) {
		r = check_syscall(*name, reader_summary(source->reader)->info.processor, error);
		if (r < 0)
			return r;
	}
	return 0;
}

static int take_look(const struct global_options *global, struct request *request, struct look **result,
		     struct error *error)
{
	_cleanup_(look_freep) struct look *look = xcalloc(1, sizeof(*look));
	int r = request->capture ? 0 : brief_capture_take(global, &request->live_pids, &look->brief_capture, error);

	if (r < 0)
		return r;
	r = source_open(&look->run.source, global->socket, request->capture ?: look->brief_capture,
			&request->options.names, error);
	if (r < 0)
		return r;
	r = resolve_names(request, &look->run.source, error);
	request->is_misused = r < 0;
	if (r < 0)
		return r;
	report_run(&look->run, request->kind, &request->options);
	look_free(*result);
	*result = TAKE_PTR(look);
	return 0;
}

/* A cycle may go through processes that were not named. If they cannot be traced, the look so far stands, and says that
 * they were not checked. */
static void look_further(const struct global_options *global, struct request *request, struct look **look)
{
	size_t named = request->live_pids.count, taken = 0;

	for (unsigned looks = 1; looks < MAX_LOOKS && !(*look)->run.report->deadlocked; looks++) {
		const id_list *awaited = &(*look)->run.report->awaited_pids;
		struct error ignored;

		if (awaited->count == 0 || taken + awaited->count > MAX_AWAITED)
			break;
		VEC_FOREACH(pid, awaited)
			vec_push(&request->live_pids, *pid);
		if (take_look(global, request, look, &ignored) < 0)
			break;
		taken = request->live_pids.count - named;
	}
	if (taken > 0)
		report_note((*look)->run.report, "Also looked at %zu process%s at the other end of a wait.", taken,
			    taken == 1 ? "" : "es");
}

static int answer(const struct global_options *global, struct request *request)
{
	_cleanup_(look_freep) struct look *look = NULL;
	struct error error;

	if (take_look(global, request, &look, &error) < 0)
		return request->is_misused ? fail_usage("report", "%s", error.text) : fail_with(&error);
	if (look->brief_capture)
		look_further(global, request, &look);
	struct report *report = look->run.report;

	progress_clear();
	if (report->failure)
		return fail("%s", report->failure);
	if (request->json)
		report_write(report, &JSON_TO(console_out()), NULL);
	else
		report_print(report, console_out());
	names_warn(look->run.source.names);
	/* Scripts rely on `report summary` succeeding on any capture. `why` gives the status of its answer. */
	if (report->deadlocked && report->kind != &summary_report)
		return EXIT_DEADLOCK;
	return look->brief_capture && !report->available ? EXIT_FAILED : EXIT_DONE;
}

static int run_report(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(request_free) struct request request = {.options = {FILTER_ALL, TOP_NOT_GIVEN}};
	const struct cli_option options[] = {
		{"top", 'n', "N", "show N rows, or all for 0 (10 in text, all in JSON)", option_uint,
		 &request.options.top},
		OPTIONS_WINDOW(&request.options.filter),
		OPTIONS_THREADS(&request.options.filter),
		{"process", 'p', "PID[,PID]", "deadlock, goroutines: look at running processes instead of a capture",
		 option_ids, &request.live_pids},
		OPTION_IDLE(&request.options),
		{"syscall", 0, "NAME[,NAME]", "syscalls: only these, each with its slowest calls", option_words,
		 &request.options.syscalls},
		{"tree", 0, NULL, "functions: show the call tree", option_flag, &request.options.tree},
		OPTION_FULL(&request.options.full),
		OPTIONS_NAMES(&request.options.names),
		OPTION_JSON(&request.json),
		{0},
	};
	struct command command = {
		.name = "report",
		.usage = "KIND CAPTURE [OPTIONS]\nsyscalls CAPTURE NAME[,NAME] [OPTIONS]\ndeadlock -p "
			 "PID[,PID]\ngoroutines -p PID[,PID]",
		.about = "Says why a program was slow, stuck or growing.",
		.groups = {{"Options", options}},
		.more_help = list_kinds,
		.examples = "tracectl report summary last\ntracectl report locks last --from 2s --to 5s\ntracectl "
			    "report deadlock -p 17293",
		.min_operands = 1,
		.max_operands = 3,
	};

	if (!command_parse(&command, argc, argv))
		return command.status;
	struct error error;

	if (report_kind_find(command.operands[0], false, &request.kind, &error) < 0)
		return fail_usage("report", "%s", error.text);
	request.capture = command.operand_count > 1 ? command.operands[1] : NULL;
	if (command.operand_count > 2 &&
	    option_words(&(struct cli_option){.to = &request.options.syscalls}, command.operands[2], &error) < 0)
		return fail_usage("report", "%s", error.text);
	int status = check(&request);

	if (status != 0)
		return status;
	return answer(global, &request);
}

VERB(.name = "report", .group = VERBS_READ, .summary = "say why a program was slow, stuck or growing",
     .run = run_report);
