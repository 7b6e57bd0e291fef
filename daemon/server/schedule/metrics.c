/* The service's metrics. docs/metrics.md lists them, and systemd/tracerd.rules.yml has alerts on them. */
#include <math.h>
#include <time.h>

#include "daemon/log.h"
#include "daemon/server/prometheus.h"
#include "daemon/server/schedule/internal.h"
#include "daemon/server/schedule/timing.h"

#define REFRESH_NS (15 * NS_PER_SEC)
#define GATHERING_NS (100 * NS_PER_MS) /* changes come in bunches */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define ABSENT NAN

/* The metrics that have one sample for a schedule. */
enum {
	FAULTY,
	BROKEN,
	RECORDER_UP,
	NEXT_RUN,
	LAST_CAPTURE,
	SNAPSHOTS,
	DISK,
	COST,
	LOST,
	BACKLOG,
	BACKLOG_OLDEST,
	PUSHED,
	PUSH_FAILURES,
	REMOVED_UNSENT,
	UNSENDABLE,
	FINDINGS_TIME,
	PLAIN_METRICS,
};

static const struct {
	const char *name, *help;
} plain_metrics[PLAIN_METRICS] = {
	[FAULTY] = {"tracerd_schedule_faulty", "1 if the schedule's definition has a fault."},
	[BROKEN] = {"tracerd_schedule_broken", "1 if that fault keeps the schedule from running."},
	[RECORDER_UP] = {"tracerd_schedule_recorder_up", "1 if the schedule's continuous flight recorder is running."},
	[NEXT_RUN] = {"tracerd_schedule_next_run_timestamp_seconds", "When the next run starts."},
	[LAST_CAPTURE] = {"tracerd_schedule_last_capture_timestamp_seconds",
			  "When a complete capture or snapshot was last stored."},
	[SNAPSHOTS] = {"tracerd_schedule_snapshots_total", "Snapshots that were stored."},
	[DISK] = {"tracerd_schedule_disk_bytes", "The size of the schedule's captures."},
	[COST] = {"tracerd_schedule_cost_ratio", "The estimated slowdown of the target in the current or last run."},
	[LOST] = {"tracerd_schedule_lost_events_total", "Events that the runs lost."},
	[BACKLOG] = {"tracerd_push_backlog_captures", "Captures that wait to be pushed."},
	[BACKLOG_OLDEST] = {"tracerd_push_backlog_oldest_timestamp_seconds", "When the oldest of the backlog ended."},
	[PUSHED] = {"tracerd_push_sent_total", "Captures that were pushed."},
	[PUSH_FAILURES] = {"tracerd_push_failures_total", "Pushes that failed, to be tried again."},
	[REMOVED_UNSENT] = {"tracerd_push_removed_unsent_total", "Captures that retention removed before a push."},
	[UNSENDABLE] = {"tracerd_push_unsendable_total", "Captures that were given up, as they can never be pushed."},
	[FINDINGS_TIME] = {"tracerd_findings_timestamp_seconds", "When the capture that the findings are of ended."},
};

/* A schedule, as the metrics see it. */
struct row {
	const Control__Schedule *kept;
	char *service;
	double values[PLAIN_METRICS];
};

typedef VEC(struct row) row_list;

static double timestamp(uint64_t realtime_ns)
{
	return realtime_ns ? floor((double)realtime_ns / NS_PER_SEC) : ABSENT;
}

/* As `fleet push` names a unit: "nginx" for nginx.service and for nginx@2.service. */
static char *service_of(const struct schedule *schedule)
{
	const struct target *target = &schedule->settings.target;

	if (schedule->settings.service)
		return xstrdup(schedule->settings.service);
	if (target->kind != TARGET_UNIT)
		return xstrdup(target->kind == TARGET_COMM ? target->text : schedule->kept->name);
	char *name = xstrndup(target->text, strcspn(target->text, "@")), *suffix = strrchr(name, '.');

	if (suffix && streq(suffix, ".service"))
		*suffix = '\0';
	return name;
}

