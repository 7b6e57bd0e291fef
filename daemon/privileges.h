/* The capabilities that the daemon and its workers keep, and the identity under which a worker writes.
 * Capabilities and file-system ids belong to a thread: limit them before there are others. */
#pragma once

#include "lib/control/message.h"

enum privilege {
	PRIVILEGE_ADMIN = 1 << 0,  /* CAP_SYS_ADMIN */
	PRIVILEGE_SET_ID = 1 << 1, /* CAP_SETUID and CAP_SETGID */
};

/* Gives up, for good, every capability but those that each capture needs and the `privileges` named. */
int privileges_limit(unsigned privileges, struct error *error);

/* The zones among `zones` that need CAP_SYS_ADMIN on this kernel. */
uint32_t zones_needing_admin(const struct settings *settings, uint32_t zones);
/* The stack of a long wait takes a perf event while waits are sampled. Without one, the zones still record. */
bool sampled_waits_need_admin(const struct settings *settings);

/* Lets threads take on this one identity later without PRIVILEGE_SET_ID. */
int identity_reserve(const Control__Identity *identity);
/* From now on the calling thread creates files as that identity, and only where it could. */
int identity_assume(const Control__Identity *identity);
/* Calls `work` on a thread of its own under that identity, and returns its result. */
int identity_run(const Control__Identity *identity, int (*work)(void *context), void *context);
