/* turnover BINARIES RUNS: each time that it is let go, it makes that many new programs in ./programs, and runs each so
 * many times. It deletes every other one. Each is a copy of itself with another last word. */
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

/* Long enough for a tracer to read the program's mappings. */
#define LINGER_MS 5

static void make_program(const char *path, long number)
{
	int from = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	int to = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);

	while (sendfile(to, from, NULL, 1 << 20) > 0)
		continue;
	if (write(to, &number, sizeof(number)) != sizeof(number))
		exit(1);
	close(from);
	close(to);
}

static void run_program(char *path, char *word)
{
	pid_t child;
	int status;

	if (posix_spawn(&child, path, NULL, NULL, (char *[]){path, word, NULL}, (char *[]){NULL}) != 0 ||
	    waitpid(child, &status, 0) != child || status != 0)
		exit(1);
}

int main(int argc, char **argv)
{
	long binaries = workload_number(argc, argv, 1, 10), runs = workload_number(argc, argv, 2, 1), made = 0;
	char byte;

	if (argc == 2)
		return poll(NULL, 0, strcmp(argv[1], "linger") == 0 ? LINGER_MS : 0);
	mkdir("programs", 0700);
	say("ready");
	while (read(STDIN_FILENO, &byte, 1) == 1) {
		for (long i = 0; i < binaries; i++, made++) {
			char path[64];

			snprintf(path, sizeof(path), "programs/p%ld", made);
			make_program(path, made);
			for (long run = 0; run < runs; run++)
				run_program(path, run == 0 ? "linger" : "leave");
			if (made % 2 == 0)
				unlink(path);
		}
		say("made %ld programs.", made);
	}
	return 0;
}