static struct row row_of(const struct scheduler *scheduler, const struct schedule *schedule)
{
	const Control__Schedule *kept = schedule->kept;
	const Control__Backlog *backlog = kept->backlog;
	const Control__Totals *totals = kept->totals;
	const struct job *job = job_find(scheduler->server, kept->name);
	const Control__Capture *running = job && job->schedule && job->started ? job->status : NULL;
	bool pushes = schedule->settings.push.url || backlog->captures;
	bool is_standing = !kept->broken && !timing_is_set(&schedule->settings.timing);

	return (struct row){
		.kept = kept,
		.service = service_of(schedule),
		.values[FAULTY] = *kept->fault != '\0',
		.values[BROKEN] = kept->broken,
		.values[RECORDER_UP] = is_standing ? (double)(running != NULL) : ABSENT,
		.values[NEXT_RUN] = timestamp(kept->next_ns),
		.values[LAST_CAPTURE] = timestamp(totals->stored_ns),
		.values[SNAPSHOTS] = schedule->settings.ring_ns ? (double)totals->snapshots : ABSENT,
		.values[DISK] = (double)kept->disk_bytes,
		.values[COST] = running             ? running->cost_ppm / 1e6
				: totals->stored_ns ? totals->cost_ppm / 1e6
						    : ABSENT,
		.values[LOST] = (double)(totals->lost + (running ? running->lost : 0)),
		.values[BACKLOG] = pushes ? (double)backlog->captures : ABSENT,
		.values[BACKLOG_OLDEST] = timestamp(backlog->oldest_ns),
		.values[PUSHED] = pushes ? (double)backlog->pushed : ABSENT,
		.values[PUSH_FAILURES] = pushes ? (double)backlog->failures : ABSENT,
		.values[REMOVED_UNSENT] = pushes ? (double)backlog->removed_unsent : ABSENT,
		.values[UNSENDABLE] = pushes ? (double)backlog->unsendable : ABSENT,
		.values[FINDINGS_TIME] = timestamp(totals->causes_ns),
	};
}

/* `label` is a third one, or NULL. */
static void write_sample(struct out *out, const char *name, const struct row *row, const char *label, const char *text,
			 double value)
{
	if (!isnan(value))
		prometheus_sample(out, name, LABELS("schedule", row->kept->name, "service", row->service, label, text),
				  value);
}

static const Control__Run *last_ended_run(const Control__Schedule *kept)
{
	for (size_t i = kept->n_runs; i-- > 0;)
		if (kept->runs[i]->outcome != CONTROL__OUTCOME__OUTCOME_RUNNING)
			return kept->runs[i];
	return NULL;
}

static void write_outcomes(struct out *out, const row_list *rows)
{
	const char *runs = "tracerd_schedule_runs_total", *last = "tracerd_schedule_last_outcome";

	prometheus_describe(out, runs, "Runs that are over, by outcome.");
	VEC_FOREACH(row, rows)
		for (size_t i = 0; i < row->kept->totals->n_runs; i++)
			write_sample(out, runs, row, "outcome", outcome_name(i), (double)row->kept->totals->runs[i]);
	prometheus_describe(out, last, "1 for the outcome of the last run that is over, and 0 for the others.");
	VEC_FOREACH(row, rows) {
		/* A continuous recorder's run need never end, so an earlier failure would be its last outcome for good.
		 */
		const Control__Run *run = row->values[RECORDER_UP] == 1 ? NULL : last_ended_run(row->kept);

		for (size_t i = 0; run && i < row->kept->totals->n_runs; i++)
			write_sample(out, last, row, "outcome", outcome_name(i), run->outcome == i);
	}
}

