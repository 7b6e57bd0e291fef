/* Finds the calls of tests/workloads/marked.h in a capture. */
#pragma once

#include "tests/harness/live.h"
#include "tests/workloads/marked_size.h"

#define CALL_ZONES ARGV("--zones", "pthread,heap")
#define USUAL_ZONES ARGV("--zones", "sched,lockwait,syscall,pthread,heap")

/* The capture is lossless and has that many marked blocks, each allocated and freed once. */
const struct trace_summary *assert_marked_blocks(const char *capture, uint64_t blocks);
/* Likewise, and as many locks and unlocks of the workload's marked mutex. */
const struct trace_summary *assert_marked_calls(const char *capture, const struct process *workload, uint64_t rounds);
/* How many entries of that type, with that text in their first string, a running capture has written. */
uint64_t count_so_far(const char *capture, enum event_type type, const char *text);
/* Waits until there is one. */
void wait_for_entry(const char *capture, enum event_type type, const char *text);
