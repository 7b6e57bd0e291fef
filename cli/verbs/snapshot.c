/* tracectl snapshot: saves what a flight recorder has in memory. */
#include "cli/client/call.h"
#include "cli/client/output.h"
#include "cli/client/show.h"
#include "cli/term/console.h"
#include "cli/term/options.h"

static int take(const struct global_options *global, char *name, const char *path, bool as_json)
{
	_cleanup_(output_close) struct output_directory output = {0};
	_cleanup_(fd_list_close) struct fd_list fds = {0};
	Control__Request request = CONTROL__REQUEST__INIT;
	_message_ Control__Reply *reply = NULL;
	struct error error;

	if (path) {
		int fd = output_open(path, &output, &error);

		if (fd < 0)
			return fail_with(&error);
		fd_list_add(&fds, CONTROL__FD_ROLE__FD_OUTPUT, fd);
	}
	request.verb = CONTROL__VERB__VERB_SNAPSHOT;
	request.name = name;
	request.path = output.path;
	if (call_daemon(global, &request, &fds, &reply) != EXIT_DONE)
		return EXIT_FAILED;
	if (!reply->n_snapshots)
		return fail("tracerd's answer names no snapshot");
	if (as_json)
		show_capture_json(stdout, reply->snapshots[0]);
	else
		show_ended(stdout, reply->snapshots[0]);
	return EXIT_DONE;
}

static int run(const struct global_options *global, int argc, char **argv)
{
	const char *path = NULL;
	bool as_json = false;
	const struct cli_option options[] = {
		{"output", 'o', "DIR", "a new or empty directory for it (default: with the recorder's other snapshots)",
		 option_string, &path},
		OPTION_JSON(&as_json),
		{0},
	};
	struct command command = {
		.name = "snapshot",
		.usage = "NAME [-o DIR]",
		.about = "Saves the history of a capture that was started with --ring, as an ordinary capture. "
			 "Recording goes on.",
		.groups = {{"Options", options}},
		.min_operands = 1,
		.max_operands = 1,
	};

	return command_parse(&command, argc, argv) ? take(global, command.operands[0], path, as_json) : command.status;
}

VERB(.name = "snapshot", .group = VERBS_RECORD, .summary = "save a flight recorder's history", .run = run);
