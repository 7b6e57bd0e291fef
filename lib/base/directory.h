/* Whether a directory holds anything, and emptying one. Neither follows a symbolic link. */
#pragma once

/* 0, -ENOTEMPTY, or why it cannot be listed. */
int directory_check_empty(int dir_fd);
/* Removes what it can of all that lies below `name`, which stays. */
void directory_clear(int dir_fd, const char *name);
