/* spender [IDLE_THREADS [leaderless]]: after `ready`, uses known amounts of all that the kernel counts, pauses at
 * `spent`, and says what the kernel has told it of itself. */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

#define PAGE 4096
#define PRIVATE_BYTES (24 << 20)
#define SHARED_BYTES (8 << 20)
#define MAPPINGS 100
#define DESCRIPTORS 200
#define READ_BYTES (1 << 20)
#define HELPER_READS 5
#define HELPER_NS 60000000

static char buffer[READ_BYTES];
static int zero;

static uint64_t used_ns(clockid_t clock)
{
	struct timespec used;

	clock_gettime(clock, &used);
	return (uint64_t)used.tv_sec * 1000000000 + used.tv_nsec;
}

static void read_zeros(int times)
{
	while (times-- > 0)
		if (read(zero, buffer, sizeof(buffer)) != sizeof(buffer))
			abort();
}

static void touch(size_t bytes, int sharing)
{
	memset(mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0), 1, bytes);
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

/* It is gone before any periodic reading can see it whole. */
static void *help(void *unused)
{
	read_zeros(HELPER_READS);
	while (used_ns(CLOCK_THREAD_CPUTIME_ID) < HELPER_NS)
		for (int i = 0; i < 100000; i++)
			KEEP(i);
	say("helper=%d\nhelper_ns=%llu", workload_tid(), (unsigned long long)used_ns(CLOCK_THREAD_CPUTIME_ID));
	return unused;
}

static void *spend(void *unused)
{
	pthread_t helper;
	struct rusage usage;

	workload_ready();
	pthread_create(&helper, NULL, help, NULL);
	pthread_join(helper, NULL);
	/* The kernel adds a child's bytes to those of the parent that waits for it. */
	if (fork() == 0) {
		read_zeros(HELPER_READS);
		_exit(0);
	}
	wait(NULL);
	touch(PRIVATE_BYTES, MAP_PRIVATE);
	touch(SHARED_BYTES, MAP_SHARED);
	for (int i = 0; i < MAPPINGS; i++)
		KEEP(mmap(NULL, PAGE, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
	for (int i = 0; i < DESCRIPTORS; i++)
		KEEP(dup(zero));
	workload_pause("spent");
	getrusage(RUSAGE_SELF, &usage);
	say("private=%d\nshared=%d\nmappings=%d\ndescriptors=%d\nread=%d", PRIVATE_BYTES, SHARED_BYTES, MAPPINGS,
	    DESCRIPTORS, HELPER_READS * READ_BYTES);
	say("faults=%ld\ncpu_ns=%llu", usage.ru_minflt, (unsigned long long)used_ns(CLOCK_PROCESS_CPUTIME_ID));
	exit(0);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_attr_t small;
	pthread_t thread;

	zero = open("/dev/zero", O_RDONLY);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = 777, .rlim_max = 999});
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 64 << 10);
	for (long i = workload_number(argc, argv, 1, 0); i > 0; i--)
		if (pthread_create(&thread, &small, idle, NULL) != 0)
			abort();
	if (argc <= 2)
		spend(NULL);
	pthread_create(&thread, NULL, spend, NULL);
	pthread_exit(NULL);
}
