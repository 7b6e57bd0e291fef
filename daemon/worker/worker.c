#include "daemon/worker/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/privileges.h"
#include "daemon/worker/degraded.h"
#include "daemon/worker/destination.h"
#include "daemon/worker/handover.h"
#include "daemon/worker/hold.h"
#include "lib/control/target.h"
#include "lib/text/units.h"
#include "proto/events.h"

#define STATUS_INTERVAL_NS (200 * NS_PER_MS)
/* A flight recorder is degraded for this long after it has lost events. */
#define LOSING_NS (2 * NS_PER_SEC)

struct worker {
	Control__Request *start;
	struct settings initial;  /* never changes, because the capture's threads read it */
	struct settings settings; /* those in force; it shares the strings and lists of `initial` */
	bool has_admin;
	int cgroup_fd;     /* or -1 */
	char *cgroup_path; /* or NULL */
	struct destination home;
	const Control__Identity *writer; /* whom the capture's next writing thread becomes */
	struct capture *capture;
	struct hold_server holds;
	struct snapshot_series snapshots;
	uint64_t began_ns, ended_ns; /* CLOCK_BOOTTIME */
	char stop_reason[128];       /* set when it is time to stop */
	bool failed;
	enum zone_state zone_states[ZONE_COUNT];
	uint64_t zone_since_ns[ZONE_COUNT];
	uint64_t lost, losing_until_ns; /* CLOCK_BOOTTIME */
};

/* Nobody can ask for the capture or its end any more. What is on disk reads up to its last frame. */
static _Noreturn void daemon_is_gone(void)
{
	_exit(EXIT_FAILURE);
}

static void send_reply(Control__Reply *reply)
{
	reply->version = CONTROL_VERSION;
	if (message_send(WORKER_FD, &reply->base, NULL) < 0)
		daemon_is_gone();
}

static void send_failure(int code, const struct error *error)
{
	Control__Reply reply = CONTROL__REPLY__INIT;

	reply.error = -code;
	reply.message = (char *)error->text;
	send_reply(&reply);
}

static Control__State state_of(const struct worker *worker, const struct trace_progress *progress)
{
	if (worker->ended_ns)
		return worker->failed || progress->failed ? CONTROL__STATE__STATE_FAILED
							  : CONTROL__STATE__STATE_COMPLETE;
	return worker->settings.level == LEVEL_OFF ? CONTROL__STATE__STATE_PAUSED : CONTROL__STATE__STATE_RECORDING;
}

static bool is_losing(struct worker *worker, uint64_t lost)
{
	uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);

	if (lost > worker->lost)
		worker->losing_until_ns = now_ns + LOSING_NS;
	worker->lost = lost;
	return now_ns < worker->losing_until_ns;
}

