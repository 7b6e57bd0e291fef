/* Opens a path that someone else controls, in two steps. */
#pragma once

/* An O_PATH descriptor, or -1 and errno. Links and ".." cannot lead out of the root. */
int path_in_root(int root_fd, const char *path, int flags);
/* Opens what an O_PATH descriptor names, unless it is a device or a FIFO, which the mere opening could set off:
 * that is -ENODEV. */
int reopen_regular(int path_fd);
