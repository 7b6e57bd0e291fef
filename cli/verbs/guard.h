/* Runs a verb that reads captures in a child process. However that ends, by running out of memory too, this one is
 * there to say so and to remove what was written. */
#pragma once

#include "cli/export/export.h"
#include "cli/verbs/verb.h"

/* It returns in both processes, and each is to exit with that status. */
int guard_run(const struct verb *verb, const struct global_options *global, int argc, char **argv);
/* In the child, before export_run. The format is static, and the job's `output` is in argv. */
void guard_output(const struct export_format *format, struct export_job *job);
