/* The schedules: those of captures.d and those that tracectl added, their runs, and what they keep. */
#pragma once

#include "daemon/server/job.h"

struct scheduler;

/* Loads the schedules of the store. None runs before the event loop does. */
int scheduler_new(struct server *server, struct scheduler **scheduler, struct error *error);
void scheduler_free(struct scheduler *scheduler);

/* Makes the schedules from files those of `config`. One that stays keeps its history, and one whose file has become bad
 * keeps its settings too. */
void scheduler_configure(struct scheduler *scheduler, const struct config *config);
bool scheduler_has_fault(const struct scheduler *scheduler);
int scheduler_add(struct scheduler *scheduler, const Control__Request *request, const struct peer *peer,
		  struct error *error);
/* Fills `error` if it has not. */
bool scheduler_has(const struct scheduler *scheduler, const char *name, struct error *error);
/* Ends a run in progress. The captures stay. */
int scheduler_remove(struct scheduler *scheduler, const char *name, const struct peer *peer, struct error *error);
/* The schedule of that name, or all for NULL. The caller frees the array alone. */
Control__Schedule **scheduler_list(struct scheduler *scheduler, const char *name, size_t *count);
int scheduler_run_now(struct scheduler *scheduler, const struct requester *requester, struct error *error);
