/* What a thread does, in as many colours as a reader can tell apart. In the order of STATES in common.js. */
#pragma once

#include "cli/model/wait_class.h"

enum page_state {
	STATE_RUNNING,
	STATE_BUSY, /* between the recorded waits, while they are sampled */
	STATE_NO_CPU,
	STATE_LOCK,
	STATE_DISK,
	STATE_PEER,
	STATE_SLEEP,
	STATE_OTHER,
	STATE_IDLE,
	STATE_COUNT,
};

static inline enum page_state state_of_class(enum wait_class class)
{
	static const enum page_state states[WAIT_CLASS_COUNT] = {
		[WAIT_NONE] = STATE_RUNNING, [WAIT_LOCK] = STATE_LOCK,        [WAIT_DISK] = STATE_DISK,
		[WAIT_PAGING] = STATE_DISK,  [WAIT_PEER] = STATE_PEER,        [WAIT_SLEEP] = STATE_SLEEP,
		[WAIT_CHILD] = STATE_PEER,   [WAIT_THROTTLED] = STATE_NO_CPU, [WAIT_NO_CPU] = STATE_NO_CPU,
		[WAIT_KERNEL] = STATE_OTHER, [WAIT_STOPPED] = STATE_OTHER,    [WAIT_IDLE] = STATE_IDLE,
	};

	return states[class];
}