/* Adds the status to the reply. `trouble` may be NULL. */
static void send_with_status(struct worker *worker, Control__Reply reply, const char *trouble)
{
	Control__Capture capture = CONTROL__CAPTURE__INIT, *captures = &capture;
	Control__Zone zones[ZONE_COUNT], *zone_pointers[ZONE_COUNT];
	struct capture_status status;

	capture_status(worker->capture, &status);
	_free_ char *degraded = degraded_reason(&worker->settings, &status, is_losing(worker, status.progress.lost));

	capture.degraded = worker->ended_ns ? "" : degraded;
	capture.state = state_of(worker, &status.progress);
	capture.processes = status.processes;
	capture.threads = status.threads;
	capture.elapsed_ns = (worker->ended_ns ?: clock_ns(CLOCK_BOOTTIME)) - worker->began_ns;
	capture.events = status.progress.events;
	capture.lost = status.progress.lost;
	capture.bytes = status.progress.bytes;
	capture.cost_ppm = status.progress.cost_ppm;
	capture.others_cost_ppm = status.others_cost_ppm;
	capture.max_overhead_ppm = worker->settings.max_overhead_ppm;
	capture.end_reason = worker->failed && trouble ? (char *)trouble : status.progress.end_reason;
	capture.oom_kill = status.oom_kill.text;
	capture.snapshots = worker->snapshots.count;
	capture.limit_is_default = !worker->settings.overhead_named && !worker->settings.scheduled;
	capture.zones = zone_pointers;
	for (unsigned i = 0; i < ZONE_COUNT; i++) {
		control__zone__init(&zones[i]);
		zones[i].zone = i;
		zones[i].state = status.zones[i].state;
		zones[i].cost_ppm = status.zones[i].cost_ppm;
		zones[i].reason = status.zones[i].reason;
		if (worker->zone_states[i] != status.zones[i].state)
			worker->zone_since_ns[i] = capture.elapsed_ns;
		worker->zone_states[i] = status.zones[i].state;
		zones[i].since_ns = worker->zone_since_ns[i];
		if (zones[i].state != ZONE_OFF)
			zone_pointers[capture.n_zones++] = &zones[i];
	}
	reply.message = (char *)(trouble && !worker->failed ? trouble : "");
	reply.captures = &captures;
	reply.n_captures = 1;
	send_reply(&reply);
}

/* `snapshot` and `trouble` may be NULL. */
static void send_status(struct worker *worker, bool unasked, Control__Capture *snapshot, const char *trouble)
{
	Control__Reply reply = CONTROL__REPLY__INIT;

	reply.more = unasked;
	reply.snapshots = &snapshot;
	reply.n_snapshots = snapshot != NULL;
	send_with_status(worker, reply, trouble);
}

static bool is_watched(const struct worker *worker)
{
	return worker->start->verb == CONTROL__VERB__VERB_WATCH;
}

static int become_writer(void *context)
{
	const struct worker *worker = context;

	return identity_assume(worker->writer);
}

