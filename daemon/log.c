#include "daemon/log.h"

#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/text/escape.h"

#define LIMITED_LINES_PER_SECOND 10
#define DEBUG_VARIABLE "TRACERD_DEBUG"

static bool writes_to_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char ours[64];

	if (!stream || fstat(STDERR_FILENO, &status) < 0)
		return false;
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return streq(stream, ours);
}

static _printf_(2, 0) void write_line(int priority, const char *format, va_list args)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY, line = OUT_TO_MEMORY;

	out_vprintf(&text, format, args);
	if (writes_to_journal())
		out_printf(&line, "<%d>", priority);
	else
		out_text(&line, "tracerd: ");
	out_escaped(&line, out_string(&text));
	out_char(&line, '\n');
	write_all(STDERR_FILENO, line.data, line.used);
}

void log_line(int priority, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	write_line(priority, format, args);
	va_end(args);
}

void log_limited(const char *format, ...)
{
	static uint64_t second, lines;
	uint64_t now = clock_ns(CLOCK_MONOTONIC) / NS_PER_SEC;
	va_list args;

	if (now != second) {
		if (lines > LIMITED_LINES_PER_SECOND)
			log_line(LOG_WARNING, "%ju more such lines were left out", lines - LIMITED_LINES_PER_SECOND);
		second = now;
		lines = 0;
	}
	if (++lines > LIMITED_LINES_PER_SECOND)
		return;
	va_start(args, format);
	write_line(LOG_WARNING, format, args);
	va_end(args);
}

bool log_debug_is_on(void)
{
	return getenv(DEBUG_VARIABLE);
}

void log_debug_turn_on(void)
{
	setenv(DEBUG_VARIABLE, "1", true);
}
