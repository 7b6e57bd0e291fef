/* tracectl top: a live view of a target, or of the whole machine by service. */
#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "cli/launch/recording.h"
#include "cli/top/analysis.h"
#include "cli/top/print.h"
#include "cli/top/screen.h"

#define FRAME_PERIOD_NS NS_PER_SEC
/* A change of size that comes just before a wait does not interrupt it. */
#define LONGEST_WAIT_MS 1000

static const char usage[] = "[PID... | NAME | TARGET] [--json] [--frames N]";
static const char about[] = "Shows each second where a program's time goes, how fast it grows, and what is wrong with "
			    "it. With no target it "
			    "shows the whole machine, a service a row. NAME is that of a process or of a systemd unit. "
			    "Press ? for the keys. "
			    "Without a terminal it prints one frame after another. It needs no running daemon, and "
			    "writes no file unless you "
			    "save a capture.";

struct top {
	struct feed feed;
	struct service_map service_map;
	struct recent recent; /* what the frame was made of */
	struct top_frame frame;
	struct view view;
	bool has_screen, is_done;
	int signal_fd;
	uint64_t due_ns; /* when to ask for the next frame, on CLOCK_MONOTONIC */
	string_list saved;
};

static void top_free(struct top *top)
{
	feed_close(&top->feed);
	service_map_free(&top->service_map);
	recent_free(&top->recent);
	top_frame_free(&top->frame);
	view_free(&top->view);
	closep(&top->signal_fd);
	string_list_free(&top->saved);
}

/* Signals are blocked, so a reader that has stopped reading must not keep us from seeing one. */
static int print_frame(struct top *top, struct error *error)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	struct pollfd fds[] = {{.fd = STDOUT_FILENO, .events = POLLOUT}, {.fd = top->signal_fd, .events = POLLIN}};
	int r = 0;

	if (top->feed.plan.json)
		top_frame_write(&top->frame, &JSON_TO(&text));
	else
		top_frame_print(&top->frame, top->feed.target, &text);
	for (size_t at = 0; at < text.used && r == 0; at += PIPE_BUF) {
		TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1));
		if (!fds[0].revents)
			return 0;
		r = write_all(STDOUT_FILENO, text.data + at, MIN(text.used - at, PIPE_BUF));
	}
	/* A reader that has seen enough, such as head, is no failure. */
	top->is_done |= r == -EPIPE;
	return r < 0 && r != -EPIPE ? error_set(error, r, "cannot write to standard output: %m") : 0;
}

static int hear(struct top *top, struct error *error)
{
	_cleanup_(recent_free) struct recent recent = RECENT_NONE;
	_cleanup_(top_frame_free) struct top_frame frame = {.number = top->frame.number + 1};
	uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int r = feed_hear(&top->feed, &recent, error);

	top->is_done |= top->feed.is_over;
	if (r <= 0 || top->view.is_paused)
		return MIN(r, 0);
	r = analyse(&top->service_map, &recent, top->feed.plan.json, &frame, error);
	if (r < 0)
		return r;
	/* On a very large machine frames come less often, so that they take at most half of a CPU. */
	top->due_ns = MAX(top->due_ns, clock_ns(CLOCK_MONOTONIC) + (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns));
	recent = TAKE(top->recent, recent);
	frame = TAKE(top->frame, frame);
	/* The models of a busy moment are not to stay in memory for days. */
	malloc_trim(0);
	top->is_done |= top->frame.number == top->feed.plan.frames;
	return top->has_screen ? 0 : print_frame(top, error);
}

static void save(struct top *top)
{
	_free_ char *path = plan_default_output(&top->feed.plan);
	struct error error;

	if (top->frame.number == 0) {
		top->view.message = xstrdup("There is nothing to save yet.");
	} else if (recent_save(&top->recent, path, &error) < 0) {
		top->view.message = xasprintf("Not saved: %s", error.text);
	} else {
		top->view.message = xasprintf("Saved %s in %s", format_duration(top->frame.history_ns).text, path);
		vec_push(&top->saved, TAKE_PTR(path));
	}
}

