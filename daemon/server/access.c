#include "daemon/server/access.h"

#include <grp.h>
#include <sys/socket.h>

#include "lib/control/client.h"

int peer_read(int fd, struct peer *peer)
{
	struct ucred credentials;
	socklen_t size = sizeof(credentials);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
		return -errno;
	*peer = (struct peer){.pid = credentials.pid, .uid = credentials.uid, .gid = credentials.gid};
	size = 0;
	while (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, peer->groups.items, &size) < 0) {
		if (errno != ERANGE)
			return -errno;
		vec_reserve(&peer->groups, size / sizeof(gid_t));
	}
	peer->groups.count = size / sizeof(gid_t);
	return 0;
}

void peer_free(struct peer *peer)
{
	vec_free(&peer->groups);
}

gid_t access_group(void)
{
	const struct group *group = getgrnam(CONTROL_GROUP);

	return group ? group->gr_gid : NO_GROUP;
}

bool access_allows(const struct peer *peer, uid_t daemon_uid, gid_t group)
{
	if (peer->uid == 0 || peer->uid == daemon_uid)
		return true;
	if (group == NO_GROUP)
		return false;
	for (size_t i = 0; i < peer->groups.count; i++)
		if (peer->groups.items[i] == group)
			return true;
	return peer->gid == group;
}
