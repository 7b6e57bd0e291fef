/* tracectl start: a capture in the background. */
#include "cli/client/plan.h"
#include "cli/client/show.h"
#include "cli/term/console.h"
#include "cli/verbs/verb.h"

static int run(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(plan_close) struct plan plan = {0};
	_message_ Control__Reply *reply = NULL;
	_close_ int fd = -1;
	struct error error;
	int status = plan_parse(&plan, PLAN_START, "[SETTINGS] (PID | TARGET)",
				"Has tracerd record a running program, and returns once the probes are live. The "
				"capture runs until `tracectl stop`, --for, or the end of its processes.",
				argc, argv);

	if (status >= 0)
		return status;
	if ((fd = control_connect(global->socket, &error)) < 0 || plan_open(&plan, &error) < 0 ||
	    plan_start(&plan, fd, &reply, &error) < 0)
		return fail_with(&error);
	plan.created = false; /* a flight recorder's directory is empty yet, and stays */
	if (plan.json)
		show_capture_json(stdout, reply->captures[0]);
	else
		show_started(stdout, reply->captures[0]);
	show_slowdown(reply->captures[0]);
	return EXIT_DONE;
}

VERB(.name = "start", .group = VERBS_RECORD, .summary = "record a running program in the background", .run = run);
