/* The target's time as one tree, running and waiting. It is made from the diagnosis' own evidence, so its parts are
 * those of "where the time went". */
#pragma once

#include "cli/export/flame.h"
#include "cli/report/report.h"

/* Adds each stack under the name of its thread, or of its pool.
 * A wait ends in a node that says what it was for, tagged with its state. */
void all_time_add(struct flame *flame, const struct report *summary, bool with_idle);
