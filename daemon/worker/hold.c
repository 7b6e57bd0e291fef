#include "daemon/worker/hold.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "lib/control/message.h"

static int hold(struct capture *capture, const Control__Request *request, const struct fd_list *fds)
{
	static const enum hold_point points[] = {
		[CONTROL__HOLD_POINT__HOLD_FORK] = HOLD_FORK,
		[CONTROL__HOLD_POINT__HOLD_EXEC] = HOLD_EXEC,
		[CONTROL__HOLD_POINT__HOLD_MAPPED] = HOLD_MAPPED,
	};
	int pidfd = fd_list_find(fds, CONTROL__FD_ROLE__FD_PROCESS);

	if (request->verb != CONTROL__VERB__VERB_HOLD || pidfd < 0 ||
	    (unsigned)request->hold_point >= ARRAY_SIZE(points))
		return -EBADMSG;
	return capture_hold(capture, pidfd, points[request->hold_point]);
}

static int serve_one(struct hold_server *server)
{
	_cleanup_(incoming_clear) struct incoming incoming = {0};
	_message_ Control__Request *request = NULL;
	Control__Reply reply = CONTROL__REPLY__INIT;
	int result;

	if (incoming_read(&incoming, server->fd, CONTROL_REQUEST_LIMIT) < 0 ||
	    incoming_request(&incoming, &request, NULL) < 0)
		return -EPIPE;
	result = hold(server->capture, request, &incoming.fds);
	reply.version = CONTROL_VERSION;
	if (result < 0) {
		reply.error = -result;
		reply.message = "the process could not be probed";
	}
	return message_send(server->fd, &reply.base, NULL);
}

static void *serve(void *argument)
{
	struct hold_server *server = argument;

	while (serve_one(server) == 0)
		;
	shutdown(server->fd, SHUT_RDWR);
	return NULL;
}

int hold_server_start(struct hold_server *server, struct capture *capture, int fd)
{
	int failure;

	*server = (struct hold_server){.capture = capture, .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)};
	failure = server->fd < 0 ? errno : pthread_create(&server->thread, NULL, serve, server);
	if (failure) {
		closep(&server->fd);
		server->capture = NULL;
	}
	return -failure;
}

void hold_server_stop(struct hold_server *server)
{
	if (!server->capture)
		return;
	shutdown(server->fd, SHUT_RDWR);
	pthread_join(server->thread, NULL);
	closep(&server->fd);
	server->capture = NULL;
}
