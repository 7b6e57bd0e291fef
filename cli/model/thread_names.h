/* Threads by name. */
#pragma once

#include "cli/model/filter.h"
#include "lib/trace/reader.h"

/* Adds to the filter's ids the threads of the capture that have its names. A name may also be a label such as
 * "worker/12290", or a pattern such as "pool-*". Fails with -ENOENT if one fits no thread. */
int thread_names_resolve(struct filter *filter, const char *path, struct error *error);
