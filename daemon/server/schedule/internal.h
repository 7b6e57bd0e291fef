/* What the scheduler's files share. */
#pragma once

#include "daemon/server/schedule/schedule.h"

/* A broken one has no settings, and is never run or saved. */
struct schedule {
	Control__Schedule *kept; /* as on disk, and as clients see it; it always has `backlog` and `totals` */
	setting_list list;       /* what its runs start with: the kept settings, with ambiguous values respelled */
	struct settings settings;
	char *series;
	char *stored_fault;     /* what is wrong with the kept settings themselves, or NULL */
	uint64_t retry_ns;      /* CLOCK_MONOTONIC: a continuous flight recorder is not started before this */
	uint64_t push_retry_ns; /* likewise for the next push */
	uint64_t push_pause_ns; /* the last wait after a failed push */
};

struct scheduler {
	struct server *server;
	VEC(struct schedule *) schedules;
	VEC(struct hook *) hooks;
	VEC(struct task *) tasks;
	int timer_fd;
	sd_event_source *timer, *task_timer, *metrics_timer;
	bool metrics_are_due; /* their timer is about to fire */
	int metrics_result;   /* of the last write, so that a failure is logged once */
};

/* Fails unless the settings are good or merely ambiguous. */
int schedule_new(const Control__Schedule *kept, struct schedule **schedule, struct error *error);
/* Keeps the name, file and history of `kept`, whose settings are not used. */
struct schedule *schedule_new_broken(const Control__Schedule *kept);
void schedule_free(struct schedule *schedule);
DEFINE_CLEANUP(struct schedule *, schedule_free)
/* Shows and logs the fault with what follows from it. The schedule then removes nothing by age. */
void schedule_set_fault(struct schedule *schedule, const char *fault, const char *consequence);
/* From the state directory. One that cannot be read is broken. */
struct schedule *schedule_load(int schedules_fd, const char *name);
/* Counts a run that is over. */
void schedule_count_run(struct schedule *schedule, Control__Outcome outcome);

#define RUNS_AS_BEFORE "it runs as before, but removes no capture by age"
#define DOES_NOT_RUN "it does not run"

struct schedule *schedule_find(const struct scheduler *scheduler, const char *name);
/* Logs a failure. */
void schedule_save(struct scheduler *scheduler, const struct schedule *schedule);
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

/* Gives the status of a run that is beginning what its captures will be pushed with, if the schedule has a store. */
void push_prepare(const struct schedule *schedule, Control__Capture *status);
/* The capture that the schedule should push next, or NULL. Brings the size and age of its backlog up to date. */
const Control__Capture *push_review_backlog(const struct store *store, struct schedule *schedule);
/* Applies the schedule's --keep and --max-disk, and notes what that removes unsent. See retention_excess. */
void scheduler_prune(struct scheduler *scheduler, struct schedule *schedule, uint64_t growing_bytes);

/* Soon starts the pushes and summaries that are due. */
void scheduler_review_tasks(struct scheduler *scheduler);
/* Ends the task that reads a capture, if there is one, and ignores its result. */
void scheduler_cancel_task(struct scheduler *scheduler, const char *capture);
void scheduler_free_tasks(struct scheduler *scheduler);

/* Soon writes the metrics, if tracerd.conf asks for them, and from then on every few seconds. */
void scheduler_update_metrics(struct scheduler *scheduler);
