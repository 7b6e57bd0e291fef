/* What tells a capture from the others of a fleet: its own id, its machine, and the service that it is of. */
#pragma once

#include "daemon/worker/capture.h"

/* Sets the id, the machine's id, the architecture, the cgroup, the unit, the container and the pod. What cannot be
 * found stays empty. */
void identity_fill(struct trace_info *info, const struct capture_config *config);