static int limit_privileges(struct worker *worker, struct error *error)
{
	/* Each snapshot of a flight recorder may be for another user. */
	unsigned privileges = worker->settings.ring_ns ? PRIVILEGE_SET_ID : 0;
	int result = privileges ? 0 : identity_reserve(worker->writer);

	if (result < 0)
		return error_set(error, result,
				 "tracerd cannot write as user %u: %m; run it with CAP_SETUID and CAP_SETGID",
				 worker->writer->uid);
	/* On every kernel, uprobes take perf events once a target's first thread has gone. */
	worker->has_admin = (worker->settings.zones & ZONES_UPROBE) || sampled_waits_need_admin(&worker->settings) ||
			    zones_needing_admin(&worker->settings, worker->settings.zones);
	result = privileges_limit(privileges | (worker->has_admin ? PRIVILEGE_ADMIN : 0), error);
	/* Only now, as a change of credentials clears it. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return result;
}

static int read_settings(struct worker *worker, struct error *error)
{
	_cleanup_(setting_list_free) setting_list list = {0};
	const Control__Request *start = worker->start;
	struct settings *settings = &worker->initial;
	uint64_t limit_bytes = start->orders->max_size_bytes;
	enum settings_use use = start->orders->scheduled ? SETTINGS_FOR_SCHEDULE
				: *start->command        ? SETTINGS_FOR_COMMAND
							 : SETTINGS_FOR_TARGET;

	if (settings_from_message(start->settings, start->n_settings, &list, error) < 0 ||
	    settings_parse(&list, use, settings, error) < 0)
		return -EINVAL;
	free(settings->name);
	settings->name = xstrdup(start->name);
	if (limit_bytes && (!settings->max_size_bytes || limit_bytes < settings->max_size_bytes))
		settings->max_size_bytes = limit_bytes;
	worker->settings = *settings;
	return 0;
}

static int start_capture(struct worker *worker, const struct fd_list *fds, struct error *error)
{
	static const enum scope_kind scopes[] = {
		[TARGET_PIDS] = SCOPE_PROCESSES,   [TARGET_COMM] = SCOPE_COMM,     [TARGET_UNIT] = SCOPE_CGROUP,
		[TARGET_CGROUP] = SCOPE_CGROUP,    [TARGET_SYSTEM] = SCOPE_SYSTEM, [TARGET_COMMAND] = SCOPE_COMMAND,
		[TARGET_CONTAINER] = SCOPE_CGROUP,
	};
	const struct settings *settings = &worker->initial;
	int pidfds[CONTROL_FD_LIMIT];
	const struct capture_config config = {
		.settings = settings,
		.target = worker->start->orders->target,
		.scope = scopes[settings->target.kind],
		.pidfds = pidfds,
		.pidfd_count = fd_list_select(fds, CONTROL__FD_ROLE__FD_PROCESS, pidfds),
		.comm = settings->target.kind == TARGET_COMM ? settings->target.text : NULL,
		.cgroup_fd = worker->cgroup_fd,
		.client_pid = (pid_t)worker->start->orders->client_pid,
		.has_company = worker->start->orders->other_captures > 0,
		.is_watched = is_watched(worker),
		.dir_fd = settings->ring_ns ? -1 : worker->home.fd,
		.file_mode = worker->writer->file_mode,
		.become_owner = become_writer,
		.owner_context = worker,
		.free_space_floor_bytes = destination_floor_bytes(&worker->home),
	};

	return capture_start(&config, &worker->capture, error);
}

static int start(struct worker *worker, struct error *error)
{
	_cleanup_(incoming_clear) struct incoming incoming = {0};
	int hold_fd, result;

	if (incoming_read(&incoming, WORKER_FD, CONTROL_REPLY_LIMIT) < 0 ||
	    incoming_request(&incoming, &worker->start, NULL) < 0 || !worker->start->orders ||
	    !worker->start->orders->owner) {
		log_line(LOG_ERR, WORKER_FLAG " is how tracerd starts its own workers: see tracerd --help");
		daemon_is_gone();
	}
	worker->home = (struct destination){
		.fd = fcntl(fd_list_find(&incoming.fds, CONTROL__FD_ROLE__FD_OUTPUT), F_DUPFD_CLOEXEC, 0),
		.path = worker->start->path,
		.orders = worker->start->orders,
	};
	worker->writer = worker->start->orders->owner;
	worker->cgroup_fd = fcntl(fd_list_find(&incoming.fds, CONTROL__FD_ROLE__FD_CGROUP), F_DUPFD_CLOEXEC, 0);
	worker->cgroup_path = cgroup_of_fd(worker->cgroup_fd);
	if ((result = read_settings(worker, error)) < 0 || (result = limit_privileges(worker, error)) < 0 ||
	    (!is_watched(worker) && (result = destination_check(&worker->home, error)) < 0) ||
	    (result = start_capture(worker, &incoming.fds, error)) < 0)
		return result;
	worker->began_ns = capture_began_ns(worker->capture);
	hold_fd = fd_list_find(&incoming.fds, CONTROL__FD_ROLE__FD_HOLD);
	result = hold_fd < 0 ? 0 : hold_server_start(&worker->holds, worker->capture, hold_fd);
	return result < 0 ? error_set(error, result, "cannot start a thread for the launcher: %m") : 0;
}

static int change_settings(struct worker *worker, const Control__Request *request, struct error *error)
{
	_cleanup_(setting_list_free) setting_list changes = {0};
	struct settings after = worker->settings;
	uint32_t needy;
	int result;

	if (settings_from_message(request->settings, request->n_settings, &changes, error) < 0 ||
	    settings_change(&after, &changes, error) < 0)
		return -EINVAL;
	needy = worker->has_admin ? 0 : zones_needing_admin(&after, after.zones & ~worker->settings.zones);
	if (needy)
		return error_set(error, EPERM,
				 "on this kernel the %s zone needs CAP_SYS_ADMIN, which %s gave up as it began: start "
				 "a capture with that zone",
				 zone_name(__builtin_ctz(needy)), after.name);
	result = capture_set(worker->capture, &after, &changes, error);
	if (result == 0)
		worker->settings = after;
	return result;
}

static int save_history(struct worker *worker, const struct destination *destination, bool directly,
			Control__Capture **snapshot, struct error *error)
{
	int result;

	worker->writer = destination->orders->owner;
	result = snapshot_take(worker->capture, worker->settings.name, &worker->snapshots, destination, directly,
			       snapshot, error);
	worker->writer = worker->home.orders->owner;
	return result;
}

static void save_history_unasked(struct worker *worker, bool directly)
{
	_message_ Control__Capture *snapshot = NULL;
	struct error error;
	int result = save_history(worker, &worker->home, directly, &snapshot, &error);

	send_status(worker, true, snapshot, result < 0 ? error.text : NULL);
}

static void send_history(struct worker *worker, int fd)
{
	_cleanup_(handover_free) struct handover handover = {.fd = fd};
	Control__Reply reply = CONTROL__REPLY__INIT;
	struct error error;
	int result = handover_write(&handover, worker->capture, &error);

	if (result < 0) {
		send_failure(result, &error);
		return;
	}
	reply.slices = handover.slices.items;
	reply.n_slices = handover.slices.count;
	send_with_status(worker, reply, NULL);
}

static void stop_soon(struct worker *worker, const char *reason)
{
	if (!worker->stop_reason[0])
		snprintf(worker->stop_reason, sizeof(worker->stop_reason), "%s", *reason ? reason : "stopped");
}

static void serve_request(struct worker *worker)
{
	_cleanup_(incoming_clear) struct incoming incoming = {0};
	_message_ Control__Request *request = NULL;
	_message_ Control__Capture *snapshot = NULL;
	struct destination given;
	struct error error;
	int result = 0;

	if (incoming_read(&incoming, WORKER_FD, CONTROL_REPLY_LIMIT) < 0 ||
	    incoming_request(&incoming, &request, NULL) < 0)
		daemon_is_gone();
	switch (request->verb) {
	case CONTROL__VERB__VERB_FINISH:
		stop_soon(worker, request->text);
		return;
	case CONTROL__VERB__VERB_SHARED_COST:
		capture_set_shared_cost(worker->capture, request->cost_ppm);
		return;
	case CONTROL__VERB__VERB_HISTORY:
		send_history(worker, fd_list_find(&incoming.fds, CONTROL__FD_ROLE__FD_HISTORY));
		return;
	case CONTROL__VERB__VERB_SET:
		result = change_settings(worker, request, &error);
		break;
	case CONTROL__VERB__VERB_MARK:
		if (request->resync)
			capture_resync(worker->capture);
		capture_mark(worker->capture, request->text, request->baseline);
		break;
	case CONTROL__VERB__VERB_SNAPSHOT:
		given = (struct destination){.fd = fd_list_find(&incoming.fds, CONTROL__FD_ROLE__FD_OUTPUT),
					     .path = request->path,
					     .orders = request->orders};
		result = save_history(worker, given.fd >= 0 ? &given : &worker->home, given.fd >= 0, &snapshot, &error);
		break;
	default:
		result = error_set(&error, EBADMSG, "a worker has no verb %d", request->verb);
	}
	if (result < 0)
		send_failure(result, &error);
	else
		send_status(worker, false, snapshot, NULL);
}

/* `record --ring` without a condition saves its history when it ends. */
static bool saves_at_end(const struct worker *worker)
{
	return worker->settings.ring_ns && worker->start->tied && !worker->settings.dump_on.count &&
	       !is_watched(worker);
}

static void handle_notifications(struct worker *worker)
{
	unsigned pending = capture_take_notifications(worker->capture);

	if ((pending & CAPTURE_NOTIFY_TRIGGER) && !saves_at_end(worker) && !is_watched(worker))
		save_history_unasked(worker, false);
	if (pending & CAPTURE_NOTIFY_ZONES)
		send_status(worker, true, NULL, NULL);
	if (pending & CAPTURE_NOTIFY_ENDED)
		stop_soon(worker, "ended");
}

/* A unit that is restarted gets a new cgroup at the same path. */
static void follow_cgroup(struct worker *worker)
{
	const struct target same_path = {.kind = TARGET_CGROUP, .text = worker->cgroup_path};
	struct fd_list found = {0};
	struct error error;

	if (!worker->cgroup_path || !cgroup_is_removed(worker->cgroup_fd) || target_open(&same_path, &found, NULL) < 0)
		return;
	closep(&worker->cgroup_fd);
	worker->cgroup_fd = found.fds[0];
	if (capture_set_cgroup(worker->capture, worker->cgroup_fd, &error) < 0)
		stop_soon(worker, error.text);
}

static void run(struct worker *worker, int signal_fd)
{
	enum {
		DAEMON,
		CAPTURE,
		SIGNALS
	};
	struct pollfd fds[] = {
		[DAEMON] = {WORKER_FD, POLLIN},
		[CAPTURE] = {capture_notify_fd(worker->capture), POLLIN},
		[SIGNALS] = {signal_fd, POLLIN},
	};
	uint64_t end_ns = worker->settings.for_ns ? worker->began_ns + worker->settings.for_ns : UINT64_MAX;
	uint64_t status_ns = 0;

	while (!worker->stop_reason[0]) {
		uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);

		if (now_ns >= end_ns) {
			_free_ char *reason =
				xasprintf("--for %s has passed", format_duration_exact(worker->settings.for_ns).text);

			stop_soon(worker, reason);
			return;
		}
		if (now_ns >= status_ns) {
			send_status(worker, true, NULL, NULL);
			follow_cgroup(worker);
			status_ns = now_ns + STATUS_INTERVAL_NS;
		}
		if (poll(fds, ARRAY_SIZE(fds), (int)((MIN(end_ns, status_ns) - now_ns - 1) / NS_PER_MS + 1)) <= 0)
			continue;
		if (fds[CAPTURE].revents)
			handle_notifications(worker);
		if (fds[DAEMON].revents)
			serve_request(worker);
		if (fds[SIGNALS].revents)
			stop_soon(worker, "its worker was told to terminate");
	}
}

