/* tracectl why: a short default capture, and then its summary. */
#include "cli/client/show.h"
#include "cli/launch/recording.h"
#include "cli/report/report.h"
#include "cli/term/console.h"
#include "cli/term/memory.h"

static const char usage[] = "(PID | NAME | TARGET) [--for DURATION] [-o DIR]";
static const char about[] =
	"Records a running program for 5 s, and says why it is slow, stuck or growing. NAME is that of a process or of "
	"a "
	"systemd unit. Ctrl-C answers from what has been recorded by then. It needs no running daemon. The capture is "
	"kept for other reports. It exits with 3 if it finds a deadlock.";

/* Returns an enum exit_status. */
static int answer(const struct plan *plan)
{
	const struct report_options options = {
		.filter = FILTER_ALL, .top = plan->json ? 0 : REPORT_DEFAULT_TOP, .full = plan->full};
	_cleanup_(report_run_free) struct report_run run = {0};
	struct error error;

	memory_watch(fail_for_lack_of_memory);
	if (source_open(&run.source, NULL, plan->path, NULL, &error) < 0)
		return fail_with(&error);
	report_run(&run, &summary_report, &options);
	progress_clear();
	if (plan->json)
		report_write(run.report, &JSON_TO(console_out()), NULL);
	else
		report_print(run.report, console_out());
	names_warn(run.source.names);
	return run.report->deadlocked ? EXIT_DEADLOCK : EXIT_DONE;
}

static int run_why(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(recording_close) struct recording recording = {.control_fd = -1, .shows_progress = true};
	int status = plan_parse(&recording.plan, PLAN_WHY, usage, about, argc, argv);
	struct error error;

	if (status >= 0)
		return status;
	fill_standard_fds();
	if (recording_open(&recording, global, &error) < 0 || recording_run(&recording, &error) < 0)
		return fail_with(&error);
	if (recording_tell_failure(&recording))
		return EXIT_FAILED;

	const Control__Capture *capture = recording_ending(&recording);

	status = answer(&recording.plan);
	if (capture && capture->state == CONTROL__STATE__STATE_COMPLETE) {
		notice("The capture is in %s", recording.plan.path);
		return status;
	}
	if (capture)
		show_ended(stderr, capture);
	return status == EXIT_DONE ? EXIT_FAILED : status;
}

VERB(.name = "why", .group = VERBS_RECORD,
     .summary = "record a running program for 5 s, and name what is wrong with it", .run = run_why);
