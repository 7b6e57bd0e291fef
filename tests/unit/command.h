/* Runs programs for the tests of the reading verbs: tracectl as it is built under the sanitizers, and others. */
#pragma once

#include <jansson.h>

#include "tests/harness/synthetic.h"

/* It holds until the next run. */
struct outcome {
	int status;
	char *out, *err;
};

const struct outcome *command_run(const char *const *argv);
#define RUN(...) command_run((const char *const[]){__VA_ARGS__, NULL})
#define TRACECTL(...) RUN(command_tracectl(), __VA_ARGS__)
const char *command_tracectl(void);

/* Its standard output; fails unless its status is 0. */
const char *output_of(const struct outcome *outcome);
/* An array of the JSON values on its lines. It holds until the next call. */
json_t *json_lines_of(const struct outcome *outcome);
/* It has this status, no output, and one line on standard error that holds `part`. */
void assert_refusal(const struct outcome *outcome, int status, const char *part);
void assert_holds(const char *text, const char *part);

#define TEST(name) static void name(void **state __attribute__((unused)))
#define CAPTURE(name, value) _cleanup_(synthetic_freep) struct synthetic *(name) = (value)

/* A file of the source tree, which is the working directory under `make test`. The caller frees it. */
char *source_text(const char *path);
