/* spawn CHILDREN: two threads each start that many short children, one after the other, and it prints how long that
 * took. Two children in three run another program. */
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

static long children_each;

static pid_t start_child(long serial)
{
	static char *const command[] = {"/bin/true", NULL};
	pid_t child;

	if (serial % 3 == 0)
		return posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0 ? child : -1;
	child = fork();
	if (child != 0)
		return child;
	if (serial % 3 == 1)
		_exit(0);
	execv(command[0], command);
	_exit(127);
}

static void *run_children(void *unused)
{
	for (long serial = 0; serial < children_each; serial++) {
		pid_t child = start_child(serial);
		int status;

		if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
			errx(1, "child %ld failed", serial);
	}
	return unused;
}

int main(int argc, char **argv)
{
	uint64_t began_ns = workload_now_ns();
	pthread_t other;

	children_each = workload_number(argc, argv, 1, 100);
	if (pthread_create(&other, NULL, run_children, NULL) != 0)
		errx(1, "cannot start a thread");
	run_children(NULL);
	pthread_join(other, NULL);
	say("elapsed_ns=%" PRIu64, workload_now_ns() - began_ns);
	return 0;
}
