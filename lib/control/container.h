/* Containers and pods, as the names of their cgroups give them away. No container runtime is asked. */
#pragma once

#include "lib/base/base.h"

#define CONTAINER_ID_LENGTH 64
#define CONTAINER_SHORT_ID_LENGTH 12
#define POD_UID_LENGTH 36

/* What is not known is empty. */
struct container {
	char id[CONTAINER_ID_LENGTH + 1];
	char pod[POD_UID_LENGTH + 1];
};

/* The innermost container and pod in a cgroup's path, or in the lines of /proc/PID/cgroup. */
struct container container_in(const char *cgroups);
