/* The counters zone's thread. It reads the kernel's totals for all that is in scope four times a second, or as often
 * as its share of a CPU allows, and adds them to the capture. It takes no lock that a target could wait long for. */
#pragma once

#include "daemon/worker/attach/prober.h"

struct poller;

/* Takes the first reading. The arguments outlive the result. */
int poller_start(struct kernel *kernel, struct capture_state *state, struct prober *prober, struct inbox *inbox,
		 bool is_watched, struct poller **result);
/* Takes the last reading, and frees it. It accepts NULL. */
void poller_stop(struct poller *poller);
