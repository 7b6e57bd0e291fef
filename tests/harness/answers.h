/* For tests that read reports. */
#pragma once

#include "tests/harness/live.h"

#define ALL_ZONES ARGV("--zones", "sched,lockwait,syscall,pthread,heap")

size_t row_count(json_t *report);
/* The first row whose `key` has this text. */
json_t *row_with(json_t *report, const char *key, const char *text);
#define row_named(report, name) row_with(report, "name", name)
/* A JSON stack as "inner < outer". */
const char *joined(json_t *stack);
void assert_nothing_stands_out(const char *capture);
/* How many of the process's threads are asleep in this syscall. */
int threads_in(pid_t pid, int syscall_number);
/* The command, in a mount namespace where the system has no debug files. */
const char *const *without_debug_files(const char *const *command);
/* Records into "capture" until that has so many entries of the type, and then ends the target's input. */
void record_until(struct process *target, const char *const *settings, enum event_type type, uint64_t count);
