/* One of two processes that talk over a Unix socket.
 *   exchange server PATH WORK_US              takes one connection, and computes that long for each request
 *   exchange client PATH PAUSE_US [PATH...]   asks each server for ever, from a thread each, with that pause
 * Each says "ready" once it is listening or connected. */
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

static long pause_us;

static int socket_at(const char *name, int (*use)(int, __CONST_SOCKADDR_ARG, socklen_t))
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	strncpy(address.sun_path, name, sizeof(address.sun_path) - 1);
	if (use(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		abort();
	return fd;
}

NOINLINE static void prepare_answer(uint64_t ns)
{
	for (uint64_t end_ns = workload_now_ns() + ns; workload_now_ns() < end_ns;)
		for (int i = 0; i < 2000; i++)
			KEEP(i);
}

static void serve(const char *name, uint64_t work_ns)
{
	int listener = socket_at(name, bind);
	char byte;

	listen(listener, 1);
	say("ready");
	int fd = accept(listener, NULL, NULL);

	while (read(fd, &byte, 1) == 1) {
		void *answer = malloc(100);

		KEEP(answer);
		prepare_answer(work_ns);
		free(answer);
		/* A slow server has a helper do part of the work. */
		if (work_ns >= 10000000 && fork() == 0)
			_exit(0);
		wait(NULL);
		if (send(fd, &byte, 1, MSG_NOSIGNAL) != 1)
			break;
	}
	pause();
}

static void *ask(void *argument)
{
	int fd = (int)(intptr_t)argument;
	char byte = 0;

	while (write(fd, &byte, 1) == 1 && read(fd, &byte, 1) == 1)
		if (pause_us)
			usleep(pause_us);
	exit(1);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc < 4)
		return 2;
	if (strcmp(argv[1], "server") == 0)
		serve(argv[2], workload_number(argc, argv, 3, 0) * 1000);
	pause_us = workload_number(argc, argv, 3, 0);
	for (int at = 4; at < argc; at++)
		pthread_create(&thread, NULL, ask, (void *)(intptr_t)socket_at(argv[at], connect));
	int fd = socket_at(argv[2], connect);

	say("ready");
	ask((void *)(intptr_t)fd);
}
