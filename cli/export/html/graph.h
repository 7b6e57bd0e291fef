/* A flame graph's data for flame.js: the widest frames that fit a fixed number of bytes. */
#pragma once

#include "cli/export/profile.h"

#define GRAPH_BUDGET_BYTES (200 * KIB)

/* One object, or nothing if the profile is empty. */
void graph_write(struct json *json, enum export_profile which, const struct profile *profile,
		 const struct export_job *job);
