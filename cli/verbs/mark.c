/* tracectl mark: puts a line of text into a running capture. */
#include "cli/client/call.h"
#include "cli/term/console.h"
#include "cli/term/options.h"

static int run(const struct global_options *global, int argc, char **argv)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	_message_ Control__Reply *reply = NULL;
	bool baseline = false, resync = false;
	const struct cli_option options[] = {
		{"baseline", 0, NULL, "have `report heap` count from here", option_flag, &baseline},
		{"resync", 0, NULL, "begin a new slice here, which lists the live processes, threads and images",
		 option_flag, &resync},
		{0},
	};
	struct command command = {
		.name = "mark",
		.usage = "NAME TEXT\nNAME --baseline [TEXT]\nNAME --resync [TEXT]",
		.about = "Records a MARK event with this text in a running capture.",
		.groups = {{"Options", options}},
		.min_operands = 1,
		.max_operands = 2,
	};

	if (!command_parse(&command, argc, argv))
		return command.status;
	if (command.operand_count == 1 && !baseline && !resync)
		return fail_usage("mark", "give the capture's name and then the text, --baseline or --resync");
	request.verb = CONTROL__VERB__VERB_MARK;
	request.name = command.operands[0];
	request.text = command.operand_count == 2 ? command.operands[1] : baseline ? "baseline" : "resync";
	request.baseline = baseline;
	request.resync = resync;
	return call_daemon(global, &request, NULL, &reply);
}

VERB(.name = "mark", .group = VERBS_RECORD, .summary = "put a mark into a running capture", .run = run);
