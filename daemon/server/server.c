#include "daemon/server/server.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <time.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/privileges.h"
#include "daemon/server/connection.h"
#include "daemon/server/job.h"
#include "daemon/server/schedule/schedule.h"
#include "daemon/worker/worker.h"

#define TIMER_ACCURACY_US 10000

int server_set_timer(struct server *server, sd_event_source **timer, uint64_t delay_ns, sd_event_time_handler_t handler,
		     void *context)
{
	*timer = sd_event_source_disable_unref(*timer);
	return sd_event_add_time_relative(server->event, timer, CLOCK_MONOTONIC, delay_ns / NS_PER_US,
					  TIMER_ACCURACY_US, handler, context);
}

int server_watch_child(struct server *server, pid_t pid, sd_event_source **child, sd_event_child_handler_t handler,
		       void *context)
{
	/* With WEXITED alone sd-event looks at a pidfd, once, and misses the end of a child that a debugger still
	 * holds. */
	int result = sd_event_add_child(server->event, child, pid, WEXITED | WCONTINUED, handler, context);

	return result < 0 ? result : sd_event_source_set_enabled(*child, SD_EVENT_ON);
}

pid_t server_spawn(struct server *server, const char *program, char *const argv[], int fd, sd_event_source **child,
		   sd_event_child_handler_t handler, void *context)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	VEC(char *) environment = {0};
	sigset_t none, all;
	pid_t pid;
	int result;

	for (char **variable = environ; *variable; variable++)
		if (fd < 0 || !starts_with(*variable, STORE_LOGIN_PREFIX))
			vec_push(&environment, *variable);
	vec_push(&environment, NULL);
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawn_file_actions_init(&actions);
	if (fd >= 0)
		posix_spawn_file_actions_adddup2(&actions, fd, WORKER_FD);
	posix_spawn_file_actions_addclosefrom_np(&actions, WORKER_FD + (fd >= 0));
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	result = -posix_spawn(&pid, program, &actions, &attributes, argv, environment.items);
	vec_free(&environment);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	if (result < 0)
		return result;
	result = server_watch_child(server, pid, child, handler, context);
	if (result < 0) {
		kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
		return result;
	}
	return pid;
}

char *describe_exit(const siginfo_t *info)
{
	if (info->si_code == CLD_EXITED)
		return xasprintf("exited with status %d", info->si_status);
	return xasprintf("was killed by SIG%s", sigabbrev_np(info->si_status) ?: "RT");
}

void server_exit_if_done(struct server *server)
{
	if (server->stopping && !server->jobs.count)
		sd_event_exit(server->event, 0);
}

void server_stop(struct server *server, const char *reason)
{
	if (!server->stopping)
		sd_notify(0, "STOPPING=1");
	server->stopping = true;
	listener_close(&server->listener);
	VEC_FOREACH(job, &server->jobs)
		job_finish(*job, reason);
	server_exit_if_done(server);
}

static int load_configuration(struct server *server, struct error *error)
{
	_cleanup_(config_free) struct config config = {0};

	if (config_load(server->options->config_dir, &config, error) < 0)
		return -EINVAL;
	if (config.ambiguity)
		log_line(LOG_WARNING, "%s. Until that is fixed, it is read as bytes", config.ambiguity);
	server->limits = config.limits;
	scheduler_configure(server->scheduler, &config);
	return 0;
}

static void notify_ready(const struct server *server)
{
	sd_notifyf(0, "READY=1\nSTATUS=%s",
		   scheduler_has_fault(server->scheduler) ? "A schedule has a fault: see tracectl schedule list" : "");
}

