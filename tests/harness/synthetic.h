/* Builds captures by hand for unit tests, with the product's own writer, in a directory that is removed afterwards.
 *
 *	_cleanup_(synthetic_freep) struct synthetic *capture = synthetic_new();
 *
 *	synthetic_process(capture, 0, 100, "server");
 *	synthetic_add(capture, ENTRY(5000, 100, NAMED(AFTER_MALLOC, .size = 64, .result = 0x1000),
 *				     .stack = synthetic_stack(capture, "grow<main")));
 *	struct reader *reader = synthetic_read(capture);
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>

#include "lib/trace/builder.h"
#include "lib/trace/reader.h"

#include <cmocka.h>

/* After the thread comes the type, as NAMED(...) or as EV_NAME with or without ARGS(...), and then any of TEXT(...) and
 * other members. The CPU is 0 unless it is given. */
#define ENTRY(time, thread, ...) (&(struct entry){.time_ns = (time), .tid = (thread), .type = __VA_ARGS__})
/* A type with all of its arguments. Those that are not named are 0. */
#define NAMED(type, ...) EV_##type, .as.type = {__VA_ARGS__}, .arg_count = EVENT_ARG_COUNT(type)
/* By position: for a single argument, a computed type, a syscall, or an entry that stops before its last arguments. */
#define ARGS(...) .arg = {__VA_ARGS__}, .arg_count = sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)
#define TEXT(text) .data = {bytes_of(text)}, .data_count = 1

struct synthetic {
	char *scratch;           /* a directory for the test's own files */
	char *path;              /* the capture, inside it */
	struct builder *builder; /* for its dictionary, and to end frames and slices */
	uint64_t end_ns;         /* where the capture will end: the latest entry's time, unless it is set later */
	uint32_t image;          /* /usr/bin/app, which holds every function */
	VEC(char *) functions;
	VEC(uint32_t) locations;
	struct reader *reader;
	bool finished;
};

struct synthetic *synthetic_new(void);
struct synthetic *synthetic_new_with(const struct trace_info *info);
void synthetic_free(struct synthetic *capture);
DEFINE_CLEANUP(struct synthetic *, synthetic_free)

void synthetic_add(struct synthetic *capture, const struct entry *entry);
/* A ZONE_STATE "on" for each ZONE_BIT, and SYNC_END, all at time 0. */
void synthetic_zones(struct synthetic *capture, uint32_t zones);
/* PROGRAM_START and its first thread's THREAD_START. */
void synthetic_process(struct synthetic *capture, uint64_t time_ns, uint32_t pid, const char *name);
void synthetic_thread(struct synthetic *capture, uint64_t time_ns, uint32_t pid, uint32_t tid, const char *name);
/* The same id for the same name. */
uint32_t synthetic_location(struct synthetic *capture, const char *function);
/* From "inner<outer<main". */
uint32_t synthetic_stack(struct synthetic *capture, const char *functions);

/* Completes the capture, if that is not done yet, and returns its path. */
const char *synthetic_finish(struct synthetic *capture);
/* Completes it and opens it anew. The capture owns the reader. */
struct reader *synthetic_read(struct synthetic *capture);
/* Reads to the end. */
const struct trace_summary *read_to_end(struct reader *reader);
/* Fails unless one of the warnings holds these words. */
void assert_warning(const struct trace_summary *summary, const char *words);
