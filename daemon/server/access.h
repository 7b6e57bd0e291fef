/* Who is at the other end of a connection, by the kernel's word, and whether they are let in. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/base/vec.h"

#define NO_GROUP ((gid_t)-1)

struct peer {
	pid_t pid;
	uid_t uid;
	gid_t gid;
	VEC(gid_t) groups;
};

int peer_read(int fd, struct peer *peer);
void peer_free(struct peer *peer);

/* The group whose members may use the daemon, or NO_GROUP. */
gid_t access_group(void);
/* Root, the daemon's own user and the members of `group`. */
bool access_allows(const struct peer *peer, uid_t daemon_uid, gid_t group);
