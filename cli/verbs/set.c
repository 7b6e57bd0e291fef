/* tracectl set: changes settings of a running capture. */
#include "cli/client/call.h"
#include "cli/client/plan.h"
#include "cli/client/show.h"

static int run(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(plan_close) struct plan plan = {0};
	Control__Request request = CONTROL__REQUEST__INIT;
	_message_ Control__Reply *reply = NULL;
	_free_ Control__Setting **rows = NULL;
	int status = plan_parse(&plan, PLAN_SET, "NAME SETTINGS",
				"Changes a running capture. Only what is given changes, the change is recorded, and a "
				"bad value changes nothing.",
				argc, argv);

	if (status >= 0)
		return status;
	request.verb = CONTROL__VERB__VERB_SET;
	request.name = (char *)plan.name;
	rows = settings_to_message(&plan.list);
	request.settings = rows;
	request.n_settings = plan.list.count;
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
