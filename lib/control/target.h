/* Turns the target that the user named into descriptors, and tells what such descriptors stand for. */
#pragma once

#include <sys/types.h>

#include "lib/base/process_facts.h"
#include "lib/control/container.h"
#include "lib/control/message.h"

/* Adds an FD_PROCESS for each PID, or an FD_CGROUP. -ESRCH or -ENOENT if the target is not there. */
int target_open(const struct target *target, struct fd_list *fds, struct error *error);
/* Whether a process has that name, or is in that cgroup or below it, right now. */
bool comm_is_running(const char *comm);
bool cgroup_is_populated(int cgroup_fd);
bool cgroup_is_removed(int cgroup_fd);
/* Where cgroup v2 is mounted, or NULL. */
const char *cgroup_root(void);

/* Paths from the root of cgroup v2, such as "/system.slice", or NULL. The caller frees them. */
char *cgroup_of_process(pid_t pid);
char *cgroup_of_fd(int fd);
/* The innermost systemd unit in such a path, or NULL. The caller frees it. */
char *cgroup_unit(const char *cgroup);
/* From its cgroups of either version. */
struct container container_of_process(pid_t pid);

/* What to name a capture of this target after. `program` is its command or first process, if it has one. The caller
 * frees it. */
char *target_stem(const struct target *target, const char *program);
