/* Makes tracectl stand in for the command towards the shell: it passes on the signals that are sent to it alone,
 * stops when the command stops, and ends with the command's status. */
#pragma once

#include <signal.h>

#include "lib/base/error.h"

struct stand_in {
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

#define STAND_IN_NONE ((struct stand_in){.signal_fd = -1, .witness_fd = -1})

/* Blocks the signals and returns a non-blocking signalfd for them, or a negative errno. */
int signals_divert(const sigset_t *signals, struct error *error);

int stand_in_start(struct stand_in *stand_in, pid_t pid, struct error *error);
/* Call it when signal_fd is readable. */
void stand_in_attend(struct stand_in *stand_in);
void stand_in_free(struct stand_in *stand_in);
