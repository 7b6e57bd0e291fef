/* Functions of well-known libraries and servers that show what a wait is for. To the kernel, a lock that is built from
 * a bare futex, a semaphore or an event loop looks just like a thread with nothing to do. */
#pragma once

#include "cli/model/wait_class.h"

struct known_frame {
	const char *pattern; /* a glob for the function's name, without its angle brackets */
	const char *name;    /* of what is waited for */
	enum wait_class class;
	/* The thread sleeps on something of its own, so the kernel's object does not tell one such lock from another.
	 */
	bool parks;
	bool by_name_alone; /* it is not well known, and counts only over a bare futex or a semaphore */
};

/* The first row of the table that matches one of the stack's innermost frames, or NULL. */
const struct known_frame *known_frame_in(struct stack_names stack);
/* How many of the stack's innermost frames are only the insides of a known lock or wait. */
uint32_t known_frames_on_top(struct stack_names stack);
/* Whether a function of the C library only waits, so that the name of the wait says it all. */
bool libc_function_only_waits(const char *function);
