/* tracectl's two streams: data on standard output, messages on standard error. */
#pragma once

#include "lib/base/error.h"
#include "lib/text/out.h"

/* Standard output. main flushes it and reports a failed write. Use it in place of printf, whose buffer is another. */
struct out *console_out(void) __attribute__((returns_nonnull));
/* Flushes standard output. Returns `status`, or EXIT_FAILED with a message if some output was lost. */
int console_finish(int status);

/* A message is one line, given without its newline. It is escaped as a whole, so users' text may go into it raw. Each
 * first flushes standard output and takes down the progress line. */

/* "tracectl: ...". These return EXIT_FAILED. */
int fail(const char *format, ...) _printf_(1, 2);
int fail_with(const struct error *error);
/* "tracectl: ...; see tracectl VERB --help". `verb` may be NULL. Returns EXIT_USAGE. */
int fail_usage(const char *verb, const char *format, ...) _printf_(2, 3);
/* "tracectl: warning: ..." */
void warning(const char *format, ...) _printf_(1, 2);
/* A line without a prefix. */
void notice(const char *format, ...) _printf_(1, 2);

/* A line that rewrites itself, only if standard error is a terminal, and at most ten times a second. It first shows
 * after a moment, so that quick work prints nothing. */
void progress_show(const char *format, ...) _printf_(1, 2);
void progress_clear(void);