static void reload(struct server *server)
{
	struct error error;

	sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%ju", (uintmax_t)(clock_ns(CLOCK_MONOTONIC) / NS_PER_US));
	if (load_configuration(server, &error) < 0) {
		log_line(LOG_ERR, "the reload failed, and the running configuration stays: %s", error.text);
		sd_notify(0, "READY=1\nSTATUS=The last reload failed: see the log");
	} else {
		log_line(LOG_INFO, "reloaded %s", server->options->config_dir);
		notify_ready(server);
	}
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *context)
{
	struct server *server = context;

	(void)source;
	if (info->ssi_signo != SIGHUP)
		server_stop(server, "tracerd was stopped");
	else if (server->scheduler && !server->stopping)
		reload(server);
	return 0;
}

static int make_loop(struct server *server, struct error *error)
{
	static const int handled[] = {SIGTERM, SIGINT, SIGHUP};
	sigset_t blocked;
	int result = sd_event_new(&server->event);

	/* An ignored SIGCHLD, inherited from whoever started us, would hide how workers end. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(handled) && result >= 0; i++) {
		sigaddset(&blocked, handled[i]);
		sigprocmask(SIG_BLOCK, &blocked, NULL);
		result = sd_event_add_signal(server->event, NULL, handled[i], on_signal, server);
	}
	return result < 0 ? error_set(error, result, "cannot make an event loop: %m") : 0;
}

static int on_connection(sd_event_source *source, int fd, uint32_t events, void *server)
{
	int accepted = accept4(fd, NULL, NULL, SOCK_CLOEXEC);

	(void)source;
	(void)events;
	if (accepted >= 0)
		client_admit(server, accepted);
	else if (errno == EMFILE || errno == ENFILE)
		client_evict_idle(server);
	return 0;
}

/* The directories and the socket come first: they may be anywhere that root can write. */
static int begin_service(struct server *server, struct error *error)
{
	const struct server_options *options = server->options;
	int result;

	if ((result = listener_open(&server->listener, options->socket, error)) < 0 ||
	    (result = store_open(options->state_dir, &server->store, error)) < 0 ||
	    (result = scheduler_new(server, &server->scheduler, error)) < 0 ||
	    (result = load_configuration(server, error)) < 0 ||
	    (result = privileges_limit(PRIVILEGE_ADMIN | PRIVILEGE_SET_ID, error)) < 0)
		return result;
	result = sd_event_add_io(server->event, &server->listener.source, server->listener.fd, EPOLLIN, on_connection,
				 server);
	if (result < 0)
		return error_set(error, result, "cannot wait for clients: %m");
	sd_event_set_watchdog(server->event, true);
	log_line(LOG_INFO, "listening on %s; the store is %s", server->listener.path ?: "the socket from systemd",
		 server->store->path);
	notify_ready(server);
	return 0;
}

static int begin_private(struct server *server, struct error *error)
{
	int result = privileges_limit(PRIVILEGE_ADMIN | PRIVILEGE_SET_ID, error);

	if (result < 0)
		return result;
	unsetenv("NOTIFY_SOCKET"); /* it would be that of a service that runs tracectl */
	client_admit(server, server->options->private_fd);
	if (!server->clients.count)
		return error_set(error, EBADF, "descriptor %d is not a connected Unix socket",
				 server->options->private_fd);
	return 0;
}

static void server_free(struct server *server)
{
	server->stopping = true;
	while (server->clients.count)
		client_free(server->clients.items[0]);
	vec_free(&server->clients);
	vec_free(&server->jobs);
	scheduler_free(server->scheduler);
	store_free(server->store);
	listener_close(&server->listener);
	sd_event_unref(server->event);
}

int server_run(const struct server_options *options, struct error *error)
{
	_cleanup_(server_free) struct server server = {.options = options, .limits = LIMITS_DEFAULT, .listener.fd = -1};
	int result = make_loop(&server, error);

	if (result == 0)
		result = options->private_fd >= 0 ? begin_private(&server, error) : begin_service(&server, error);
	if (result < 0)
		return result;
	result = sd_event_loop(server.event);
	return result < 0 ? error_set(error, result, "the event loop failed: %m") : 0;
}