static void write_findings(struct out *out, const row_list *rows)
{
	const char *findings = "tracerd_findings", *share = "tracerd_findings_share_ratio";

	prometheus_describe(out, findings, "The findings in the summary of the newest capture, by cause.");
	VEC_FOREACH(row, rows) {
		Control__Cause **causes = row->kept->totals->causes;

		for (size_t i = 0; i < row->kept->totals->n_causes; i++)
			write_sample(out, findings, row, "cause", causes[i]->name, causes[i]->findings);
	}
	prometheus_describe(out, share, "The share of the target's useful time, or of its growth, that they explain.");
	VEC_FOREACH(row, rows) {
		Control__Cause **causes = row->kept->totals->causes;

		for (size_t i = 0; i < row->kept->totals->n_causes; i++)
			write_sample(out, share, row, "cause", causes[i]->name,
				     causes[i]->share > 0 ? causes[i]->share : ABSENT);
	}
}

static void write_schedules(struct out *out, struct scheduler *scheduler)
{
	row_list rows = {0};
	size_t count;
	_free_ Control__Schedule **listed = scheduler_list(scheduler, NULL, &count);

	for (size_t i = 0; i < count; i++)
		vec_push(&rows, row_of(scheduler, schedule_find(scheduler, listed[i]->name)));
	write_outcomes(out, &rows);
	for (size_t i = 0; i < PLAIN_METRICS; i++) {
		prometheus_describe(out, plain_metrics[i].name, plain_metrics[i].help);
		VEC_FOREACH(row, &rows)
			write_sample(out, plain_metrics[i].name, row, NULL, NULL, row->values[i]);
	}
	write_findings(out, &rows);
	VEC_FOREACH(row, &rows)
		free(row->service);
	vec_free(&rows);
}

static void write_gauge(struct out *out, const char *name, const char *help, const char *const *labels, double value)
{
	prometheus_describe(out, name, help);
	prometheus_sample(out, name, labels, value);
}

static void write_daemon(struct out *out, const struct server *server)
{
	const char *degraded = "tracerd_recorder_degraded";
	unsigned running = 0;

	prometheus_describe(out, degraded, "1 while a flight recorder's conditions could miss something.");
	VEC_FOREACH(job, &server->jobs) {
		const Control__Capture *status = (*job)->status;

		running += job_is_live(*job);
		if (job_is_live(*job) && status->ring_ns)
			prometheus_sample(out, degraded, LABELS("recorder", status->name), *status->degraded != '\0');
	}
	write_gauge(out, "tracerd_running_captures", "Captures in progress, scheduled or not.", LABELS(NULL), running);
	write_gauge(out, "tracerd_build_info", "The version of tracerd.", LABELS("version", TRACERD_VERSION), 1);
	write_gauge(out, "tracerd_metrics_timestamp_seconds", "When tracerd wrote these metrics.", LABELS(NULL),
		    timestamp(clock_ns(CLOCK_REALTIME)));
}

static int on_metrics_timer(sd_event_source *source, uint64_t now_us, void *context)
{
	struct scheduler *scheduler = context;
	struct server *server = scheduler->server;
	const char *path = server->limits.metrics_file;
	_cleanup_(out_free) struct out out = OUT_TO_MEMORY;

	(void)source;
	(void)now_us;
	scheduler->metrics_are_due = false;
	if (!*path)
		return 0;
	write_schedules(&out, scheduler);
	write_daemon(&out, server);
	int result = prometheus_write(path, &out);

	if (result < 0 && result != scheduler->metrics_result)
		log_line(LOG_ERR, "cannot write the metrics to %s: %s", path, strerror(-result));
	scheduler->metrics_result = result;
	server_set_timer(server, &scheduler->metrics_timer, REFRESH_NS, on_metrics_timer, scheduler);
	return 0;
}

void scheduler_update_metrics(struct scheduler *scheduler)
{
	struct server *server = scheduler->server;

	if (!server->limits.metrics_file[0] || scheduler->metrics_are_due)
		return;
	scheduler->metrics_are_due = true;
	server_set_timer(server, &scheduler->metrics_timer, GATHERING_NS, on_metrics_timer, scheduler);
}
