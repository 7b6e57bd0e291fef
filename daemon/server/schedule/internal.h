/* What the scheduler's files share. */
#pragma once

#include "daemon/server/schedule/schedule.h"

struct schedule {
	Control__Schedule *kept; /* as on disk, and as clients see it */
	struct settings settings;
	char *series;
	uint64_t retry_ns; /* CLOCK_MONOTONIC: a standing flight recorder is not started before this */
};

struct scheduler {
	struct server *server;
	VEC(struct schedule *) schedules;
	VEC(struct hook *) hooks;
	int timer_fd;
	sd_event_source *timer;
};

struct schedule *schedule_find(const struct scheduler *scheduler, const char *name);
/* Logs a failure. */
void schedule_save(const struct scheduler *scheduler, const struct schedule *schedule);
/* The latest run that made the capture of that name, or NULL. */
Control__Run *schedule_find_run(const struct schedule *schedule, const char *capture);
/* Adds to why the run was not all that it should be. */
void run_add_shortfall(Control__Run *run, const char *text);
/* A number that tells these processes from any that get their ids later. */
uint64_t process_stamp(const struct target *target);

/* Makes the timer, which first fires at once. */
int scheduler_start_timer(struct scheduler *scheduler);
/* Plans a new schedule's first run, and has the timer look at all of them again. */
void schedule_plan(struct scheduler *scheduler, struct schedule *schedule);
/* Leaves the commands running. */
void scheduler_free_hooks(struct scheduler *scheduler);
/* Starts the schedule's on_finish command, if it has one, for a capture at `path` that the run of that name made. */
void scheduler_run_hook(struct scheduler *scheduler, const char *name, const char *run, const char *path);
