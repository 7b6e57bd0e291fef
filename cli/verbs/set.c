/* tracectl set: changes settings of a running capture. */
#include "cli/client/call.h"
#include "cli/client/plan.h"
#include "cli/client/show.h"

static int run(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(plan_close) struct plan plan = {0};
	_message_ Control__Reply *reply = NULL;
	int status = plan_parse(&plan, PLAN_SET, "NAME SETTINGS",
				"Changes a running capture. Only what is given changes, the change is recorded, and a "
				"bad value changes nothing.",
				argc, argv);

	if (status >= 0)
		return status;
	Control__Request request = plan_request(&plan, CONTROL__VERB__VERB_SET);

	if (call_for_capture(global, &request, NULL, &reply) != EXIT_DONE)
		return EXIT_FAILED;
	if (plan.json)
		show_capture_json(stdout, reply->captures[0]);
	else
		show_started(stdout, reply->captures[0]);
	return EXIT_DONE;
}

VERB(.name = "set", .group = VERBS_RECORD, .summary = "change the zones, level or sampling of a running capture",
     .run = run);
