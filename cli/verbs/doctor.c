/* tracectl doctor: hands over to tracerd, which has the BPF programs to try. */
#include <unistd.h>

#include "cli/term/console.h"
#include "cli/term/options.h"
#include "cli/verbs/verb.h"
#include "lib/control/client.h"

static int run_doctor(const struct global_options *global, int argc, char **argv)
{
	bool as_json = false, verbose = false;
	const struct cli_option options[] = {
		OPTION_JSON(&as_json),
		{"verbose", 'v', NULL, "also print versions and the verifier's log, for a bug report", option_flag,
		 &verbose},
		{0},
	};
	struct command command = {
		.name = "doctor",
		.usage = "[--json] [--verbose]",
		.about = "Tries each kernel feature and permission that recording needs, loads every zone, and says "
			 "how to "
			 "fix what fails.\n"
			 "Exits with 0 if you can record here.",
		.groups = {{"Options", options}},
	};
	_free_ char *daemon = NULL;
	struct error error;

	if (!command_parse(&command, argc, argv))
		return command.status;
	if (control_find_daemon(&daemon, &error) < 0)
		return fail_with(&error);
	const char *arguments[7] = {"tracerd", "--doctor", "--socket", global->socket};
	size_t count = 4;

	if (as_json)
		arguments[count++] = "--json";
	if (verbose)
		arguments[count++] = "--verbose";
	execv(daemon, (char **)arguments);
	return fail("cannot run %s: %m", daemon);
}

VERB(.name = "doctor", .group = VERBS_OTHER, .summary = "check that this machine can record, and say how to fix it",
     .run = run_doctor);
