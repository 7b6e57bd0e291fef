/* What the daemon does for each verb of the control protocol. */
#include "daemon/log.h"
#include "daemon/server/connection.h"
#include "daemon/server/job.h"
#include "daemon/server/schedule/schedule.h"
#include "lib/text/out.h"

#define MARK_LIMIT 1024
#define LIST_LIMIT 10000

/* One request, as its handler sees it. */
struct call {
	struct server *server;
	struct client *client;
	Control__Request *request;
	const struct fd_list *fds;
	struct error *error;
};

typedef VEC(Control__Capture *) capture_list;

static int reply_captures(const struct call *call, capture_list *captures)
{
	Control__Reply reply = CONTROL__REPLY__INIT;
	size_t skipped = captures->count - MIN(captures->count, LIST_LIMIT);

	reply.captures = skipped ? captures->items + skipped : captures->items;
	reply.n_captures = captures->count - skipped;
	if (skipped)
		reply.message = "only the newest 10,000 captures are listed";
	client_reply(call->client, &reply);
	vec_free(captures);
	return 0;
}

static int serve_start(const struct call *call)
{
	const struct requester requester = {.client_id = call->client->id, .peer = &call->client->peer};
	struct job *job;

	return job_start(call->server, call->request, call->fds, &requester, &job, call->error);
}

static const Control__Capture *find_record(const struct call *call)
{
	return call->server->store ? store_find(call->server->store, call->request->name) : NULL;
}

static int not_running(const struct call *call)
{
	const Control__Capture *record = find_record(call);

	if (record)
		return error_set(call->error, ESRCH, "%s has ended (%s): it is in %s", record->name, record->end_reason,
				 record->path);
	return error_set(call->error, ESRCH,
			 "no capture named '%.100s' is running: `tracectl status` shows those that are",
			 call->request->name);
}

static void stop_job(const struct call *call, struct job *job)
{
	const struct peer *peer = &call->client->peer;
	_free_ char *reason = xasprintf("stopped by uid %u", peer->uid);

	log_line(LOG_INFO, "stop %s, by uid %u (pid %d)", job->status->name, peer->uid, peer->pid);
	vec_push(&job->stopping, call->client->id);
	call->client->stops_pending++;
	job_finish(job, reason);
}

static int stop_by_pid(const struct call *call)
{
	_cleanup_(out_free) struct out names = OUT_TO_MEMORY;
	uint32_t pid = call->request->pid;
	struct job *found = NULL;
	unsigned count = 0;

	VEC_FOREACH(job, &call->server->jobs) {
		if (job_is_live(*job) && subject_has_pid(&(*job)->subject, pid)) {
			found = *job;
			out_printf(&names, "%s%s", count++ ? ", " : "", found->status->name);
		}
	}
	if (!found)
		return error_set(call->error, ESRCH,
				 "no capture of pid %u is running: see `tracectl status` and `tracectl list`", pid);
	if (count > 1)
		return error_set(call->error, ENOTUNIQ, "pid %u is in %u captures, so stop one by its name: %s", pid,
				 count, out_string(&names));
	stop_job(call, found);
	return 0;
}

static int serve_stop(const struct call *call)
{
	struct job *named = job_find(call->server, call->request->name);

	if (call->request->all) {
		VEC_FOREACH(job, &call->server->jobs)
			if (job_is_live(*job))
				stop_job(call, *job);
		return call->client->stops_pending ? 0 : reply_captures(call, &(capture_list){0});
	}
	if (call->request->pid)
		return stop_by_pid(call);
	if (named)
		stop_job(call, named);
	else if (find_record(call)) /* it may have ended by itself a moment ago */
		client_reply_capture(call->client, find_record(call), false);
	else
		return not_running(call);
	return 0;
}

static int reply_with_live_jobs(const struct call *call, capture_list *captures)
{
	VEC_FOREACH(job, &call->server->jobs)
		if (job_is_live(*job))
			vec_push(captures, (*job)->status);
	return reply_captures(call, captures);
}

static int serve_status(const struct call *call)
{
	return reply_with_live_jobs(call, &(capture_list){0});
}

/* The store finds a snapshot on disk as soon as a flight recorder begins to write it. */
static bool is_snapshot_in_progress(const struct server *server, const Control__Capture *record)
{
	VEC_FOREACH(job, &server->jobs) {
		const Control__Capture *recorder = (*job)->status;

		if (job_is_live(*job) && recorder->ring_ns && !*record->series && !record->worker_pid &&
		    record->started_ns >= recorder->started_ns && starts_with(record->name, recorder->name))
			return true;
	}
	return false;
}

static int serve_list(const struct call *call)
{
	struct store *store = call->server->store;
	capture_list captures = {0};

	store_refresh(store);
	VEC_FOREACH(record, &store->records) {
		const struct job *job = job_find(call->server, (*record)->name);

		if ((!job || !streq(job->status->path, (*record)->path)) &&
		    !is_snapshot_in_progress(call->server, *record))
			vec_push(&captures, *record);
	}
	return reply_with_live_jobs(call, &captures);
}

static int serve_set(const struct call *call)
{
	struct job *job = job_find(call->server, call->request->name);

	if (!job)
		return not_running(call);
	log_line(LOG_INFO, "set %s, by uid %u (pid %d)", job->status->name, call->client->peer.uid,
		 call->client->peer.pid);
	return job_ask(job, call->client->id, call->request, NULL, call->error);
}

