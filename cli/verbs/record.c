/* tracectl record: a capture in the foreground, of a command that it launches or of a target that already runs. */
#include <poll.h>

#include "cli/client/show.h"
#include "cli/launch/ptrace_hold.h"
#include "cli/launch/recording.h"
#include "cli/launch/signal_relay.h"
#include "cli/report/embed.h"
#include "cli/term/console.h"
#include "lib/base/pids.h"

static const char usage[] = "[SETTINGS] -- COMMAND...\n[SETTINGS] TARGET";
static const char about[] =
	"Records in the foreground until the target exits, --for has passed or you press Ctrl-C, then prints a "
	"summary on standard error. It needs no running daemon. It exits with COMMAND's status, or 125 for a failure "
	"of its own. Under sudo, COMMAND runs as you, and the capture is yours.";

/* Says how it ended and what it found. Returns whether the capture is whole. */
static bool recording_conclude(const struct recording *recording)
{
	const Control__Capture *capture = recording_ending(recording);
	bool written = !recording->plan.settings.ring_ns;
	struct error error;

	if (recording->plan.json && capture)
		show_capture_json(stdout, capture);
	if (recording_tell_failure(recording))
		return false;
	if (written && report_print_summary(recording->plan.path, stderr, &error) < 0)
		warning("no summary: %s", error.text);
	if (capture)
		show_ended(stderr, capture);
	return capture && capture->state == CONTROL__STATE__STATE_COMPLETE;
}

static int record_target(struct recording *recording, const struct global_options *global)
{
	struct error error;

	if (recording_open(recording, global, &error) < 0 || recording_run(recording, &error) < 0)
		return fail_with(&error);
	return recording_conclude(recording) ? EXIT_DONE : EXIT_FAILED;
}

/* Gives the daemon the waiting process, and the channel on which it hears of those that are held. */
static int hand_over(struct plan *plan, const struct child *child, struct ptrace_hold *hold, struct error *error)
{
	int pidfd = pid_open(child->pid);

	if (pidfd < 0)
		return error_set(error, errno, "cannot open a pidfd for %s: %m; see tracectl doctor", child->program);
	fd_list_add(&plan->fds, CONTROL__FD_ROLE__FD_PROCESS, pidfd);

	int hold_fd = ptrace_hold_start(hold, child, &plan->settings);
	if (hold_fd >= 0)
		fd_list_add(&plan->fds, CONTROL__FD_ROLE__FD_HOLD, hold_fd);
	if (*hold->shortfall.text && plan->settings.children == CHILDREN_EXACT)
		return setting_list_add(&plan->list, "children", "late", error);
	return 0;
}

static void wait_untraced(struct signal_relay *relay, const char *program)
{
	signal_relay_dispatch(relay);
	if (!relay->ended)
		notice("The capture has ended. %s (pid %d) runs on untraced, and tracectl waits for its status.",
		       program, relay->pid);
	while (!relay->ended) {
		poll(&(struct pollfd){relay->signal_fd, POLLIN}, 1, -1);
		signal_relay_dispatch(relay);
	}
}

static int record_command(struct recording *recording, const struct global_options *global)
{
	_cleanup_(child_free) struct child child = CHILD_NONE;
	_cleanup_(ptrace_hold_end) struct ptrace_hold hold = {0};
	_cleanup_(signal_relay_free) struct signal_relay relay = SIGNAL_RELAY_NONE;
	struct error error;

	if (child_start(&child, recording->plan.command, &error) < 0 || recording_open(recording, global, &error) < 0 ||
	    hand_over(&recording->plan, &child, &hold, &error) < 0 || recording_start(recording, &error) < 0 ||
	    signal_relay_start(&relay, child.pid, &error) < 0) {
		fail_with(&error);
		return child.failure;
	}
	if (*hold.shortfall.text)
		warning("%s", hold.shortfall.text);

	child_release(&child);
	while (!relay.ended && recording_wait(recording, relay.signal_fd))
		signal_relay_dispatch(&relay);
	ptrace_hold_end(&hold);
	recording_finish(recording, "the command exited");

	signal_relay_dispatch(&relay);
	if (child_check_exec(&child, &error) < 0) {
		fail_with(&error);
		return child.failure;
	}
	if (relay.ended)
		allow_interruption();
	bool whole = recording_conclude(recording);
	wait_untraced(&relay, recording->plan.command[0]);
	return whole ? relay.status : EXIT_RECORD_FAILED;
}

static int run_record(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(recording_close) struct recording recording = {.control_fd = -1};
	int status = plan_parse(&recording.plan, PLAN_RECORD, usage, about, argc, argv);

	if (status < 0 && recording.plan.json && recording.plan.command) {
		fail("--json does not go with a command, whose output is its own: use `tracectl info --json` "
		     "afterwards");
		status = EXIT_USAGE;
	}
	if (status < 0) {
		fill_standard_fds();
		status = (recording.plan.command ? record_command : record_target)(&recording, global);
	}
	return status;
}

VERB(.name = "record", .group = VERBS_RECORD, .summary = "record a command or a running target, in the foreground",
     .run = run_record);
