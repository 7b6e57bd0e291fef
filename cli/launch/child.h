/* The process that becomes the launched command. It is forked first of all, so that it inherits what tracectl was
 * given, and waits with one execve left to do. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

struct child {
	pid_t pid; /* 0 once reaped */
	int channel_fd;
	char *program; /* the file that it will run */
	int failure;   /* after an error, the status that a shell would give, or EXIT_RECORD_FAILED */
};

#define CHILD_NONE ((struct child){.channel_fd = -1})

/* Forks, becomes the user who called sudo, and finds the program as that user. */
int child_start(struct child *child, char **argv, struct error *error);
/* Lets it call execve. */
void child_release(struct child *child);
/* Once it has exited: fails if that was because execve did. */
int child_check_exec(struct child *child, struct error *error);
/* A child that was never released exits without running anything. */
void child_free(struct child *child);

/* The file that a shell would run for `name`, or -ENOENT, -EACCES or -EISDIR. The caller frees *path. */
int find_program(const char *name, const char *search_path, char **path);
