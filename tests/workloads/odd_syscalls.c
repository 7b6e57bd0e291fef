/* odd_syscalls MODE: syscalls whose number, end or path is easy to get wrong. Also built as a 32-bit program. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>

#include "tests/workloads/marked.h"

#define I386_CHDIR 12 /* brk in the 64-bit table */

static void compat(void)
{
	char *path = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	int result = I386_CHDIR;

	memcpy(path, "/not/there", sizeof("/not/there"));
	__asm__ volatile("int $0x80" : "+a"(result) : "b"(path) : "memory");
	rmdir("/nor/there");
	usleep(1000);
}

static int ends[2];

static void wake_reader(int signal)
{
	KEEP(write(ends[1], &signal, 1));
}

/* The test sends SIGUSR1 once the read has blocked. */
static void restart(void)
{
	char byte;

	KEEP(pipe(ends));
	signal(SIGUSR1, wake_reader);
	workload_ready();
	say("fd=%d", ends[0]);
	KEEP(read(ends[0], &byte, 1));
	execl("/not/there", "nothing", NULL);
	execl("/bin/true", "true", NULL);
}

static void paths(void)
{
	static char text[2 * PATH_MAX];
	int fd = memfd_create("cold", 0);
	char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	rmdir("not \xff\xfe UTF-8");
	memset(text, 'x', PATH_MAX - 1);
	rmdir(text);
	memset(text, 'y', sizeof(text) - 1);
	rmdir(text);
	syscall(SYS_rmdir, 64);
	KEEP(write(fd, "on a cold page", 15));
	rmdir(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0));
	munmap(pages + 4096, 4096);
	rmdir(memcpy(pages + 4096 - sizeof("at the edge"), "at the edge", sizeof("at the edge")));
}

static void *rename_and_wait(void *name)
{
	prctl(PR_SET_NAME, name);
	rmdir(name);
	marked_calls(1);
	KEEP(malloc(MARKED_SIZE));
	return NULL;
}

/* ESC and BEL, and CSI as UTF-8 and as one byte. */
static void names(void)
{
	static char name[] = "\033]0;x\a\r\xc2\x9b\x9b\n2J";
	pthread_t thread;

	pthread_mutex_lock(&marked_mutex);
	pthread_create(&thread, NULL, rename_and_wait, name);
	usleep(20000);
	pthread_mutex_unlock(&marked_mutex);
	pthread_join(thread, NULL);
}

static void tell_time(void)
{
	workload_ready();
	say("before=%llu", (unsigned long long)workload_now_ns());
	syscall(SYS_getpgid, MARKED_SIZE);
	say("after=%llu", (unsigned long long)workload_now_ns());
}

int main(int argc, char **argv)
{
	return run_mode((const struct mode[]){{"compat", compat},
					      {"restart", restart},
					      {"paths", paths},
					      {"names", names},
					      {"time", tell_time},
					      {0}},
			argc, argv);
}
