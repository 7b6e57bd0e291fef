/* Runs tracectl on a capture of the store, as a user with no privileges: no capability, and not the group that may use
 * the daemon. All that talks to a network or interprets a capture for the service runs this way. */
#pragma once

#include "daemon/server/server.h"

#define UNPRIVILEGED_USER "tracerd-push"
/* Where the program finds the capture and the files. */
#define UNPRIVILEGED_CAPTURE "/proc/self/fd/3"
#define UNPRIVILEGED_FILE_0 "/proc/self/fd/4"
#define UNPRIVILEGED_FILE_1 "/proc/self/fd/5"
#define UNPRIVILEGED_FILES 2

struct unprivileged_result {
	int status;          /* its exit status, or -1 if it was killed */
	const char *output;  /* its standard output */
	const char *failure; /* why it failed, unless the status is 0 */
};

struct unprivileged_order {
	const char *capture;
	string_list arguments;                 /* after the program's name */
	const char *files[UNPRIVILEGED_FILES]; /* the daemon reads them, and the program gets copies; NULL for none */
	bool needs_login;                      /* it gets the variables for the store's login */
	void (*ended)(void *context, const struct unprivileged_result *result); /* it may free the process */
	void *context;
};

struct unprivileged;

int unprivileged_start(struct server *server, const struct unprivileged_order *order, struct unprivileged **process,
		       struct error *error);
/* `ended` is still called. */
void unprivileged_kill(struct unprivileged *process);
/* Kills it if it is still running, as the daemon's own end does. Accepts NULL. */
void unprivileged_free(struct unprivileged *process);
DEFINE_CLEANUP(struct unprivileged *, unprivileged_free)
