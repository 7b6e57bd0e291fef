/* tracectl record: a capture in the foreground, of a command that it launches or of a target that already runs. */
#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/client/plan.h"
#include "cli/client/show.h"
#include "cli/launch/connect.h"
#include "cli/launch/ptrace_hold.h"
#include "cli/launch/signal_relay.h"
#include "cli/report/embed.h"
#include "cli/term/console.h"
#include "lib/base/pids.h"

static const char usage[] = "[SETTINGS] -- COMMAND...\n[SETTINGS] TARGET";
static const char about[] =
	"Records in the foreground until the target exits, --for has passed or you press Ctrl-C, then prints a "
	"summary on standard error. It needs no running daemon. It exits with COMMAND's status, or 125 for a failure "
	"of its own. Under sudo, COMMAND runs as you, and the capture is yours.";

struct recording {
	struct plan plan;
	int control_fd;
	bool over;
	Control__Reply *last; /* once over, if the daemon had a last word */
	int result;           /* once over: 0, or a negative errno with `error` */
	struct error error;
};

static int recording_start(struct recording *recording, struct error *error)
{
	_message_ Control__Reply *reply = NULL;
	int r = plan_start(&recording->plan, recording->control_fd, &reply, error);

	if (r >= 0)
		show_started(stderr, reply->captures[0]);
	return r;
}

static void recording_hear(struct recording *recording)
{
	_message_ Control__Reply *reply = NULL;

	recording->result = control_receive(recording->control_fd, &reply, &recording->error);
	recording->over = recording->result < 0 || !reply->more;
	for (size_t i = 0; reply && i < reply->n_snapshots; i++)
		show_ended(stderr, reply->snapshots[i]);
	if (recording->over)
		recording->last = TAKE_PTR(reply);
	else if (reply->n_captures && !reply->n_snapshots)
		show_zones(stderr, reply->captures[0]);
}

/* Hears the daemon's news until the capture is over or, if it returns true, a signal waits at `signal_fd`. */
static bool recording_wait(struct recording *recording, int signal_fd)
{
	struct pollfd fds[] = {{recording->control_fd, POLLIN}, {signal_fd, POLLIN}};

	while (!recording->over) {
		if (poll(fds, ARRAY_SIZE(fds), -1) <= 0)
			continue;
		if (fds[0].revents)
			recording_hear(recording);
		else
			return true;
	}
	return false;
}

/* Lets Ctrl-C end tracectl again, for waits in which it has nothing to lose: the daemon completes the capture. */
static void allow_interruption(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	while (sigtimedwait(&set, NULL, &(struct timespec){0}) > 0)
		continue;
	sigprocmask(SIG_UNBLOCK, &set, NULL);
}

static void recording_finish(struct recording *recording, const char *reason)
{
	if (!recording->over)
		control_finish(recording->control_fd, reason, NULL);
	recording_wait(recording, -1);
}

/* Says how it ended and what it found. Returns whether the capture is whole. */
static bool recording_conclude(const struct recording *recording)
{
	const Control__Capture *capture =
		recording->last && recording->last->n_captures ? recording->last->captures[0] : NULL;
	bool written = !recording->plan.settings.ring_ns;
	struct error error;

	if (recording->plan.json && capture)
		show_capture_json(stdout, capture);
	if (recording->result < 0) {
		fail("%s%s%s", recording->error.text, written ? "; what was recorded is in " : "",
		     written ? recording->plan.path : "");
		return false;
	}
	if (written && report_print_summary(recording->plan.path, stderr, &error) < 0)
		warning("no summary: %s", error.text);
	if (capture)
		show_ended(stderr, capture);
	return capture && capture->state == CONTROL__STATE__STATE_COMPLETE;
}

static int connect_and_open(struct recording *recording, const struct global_options *global, struct error *error)
{
	int r = plan_open(&recording->plan, error);

	if (r < 0)
		return r;
	recording->control_fd = connect_or_spawn(global, error);
	return MIN(recording->control_fd, 0);
}

static int divert_interruptions(struct error *error)
{
	struct sigaction hangup;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
		sigaddset(&set, SIGHUP);
	return signals_divert(&set, error);
}

static int record_target(struct recording *recording, const struct global_options *global)
{
	struct error error;

	if (connect_and_open(recording, global, &error) < 0)
		return fail_with(&error);

	_close_ int signal_fd = divert_interruptions(&error);
	if (signal_fd < 0 || recording_start(recording, &error) < 0)
		return fail_with(&error);
	recording_wait(recording, signal_fd);
	/* A supervisor such as timeout(1) sends its signal twice, so the second one must not count yet. */
	recording_finish(recording, "interrupted");
	allow_interruption();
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

	if (child_start(&child, recording->plan.command, &error) < 0 ||
	    connect_and_open(recording, global, &error) < 0 || hand_over(&recording->plan, &child, &hold, &error) < 0 ||
	    recording_start(recording, &error) < 0 || signal_relay_start(&relay, child.pid, &error) < 0) {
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

/* Keeps our sockets off descriptors 0 to 2, where messages would go into them. The command still finds them closed. */
static void fill_standard_fds(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	closep(&fd);
}

static int run_record(const struct global_options *global, int argc, char **argv)
{
	struct recording recording = {.control_fd = -1};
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
	closep(&recording.control_fd);
	message_free(recording.last);
	plan_close(&recording.plan);
	return status;
}

VERB(.name = "record", .group = VERBS_RECORD, .summary = "record a command or a running target, in the foreground",
     .run = run_record);
