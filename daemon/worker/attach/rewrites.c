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

/* The end of a watch is an event too, but says nothing about its file. */
static bool has_change(int inotify_fd)
{
	_Alignas(struct inotify_event) char events[4096];
	ssize_t size = read(inotify_fd, events, sizeof(events));

	for (const char *at = events; at < events + MAX(size, 0);) {
		const struct inotify_event *event = (const struct inotify_event *)at;

		if (event->mask != IN_IGNORED)
			return true;
		at += sizeof(*event) + event->len;
	}
	return false;
}

static void *run(void *context)
{
	struct rewrites *rewrites = context;
	struct pollfd fds[] = {{rewrites->stop_fd, POLLIN}, {rewrites->inotify_fd, POLLIN}};

	while (!fds[0].revents)
		if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && has_change(rewrites->inotify_fd))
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

/* Returns the number of the file's watch, which it keeps if it has one already. */
static int add_watch(struct rewrites *rewrites, int file_fd)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file_fd);
	int watch = inotify_add_watch(rewrites->inotify_fd, path, IN_MODIFY | IN_ATTRIB);

	return watch < 0 ? -errno : watch;
}

int rewrites_watch(struct rewrites *rewrites, int file_fd)
{
	int r = rewrites->stop_fd < 0 ? start(rewrites) : 0;

	if (r == 0)
		r = add_watch(rewrites, file_fd);
	return MIN(r, 0);
}

void rewrites_unwatch(struct rewrites *rewrites, int file_fd)
{
	int watch = rewrites->stop_fd < 0 ? -ENOENT : add_watch(rewrites, file_fd);

	if (watch >= 0)
		inotify_rm_watch(rewrites->inotify_fd, watch);
}
