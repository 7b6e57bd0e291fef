/* tracectl doctor: hands over to tracerd, which has the BPF programs to try. */
#include <unistd.h>

#include "cli/common/console.h"
#include "cli/common/options.h"
#include "cli/verb.h"
#include "lib/control/client.h"

static int run_doctor(const struct global_options *global, int argc, char **argv)
{
	bool as_json = false;
	const struct cli_option options[] = {OPTION_JSON(&as_json), {0}};
	struct command command = {
		.name = "doctor",
		.usage = "[--json]",
		.about = "Tries each kernel feature and permission that recording needs, and says how to mend what "
			 "fails.\n"
			 "Exits with 0 if you can record here.",
		.groups = {{"Options", options}},
	};
	_free_ char *daemon = NULL;
	struct error error;

	if (!command_parse(&command, argc, argv))
		return command.status;
	if (control_find_daemon(&daemon, &error) < 0)
		return fail_with(&error);
	execl(daemon, "tracerd", "--doctor", "--socket", global->socket, as_json ? "--json" : NULL, NULL);
	return fail("cannot run %s: %m", daemon);
}

VERB(.name = "doctor", .group = VERBS_OTHER, .summary = "check that this machine can record, and say how to mend it",
     .run = run_doctor);
