/* How far to trust a capture: the lines that head every report, and the same facts as JSON. */
#pragma once

#include "lib/text/json.h"
#include "lib/trace/reader.h"

/* "memcached 12283 | 30.0 s | cost about 1.1% | lost 0 | complete stacks 99%", escaped, without a newline. */
void trust_print_line(struct out *out, const struct trace_summary *summary);
/* "Warning: ..." for each warning, a line each. */
void trust_print_warnings(struct out *out, const struct trace_summary *summary);
/* The line, its newline, and the warnings. */
void trust_print(struct out *out, const struct trace_summary *summary);
/* The warnings on standard error, for verbs whose output has no place for them. */
void trust_warn(const struct trace_summary *summary);
/* "the 400 ms of 3.0 s that were recorded (syscall was shed for the rest)". The caller frees it. */
char *trust_recorded_text(const struct coverage_view *view);
/* The object that `info --json` prints. */
void trust_write_json(struct json *json, const char *key, const struct trace_summary *summary, const char *path);
