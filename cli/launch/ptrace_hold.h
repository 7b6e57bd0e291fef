/* Decides how far a launched command is held with ptrace, and runs the ptrace loop for it in a process of its own. That
 * process has its own session, so it goes on while the job is stopped, and ending it lets go of everything at once. */
#pragma once

#include "cli/launch/child.h"
#include "cli/launch/ptrace_loop.h"
#include "lib/settings/settings.h"

/* All zeros is no hold. */
struct ptrace_hold {
	pid_t pid;
	struct hold_tally *tally; /* shared with the process that runs the loop */
	/* Why less is held than the settings ask for, and the way out; empty if nothing is lacking. */
	struct error shortfall;
};

/* Returns the daemon's end of the hold channel, which the caller owns, or -1 if nothing is held. */
int ptrace_hold_start(struct ptrace_hold *hold, const struct child *child, const struct settings *settings);
/* Lets go of every process, and warns of what was not held after all. */
void ptrace_hold_end(struct ptrace_hold *hold);
