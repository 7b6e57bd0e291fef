/* tracectl list: every capture that the daemon knows of. */
#include <unistd.h>

#include "cli/client/call.h"
#include "cli/client/show.h"
#include "cli/term/console.h"
#include "cli/term/options.h"
#include "cli/term/table.h"

/* The daemon does not look at what it wrote outside its store. */
static bool was_removed(const Control__Capture *capture)
{
	return !capture->in_store && !state_is_live(capture->state) && access(capture->path, F_OK) < 0 &&
	       errno == ENOENT;
}

static void print_list(Control__Capture *const *captures, size_t count)
{
	_cleanup_(table_free) struct table table = table_new("NAME|TARGET|STATE|STARTED|>TIME|>SIZE|>LOST|PATH");

	for (size_t i = 0; i < count; i++) {
		const Control__Capture *capture = captures[i];
		_free_ char *target = format_target(capture);

		table_cell(&table, capture->name);
		table_cell(&table, target);
		table_cell(&table, state_name(capture->state));
		table_cell(&table, format_local_time(capture->started_ns, "%Y-%m-%d %H:%M:%S").text);
		table_cell(&table, format_duration(capture->elapsed_ns).text);
		table_cell(&table, capture->ring_ns ? "-" : format_size(capture->bytes).text);
		table_cell(&table, format_count(capture->lost).text);
		table_cell(&table, *capture->path ? capture->path : "(in memory)");
	}
	if (count)
		table_print(&table, console_out());
	else
		out_text(console_out(), "tracerd has no captures\n");
}

static int run(const struct global_options *global, int argc, char **argv)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	_message_ Control__Reply *reply = NULL;
	VEC(Control__Capture *) present = {0};
	bool as_json = false;
	const struct cli_option options[] = {OPTION_JSON(&as_json), {0}};
	struct command command = {
		.name = "list",
		.usage = "[--json]",
		.about = "Lists tracerd's captures, oldest first and running ones last. The verbs that read a capture "
			 "take these names. To remove one, remove its directory.",
		.groups = {{"Options", options}},
	};

	if (!command_parse(&command, argc, argv))
		return command.status;
	request.verb = CONTROL__VERB__VERB_LIST;
	if (call_daemon(global, &request, NULL, &reply) != EXIT_DONE)
		return EXIT_FAILED;
	for (size_t i = 0; i < reply->n_captures; i++)
		if (!was_removed(reply->captures[i]))
			vec_push(&present, reply->captures[i]);
	if (as_json)
		show_captures_json(stdout, present.items, present.count);
	else
		print_list(present.items, present.count);
	vec_free(&present);
	return EXIT_DONE;
}

VERB(.name = "list", .group = VERBS_RECORD, .summary = "list the daemon's captures", .run = run);
