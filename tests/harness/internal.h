/* What the parts of the harness need from each other, and tests do not. */
#pragma once

#include "tests/harness/live.h"

/* Kills and reaps every descendant of the test program. Prints what unfinished processes wrote if `show`. */
void processes_end_all(bool show);
void process_send_bytes(struct process *process, const void *data, size_t size);
/* Waits until its standard output is longer than `size`, for five times the usual time limit: an emulated machine takes
 * minutes to start a browser. */
void process_await_output(struct process *process, size_t size);
/* Connects to a Unix socket. Returns the descriptor, or -1 if nobody listens. */
int unix_connect(const char *path);
/* Waits until `process` listens there, and fails if it ends first. */
void wait_for_socket(struct process *process, const char *path);
