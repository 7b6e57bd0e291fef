/* Closes links in the background, and in such a way that no breakpoint stays behind if the worker is killed.
 *
 * The kernel cannot write to the target for a thread that has SIGKILL pending. So if the worker were killed while a
 * close waits for its turn, that breakpoint would stay in the target, and slow it for good. A process that is exiting
 * takes no more signals. So each link is sent to the socket of a child, its keeper, which exits when the other end is
 * closed, and releases the link as it does. A closer is a thread that starts a keeper and waits for its end. */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/worker/attach/links_retiring.h"

#define MAX_CLOSERS 32
#define CHILD_STACK_BYTES (32 * KIB)

/* clone under its other name. ThreadSanitizer takes a call of clone for a fork. */
int __clone(int (*function)(void *), void *stack, int flags, void *context, ...);

static struct {
	pthread_mutex_t lock;
	pthread_cond_t idle;
	link_list waiting;
	VEC(int) ready; /* the sockets of keepers that have no link yet */
	size_t threads, starting, closing;
	size_t spares; /* so many keepers are to be ready at all times */
} closers = {.lock = PTHREAD_MUTEX_INITIALIZER, .idle = PTHREAD_COND_INITIALIZER};

/* It shares our memory and thread-local storage, so it makes nothing but system calls. */
__attribute__((no_sanitize("address", "thread"))) static int keep_until_closed(void *socket_fd)
{
	struct pollfd hangup = {.fd = STDIN_FILENO, .events = POLLRDHUP};

	syscall(SYS_dup3, *(const int *)socket_fd, STDIN_FILENO, 0);
	syscall(SYS_close_range, STDOUT_FILENO, ~0U, 0);
	syscall(SYS_write, STDIN_FILENO, "", 1);
	syscall(SYS_ppoll, &hangup, 1, NULL, NULL, 0);
	return (int)syscall(SYS_exit_group, 0);
}

/* Under the lock, and returns once the keeper has let go of all other descriptors. If it had the last copy of another
 * link, it would close that one itself, and wait for it. Returns its socket, or -1. */
static int start_keeper(char *stack_top, pid_t *keeper)
{
	int ends[2];
	char byte;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	*keeper = __clone(keep_until_closed, stack_top, CLONE_VM, &ends[1]);
	close(ends[1]);
	if (TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) != 1)
		closep(&ends[0]);
	return ends[0];
}

static void hand_over(int link_fd, int socket_fd)
{
	union {
		struct cmsghdr head;
		char room[CMSG_SPACE(sizeof(int))];
	} rights = {.head = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
	struct msghdr message = {.msg_iov = &(struct iovec){.iov_base = "", .iov_len = 1},
				 .msg_iovlen = 1,
				 .msg_control = &rights,
				 .msg_controllen = sizeof(rights)};

	memcpy(CMSG_DATA(&rights.head), &link_fd, sizeof(link_fd));
	sendmsg(socket_fd, &message, MSG_NOSIGNAL);
	close(link_fd);
	close(socket_fd);
}

static int take_waiting(void)
{
	int link_fd = closers.waiting.items[0];

	vec_remove(&closers.waiting, 0);
	return link_fd;
}

/* Gives links to the keepers that are ready, and ends those that are not wanted. */
static void dispatch(void)
{
	while (closers.ready.count > (closers.waiting.count ? 0 : closers.spares)) {
		int socket_fd = closers.ready.items[--closers.ready.count];

		closers.closing++;
		if (closers.waiting.count)
			hand_over(take_waiting(), socket_fd);
		else
			close(socket_fd);
	}
}

static bool lacks_keepers(void)
{
	return closers.ready.count + closers.starting < closers.waiting.count + closers.spares;
}

/* Under the lock. Returns false if there is no keeper to be had. */
static bool run_keeper(void)
{
	_Alignas(16) char stack[CHILD_STACK_BYTES];
	pid_t keeper = -1;
	int socket_fd = start_keeper(stack + sizeof(stack), &keeper);

	if (socket_fd >= 0) {
		vec_push(&closers.ready, socket_fd);
		dispatch();
	}
	pthread_mutex_unlock(&closers.lock);
	if (keeper > 0)
		TEMP_FAILURE_RETRY(waitpid(keeper, NULL, __WCLONE));
	pthread_mutex_lock(&closers.lock);
	closers.closing -= socket_fd >= 0;
	return socket_fd >= 0;
}

static void close_without_keepers(void)
{
	while (closers.waiting.count > 0)
		close(take_waiting());
}

static void *run_closer(void *unused)
{
	pthread_mutex_lock(&closers.lock);
	closers.starting--;
	while (lacks_keepers()) {
		bool had_keeper = run_keeper();

		if (!had_keeper)
			close_without_keepers();
		pthread_cond_broadcast(&closers.idle);
		if (!had_keeper)
			break;
	}
	closers.threads--;
	pthread_mutex_unlock(&closers.lock);
	return unused;
}

static void start_closers(void)
{
	pthread_t thread;

	while (lacks_keepers() && closers.threads < MAX_CLOSERS &&
	       pthread_create(&thread, NULL, run_closer, NULL) == 0) {
		pthread_detach(thread);
		closers.threads++;
		closers.starting++;
	}
	if (closers.threads == 0)
		close_without_keepers();
}

void links_close(link_list *links)
{
	pthread_mutex_lock(&closers.lock);
	VEC_FOREACH(fd, links)
		vec_push(&closers.waiting, *fd);
	dispatch();
	if (closers.waiting.count > 0)
		start_closers();
	pthread_mutex_unlock(&closers.lock);
	vec_free(links);
}

void links_keep_spares(size_t count)
{
	pthread_mutex_lock(&closers.lock);
	closers.spares = count;
	dispatch();
	start_closers();
	pthread_mutex_unlock(&closers.lock);
}

bool links_are_closing(void)
{
	pthread_mutex_lock(&closers.lock);
	bool closing = closers.waiting.count > 0 || closers.closing > 0;

	pthread_mutex_unlock(&closers.lock);
	return closing;
}

void links_wait(void)
{
	links_finish_retiring();
	pthread_mutex_lock(&closers.lock);
	while (closers.waiting.count > 0 || closers.closing > 0)
		pthread_cond_wait(&closers.idle, &closers.lock);
	pthread_mutex_unlock(&closers.lock);
}
