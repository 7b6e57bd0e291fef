/* The data of waits.js, the picture of who waits for whom. It is a chain for each deadlock, and for each of the things
 * that the target waited for longest: who waited, who was at the other end, what that one did meanwhile, and so on to
 * the root. */
#pragma once

#include "cli/report/report.h"

/* After the summary has concluded. */
void waits_for_write(const struct report *summary, struct json *json, const char *key);
