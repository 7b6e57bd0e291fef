/* Brings into a capture the processes that its targets had started before it began. */
#pragma once

#include "daemon/worker/attach/prober.h"

/* Each one takes time to probe as the capture starts. */
#define DESCENDANT_LIMIT 256

/* The processes of `pidfds` are in scope already. It leaves out tracerd, the process `client_pid` and all below those,
 * and warns in the capture if the limit is passed. Returns how many it has added. */
unsigned descendants_adopt(struct prober *prober, struct inbox *inbox, const int *pidfds, size_t pidfd_count,
			   pid_t client_pid);
