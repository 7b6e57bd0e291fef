#include "daemon/server/job.h"

#include <sys/socket.h>
#include <time.h>

#include "daemon/log.h"
#include "daemon/server/channel.h"
#include "daemon/server/connection.h"
#include "daemon/worker/worker.h"
#include "proto/events.h"

#define ASKING_LIMIT 16
/* Past this cost, a capture without a limit says what it is doing to a running process. */
#define SLOWDOWN_PPM 200000
#define FINISH_LIMIT_NS (60 * NS_PER_SEC)

void job_free(struct job *job)
{
	struct server *server = job->server;

	for (size_t i = 0; i < server->jobs.count; i++)
		if (server->jobs.items[i] == job)
			vec_remove(&server->jobs, i);
	channel_free(job->channel);
	sd_event_source_disable_unref(job->child);
	sd_event_source_disable_unref(job->deadline);
	message_free(job->status);
	settings_free(&job->settings);
	subject_free(&job->subject);
	vec_free(&job->asking);
	vec_free(&job->stopping);
	free(job->schedule);
	free(job->trouble);
	free(job->exit);
	free(job);
}

struct job *job_find(const struct server *server, const char *name)
{
	for (size_t i = 0; i < server->jobs.count; i++) {
		struct job *job = server->jobs.items[i];

		if (job_is_live(job) &&
		    (streq(job->status->name, name) || (job->schedule && streq(job->schedule, name))))
			return job;
	}
	return NULL;
}

static void tell_worker(struct job *job, Control__Request *request, const struct fd_list *fds)
{
	Control__Request sent = *request;

	sent.version = CONTROL_VERSION;
	sent.n_fds = fds ? fds->count : 0;
	sent.fds = fds ? (Control__FdRole *)fds->roles : NULL;
	if (job->channel)
		channel_send(job->channel, &sent.base, fds);
}

int job_ask(struct job *job, uint64_t client_id, Control__Request *request, const struct fd_list *fds,
	    struct error *error)
{
	if (job->asking.count == ASKING_LIMIT)
		return error_set(error, EBUSY, "%s has %d requests waiting: try again", job->status->name,
				 ASKING_LIMIT);
	vec_push(&job->asking, client_id);
	tell_worker(job, request, fds);
	return 0;
}

int job_ask_for_history(struct job *job, Control__Request *request, const struct fd_list *fds, struct error *error)
{
	if (!job->is_watched || !job->started)
		return error_set(error, EINVAL, "%s is not being watched, so it hands over no history",
				 job->status->name);
	/* Its last word is on the way, and answers this too. */
	return job->finishing ? 0 : job_ask(job, job->tied_client, request, fds, error);
}

static int on_deadline(sd_event_source *source, uint64_t now_us, void *context)
{
	struct job *job = context;

	(void)source;
	(void)now_us;
	log_line(LOG_ERR, "the worker of %s has not ended in 60 s: killing it", job->status->name);
	sd_event_source_send_child_signal(job->child, SIGKILL, NULL, 0);
	return 0;
}

void job_finish(struct job *job, const char *reason)
{
	Control__Request request = CONTROL__REQUEST__INIT;

	if (job->finishing)
		return;
	job->finishing = true;
	request.verb = CONTROL__VERB__VERB_FINISH;
	request.text = (char *)reason;
	tell_worker(job, &request, NULL);
	server_set_timer(job->server, &job->deadline, FINISH_LIMIT_NS, on_deadline, job);
}

/* A flight recorder has nothing on disk but its snapshots, and `record` knows where its own capture is. */
static void keep_record(struct job *job)
{
	if (job->server->store && !job->settings.ring_ns && (job->status->in_store || !job->tied_client))
		store_put(job->server->store, job->status);
}

static void prune(struct job *job, uint64_t growing_bytes)
{
	if (job->observer)
		job->observer->prune(job->observer_context, job, growing_bytes);
	else if (job->status->in_store && job->settings.ring_ns)
		store_prune(job->server->store, job->status->series, &job->settings, 0, NULL);
}

static struct client *next_asker(struct job *job)
{
	uint64_t id = job->asking.count ? job->asking.items[0] : 0;

	if (job->asking.count)
		vec_remove(&job->asking, 0);
	return client_by_id(job->server, id);
}

