/* The ptrace loop: keeps each new process and each new program stopped until the capture has probed it.
 * It may be killed at any moment: the kernel then lets every process run on. It writes nothing into a target, except
 * to give a copy of its code the file's own bytes again: see copied_code.h. */
#pragma once

#include <sys/types.h>

#include "lib/base/base.h"

/* A daemon that hangs must not keep the command stopped for ever. */
#define HOLD_TIMEOUT_SECONDS 60

enum hold_reach {
	HOLD_NOTHING,
	HOLD_FIRST, /* the command itself, until its libraries are in */
	HOLD_ALL,   /* the command and all its descendants, for as long as they live */
};

/* What the user must be told afterwards. */
struct hold_tally {
	uint32_t leak_checkers; /* processes that were let go early, for LeakSanitizer's sake */
	bool copied_code;       /* some process has had breakpoints taken out of a copy of its code */
	bool timed_out;         /* the daemon did not answer */
};

/* Returns 0 or a negative errno. */
int ptrace_loop_seize(pid_t pid, enum hold_reach reach);
/* Returns when no process is left to hold, or the capture has ended. The caller then exits, which lets go of all. */
void ptrace_loop_run(pid_t pid, enum hold_reach reach, int hold_fd, struct hold_tally *tally);
