/* lifecycle LIBRARY: loads and unloads the library, takes a signal, runs a thread that renames itself, and forks two
 * children: one that calls exec, allocates and exits with 7, and one that a signal kills. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

static void on_signal(int number)
{
	(void)number;
}

static void *rename_self(void *unused)
{
	pthread_setname_np(pthread_self(), "renamed");
	say("thread=%d", workload_tid());
	return unused;
}

static void allocate(size_t size)
{
	for (int i = 0; i < 100; i++) {
		void *block = malloc(size);

		KEEP(block);
		free(block);
	}
}

static void use_library(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	if (!library)
		abort();
	say("symbol=%p", dlsym(library, "zlibVersion"));
	dlclose(library);
}

static void run_child(const char *key, char *program)
{
	pid_t pid = fork();

	if (pid == 0) {
		allocate(4321);
		if (program)
			execl(program, program, "--child", NULL);
		raise(SIGTERM);
	}
	say("%s=%d", key, pid);
	waitpid(pid, NULL, 0);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc != 2)
		return 2;
	if (strcmp(argv[1], "--child") == 0) {
		allocate(5432);
		return 7;
	}
	workload_ready();
	say("pid=%d", getpid());
	use_library(argv[1]);
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	pthread_create(&thread, NULL, rename_self, NULL);
	pthread_join(thread, NULL);
	run_child("exec_child", argv[0]);
	run_child("killed_child", NULL);
	return 0;
}
