/* From a request to start to a job: the checks, the name, and where and as whom it is written. */
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/server/job.h"

char *series_of_schedule(const char *name)
{
	return xasprintf("schedule %s", name);
}

static char *series_of_recorder(const char *name)
{
	return xasprintf("recorder %s", name);
}

int owner_of_output(const struct peer *peer, int dir_fd, Control__Identity *owner, struct error *error)
{
	struct stat status;

	if (fstat(dir_fd, &status) < 0 || !S_ISDIR(status.st_mode))
		return error_set(error, ENOTDIR, "the descriptor for the output is not a directory");
	control__identity__init(owner);
	owner->file_mode = 0600;
	/* Root could write as anybody. This makes a capture under sudo its caller's, and needs no CAP_DAC_OVERRIDE. */
	if (peer->uid == 0) {
		owner->uid = status.st_uid;
		owner->gid = status.st_gid;
		return 0;
	}
	owner->uid = peer->uid;
	owner->gid = peer->gid;
	owner->groups = peer->groups.items;
	owner->n_groups = peer->groups.count;
	return 0;
}

/* `except` may be NULL. */
static size_t count_live(const struct server *server, const struct job *except)
{
	size_t live = 0;

	for (size_t i = 0; i < server->jobs.count; i++)
		live += server->jobs.items[i] != except && job_is_live(server->jobs.items[i]);
	return live;
}

static int check_room(const struct server *server, struct error *error)
{
	if (server->stopping)
		return error_set(error, ESHUTDOWN, "tracerd is stopping: try again once it is back");
	if (count_live(server, NULL) >= server->limits.max_captures)
		return error_set(
			error, EBUSY,
			"tracerd is running its limit of %ju captures: stop one, or raise max-captures in tracerd.conf",
			server->limits.max_captures);
	return 0;
}

static int check_not_ourselves(const struct job *job, struct error *error)
{
	const struct server *server = job->server;
	uint32_t ours = subject_has_pid(&job->subject, getpid()) ? getpid() : 0;

	for (size_t i = 0; i < server->jobs.count; i++)
		if (subject_has_pid(&job->subject, server->jobs.items[i]->status->worker_pid))
			ours = server->jobs.items[i]->status->worker_pid;
	if (ours)
		return error_set(error, EINVAL,
				 "pid %u is tracerd itself, which does not trace its own work: name another process",
				 ours);
	return 0;
}

static int read_request(struct job *job, const Control__Request *request, const struct fd_list *fds,
			struct error *error)
{
	_cleanup_(setting_list_free) setting_list list = {0};
	enum settings_use use = job->schedule       ? SETTINGS_FOR_SCHEDULE
				: *request->command ? SETTINGS_FOR_COMMAND
						    : SETTINGS_FOR_TARGET;
	int result;

	if ((result = settings_from_message(request->settings, request->n_settings, &list, error)) < 0 ||
	    (result = settings_parse(&list, use, &job->settings, error)) < 0 ||
	    (result = subject_read(&job->settings.target, request->command, fds, &job->subject, error)) < 0)
		return result;
	if (job->is_watched && (!job->tied_client || !job->settings.ring_ns || job->settings.dump_on.count))
		return error_set(error, EINVAL, "only a tied flight recorder without conditions can be watched");
	return check_not_ourselves(job, error);
}

static bool is_taken(const struct server *server, const char *name)
{
	return job_find(server, name) ||
	       (server->store && (store_find(server->store, name) || store_holds(server->store, name)));
}

/* N of a name, or of a flight recorder's snapshot, that begins with STEM-N; else 0. */
static unsigned long number_in(const char *name, const char *stem)
{
	const char *digits = starts_with(name, stem) && name[strlen(stem)] == '-' ? name + strlen(stem) + 1 : "";

	/* A schedule's runs have a date in that place. */
	return strspn(digits, "0123456789") < strlen("20000101") ? strtoul(digits, NULL, 10) : 0;
}

/* Numbers rise, so that a name does not come to mean another capture when an old one is removed. */
static char *numbered_name(const struct server *server, const char *stem)
{
	unsigned long number = 0;

	for (size_t i = 0; server->store && i < server->store->records.count; i++)
		number = MAX(number, number_in(server->store->records.items[i]->name, stem));
	for (;;) {
		_free_ char *name = xasprintf("%s-%lu", stem, ++number);

		if (!is_taken(server, name))
			return TAKE_PTR(name);
	}
}

static char *run_name(const struct job *job)
{
	_free_ char *stamped = name_with_time(job->schedule, job->status->started_ns);
	char *name = xstrdup(stamped);

	for (unsigned number = 2; is_taken(job->server, name); number++) {
		free(name);
		name = xasprintf("%s-%u", stamped, number);
	}
	return name;
}

static int choose_name(struct job *job, struct error *error)
{
	const struct server *server = job->server;
	const char *given = job->schedule && job->settings.ring_ns ? job->schedule : job->settings.name;
	_free_ char *name = given           ? xstrdup(given)
			    : job->schedule ? run_name(job)
					    : numbered_name(server, job->subject.stem);

	if (job_find(server, name))
		return error_set(error, EEXIST, "a capture named %s is running: stop it, or choose another --name",
				 name);
	if (server->store && !job->tied_client && store_holds(server->store, name))
		return error_set(error, EEXIST,
				 "the store has a capture named %s: choose another --name, or remove %s/%s", name,
				 server->store->path, name);
	message_set_text(&job->status->name, name);
	return 0;
}

