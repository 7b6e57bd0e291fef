/* The daemon: one thread and one event loop, which never waits for a client, a worker or a probe. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/server/config.h"
#include "daemon/server/listener.h"
#include "daemon/server/store.h"

struct server_options {
	const char *socket, *state_dir, *config_dir;
	int private_fd; /* -1, or the one connection to serve, with no socket, store or configuration */
};

struct server {
	const struct server_options *options;
	sd_event *event;
	struct limits limits;
	struct listener listener;
	struct store *store;         /* NULL in a private daemon */
	struct scheduler *scheduler; /* likewise */
	VEC(struct client *) clients;
	VEC(struct job *) jobs;
	uint64_t last_client_id;
	bool stopping;
};

/* Returns once it has been told to stop and its captures have ended, or if it cannot begin. */
int server_run(const struct server_options *options, struct error *error);

/* Finishes every capture, and ends the loop after the last. */
void server_stop(struct server *server, const char *reason);
/* To be called when a job has gone. */
void server_exit_if_done(struct server *server);

/* Replaces *timer with one that fires once, after that long. */
int server_set_timer(struct server *server, sd_event_source **timer, uint64_t delay_ns, sd_event_time_handler_t handler,
		     void *context);
/* `handler` is called when the child has exited, and also with CLD_CONTINUED. */
int server_watch_child(struct server *server, pid_t pid, sd_event_source **child, sd_event_child_handler_t handler,
		       void *context);
/* The variables that hold the login at a fleet's store begin so. */
#define STORE_LOGIN_PREFIX "TRACERD_STORE_"
/* Starts a program in a session of its own, with no signal blocked. Unless `fd` is negative, it is a worker, which gets
 * that as its descriptor 3, and does not get the store's login. `handler` is called when it has exited. Returns its
 * pid. */
pid_t server_spawn(struct server *server, const char *program, char *const argv[], int fd, sd_event_source **child,
		   sd_event_child_handler_t handler, void *context);
/* "exited with status 1", "was killed by SIGKILL". The caller frees it. */
char *describe_exit(const siginfo_t *info);
