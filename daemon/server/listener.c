#include "daemon/server/listener.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/server/state_files.h"
#include "lib/control/client.h"

static int adopt(struct listener *listener, int count, struct error *error)
{
	if (count != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, NULL, 0) <= 0)
		return error_set(error, EINVAL,
				 "tracerd.socket must pass one listening Unix socket: give it one ListenStream=PATH");
	listener->fd = SD_LISTEN_FDS_START;
	fcntl(listener->fd, F_SETFL, O_NONBLOCK);
	return 0;
}

static int clear_the_way(const char *path, struct error *error)
{
	_close_ int other = -1;
	struct stat status;

	if (lstat(path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return error_set(error, EEXIST, "%s exists and is not a socket: choose another --socket", path);
	other = control_connect(path, NULL);
	if (other != -ENOENT)
		return error_set(error, EADDRINUSE,
				 "another tracerd is listening on %s: use that one, or choose another --socket", path);
	unlink(path);
	return 0;
}

int listener_open(struct listener *listener, const char *path, struct error *error)
{
	_free_ char *copy = xstrdup(path);
	struct sockaddr_un address;
	int result = sd_listen_fds(true);
	mode_t mask;

	if (result > 0)
		return adopt(listener, result, error);
	if ((result = control_address(path, &address, error)) < 0 || (result = clear_the_way(path, error)) < 0)
		return result;
	result = make_directories(dirname(copy));
	listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	/* Anybody may connect: peer credentials decide, and those who are refused learn the way in. */
	mask = umask(0111);
	if (result == 0 && (listener->fd < 0 || bind(listener->fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
			    listen(listener->fd, SOMAXCONN) < 0))
		result = -errno;
	umask(mask);
	if (result < 0)
		return error_set(error, result, "cannot listen on %s: %m; %schoose another path with --socket", path,
				 geteuid() ? "run tracerd as root, or " : "");
	listener->path = path;
	return 0;
}

void listener_close(struct listener *listener)
{
	listener->source = sd_event_source_disable_unref(listener->source);
	if (listener->path)
		unlink(TAKE_PTR(listener->path));
	closep(&listener->fd);
}
