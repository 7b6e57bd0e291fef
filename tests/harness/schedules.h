/* For tests of schedules: their listings, their runs, and a store that never answers. */
#pragma once

#include "tests/harness/puppet.h"

/* Its object in `schedule list --json`. */
json_t *schedule(const char *name);
/* Waits until run number `index` is over, checks that it had this outcome, and returns why. */
const char *await_outcome(const char *name, size_t index, const char *outcome);
/* Returns the name of the run's capture. */
const char *run_now(const char *name);
/* The same, once that run is over. */
const char *run_to_end(const char *name);
/* Sends SIGHUP, and waits until the daemon has read its configuration. */
void daemon_reload(struct process *daemon);

/* A port on loopback that takes connections and says nothing. */
struct silent_store {
	int fd;
	const char *url;
};

struct silent_store silent_store_open(void);
/* Waits for a client, and returns its login as USER:PASSWORD. The connection stays open. */
const char *silent_store_await_login(struct silent_store store);
