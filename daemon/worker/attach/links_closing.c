/* Closes links in the background, and in such a way that no breakpoint stays behind if the worker is killed. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/worker/attach/links.h"

#define MAX_CLOSERS 32
#define CHILD_STACK_BYTES (32 * KIB)

/* clone under its other name. ThreadSanitizer takes a call of clone for a fork. */
int __clone(int (*function)(void *), void *stack, int flags, void *context, ...);

static struct {
	pthread_mutex_t lock;
	pthread_cond_t idle;
	link_list waiting;
	unsigned threads;
} closers = {.lock = PTHREAD_MUTEX_INITIALIZER, .idle = PTHREAD_COND_INITIALIZER};

struct handover {
	int link_fd, pipe_fd;
};

/* It shares our memory and thread-local storage, so it makes nothing but system calls. */
__attribute__((no_sanitize("address", "thread"))) static int keep_until_closed(void *context)
{
	const struct handover *handover = context;
	char byte;

	syscall(SYS_dup3, handover->link_fd, STDIN_FILENO, 0);
	syscall(SYS_dup3, handover->pipe_fd, STDOUT_FILENO, 0);
	syscall(SYS_close_range, STDERR_FILENO, ~0U, 0);
	syscall(SYS_read, STDOUT_FILENO, &byte, 1);
	return (int)syscall(SYS_exit_group, 0);
}

/* Returns once the child has let go of all other descriptors. If it had the last copy of another link, it would wait
 * for that one's removal, and only then remove its own. */
static pid_t hand_over(struct handover *handover, char *stack_top)
{
	static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
	int ready[2];
	pid_t child = -1;
	char byte;

	pthread_mutex_lock(&one_at_a_time);
	if (pipe2(ready, O_CLOEXEC) == 0) {
		child = __clone(keep_until_closed, stack_top, CLONE_VM, handover);
		close(ready[1]);
		while (read(ready[0], &byte, 1) < 0 && errno == EINTR)
			continue;
		close(ready[0]);
	}
	pthread_mutex_unlock(&one_at_a_time);
	return child;
}

/* The kernel cannot write to the target for a thread that has SIGKILL pending. So if the worker were killed while a
 * close waits for its turn, that breakpoint would stay in the target, and slow it for good. A process that is exiting
 * takes no more signals. So a child gets a copy of the descriptor, waits until ours is closed, and exits. */
static void close_by_exiting(int link_fd)
{
	_Alignas(16) char stack[CHILD_STACK_BYTES];
	int ends[2] = {-1, -1};
	struct handover handover = {.link_fd = link_fd};
	pid_t child = -1;

	if (pipe2(ends, O_CLOEXEC) == 0) {
		handover.pipe_fd = ends[0];
		child = hand_over(&handover, stack + sizeof(stack));
	}
	close(link_fd);
	closep(&ends[0]);
	closep(&ends[1]);
	while (child > 0 && waitpid(child, NULL, __WCLONE) < 0 && errno == EINTR)
		continue;
}

static void *close_waiting(void *unused)
{
	pthread_mutex_lock(&closers.lock);
	while (closers.waiting.count > 0) {
		int fd = closers.waiting.items[0];

		vec_remove(&closers.waiting, 0);
		pthread_mutex_unlock(&closers.lock);
		close_by_exiting(fd);
		pthread_mutex_lock(&closers.lock);
	}
	vec_free(&closers.waiting);
	closers.threads--;
	pthread_cond_broadcast(&closers.idle);
	pthread_mutex_unlock(&closers.lock);
	return unused;
}

void links_close(link_list *links)
{
	pthread_t thread;

	pthread_mutex_lock(&closers.lock);
	VEC_FOREACH(fd, links) {
		vec_push(&closers.waiting, *fd);
		if (closers.threads < MAX_CLOSERS && pthread_create(&thread, NULL, close_waiting, NULL) == 0) {
			pthread_detach(thread);
			closers.threads++;
		}
	}
	bool alone = closers.threads == 0 && links->count > 0;

	closers.threads += alone;
	pthread_mutex_unlock(&closers.lock);
	if (alone)
		close_waiting(NULL);
	vec_free(links);
}

bool links_are_closing(void)
{
	pthread_mutex_lock(&closers.lock);
	bool closing = closers.threads > 0;

	pthread_mutex_unlock(&closers.lock);
	return closing;
}

void links_wait(void)
{
	pthread_mutex_lock(&closers.lock);
	while (closers.threads > 0)
		pthread_cond_wait(&closers.idle, &closers.lock);
	pthread_mutex_unlock(&closers.lock);
}
