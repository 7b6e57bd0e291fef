/* The daemon's log: a line a message on standard error, escaped, with a priority where the journal reads it. */
#pragma once

#include <syslog.h>

#include "lib/base/base.h"

void log_line(int priority, const char *format, ...) _printf_(2, 3);
/* For what a stranger can cause at will: past a few lines a second, they are only counted. */
void log_limited(const char *format, ...) _printf_(1, 2);

/* The debug log is on if TRACERD_DEBUG is in the environment, which is also how workers inherit it. */
bool log_debug_is_on(void);
/* Before any thread is started. */
void log_debug_turn_on(void);
#define log_debug(...) (log_debug_is_on() ? log_line(LOG_DEBUG, __VA_ARGS__) : (void)0)
