/* Starts each run at its time, and keeps how it went. */
#include <fcntl.h>
#include <sys/random.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/server/schedule/internal.h"
#include "daemon/server/schedule/timing.h"
#include "lib/base/map.h"
#include "lib/text/out.h"
#include "lib/text/units.h"
#include "proto/events.h"

#define HISTORY_LIMIT 50
#define RETRY_NS (5 * NS_PER_SEC)
#define HOUSEKEEPING_NS (60 * NS_PER_SEC)

uint64_t process_stamp(const struct target *target)
{
	_free_ char *boot = NULL;
	uint64_t stamp = 0;

	if (!target->pids.count)
		return 0;
	read_file_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &boot, NULL);
	for (const char *c = boot; c && *c; c++)
		stamp = hash_mix(stamp, (uint8_t)*c);
	for (size_t i = 0; i < target->pids.count; i++) {
		struct process_facts facts = {0};

		process_facts((pid_t)target->pids.items[i], &facts);
		stamp = hash_mix(stamp, facts.start_ticks);
	}
	return stamp;
}

Control__Run *schedule_find_run(const struct schedule *schedule, const char *capture)
{
	for (size_t i = schedule->kept->n_runs; i-- > 0;)
		if (streq(schedule->kept->runs[i]->capture, capture))
			return schedule->kept->runs[i];
	return NULL;
}

/* The oldest goes, unless it is still running. */
static void make_room_for_run(Control__Schedule *kept)
{
	size_t oldest;

	if (kept->n_runs < HISTORY_LIMIT) {
		kept->runs = xreallocarray(kept->runs, kept->n_runs + 1, sizeof(void *));
		return;
	}
	oldest = kept->runs[0]->outcome == CONTROL__OUTCOME__OUTCOME_RUNNING;
	message_free(kept->runs[oldest]);
	memmove(kept->runs + oldest, kept->runs + oldest + 1, (--kept->n_runs - oldest) * sizeof(void *));
}

static void note_run(struct scheduler *scheduler, struct schedule *schedule, Control__Outcome outcome, const char *why,
		     const char *capture)
{
	Control__Schedule *kept = schedule->kept;
	Control__Run run = CONTROL__RUN__INIT;

	/* A continuous recorder that waits for its target tries every few seconds. */
	if (*why && !timing_is_set(&schedule->settings.timing) && kept->n_runs &&
	    streq(kept->runs[kept->n_runs - 1]->why, why))
		return;
	if (*why)
		log_line(LOG_NOTICE, "schedule %s: %s: %s", kept->name, outcome_name(outcome), why);
	run.time_ns = clock_ns(CLOCK_REALTIME);
	run.outcome = outcome;
	run.why = (char *)why;
	run.capture = (char *)capture;
	make_room_for_run(kept);
	kept->runs[kept->n_runs++] = message_copy(&run.base);
	schedule_count_run(schedule, outcome);
	schedule_save(scheduler, schedule);
}

/* Fails if there is nothing to record, or the last run is not over. */
static int find_target(const struct scheduler *scheduler, const struct schedule *schedule, struct fd_list *fds,
		       struct error *error)
{
	const struct target *target = &schedule->settings.target;
	const struct job *running = job_find(scheduler->server, schedule->kept->name);
	int cgroup_fd;

	if (running)
		return error_set(error, EBUSY, "%s is still running", running->status->name);
	if (target_open(target, fds, error) < 0)
		return -ESRCH;
	if (process_stamp(target) != schedule->kept->process_stamp)
		return error_set(error, ESRCH,
				 "its process has gone, and the PID is another's now: use --comm or --unit");
	if (target->kind == TARGET_COMM && !comm_is_running(target->text))
		return error_set(error, ESRCH, "no process is named %s", target->text);
	cgroup_fd = fd_list_find(fds, CONTROL__FD_ROLE__FD_CGROUP);
	if (cgroup_fd >= 0 && !cgroup_is_populated(cgroup_fd))
		return error_set(error, ESRCH, "no process is in %s", target->text);
	return 0;
}

/* What a complete run lacks, each part after "; ". */
static char *describe_shortfall(const struct job *job)
{
	const Control__Capture *status = job->status;
	struct out text = OUT_TO_MEMORY;

	for (size_t i = 0; i < status->n_zones; i++) {
		const Control__Zone *zone = status->zones[i];

		if (zone->state == ZONE_SHED)
			out_printf(&text, "; %s shed at +%s", zone_name(zone->zone),
				   format_duration(zone->since_ns).text);
		if (zone->state == ZONE_UNAVAILABLE)
			out_printf(&text, "; %s unavailable", zone_name(zone->zone));
	}
	if (status->lost)
		out_printf(&text, "; %s events lost", format_count(status->lost).text);
	if (status->elapsed_ns < status->for_ns && !job->settings.count)
		out_printf(&text, "; ended at +%s: %s", format_duration(status->elapsed_ns).text, status->end_reason);
	if (job->trouble)
		out_printf(&text, "; %s", job->trouble);
	return out_take(&text);
}

