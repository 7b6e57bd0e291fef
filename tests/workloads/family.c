/* Makes processes in every way there is. Each allocates CALLS blocks of a size that says what it is, from its very
 * first instruction on, so a capture that probes it late comes up short.
 *
 *   family leaf SIZE [STATUS]   just allocates
 *   family WAY                  fork, vfork, spawn, system, threads or thread-exec
 *   family leave                allocates, and exits while other threads live
 *   family leak                 loses a block, for LeakSanitizer */
#include "tests/workloads/family.h"

#include <pthread.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

#define BYSTANDERS 200

static char *leaf_argv[] = {"", "leaf", "7002", NULL};
_Static_assert(SIZE_AFTER_EXEC == 7002, "leaf_argv");

static void allocate(size_t size)
{
	for (int i = 0; i < CALLS; i++) {
		void *block = malloc(size ? size : 1);

		KEEP(block);
		free(block);
	}
}

/* WUNTRACED would report the child if the tracer stopped it visibly. */
static void reap(pid_t child)
{
	int status;

	if (child < 0 || waitpid(child, &status, WUNTRACED) != child || status != 0)
		exit(1);
}

static void *exec_leaf(void *unused)
{
	(void)unused;
	execv(leaf_argv[0], leaf_argv);
	_exit(1);
}

static void *by_fork(void *unused)
{
	pid_t child = fork();

	if (child == 0) {
		allocate(SIZE_AFTER_FORK);
		exec_leaf(NULL);
	}
	reap(child);
	return unused;
}

static void by_vfork(void)
{
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

	if (child == 0) {
		execv(leaf_argv[0], leaf_argv);
		_exit(1);
	}
	reap(child);
}

static void by_spawn(void)
{
	pid_t child = -1;

	posix_spawn(&child, leaf_argv[0], NULL, NULL, leaf_argv, environ);
	reap(child);
}

static void by_system(void)
{
	setenv("FAMILY", leaf_argv[0], 1);
	if (system("\"$FAMILY\" leaf 7002") != 0)
		exit(1);
}

static void in_threads(void *(*work)(void *), int count)
{
	pthread_t threads[CHILDREN];

	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

/* The kernel takes a while to end so many, and begins with the first thread. */
static void start_bystanders(void)
{
	pthread_t thread;

	for (int i = 0; i < BYSTANDERS; i++)
		pthread_create(&thread, NULL, idle, NULL);
}

static void *leak(void *unused)
{
	KEEP(malloc(SIZE_AFTER_EXEC));
	return unused;
}

int main(int argc, char **argv)
{
	const char *way = argc > 1 ? argv[1] : "";

	leaf_argv[0] = argv[0];
	if (strcmp(way, "leaf") == 0) {
		allocate(workload_number(argc, argv, 2, 0));
		return (int)workload_number(argc, argv, 3, 0);
	}
	if (strcmp(way, "leak") == 0)
		in_threads(leak, 1); /* so that no stack is left to point at the block */
	if (strcmp(way, "threads") == 0)
		in_threads(by_fork, CHILDREN);
	if (strcmp(way, "thread-exec") == 0) {
		start_bystanders();
		in_threads(exec_leaf, 1);
	}
	if (strcmp(way, "leave") == 0) {
		start_bystanders();
		allocate(SIZE_AFTER_EXEC);
	}
	for (int i = 0; i < CHILDREN; i++) {
		if (strcmp(way, "fork") == 0)
			by_fork(NULL);
		if (strcmp(way, "vfork") == 0)
			by_vfork();
		if (strcmp(way, "spawn") == 0)
			by_spawn();
		if (strcmp(way, "system") == 0)
			by_system();
	}
	return 0;
}
