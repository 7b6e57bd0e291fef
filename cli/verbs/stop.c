/* tracectl stop: ends captures, and waits until they are complete on disk. */
#include "cli/client/call.h"
#include "cli/client/show.h"
#include "cli/term/console.h"
#include "cli/term/options.h"

static int show_stopped(const Control__Reply *reply, bool as_json)
{
	int status = EXIT_DONE;

	if (as_json)
		show_captures_json(stdout, reply->captures, reply->n_captures);
	else if (!reply->n_captures)
		notice("no capture is running");
	for (size_t i = 0; i < reply->n_captures; i++) {
		const Control__Capture *capture = reply->captures[i];

		if (!as_json)
			show_ended(stdout, capture);
		if (capture->state != CONTROL__STATE__STATE_COMPLETE)
			status = fail("%s did not end normally: %s", capture->name, capture->end_reason);
	}
	return status;
}

static int run(const struct global_options *global, int argc, char **argv)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	_message_ Control__Reply *reply = NULL;
	bool all = false, as_json = false;
	const struct cli_option options[] = {
		{"all", 0, NULL, "stop every capture", option_flag, &all},
		OPTION_JSON(&as_json),
		{0},
	};
	struct command command = {
		.name = "stop",
		.usage = "(PID | NAME | --all)",
		.about = "Ends a capture, and returns once it is complete on disk. A PID that is in several captures "
			 "needs a name.",
		.groups = {{"Options", options}},
		.max_operands = 1,
	};
	uint64_t pid;

	if (!command_parse(&command, argc, argv))
		return command.status;
	if (all == (command.operand_count == 1))
		return fail_usage("stop", "give one of a PID, a capture's name and --all");
	request.verb = CONTROL__VERB__VERB_STOP;
	request.all = all;
	if (!all && parse_uint(command.operands[0], 1, INT32_MAX, &pid, NULL) == 0)
		request.pid = pid;
	else if (!all)
		request.name = command.operands[0];
	int status = call_daemon(global, &request, NULL, &reply);

	if (status != 0)
		return status;
	return show_stopped(reply, as_json);
}

VERB(.name = "stop", .group = VERBS_RECORD, .summary = "end a capture", .run = run);
