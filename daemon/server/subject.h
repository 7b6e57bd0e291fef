/* What a capture is of, as the daemon sees it through the descriptors that came with the request. */
#pragma once

#include "lib/control/target.h"

struct member {
	uint32_t pid;
	char comm[COMM_SIZE];
	char *cgroup; /* or NULL */
};

struct subject {
	enum target_kind kind;
	VEC(struct member) members; /* for PIDs and a command */
	char *comm, *cgroup;        /* NULL unless it is that kind */
	char *description;          /* "memcached 12283" */
	char *stem;                 /* of the capture's name */
};

/* Fails unless the descriptors are what that kind of target needs. `command` is the program of a TARGET_COMMAND. */
int subject_read(const struct target *target, const char *command, const struct fd_list *fds, struct subject *subject,
		 struct error *error);
void subject_free(struct subject *subject);

bool subject_has_pid(const struct subject *subject, uint32_t pid);
/* Whether some process is known to be in both, so that it pays for both captures. */
bool subjects_overlap(const struct subject *a, const struct subject *b);
