#include "daemon/worker/attach/rewrites.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "lib/base/base.h"

struct rewrites {
	void (*changed)(void *context);
	void *context;
	int inotify_fd, stop_fd; /* -1 until there is a file to watch */
	pthread_t thread;
};

struct rewrites *rewrites_new(void (*changed)(void *context), void *context)
{
	struct rewrites *rewrites = xcalloc(1, sizeof(*rewrites));

	*rewrites = (struct rewrites){.changed = changed, .context = context, .inotify_fd = -1, .stop_fd = -1};
	return rewrites;
}

void rewrites_free(struct rewrites *rewrites)
{
	if (rewrites && rewrites->stop_fd >= 0) {
		eventfd_write(rewrites->stop_fd, 1);
		pthread_join(rewrites->thread, NULL);
		close(rewrites->stop_fd);
		close(rewrites->inotify_fd);
	}
	free(rewrites);
}

static void *run(void *context)
{
	struct rewrites *rewrites = context;
	struct pollfd fds[] = {{rewrites->stop_fd, POLLIN}, {rewrites->inotify_fd, POLLIN}};
	char events[4096];

	while (!fds[0].revents)
		if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && read(rewrites->inotify_fd, events, sizeof(events)) > 0)
			rewrites->changed(rewrites->context);
	return NULL;
}

static int start(struct rewrites *rewrites)
{
	int r = 0;

	if ((rewrites->inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) < 0 ||
	    (rewrites->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
		r = -errno;
	if (r == 0)
		r = -pthread_create(&rewrites->thread, NULL, run, rewrites);
	if (r < 0) {
		closep(&rewrites->inotify_fd);
		closep(&rewrites->stop_fd);
	}
	return r;
}

int rewrites_watch(struct rewrites *rewrites, int file_fd)
{
	int r = rewrites->stop_fd < 0 ? start(rewrites) : 0;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file_fd);
	if (r == 0 && inotify_add_watch(rewrites->inotify_fd, path, IN_MODIFY | IN_ATTRIB) < 0)
		r = -errno;
	return r;
}