static void fill_status(struct job *job, const struct requester *requester)
{
	Control__Capture *status = job->status;
	_free_ char *series = job->schedule ? series_of_schedule(job->schedule) : series_of_recorder(status->name);

	message_set_text(&status->target, job->subject.description);
	if (job->schedule || job->settings.ring_ns)
		message_set_text(&status->series, series);
	status->n_pids = job->subject.members.count;
	status->pids = xcalloc(status->n_pids + 1, sizeof(*status->pids));
	for (size_t i = 0; i < status->n_pids; i++)
		status->pids[i] = job->subject.members.items[i].pid;
	status->for_ns = job->settings.for_ns;
	status->ring_ns = job->settings.ring_ns;
	status->max_overhead_ppm = job->settings.max_overhead_ppm;
	status->started_by = requester->peer ? requester->peer->uid : geteuid();
}

/* Returns the directory that the worker is to write in. */
static int prepare_store(struct job *job, Control__Orders *orders, struct error *error)
{
	struct store *store = job->server->store;
	uint64_t max_disk_bytes = job->settings.max_disk_bytes;
	_free_ char *path = NULL;

	if (!store)
		return error_set(error, EINVAL, "this tracerd has no store: name a directory with -o");
	orders->owner->uid = geteuid();
	orders->owner->gid = store->group;
	orders->owner->file_mode = store->file_mode;
	orders->in_store = job->status->in_store = true;
	if (job->settings.ring_ns)
		return fcntl(store->captures_fd, F_DUPFD_CLOEXEC, 0);
	/* A capture passes its size limit by its last frames. */
	orders->max_size_bytes = max_disk_bytes - max_disk_bytes / 8;
	path = xasprintf("%s/%s", store->path, job->status->name);
	message_set_text(&job->status->path, path);
	return store_create(store, job->status->name, error);
}

static int prepare_output(struct job *job, const struct peer *peer, const Control__Request *request, int dir_fd,
			  Control__Orders *orders, struct error *error)
{
	if (settings_have_retention(&job->settings))
		return error_set(error, EINVAL,
				 "--keep and --max-disk remove captures only from tracerd's store: use `tracectl "
				 "start` without -o");
	message_set_text(&job->status->path, request->path);
	return owner_of_output(peer, dir_fd, orders->owner, error);
}

static int send_to_worker(struct job *job, const Control__Request *request, const struct fd_list *fds,
			  const struct requester *requester, struct error *error)
{
	Control__Request passed = *request;
	Control__Identity owner = CONTROL__IDENTITY__INIT;
	Control__Orders orders = CONTROL__ORDERS__INIT;
	struct fd_list passed_fds = *fds;
	int result, dir_fd = fd_list_find(fds, CONTROL__FD_ROLE__FD_OUTPUT);
	_close_ int store_fd = -1;

	orders.owner = &owner;
	orders.target = job->subject.description;
	orders.free_space_floor_bytes = job->server->limits.min_free_bytes;
	orders.client_pid = requester->peer ? requester->peer->pid : 0;
	orders.other_captures = count_live(job->server, job);
	orders.scheduled = job->schedule != NULL;
	passed.name = job->status->name;
	passed.orders = &orders;
	if (job->is_watched) {
		owner.uid = geteuid();
		owner.gid = getegid();
		return job_launch(job, &passed, fds, error);
	}
	if (dir_fd < 0 && fds->count == CONTROL_FD_LIMIT)
		return error_set(error, E2BIG, "the request has too many descriptors");
	result = dir_fd >= 0 ? prepare_output(job, requester->peer, request, dir_fd, &orders, error)
			     : (store_fd = prepare_store(job, &orders, error));
	if (result < 0)
		return result;
	if (store_fd >= 0)
		fd_list_add(&passed_fds, CONTROL__FD_ROLE__FD_OUTPUT, store_fd);
	passed.path = store_fd >= 0 && job->settings.ring_ns ? job->server->store->path : job->status->path;
	result = job_launch(job, &passed, &passed_fds, error);
	if (result < 0 && store_fd >= 0)
		store_abandon(job->server->store, job->status->name);
	return result;
}

int job_start(struct server *server, const Control__Request *request, const struct fd_list *fds,
	      const struct requester *requester, struct job **job, struct error *error)
{
	const Control__Capture blank = CONTROL__CAPTURE__INIT;
	struct job *made = xcalloc(1, sizeof(*made));
	int result;

	made->server = server;
	made->status = message_copy(&blank.base);
	made->status->started_ns = clock_ns(CLOCK_REALTIME);
	made->schedule = requester->schedule ? xstrdup(requester->schedule) : NULL;
	made->tied_client = request->tied ? requester->client_id : 0;
	made->is_watched = request->verb == CONTROL__VERB__VERB_WATCH;
	vec_push(&made->asking, requester->client_id);
	if ((result = check_room(server, error)) == 0 && (result = read_request(made, request, fds, error)) == 0 &&
	    (result = choose_name(made, error)) == 0) {
		fill_status(made, requester);
		result = send_to_worker(made, request, fds, requester, error);
	}
	if (result < 0) {
		job_free(made);
		return result;
	}
	if (requester->peer)
		log_line(LOG_INFO, "start %s of %s, by uid %u (pid %d)", made->status->name, made->status->target,
			 requester->peer->uid, requester->peer->pid);
	else
		log_line(LOG_INFO, "start %s of %s, by its schedule", made->status->name, made->status->target);
	*job = made;
	return 0;
}
