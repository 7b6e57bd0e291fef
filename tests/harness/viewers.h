/* Other people's readers of our exports: Perfetto's trace processor, babeltrace2, protoc, go tool pprof and Chromium.
 * Each skips the test where its program is missing. */
#pragma once

#include "tests/harness/browser.h"

/* Exports to "trace", and returns that name. `window` may be NULL. */
const char *export_perfetto(const char *capture, const char *const *window);
/* Takes pairs: a query that selects one value, and that value. It also fails on any error in loading the trace. */
#define assert_perfetto(trace, ...) perfetto_expect(trace, ARGV(__VA_ARGS__))
void perfetto_expect(const char *trace, const char *const *given);
/* Its sched, thread_state and slice tables against the threads, syscalls and locks reports, with the same options. */
void assert_perfetto_agrees(const char *trace, const char *capture, const char *const *window);

/* viewers_ctf.c: what `babeltrace2 --clock-cycles --no-delta TRACE` prints, an event a line. */
struct process *babeltrace(const char *trace);
uint64_t count_text(const char *text, const char *part);
/* The traces in `dir` have an event for each entry of the capture, and each CPU's switches follow on from each other.
 */
void assert_ctf_agrees(const char *dir, const char *capture);

/* viewers_maple.c: a file as protoc prints it with Maple's own schema. It fails on an unknown or missing field. */
const char *maple_decode(const char *message, const char *path);
void maple_encode(const char *message, const char *text, const char *path);
/* The log in `dir` has each of the capture's Maple events, and importing it again keeps them, in order. */
void assert_maple_agrees(const char *dir, const char *capture);

/* What `go tool pprof ARGUMENTS` prints. */
#define pprof(...) pprof_run(ARGV(__VA_ARGS__))
const char *pprof_run(const char *const *arguments);
/* The total that -top gives, in "B" or "ns", of the samples that have a frame like `focus`; "" for all. */
uint64_t pprof_total(const char *profile, const char *unit, const char *focus);
/* The same of folded stacks, where `focus` is plain text. */
uint64_t folded_total(const char *path, const char *focus);
/* Exports to "profile.pb.gz" and "profile.folded". `options` may be NULL. */
void export_profiles(const char *capture, const char *profile, const char *const *options);
/* Both of those files have this total, which is not 0. */
void assert_profiles_total(const char *unit, const char *focus, uint64_t expected);

/* An empty capture with every zone on, which belongs to the test. */
struct synthetic *made_capture(void);
/* One whose process 100 has a reading each 100 us, for 1 ms. In reading N it has N MB of anonymous memory, 2N of files,
 * 3N shared and 4N swapped, and 10N mappings, 20N descriptors of 250 and 30N threads. */
const char *growing_capture(void);
/* Imports a real RTEMS recording as "capture". They are not ours to ship, so it skips where they are absent. */
struct process *import_sample(const char *name);

/* All the rows of a report. `options` may be NULL. */
json_t *report_rows(const char *kind, const char *capture, const char *const *options);
uint64_t rows_sum(json_t *rows, const char *key);
/* In decimal. */
const char *number(uint64_t value);