/* The status has just taken a state that is not live. */
static void conclude(struct job *job, int code)
{
	const Control__Capture *status = job->status;
	_free_ char *too_late = xasprintf("%s has ended (%s): see `tracectl list`", status->name, status->end_reason);

	log_line(status->state == CONTROL__STATE__STATE_COMPLETE ? LOG_INFO : LOG_WARNING, "%s %s: %s", status->name,
		 !job->started                                     ? "did not start"
		 : status->state == CONTROL__STATE__STATE_FAILED   ? "failed"
		 : status->state == CONTROL__STATE__STATE_COMPLETE ? "is complete"
								   : "is incomplete",
		 status->end_reason);
	if (job->started)
		keep_record(job);
	else if (status->in_store && !job->settings.ring_ns)
		store_abandon(job->server->store, status->name);
	if (job->observer)
		job->observer->ended(job->observer_context, job);
	prune(job, 0);
	while (job->asking.count) {
		struct client *asker = next_asker(job);

		if (!job->started || !asker || asker->id != job->tied_client)
			client_fail(asker, code, job->started ? too_late : status->end_reason);
	}
	if (job->started)
		client_reply_capture(client_by_id(job->server, job->tied_client), status, false);
	job->tied_client = 0;
	VEC_FOREACH(id, &job->stopping)
		client_note_stopped(client_by_id(job->server, *id), status);
}

static void end_abruptly(struct job *job, int code, const char *reason)
{
	message_set_text(&job->status->degraded, "");
	job->status->state = job->started ? CONTROL__STATE__STATE_INCOMPLETE : CONTROL__STATE__STATE_FAILED;
	message_set_text(&job->status->end_reason, reason);
	conclude(job, code);
}

static uint32_t zone_state_in(const Control__Capture *capture, uint32_t zone)
{
	for (size_t i = 0; i < capture->n_zones; i++)
		if (capture->zones[i]->zone == zone)
			return capture->zones[i]->state;
	return ZONE_OFF;
}

static bool log_zone_changes(const Control__Capture *before, const Control__Capture *after)
{
	bool changed = before->n_zones != after->n_zones;

	for (size_t i = 0; i < after->n_zones; i++) {
		const Control__Zone *zone = after->zones[i];

		if (zone->state == zone_state_in(before, zone->zone))
			continue;
		changed = true;
		if (zone->state == ZONE_SHED || zone->state == ZONE_UNAVAILABLE)
			log_line(LOG_NOTICE, "%s: %s is %s: %s", before->name, zone_name(zone->zone) ?: "a zone",
				 arg_value_name(ARG_ZONE_STATE, zone->state), zone->reason);
	}
	return changed;
}

static void log_degradation(const Control__Capture *before, const Control__Capture *after)
{
	if (*after->degraded && !*before->degraded)
		log_line(LOG_WARNING, "%s is degraded: %s", before->name, after->degraded);
	if (*before->degraded && !*after->degraded && state_is_live(after->state))
		log_line(LOG_NOTICE, "%s is no longer degraded", before->name);
}

#define SWAP(a, b) ((b) = TAKE(a, b))

/* Takes what the worker knows out of `report`. */
static void update_status(Control__Capture *status, Control__Capture *report)
{
	status->state = report->state;
	status->processes = report->processes;
	status->threads = report->threads;
	status->elapsed_ns = report->elapsed_ns;
	status->events = report->events;
	status->lost = report->lost;
	status->bytes = report->bytes;
	status->cost_ppm = report->cost_ppm;
	status->others_cost_ppm = report->others_cost_ppm;
	status->max_overhead_ppm = report->max_overhead_ppm;
	status->snapshots = report->snapshots;
	status->limit_is_default = report->limit_is_default;
	SWAP(status->degraded, report->degraded);
	SWAP(status->oom_kill, report->oom_kill);
	SWAP(status->end_reason, report->end_reason);
	SWAP(status->zones, report->zones);
	SWAP(status->n_zones, report->n_zones);
}

/* Returns whether that is new. Once it is said, it holds until the cost has fallen well below the threshold. */
static bool check_slowdown(struct job *job)
{
	Control__Capture *status = job->status;
	bool was_slow = status->slows_target;
	uint32_t threshold_ppm = was_slow ? SLOWDOWN_PPM / 2 : SLOWDOWN_PPM;

	status->slows_target = job_is_live(job) && job->settings.target.kind != TARGET_COMMAND &&
			       !status->max_overhead_ppm && status->cost_ppm > threshold_ppm;
	if (was_slow || !status->slows_target)
		return false;
	_free_ char *text = slowdown_text(status);

	log_line(LOG_WARNING, "%s", text);
	return true;
}

static void share_cost(struct job *job)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	uint64_t total_ppm = 0;

	VEC_FOREACH(other, &job->server->jobs)
		if (*other != job && job_is_live(*other) && subjects_overlap(&job->subject, &(*other)->subject))
			total_ppm += (*other)->status->cost_ppm;
	request.verb = CONTROL__VERB__VERB_SHARED_COST;
	request.cost_ppm = MIN(total_ppm, UINT32_MAX);
	if (request.cost_ppm != job->shared_cost_ppm)
		tell_worker(job, &request, NULL);
	job->shared_cost_ppm = request.cost_ppm;
}

