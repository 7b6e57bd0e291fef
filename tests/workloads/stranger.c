/* A busy process that no capture should take in. On every CPU that it may use, it makes syscalls, renames itself, maps
 * a file, faults, forks and execs, so that each of the tracer's hooks is often running for somebody else.
 * It prints "ready" once the workers are started, and runs until it is killed or a worker fails. */
#include "tests/workloads/workload.h"

#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define SELF "/proc/self/exe"
#define PAGE 4096L
#define PAGES_PER_ROUND 8
#define SYSCALLS_PER_ROUND 50
#define ROUNDS_PER_EXEC 50

static void map_a_file(int fd)
{
	char *code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

	if (code == MAP_FAILED)
		err(1, "mmap");
	KEEP(*(volatile char *)code);
	munmap(code, PAGE);
}

static void fault(void)
{
	char *pages = mmap(NULL, PAGES_PER_ROUND * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		err(1, "mmap");
	for (int i = 0; i < PAGES_PER_ROUND; i++)
		((volatile char *)pages)[i * PAGE] = 1;
	munmap(pages, PAGES_PER_ROUND * PAGE);
}

static void fork_and_exec(void)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		execl(SELF, "stranger", "exit", NULL);
		err(1, "exec");
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		err(1, "fork");
	if (status != 0)
		errx(1, "a child ended with status %#x", status);
}

__attribute__((noreturn)) static void work(int cpu, pid_t parent)
{
	int fd = open(SELF, O_RDONLY | O_CLOEXEC);
	cpu_set_t one;

	if (fd < 0)
		err(1, SELF);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(0);
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	if (sched_setaffinity(0, sizeof(one), &one) < 0)
		err(1, "sched_setaffinity");

	for (unsigned round = 0;; round++) {
		for (int i = 0; i < SYSCALLS_PER_ROUND; i++)
			syscall(SYS_getppid);
		prctl(PR_SET_NAME, round % 2 ? "stranger-odd" : "stranger-even");
		map_a_file(fd);
		fault();
		if (round % ROUNDS_PER_EXEC == 0)
			fork_and_exec();
		/* QEMU runs a guest's CPUs in turns of 100 ms, or until one pauses. Without this, each time that
		 * another CPU interrupts this one and waits for the answer, it would lose a whole turn. */
		__builtin_ia32_pause();
	}
}

int main(int argc, char **argv)
{
	pid_t self = getpid();
	cpu_set_t allowed;

	if (argc > 1 && strcmp(argv[1], "exit") == 0)
		return 0;
	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		err(1, "sched_getaffinity");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		pid_t worker;

		if (!CPU_ISSET(cpu, &allowed))
			continue;
		worker = fork();
		if (worker < 0)
			err(1, "fork");
		if (worker == 0)
			work(cpu, self);
	}
	say("ready");
	wait(NULL);
	errx(1, "a worker ended");
}
