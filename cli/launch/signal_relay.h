/* Makes tracectl stand in for the command towards the shell: it passes on the signals that are sent to it alone,
 * stops when the command stops, and ends with the command's status. */
#pragma once

#include <signal.h>

#include "lib/base/error.h"

struct signal_relay {
	pid_t pid;
	int signal_fd;
	/* An idle member of our process group. A signal that it got too was sent to the group, command included. */
	pid_t witness;
	int witness_fd;
	bool stop_was_sent; /* to us, since the last SIGCONT */
	int stopped_by;     /* the signal that keeps the command stopped, or 0 */
	bool ended;
	int status; /* once ended: as a shell gives it */
};

#define SIGNAL_RELAY_NONE ((struct signal_relay){.signal_fd = -1, .witness_fd = -1})

/* Blocks the signals and returns a non-blocking signalfd for them, or a negative errno. */
int signals_divert(const sigset_t *signals, struct error *error);

int signal_relay_start(struct signal_relay *relay, pid_t pid, struct error *error);
/* Call it when signal_fd is readable. */
void signal_relay_dispatch(struct signal_relay *relay);
void signal_relay_free(struct signal_relay *relay);
