#include "cli/launch/connect.h"

#include "lib/control/client.h"

int connect_or_spawn(const struct global_options *global, struct error *error)
{
	int fd = control_connect(global->socket, error);

	return fd == -ENOENT ? control_spawn_private(error) : fd;
}
