#include "lib/control/client.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PRIVATE_FD 3

int control_address(const char *path, struct sockaddr_un *address, struct error *error)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	if (!*path || strlen(path) >= sizeof(address->sun_path))
		return error_set(error, ENAMETOOLONG, "the socket's path must have 1 to %zu bytes, and '%s' has not",
				 sizeof(address->sun_path) - 1, path);
	memcpy(address->sun_path, path, strlen(path));
	return 0;
}

int control_connect(const char *path, struct error *error)
{
	struct sockaddr_un address;
	_close_ int fd = -1;

	if (control_address(path, &address, error) < 0)
		return -ENAMETOOLONG;
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return TAKE_FD(fd);
	if (errno == ENOENT || errno == ECONNREFUSED)
		return error_set(error, ENOENT,
				 "no tracerd is listening on %s: start it (sudo systemctl start tracerd, or sudo "
				 "tracerd), or use `tracectl record`, which needs none",
				 path);
	if (errno == EACCES)
		return error_set(error, EACCES, "no permission to use %s: " CONTROL_WAY_IN, path);
	return error_set(error, errno, "cannot connect to %s: %m", path);
}

int control_find_program(const char *name, const char *folder, char **found, struct error *error)
{
	char self[PATH_MAX] = "";

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return error_set(error, errno, "cannot read /proc/self/exe: %m; mount /proc");
	*strrchr(self, '/') = '\0';
	_free_ char *beside = xasprintf("%s/%s", self, name), *installed = xasprintf("%s/../%s/%s", self, folder, name);

	if (access(beside, X_OK) == 0)
		*found = TAKE_PTR(beside);
	else if (access(installed, X_OK) == 0)
		*found = TAKE_PTR(installed);
	else
		return error_set(error, ENOENT, "there is no %s in %s or %s/../%s: install the two programs together",
				 name, self, self, folder);
	return 0;
}

int control_find_daemon(char **found, struct error *error)
{
	return control_find_program("tracerd", "sbin", found, error);
}

static _Noreturn void become_private_daemon(const char *program, int fd)
{
	int high = fcntl(fd, F_DUPFD, PRIVATE_FD + 1), null = open("/dev/null", O_RDWR);
	sigset_t none;

	/* A terminal's signals must not reach it, and a pipe's reader must not wait for it. */
	if (high < 0 || null < 0 || setsid() < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
	    (!getenv("TRACERD_DEBUG") && dup2(null, STDERR_FILENO) < 0) || dup2(high, PRIVATE_FD) < 0)
		_exit(EXIT_FAILURE);
	close_range(PRIVATE_FD + 1, ~0U, 0);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	execl(program, "tracerd", "--private-fd", "3", NULL);
	_exit(EXIT_FAILURE);
}

int control_spawn_private(struct error *error)
{
	_free_ char *program = NULL;
	_close_ int ours = -1, theirs = -1;
	int pair[2], result = control_find_daemon(&program, error);
	pid_t child;

	if (result < 0)
		return result;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(error, errno, "cannot make a socket for tracerd: %m");
	ours = pair[0];
	theirs = pair[1];
	child = fork();
	if (child < 0)
		return error_set(error, errno, "cannot start %s: %m", program);
	if (child == 0) {
		if (fork() == 0)
			become_private_daemon(program, theirs);
		_exit(EXIT_SUCCESS);
	}
	while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
		;
	return TAKE_FD(ours);
}

int control_send(int fd, Control__Request *request, const struct fd_list *fds, struct error *error)
{
	int result;

	request->version = CONTROL_VERSION;
	request->n_fds = fds ? fds->count : 0;
	request->fds = fds ? (Control__FdRole *)fds->roles : NULL;
	if (control__request__get_packed_size(request) > CONTROL_REQUEST_LIMIT)
		return error_set(error, EMSGSIZE,
				 "the request is over the limit of %d KiB: shorten its text or settings",
				 (int)(CONTROL_REQUEST_LIMIT / KIB));
	result = message_send(fd, &request->base, fds);
	return result < 0 ? error_set(error, result, "cannot talk to tracerd: %m") : 0;
}

int control_receive(int fd, Control__Reply **reply, struct error *error)
{
	_cleanup_(incoming_clear) struct incoming incoming = {0};
	int result = incoming_read(&incoming, fd, CONTROL_REPLY_LIMIT);

	if (result == -EPIPE)
		return error_set(error, result, "tracerd has gone without an answer: see its log");
	if (result < 0)
		return error_set(error, result, "cannot read tracerd's answer: %m");
	result = incoming_reply(&incoming, reply, error);
	if (result < 0)
		return result;
	return (*reply)->error ? error_set(error, (int)MIN((*reply)->error, 4095U), "%s", (*reply)->message) : 0;
}

int control_call(int fd, Control__Request *request, const struct fd_list *fds, Control__Reply **reply,
		 struct error *error)
{
	_message_ Control__Reply *unwanted = NULL;
	int result = control_send(fd, request, fds, error);

	/* A daemon that refuses us says why and hangs up, perhaps before we have spoken. */
	if (result < 0 && result != -EPIPE && result != -ECONNRESET)
		return result;
	return control_receive(fd, reply ? reply : &unwanted, error);
}

int control_finish(int fd, const char *reason, struct error *error)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	int result;

	request.verb = CONTROL__VERB__VERB_FINISH;
	request.text = (char *)reason;
	result = control_send(fd, &request, NULL, error);
	return result == -EPIPE ? 0 : result; /* the last reply may be waiting to be read */
}

int control_hold(int hold_fd, int pidfd, Control__HoldPoint point)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	struct fd_list fds = {0};

	request.verb = CONTROL__VERB__VERB_HOLD;
	request.hold_point = point;
	fd_list_add(&fds, CONTROL__FD_ROLE__FD_PROCESS, pidfd);
	return control_send(hold_fd, &request, &fds, NULL);
}

int control_locate(const char *socket, const char *name, char **path, uint64_t *started_ns, struct error *error)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	_message_ Control__Reply *reply = NULL;
	const Control__Capture *best = NULL;
	_close_ int fd = control_connect(socket, error);
	int result;

	if (fd < 0)
		return fd;
	request.verb = CONTROL__VERB__VERB_LIST;
	result = control_call(fd, &request, NULL, &reply, error);
	if (result < 0)
		return result;
	for (size_t i = 0; i < reply->n_captures; i++) {
		const Control__Capture *capture = reply->captures[i];

		if (!*capture->path || !(name ? streq(capture->name, name) : capture->in_store))
			continue;
		if (!best || capture->started_ns >= best->started_ns)
			best = capture;
	}
	if (!best)
		return error_set(error, ENOENT, "tracerd has no such capture: `tracectl list` shows those that it has");
	*path = xstrdup(best->path);
	*started_ns = best->started_ns;
	return 0;
}
