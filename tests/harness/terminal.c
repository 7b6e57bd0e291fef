#include "tests/harness/terminal.h"

#include <time.h>

#define LOOK_PERIOD_MS 100
#define TMUX "tmux", "-u", "-S", "tmux.sock", "-f", "/dev/null"
/* -N keeps a client from starting a server, which would not be the test's child. */
#define TMUX_CLIENT TMUX, "-N"

void terminal_start(unsigned width, unsigned height, const char *command)
{
	require_program("tmux");
	spawn(ARGV("env", "SHELL=/bin/sh", "LC_ALL=C.UTF-8", TMUX, "-D"));
	WAIT_UNTIL(run(ARGV(TMUX_CLIENT, "set-option", "-g", "status", "off"))->status == 0);
	run_ok(ARGV(TMUX_CLIENT, "new-session", "-d", "-c", scratch_path("."), "-x", fmt("%u", width), "-y",
		    fmt("%u", height), command));
}

void terminal_resize(unsigned width, unsigned height)
{
	run_ok(ARGV(TMUX_CLIENT, "resize-window", "-x", fmt("%u", width), "-y", fmt("%u", height)));
}

void terminal_press(const char *keys)
{
	for (char *rest = fmt("%s", keys), *key; (key = strsep(&rest, " "));)
		run_ok(ARGV(TMUX_CLIENT, "send-keys", key));
}

const char *terminal_text(bool styled)
{
	return run_ok(ARGV(TMUX_CLIENT, "capture-pane", styled ? "-pe" : "-p"))->out;
}

const char *terminal_expect(const char *text)
{
	uint64_t deadline_ns = wait_deadline();

	for (;;) {
		const char *shown = terminal_text(false);

		if (strstr(shown, text))
			return shown;
		check(clock_ns(CLOCK_MONOTONIC) < deadline_ns, "the terminal never showed \"%s\", but:\n%s", text,
		      shown);
		pass_time(LOOK_PERIOD_MS);
	}
}

const char *terminal_state(const char *format)
{
	char *state = run_ok(ARGV(TMUX_CLIENT, "display-message", "-p", format))->out;

	state[strcspn(state, "\n")] = '\0';
	return state;
}