static void take_keys(struct top *top)
{
	for (enum view_command command; !top->is_done && screen_next_command(&command);) {
		if (command != COMMAND_NOTHING)
			view_act(&top->view, &top->frame, command);
		if (command == COMMAND_SAVE)
			save(top);
		top->is_done |= command == COMMAND_QUIT;
		/* The next key acts on what this one has brought up. */
		screen_draw(&top->view, &top->frame);
	}
}

/* Returns how many milliseconds there are until it is due again, or a negative errno. */
static int ask_if_due(struct top *top, struct error *error)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (top->view.is_paused || top->feed.asked_fd >= 0)
		return LONGEST_WAIT_MS;
	if (now_ns < top->due_ns)
		return (int)MIN((top->due_ns - now_ns) / NS_PER_MS + 1, LONGEST_WAIT_MS);
	top->due_ns = (now_ns - top->due_ns < FRAME_PERIOD_NS / 2 ? top->due_ns : now_ns) + FRAME_PERIOD_NS;
	int r = feed_ask(&top->feed, error);

	return r < 0 ? r : LONGEST_WAIT_MS;
}

static int show_frames(struct top *top, struct error *error)
{
	enum {
		DAEMON,
		SIGNALS,
		KEYS
	};
	struct pollfd fds[] = {
		[DAEMON] = {.fd = top->feed.control_fd, .events = POLLIN},
		[SIGNALS] = {.fd = top->signal_fd, .events = POLLIN},
		[KEYS] = {.fd = top->has_screen ? STDIN_FILENO : -1, .events = POLLIN},
	};
	int r = 0;

	top->due_ns = clock_ns(CLOCK_MONOTONIC) + FRAME_PERIOD_NS;
	while (r >= 0 && !top->is_done) {
		if (top->has_screen) {
			screen_draw(&top->view, &top->frame);
			take_keys(top);
		}
		r = top->is_done ? 0 : ask_if_due(top, error);
		if (r <= 0 || poll(fds, ARRAY_SIZE(fds), r) <= 0)
			continue;
		if (fds[SIGNALS].revents || (fds[KEYS].revents & ~POLLIN))
			break;
		if (fds[DAEMON].revents)
			r = hear(top, error);
	}
	return MIN(r, 0);
}

static int run_top(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(top_free) struct top top = {.feed = FEED_NONE, .recent = RECENT_NONE, .signal_fd = -1};
	const struct plan *plan = &top.feed.plan;
	int status = plan_parse(&top.feed.plan, PLAN_TOP, usage, about, argc, argv);
	struct error error;

	if (status >= 0)
		return status;
	fill_standard_fds();
	if (feed_start(&top.feed, global, &error) < 0 || (top.signal_fd = divert_interruptions(&error)) < 0)
		return fail_with(&error);
	(void)signal(SIGPIPE, SIG_IGN);
	top.service_map = SERVICE_MAP_OF(&plan->settings.target, top.feed.target);
	top.view = view_new(top.feed.target, target_is_one_service(&plan->settings.target));
	top.has_screen = !plan->json && screen_open();
	int r = show_frames(&top, &error);

	screen_close();
	/* A view that ends by itself would take its last frame with it. */
	if (r == 0 && top.has_screen && top.frame.number > 0 && (top.feed.is_over || top.frame.number == plan->frames))
		r = print_frame(&top, &error);
	allow_interruption();
	VEC_FOREACH(path, &top.saved)
		notice("A capture is in %s", *path);
	if (r < 0)
		return fail_with(&error);
	if (top.feed.is_over)
		notice("The capture has ended: %s", top.feed.ending.text);
	return EXIT_DONE;
}

VERB(.name = "top", .group = VERBS_RECORD, .summary = "a live view of a program, or of the whole machine by service",
     .run = run_top);