static void add_to_totals(struct schedule *schedule, const struct job *job, Control__Outcome outcome)
{
	Control__Totals *totals = schedule->kept->totals;

	schedule_count_run(schedule, outcome);
	totals->lost += job->status->lost;
	if (job->started)
		totals->cost_ppm = job->status->cost_ppm;
	if (outcome != CONTROL__OUTCOME__OUTCOME_FAILED && !job->settings.ring_ns)
		totals->stored_ns = clock_ns(CLOCK_REALTIME);
}

static void on_job_ended(void *context, const struct job *job)
{
	struct scheduler *scheduler = context;
	struct schedule *schedule = schedule_find(scheduler, job->schedule);
	Control__Run *run = schedule ? schedule_find_run(schedule, job->status->name) : NULL;
	_free_ char *shortfall = describe_shortfall(job);

	if (!run)
		return;
	if (job->status->state != CONTROL__STATE__STATE_COMPLETE) {
		run->outcome = CONTROL__OUTCOME__OUTCOME_FAILED;
		message_set_text(&run->why, job->status->end_reason);
	} else {
		if (*shortfall)
			run_add_shortfall(run, shortfall + strlen("; "));
		run->outcome = *run->why ? CONTROL__OUTCOME__OUTCOME_DEGRADED : CONTROL__OUTCOME__OUTCOME_DONE;
	}
	if (!job->started)
		message_set_text(&run->capture, "");
	add_to_totals(schedule, job, run->outcome);
	schedule_save(scheduler, schedule);
	if (job->started && !job->settings.ring_ns)
		schedule->push_retry_ns = 0;
	scheduler_review_tasks(scheduler);
	if (job->started && !job->settings.ring_ns)
		scheduler_run_hook(scheduler, job->schedule, job->status->name, job->status->path);
}

static void on_snapshot_stored(void *context, const struct job *job, const char *path)
{
	struct scheduler *scheduler = context;
	struct schedule *schedule = schedule_find(scheduler, job->schedule);

	if (!schedule)
		return;
	schedule->kept->totals->snapshots++;
	schedule->kept->totals->stored_ns = clock_ns(CLOCK_REALTIME);
	schedule->push_retry_ns = 0;
	schedule_save(scheduler, schedule);
	scheduler_review_tasks(scheduler);
	scheduler_run_hook(scheduler, job->schedule, job->status->name, path);
}

static void on_prune(void *context, const struct job *job, uint64_t growing_bytes)
{
	struct scheduler *scheduler = context;
	struct schedule *schedule = schedule_find(scheduler, job->schedule);

	if (schedule)
		scheduler_prune(scheduler, schedule, growing_bytes);
}

/* A job's schedule may have been removed by the time that these are called. */
static const struct job_observer run_observer = {
	.ended = on_job_ended,
	.snapshot_stored = on_snapshot_stored,
	.prune = on_prune,
};

static int start_run(struct scheduler *scheduler, struct schedule *schedule, const struct requester *requester,
		     struct error *error)
{
	_cleanup_(fd_list_close) struct fd_list fds = {0};
	_free_ Control__Setting **rows = settings_to_message(&schedule->list);
	Control__Request request = CONTROL__REQUEST__INIT;
	struct error why;
	struct job *job;
	int result = find_target(scheduler, schedule, &fds, &why);

	if (result < 0) {
		note_run(scheduler, schedule, CONTROL__OUTCOME__OUTCOME_SKIPPED, why.text, "");
		return error_set(error, result, "the run of %s was skipped: %s", schedule->kept->name, why.text);
	}
	request.verb = CONTROL__VERB__VERB_START;
	request.settings = rows;
	request.n_settings = schedule->list.count;
	result = job_start(scheduler->server, &request, &fds, requester, &job, &why);
	if (result < 0) {
		note_run(scheduler, schedule, CONTROL__OUTCOME__OUTCOME_FAILED, why.text, "");
		return error_set(error, result, "%s", why.text);
	}
	job->observer = &run_observer;
	job->observer_context = scheduler;
	push_prepare(schedule, job->status);
	note_run(scheduler, schedule, CONTROL__OUTCOME__OUTCOME_RUNNING, "", job->status->name);
	return 0;
}

