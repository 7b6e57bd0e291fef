/* How far to trust a capture: the lines that head every report, and the same facts as JSON. */
#pragma once

#include "lib/text/json.h"
#include "lib/trace/reader.h"

/* Whatever advises naming a zone says what else that does. */
#define NO_LIMIT_CAVEAT "naming zones removes the overhead limit, unless --max-overhead sets one"
#define KEEP_ZONE_ADVICE "Naming it in --zones keeps it, but removes the overhead limit."

/* "memcached 12283 | 30.0 s | cost about 1.1% | lost 0 | complete stacks 99%", escaped, without a newline. */
void trust_print_line(struct out *out, const struct trace_summary *summary);
/* Its second part, from the cost on. */
void trust_print_limits(struct out *out, const struct trace_summary *summary);
/* "Warning: ..." for each warning, a line each. */
void trust_print_warnings(struct out *out, const struct trace_summary *summary);
/* The line, its newline, and the warnings. */
void trust_print(struct out *out, const struct trace_summary *summary);
/* The warnings, and how zones were sampled, on standard error, for verbs whose output has no place for them. */
void trust_warn(const struct trace_summary *summary);
/* "the 400 ms of 3.0 s that were recorded (syscall was shed for the rest)". The caller frees it. */
char *trust_recorded_text(const struct coverage_view *view);
/* Of a view with sampled time: "the heap zone was sampled for 4.9 s of 5.0 s, in 48 bursts that cover 0.4% of that
 * time". The caller frees it. */
char *trust_sampled_text(const struct coverage_view *view);
typedef void trust_text_fn(void *context, const char *text);
/* Calls `each` with such a text for each zone that was sampled. */
void trust_each_sampling(const struct trace_summary *summary, trust_text_fn *each, void *context);
/* The same, after every warning. */
void trust_each_caveat(const struct trace_summary *summary, trust_text_fn *each, void *context);
/* The object that `info --json` prints. */
void trust_write_json(struct json *json, const char *key, const struct trace_summary *summary, const char *path);
