/* Puts the prober's decisions and the attacher's plans into words, if the debug log is on. */
#pragma once

#include "daemon/worker/attach/policy.h"

void debug_log_decision(const struct decision *decision);
void debug_log_zone_change(struct zone_change change, const char *why);
/* With each site, and so each call's kind of exit. */
void debug_log_plan(const struct plan *plan, const struct mapped_file *file, enum zone zone);
/* "pid PID: PATH: ZONE: ..." */
void debug_log_file(pid_t pid, const struct mapped_file *file, enum zone zone, const char *format, ...) _printf_(4, 5);
