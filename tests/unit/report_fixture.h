/* For tests of the reports: a capture made by hand with one process of four threads, and a report's answer to it. */
#pragma once

#include "cli/report/report.h"

/* Our writer has two names that the parser has too, and does not need here. */
#define json_string jansson_string
#define json_null jansson_null
#include <jansson.h>
#undef json_string
#undef json_null

#include "proto/events.h"
#include "tests/harness/synthetic.h"

#define MS(count) ((count)*NS_PER_MS)
#define PID 100
#define A 0x5000
#define B 0x6000
#define C 0x7000
#define OPENAT 257
#define NANOSLEEP 35
#define USUAL_ZONES                                                                                         \
	(ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT) | ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_PTHREAD) | \
	 ZONE_BIT(ZONE_HEAP))

#define ADD(...) synthetic_add(capture, ENTRY(__VA_ARGS__))
#define STACK(text) .stack = synthetic_stack(capture, text)
#define CAPTURE(zones) _cleanup_(synthetic_freep) struct synthetic *capture = populate(synthetic_new(), zones)
#define ASK(name, kind, ...) \
	_cleanup_(answer_free) struct answer name = ask(capture, &(kind), (struct report_options){__VA_ARGS__})
#define WHOLE .filter = FILTER_ALL

extern const struct report_kind locks_report, heap_report, threads_report, syscalls_report, critical_path_report,
	cpu_report, functions_report, waits_report;

struct answer {
	json_t *json;
	char *text;
	bool deadlocked;
};

struct synthetic *populate(struct synthetic *capture, uint32_t zones);
void run_on(struct report_run *run, struct synthetic *capture, const struct report_kind *kind,
	    const struct report_options *options);
struct answer ask(struct synthetic *capture, const struct report_kind *kind, struct report_options options);
void answer_free(struct answer *answer);
json_t *at(const struct answer *answer, const char *path);
void assert_says(const struct answer *answer, const char *words);
void block(struct synthetic *capture, uint64_t ns, uint32_t tid, uint64_t lock, enum lock_kind kind, uint32_t holder);
/* A releaser of 0 is a timeout or a signal. */
void unblock(struct synthetic *capture, uint64_t ns, uint32_t tid, uint64_t lock, uint32_t releaser);
void nap(struct synthetic *capture, uint64_t from_ns, uint64_t to_ns, uint32_t tid);

#define assert_number(answer, path, value) assert_int_equal(json_number_value(at(&(answer), path)), value)
#define assert_text(answer, path, value) assert_string_equal(json_string_value(at(&(answer), path)), value)
#define assert_rows(answer, count) assert_int_equal(json_array_size(at(&(answer), "rows")), count)