static void finish(struct worker *worker)
{
	struct error error;

	hold_server_stop(&worker->holds);
	capture_settle(worker->capture);
	handle_notifications(worker);
	if (saves_at_end(worker) && !worker->snapshots.count)
		save_history_unasked(worker, true);
	worker->ended_ns = clock_ns(CLOCK_BOOTTIME);
	worker->failed = capture_stop(worker->capture, worker->stop_reason, &error) < 0;
	send_status(worker, true, NULL, worker->failed ? error.text : NULL);
}

static int catch_signals(void)
{
	sigset_t ending;

	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigaddset(&ending, SIGINT);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	return signalfd(-1, &ending, SFD_CLOEXEC);
}

int worker_main(void)
{
	_close_ int signal_fd = catch_signals();
	struct worker worker = {0};
	struct error error;
	int result;

	prctl(PR_SET_NAME, WORKER_NAME);
	fcntl(WORKER_FD, F_SETFD, FD_CLOEXEC);
	result = start(&worker, &error);
	if (result < 0) {
		if (worker.capture)
			capture_stop(worker.capture, error.text, NULL);
		send_failure(result, &error);
	} else {
		send_status(&worker, false, NULL, NULL);
		run(&worker, signal_fd);
		finish(&worker);
	}
	if (worker.capture)
		capture_free(worker.capture);
	free(worker.cgroup_path);
	settings_free(&worker.initial);
	message_free(worker.start);
	return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
