/* Runs an export in a child process. However that ends, by running out of memory too, this one is there to say so and
 * to remove what was written. */
#pragma once

#include "cli/export/export.h"

/* `run` calls export_run with the job, tells the user how it went, and returns the exit status, as this does.
 * It returns in both processes, and each is to exit with that status. */
int export_guard(const struct export_format *format, struct export_job *job,
		 int (*run)(const struct export_format *format, struct export_job *job));
