#include "cli/term/console.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/verbs/verb.h"
#include "lib/text/escape.h"

#define PROGRAM_PREFIX "tracectl: "
#define PROGRESS_DELAY_NS (300 * NS_PER_MS)
#define PROGRESS_PERIOD_NS (100 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

static struct out standard_output = {.fd = STDOUT_FILENO};

static struct {
	uint64_t due_ns; /* 0 before the first call */
	bool on_screen;
} progress;

struct out *console_out(void)
{
	return &standard_output;
}

int console_finish(int status)
{
	int r = out_flush(&standard_output);

	progress_clear();
	if (r == 0 && (fflush(stdout) != 0 || ferror(stdout)))
		r = errno ? -errno : -EIO;
	out_free(&standard_output);
	if (r == 0)
		return status;
	/* A reader that has seen enough, such as head, needs no message. */
	if (r != -EPIPE)
		fail("cannot write to standard output: %s; the output is incomplete", strerror(-r));
	return EXIT_FAILED;
}

static void print_message(const char *prefix, const char *suffix, const char *format, va_list args)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY, line = OUT_TO_MEMORY;
	int saved_errno = errno;

	out_vprintf(&text, format, args);
	out_text(&line, prefix);
	out_escaped(&line, out_string(&text));
	out_printf(&line, "%s\n", suffix);

	progress_clear();
	out_flush(&standard_output);
	fflush(stdout);
	write_all(STDERR_FILENO, line.data, line.used);
	errno = saved_errno;
}

#define PRINT_MESSAGE(prefix, suffix, format)                \
	({                                                   \
		va_list args;                                \
		va_start(args, format);                      \
		print_message(prefix, suffix, format, args); \
		va_end(args);                                \
	})

int fail(const char *format, ...)
{
	PRINT_MESSAGE(PROGRAM_PREFIX, "", format);
	return EXIT_FAILED;
}

int fail_with(const struct error *error)
{
	return fail("%s", error->text);
}

int fail_usage(const char *verb, const char *format, ...)
{
	_free_ char *hint = xasprintf("; see tracectl %s%s--help", verb ? verb : "", verb ? " " : "");

	PRINT_MESSAGE(PROGRAM_PREFIX, hint, format);
	return EXIT_USAGE;
}

void warning(const char *format, ...)
{
	PRINT_MESSAGE(PROGRAM_PREFIX "warning: ", "", format);
}

void notice(const char *format, ...)
{
	PRINT_MESSAGE("", "", format);
}

static bool progress_is_due(void)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (progress.due_ns == 0) {
		const char *terminal = getenv("TERM");
		bool wanted = isatty(STDERR_FILENO) && !(terminal && streq(terminal, "dumb"));

		progress.due_ns = wanted ? now_ns + PROGRESS_DELAY_NS : UINT64_MAX;
	}
	if (now_ns < progress.due_ns)
		return false;
	progress.due_ns = now_ns + PROGRESS_PERIOD_NS;
	return true;
}

void progress_show(const char *format, ...)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY, line = OUT_TO_MEMORY;
	struct winsize window;
	va_list args;

	if (!progress_is_due())
		return;
	va_start(args, format);
	out_vprintf(&text, format, args);
	va_end(args);

	out_text(&line, ERASE_LINE);
	out_escaped(&line, out_string(&text));
	/* A line that wraps cannot be erased. */
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
		line.used = MIN(line.used, strlen(ERASE_LINE) + window.ws_col - 1);
	progress.on_screen = write_all(STDERR_FILENO, line.data, line.used) == 0;
}

void progress_clear(void)
{
	if (progress.on_screen)
		write_all(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
	progress.on_screen = false;
}