static int serve_mark(const struct call *call)
{
	struct job *job = job_find(call->server, call->request->name);

	if (!job)
		return not_running(call);
	if (strlen(call->request->text) > MARK_LIMIT)
		return error_set(call->error, E2BIG, "the mark has %zu bytes: shorten it to %d",
				 strlen(call->request->text), MARK_LIMIT);
	return job_ask(job, call->client->id, call->request, NULL, call->error);
}

static int serve_snapshot(const struct call *call)
{
	struct job *job = job_find(call->server, call->request->name);
	int dir_fd = fd_list_find(call->fds, CONTROL__FD_ROLE__FD_OUTPUT);
	Control__Request passed = *call->request;
	Control__Orders orders = CONTROL__ORDERS__INIT;
	Control__Identity owner;

	if (!job)
		return not_running(call);
	if (!job->settings.ring_ns)
		return error_set(call->error, EINVAL,
				 "%s was started without --ring, so it has no snapshots: all of it is in %s",
				 job->status->name, job->status->path);
	if (dir_fd < 0 && job->is_watched)
		return error_set(call->error, EINVAL,
				 "%s belongs to `tracectl top`, and has no directory: name one with -o",
				 job->status->name);
	if (dir_fd >= 0 && owner_of_output(&call->client->peer, dir_fd, &owner, call->error) < 0)
		return -ENOTDIR;
	if (dir_fd < 0 && !job->status->in_store && call->client->peer.uid &&
	    call->client->peer.uid != job->status->started_by)
		return error_set(call->error, EACCES,
				 "%s writes in a directory of user %u: name one of your own with -o", job->status->name,
				 job->status->started_by);
	orders.owner = &owner;
	orders.free_space_floor_bytes = call->server->limits.min_free_bytes;
	passed.orders = dir_fd >= 0 ? &orders : NULL;
	return job_ask(job, call->client->id, &passed, call->fds, call->error);
}

/* With the schedule of that name, or all of them for NULL. */
static int reply_schedules(const struct call *call, const char *name)
{
	Control__Reply reply = CONTROL__REPLY__INIT;
	_free_ Control__Schedule **schedules = scheduler_list(call->server->scheduler, name, &reply.n_schedules);

	reply.schedules = schedules;
	client_reply(call->client, &reply);
	return 0;
}

static int serve_schedule_add(const struct call *call)
{
	int result = scheduler_add(call->server->scheduler, call->request, &call->client->peer, call->error);

	return result < 0 ? result : reply_schedules(call, call->request->name);
}

static int serve_schedule_list(const struct call *call)
{
	const char *name = call->request->name;

	if (*name && !scheduler_has(call->server->scheduler, name, call->error))
		return -ENOENT;
	return reply_schedules(call, *name ? name : NULL);
}

static int serve_schedule_run(const struct call *call)
{
	const struct requester requester = {
		.client_id = call->client->id, .peer = &call->client->peer, .schedule = call->request->name};

	return scheduler_run_now(call->server->scheduler, &requester, call->error);
}

static int serve_schedule_remove(const struct call *call)
{
	Control__Reply reply = CONTROL__REPLY__INIT;
	size_t count;
	_free_ Control__Schedule **found = scheduler_list(call->server->scheduler, call->request->name, &count);
	unsigned unsent = count ? found[0]->backlog->captures : 0;
	_free_ char *warning = xasprintf("%u of its captures had not been pushed: to send them, add it again or use "
					 "`tracectl fleet push`",
					 unsent);
	int result = scheduler_remove(call->server->scheduler, call->request->name, &call->client->peer, call->error);

	if (result < 0)
		return result;
	if (unsent)
		reply.message = warning;
	client_reply(call->client, &reply);
	return 0;
}

int request_serve(struct client *client, Control__Request *request, const struct fd_list *fds, struct error *error)
{
	static const struct {
		int (*serve)(const struct call *call);
		bool needs_store;
	} verbs[] = {
		[CONTROL__VERB__VERB_START] = {serve_start},
		[CONTROL__VERB__VERB_WATCH] = {serve_start},
		[CONTROL__VERB__VERB_STOP] = {serve_stop},
		[CONTROL__VERB__VERB_STATUS] = {serve_status},
		[CONTROL__VERB__VERB_LIST] = {serve_list, true},
		[CONTROL__VERB__VERB_SET] = {serve_set},
		[CONTROL__VERB__VERB_SNAPSHOT] = {serve_snapshot},
		[CONTROL__VERB__VERB_MARK] = {serve_mark},
		[CONTROL__VERB__VERB_SCHEDULE_ADD] = {serve_schedule_add, true},
		[CONTROL__VERB__VERB_SCHEDULE_LIST] = {serve_schedule_list, true},
		[CONTROL__VERB__VERB_SCHEDULE_RUN] = {serve_schedule_run, true},
		[CONTROL__VERB__VERB_SCHEDULE_REMOVE] = {serve_schedule_remove, true},
	};
	const struct call call = {
		.server = client->server, .client = client, .request = request, .fds = fds, .error = error};
	unsigned verb = request->verb;

	if (verb >= ARRAY_SIZE(verbs) || !verbs[verb].serve || (verbs[verb].needs_store && !client->server->store))
		return error_set(error, ENOSYS, "this tracerd does not serve verb %u: use a tracectl of its release",
				 verb);
	return verbs[verb].serve(&call);
}
