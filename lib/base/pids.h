/* Process ids are those of our PID namespace. /proc may be that of an outer one, which numbers them differently. */
#pragma once

#include <sys/types.h>

/* A pidfd, or -1 and errno. This is pidfd_open(), which glibc has only from 2.36. */
int pid_open(pid_t pid);
/* The process's id, 0 if it is outside our namespace, -ESRCH if it is gone, -EBADF if `fd` is no pidfd. */
pid_t pid_of_pidfd(int fd);
/* The id of the process or thread that has this entry in a directory of /proc, or -ESRCH. */
pid_t pid_of_proc_entry(int dir_fd, int number);
/* What /proc calls the process. -ESRCH is possible if there is none. */
int pid_in_proc(pid_t pid);