int scheduler_run_now(struct scheduler *scheduler, const struct requester *requester, struct error *error)
{
	if (!scheduler_has(scheduler, requester->schedule, error))
		return -ENOENT;
	struct schedule *schedule = schedule_find(scheduler, requester->schedule);

	if (schedule->kept->broken)
		return error_set(error, EINVAL, "the schedule %s is broken: %s", schedule->kept->name,
				 schedule->kept->fault);
	return start_run(scheduler, schedule, requester, error);
}

void run_add_shortfall(Control__Run *run, const char *text)
{
	_free_ char *both = xasprintf("%s%s%s", run->why, *run->why ? "; " : "", text);

	if (!strstr(run->why, text))
		message_set_text(&run->why, both);
	if (run->outcome == CONTROL__OUTCOME__OUTCOME_DONE)
		run->outcome = CONTROL__OUTCOME__OUTCOME_DEGRADED;
}

static enum slot_verdict review(struct schedule *schedule, uint64_t now_ns)
{
	struct slot slot = {.due_ns = schedule->kept->due_ns, .start_ns = schedule->kept->next_ns};
	enum slot_verdict verdict;
	uint64_t random;

	if (getrandom(&random, sizeof(random), GRND_INSECURE) != sizeof(random))
		random = now_ns; /* it only spreads the starts of runs */
	verdict = timing_review(&schedule->settings.timing, &slot, now_ns, random);
	schedule->kept->due_ns = slot.due_ns;
	schedule->kept->next_ns = slot.start_ns;
	return verdict;
}

/* Returns when to look at it again. */
static uint64_t tend(struct scheduler *scheduler, struct schedule *schedule, uint64_t now_ns)
{
	const struct requester requester = {.schedule = schedule->kept->name};
	enum slot_verdict verdict;

	if (schedule->kept->broken)
		return UINT64_MAX;
	scheduler_prune(scheduler, schedule, 0);
	if (!timing_is_set(&schedule->settings.timing)) {
		if (!job_find(scheduler->server, schedule->kept->name) &&
		    clock_ns(CLOCK_MONOTONIC) >= schedule->retry_ns) {
			schedule->retry_ns = clock_ns(CLOCK_MONOTONIC) + RETRY_NS - NS_PER_SEC;
			start_run(scheduler, schedule, &requester, NULL);
		}
		return now_ns + RETRY_NS;
	}
	verdict = review(schedule, now_ns);
	if (verdict == SLOT_RUN)
		start_run(scheduler, schedule, &requester, NULL);
	if (verdict == SLOT_MISSED)
		note_run(scheduler, schedule, CONTROL__OUTCOME__OUTCOME_SKIPPED,
			 "its time passed while tracerd was not running, or the clock jumped over it", "");
	return schedule->kept->next_ns;
}

/* It also fires when somebody sets the clock. */
static void arm(const struct scheduler *scheduler, uint64_t time_ns)
{
	struct itimerspec when = {.it_value = {(time_t)(time_ns / NS_PER_SEC), (long)(time_ns % NS_PER_SEC)}};

	timerfd_settime(scheduler->timer_fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &when, NULL);
}

static int on_timer(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct scheduler *scheduler = context;
	uint64_t count, now_ns, wake_ns;

	(void)source;
	(void)events;
	if ((read(fd, &count, sizeof(count)) < 0 && errno != ECANCELED) || scheduler->server->stopping ||
	    !scheduler->schedules.count)
		return 0;
	tzset(); /* the machine's time zone may have changed */
	now_ns = clock_ns(CLOCK_REALTIME);
	wake_ns = now_ns + HOUSEKEEPING_NS;
	VEC_FOREACH(schedule, &scheduler->schedules) {
		uint64_t wanted_ns = tend(scheduler, *schedule, now_ns);

		wake_ns = MIN(wake_ns, wanted_ns);
	}
	arm(scheduler, wake_ns);
	return 0;
}

void schedule_plan(struct scheduler *scheduler, struct schedule *schedule)
{
	tzset();
	if (timing_is_set(&schedule->settings.timing) && !schedule->kept->due_ns)
		review(schedule, clock_ns(CLOCK_REALTIME));
	arm(scheduler, 1);
}

int scheduler_start_timer(struct scheduler *scheduler)
{
	scheduler->timer_fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC);
	if (scheduler->timer_fd < 0)
		return -errno;
	arm(scheduler, 1);
	return sd_event_add_io(scheduler->server->event, &scheduler->timer, scheduler->timer_fd, EPOLLIN, on_timer,
			       scheduler);
}
