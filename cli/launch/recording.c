#include "cli/launch/recording.h"

#include <fcntl.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

#include "cli/client/show.h"
#include "cli/launch/connect.h"
#include "cli/launch/signal_relay.h"
#include "cli/term/console.h"

#define PROGRESS_STEP_MS 100

void fill_standard_fds(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	closep(&fd);
}

void allow_interruption(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	while (sigtimedwait(&set, NULL, &(struct timespec){0}) > 0)
		continue;
	sigprocmask(SIG_UNBLOCK, &set, NULL);
}

int divert_interruptions(struct error *error)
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

int recording_open(struct recording *recording, const struct global_options *global, struct error *error)
{
	int r = plan_open(&recording->plan, error);

	if (r < 0)
		return r;
	recording->control_fd = connect_or_spawn(global, error);
	return MIN(recording->control_fd, 0);
}

/* Returns whether the slowdown is what the daemon had to say. */
static bool tell_slowdown(struct recording *recording, const Control__Capture *capture)
{
	bool is_news = capture->slows_target && !recording->slows_target;

	recording->slows_target = capture->slows_target;
	if (is_news)
		show_slowdown(capture);
	return is_news;
}

int recording_start(struct recording *recording, struct error *error)
{
	_message_ Control__Reply *reply = NULL;
	int r = plan_start(&recording->plan, recording->control_fd, &reply, error);

	if (r < 0)
		return r;
	recording->target = xstrdup(reply->captures[0]->target);
	recording->began_ns = clock_ns(CLOCK_MONOTONIC) - reply->captures[0]->elapsed_ns;
	if (!recording->shows_progress)
		show_started(stderr, reply->captures[0]);
	tell_slowdown(recording, reply->captures[0]);
	return 0;
}

static void hear(struct recording *recording)
{
	_message_ Control__Reply *reply = NULL;

	recording->result = control_receive(recording->control_fd, &reply, &recording->error);
	recording->over = recording->result < 0 || !reply->more;
	for (size_t i = 0; reply && i < reply->n_snapshots; i++)
		show_ended(stderr, reply->snapshots[i]);
	if (recording->over) {
		recording->last = TAKE_PTR(reply);
		return;
	}
	if (!reply->n_captures || tell_slowdown(recording, reply->captures[0]))
		return;
	if (!reply->n_snapshots && !recording->shows_progress)
		show_zones(stderr, reply->captures[0]);
}

static void show_progress(const struct recording *recording)
{
	uint64_t for_ns = recording->plan.settings.for_ns;
	uint64_t elapsed_ns = MIN(clock_ns(CLOCK_MONOTONIC) - recording->began_ns, for_ns);

	progress_show("recording %s: %.1f of %g s; Ctrl-C answers now", recording->target,
		      (double)elapsed_ns / NS_PER_SEC, (double)for_ns / NS_PER_SEC);
}

bool recording_wait(struct recording *recording, int signal_fd)
{
	struct pollfd fds[] = {{.fd = recording->control_fd, .events = POLLIN}, {.fd = signal_fd, .events = POLLIN}};

	while (!recording->over) {
		if (recording->shows_progress && signal_fd >= 0)
			show_progress(recording);
		if (poll(fds, ARRAY_SIZE(fds), recording->shows_progress ? PROGRESS_STEP_MS : -1) <= 0)
			continue;
		if (!fds[0].revents)
			return true;
		hear(recording);
	}
	return false;
}

void recording_finish(struct recording *recording, const char *reason)
{
	if (!recording->over)
		control_finish(recording->control_fd, reason, NULL);
	recording_wait(recording, -1);
}

int recording_run(struct recording *recording, struct error *error)
{
	_close_ int signal_fd = divert_interruptions(error);

	if (signal_fd < 0)
		return signal_fd;
	int r = recording_start(recording, error);

	if (r < 0)
		return r;
	recording_wait(recording, signal_fd);
	/* A supervisor such as timeout(1) sends its signal twice, so the second one must not count yet. */
	recording_finish(recording, "interrupted");
	allow_interruption();
	progress_clear();
	return 0;
}

const Control__Capture *recording_ending(const struct recording *recording)
{
	return recording->last && recording->last->n_captures ? recording->last->captures[0] : NULL;
}

bool recording_tell_failure(const struct recording *recording)
{
	bool written = !recording->plan.settings.ring_ns;

	if (recording->result < 0)
		fail("%s%s%s", recording->error.text, written ? "; what was recorded is in " : "",
		     written ? recording->plan.path : "");
	return recording->result < 0;
}

void recording_close(struct recording *recording)
{
	closep(&recording->control_fd);
	message_free(recording->last);
	free(recording->target);
	plan_close(&recording->plan);
}
