/* A client's connection to tracerd. Calls block. */
#pragma once

#include <sys/un.h>

#include "lib/control/message.h"
#include "lib/settings/settings.h"

#define CONTROL_SOCKET_DEFAULT "/run/tracerd/control.sock"
#define STATE_DIR_DEFAULT "/var/lib/tracerd"
#define CONTROL_GROUP "tracerd"
#define CONTROL_WAY_IN \
	"use sudo, or join the group " CONTROL_GROUP " (sudo usermod -aG " CONTROL_GROUP " $USER) and log in again"

int control_address(const char *path, struct sockaddr_un *address, struct error *error);

/* Returns the connected socket, or a negative errno: -ENOENT if no daemon listens there. */
int control_connect(const char *path, struct error *error);

/* The other program: beside this one in a build tree, or in the `folder` beside this one's. The caller frees *found. */
int control_find_program(const char *name, const char *folder, char **found, struct error *error);
int control_find_daemon(char **found, struct error *error);

/* Starts a tracerd that serves only the returned socket, and exits once that is closed. It is not the caller's child,
 * has a session of its own and shares no descriptor with the caller. */
int control_spawn_private(struct error *error);

/* `fds` may be NULL. Fills in the request's version and descriptor roles. */
int control_send(int fd, Control__Request *request, const struct fd_list *fds, struct error *error);
/* A reply that says "error" becomes `error` and a negative errno. *reply is set whenever one arrived, also then. */
int control_receive(int fd, Control__Reply **reply, struct error *error);
/* Both. `reply` may be NULL. */
int control_call(int fd, Control__Request *request, const struct fd_list *fds, Control__Reply **reply,
		 struct error *error);

/* Asks for the end of this connection's tied capture. Go on calling control_receive until a reply has no `more`. */
int control_finish(int fd, const char *reason, struct error *error);

/* On the other end of an FD_HOLD socket: asks for a process to be probed. A reply comes once it has been. */
int control_hold(int hold_fd, int pidfd, Control__HoldPoint point);

/* The path and start time (CLOCK_REALTIME) of the daemon's capture of that name, or of the newest one in its store for
 * NULL. -ENOENT if there is none, or no daemon. The caller frees *path. */
int control_locate(const char *socket, const char *name, char **path, uint64_t *started_ns, struct error *error);