static void take_snapshot(struct job *job, Control__Capture *snapshot)
{
	struct store *store = job->server->store;

	log_line(LOG_INFO, "%s saved a snapshot in %s (%s)", job->status->name, snapshot->path,
		 *snapshot->end_reason ? snapshot->end_reason : "on request");
	message_set_text(&snapshot->series, job->status->series);
	snapshot->started_by = job->status->started_by;
	message_free(TAKE_PTR(snapshot->push));
	if (job->status->push && snapshot->in_store)
		snapshot->push = message_copy(&job->status->push->base);
	/* The name of one that went elsewhere must not displace the record of one that is here. */
	if (store && (snapshot->in_store || !store_holds(store, snapshot->name)))
		store_put(store, snapshot);
	if (job->observer && snapshot->in_store)
		job->observer->snapshot_stored(job->observer_context, job, snapshot->path);
}

/* The worker's reply, with the whole status in place of its part. */
static void pass_on(struct job *job, struct client *client, const Control__Reply *reply, bool more)
{
	Control__Reply passed = *reply;

	passed.captures = &job->status;
	passed.n_captures = 1;
	passed.more = more;
	client_reply(client, &passed);
}

static void take_status(struct job *job, Control__Reply *reply)
{
	/* Room for another second of growth, as the next status comes well before that. */
	uint64_t bytes = reply->captures[0]->bytes, growth = bytes - MIN(bytes, job->status->bytes);
	bool notable = log_zone_changes(job->status, reply->captures[0]) || reply->n_snapshots || *reply->message;
	bool first = !TAKE(job->started, true);

	log_degradation(job->status, reply->captures[0]);
	update_status(job->status, reply->captures[0]);
	notable |= check_slowdown(job);
	if (!job_is_live(job)) {
		conclude(job, -ESRCH);
		return;
	}
	if (first)
		keep_record(job);
	if (reply->n_snapshots)
		take_snapshot(job, reply->snapshots[0]);
	if (*reply->message) {
		log_line(LOG_ERR, "%s could not save a snapshot: %s", job->status->name, reply->message);
		free(job->trouble);
		job->trouble = xstrdup(reply->message);
	}
	prune(job, job->settings.ring_ns ? 0 : bytes + 5 * growth);
	share_cost(job);
	if (!reply->more)
		pass_on(job, next_asker(job), reply, (first && job->tied_client) || reply->n_slices > 0);
	if (notable && !first && reply->n_slices == 0)
		pass_on(job, client_by_id(job->server, job->tied_client), reply, true);
}

static void on_message(void *owner, struct incoming *incoming)
{
	struct job *job = owner;
	_message_ Control__Reply *reply = NULL;

	if (!job_is_live(job) || incoming_reply(incoming, &reply, NULL) < 0)
		return;
	if (reply->error && !job->started)
		end_abruptly(job, (int)reply->error, reply->message);
	else if (reply->error)
		client_fail(next_asker(job), (int)reply->error, reply->message);
	else if (reply->n_captures)
		take_status(job, reply);
}

/* A worker's last words and its exit come in either order. */
static void settle(struct job *job)
{
	struct server *server = job->server;

	if (job->channel || !job->exit)
		return;
	if (job_is_live(job)) {
		_free_ char *reason = xasprintf("its worker %s", job->exit);

		end_abruptly(job, -EIO, reason);
	}
	job_free(job);
	server_exit_if_done(server);
}

static void on_channel_ended(void *owner, int code)
{
	struct job *job = owner;

	(void)code;
	channel_free(TAKE_PTR(job->channel));
	settle(job);
}

static int on_worker_exit(sd_event_source *source, const siginfo_t *info, void *context)
{
	struct job *job = context;

	(void)source;
	if (info->si_code == CLD_CONTINUED)
		return 0;
	job->exit = describe_exit(info);
	settle(job);
	return 0;
}

int job_launch(struct job *job, Control__Request *request, const struct fd_list *fds, struct error *error)
{
	static const struct channel_handlers handlers = {
		.message_limit = CONTROL_REQUEST_LIMIT, .message = on_message, .ended = on_channel_ended};
	char *const argv[] = {WORKER_NAME, WORKER_FLAG, NULL};
	_close_ int theirs = -1;
	int pair[2], result;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(error, errno, "cannot make a socket for a worker: %m");
	theirs = pair[1];
	result = channel_new(job->server->event, pair[0], &handlers, job, &job->channel);
	/* This very program, also after an upgrade has replaced its file. */
	if (result == 0)
		result = server_spawn(job->server, "/proc/self/exe", argv, theirs, &job->child, on_worker_exit, job);
	if (result < 0)
		return error_set(error, result, "cannot start a worker: %m");
	job->status->worker_pid = result;
	tell_worker(job, request, fds);
	vec_push(&job->server->jobs, job);
	return 0;
}
