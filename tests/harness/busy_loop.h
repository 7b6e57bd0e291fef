/* For tests under load: tests/workloads/busy_loop.c, which takes order() as the puppet does. */
#pragma once

#include "tests/harness/puppet.h"

/* Its threads begin at workload_go(). */
struct process *busy_loop_start(void);
/* Waits until the running capture, or schedule's run, whose name begins so has the zone in that state. */
void await_zone(const char *name, const char *zone, const char *state);
/* Its row of `status --json`, once there is one. */
json_t *status_of(const char *name);
