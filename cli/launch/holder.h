/* Decides how far a launched command is held with ptrace, and runs the tracer for it in a process of its own. That
 * process has its own session, so it goes on while the job is stopped, and ending it lets go of everything at once. */
#pragma once

#include "cli/launch/child.h"
#include "cli/launch/tracer.h"
#include "lib/settings/settings.h"

/* All zeros is no hold. */
struct holder {
	pid_t pid;
	struct hold_tally *tally; /* shared with the holder */
	/* Why less is held than the settings ask for, and the way out; empty if nothing is lacking. */
	struct error shortfall;
};

/* Returns the daemon's end of the hold channel, which the caller owns, or -1 if nothing is held. */
int holder_start(struct holder *holder, const struct child *child, const struct settings *settings);
/* Lets go of every process, and warns of what was not held after all. */
void holder_end(struct holder *holder);
