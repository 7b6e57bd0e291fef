/* scheduling sleep|pingpong|migrate: threads whose switches and wake-ups are known. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>

#include "tests/workloads/workload.h"

#define ROUNDS 50

static atomic_bool done;
static int ping[2], pong[2];

/* The first or second of the CPUs that the process began with, or -1. */
static int allowed_cpu(int rank)
{
	static cpu_set_t allowed;

	if (CPU_COUNT(&allowed) == 0)
		sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && rank-- == 0)
			return cpu;
	return -1;
}

static void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static long voluntary_switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/* The test looks between the two getppid calls. */
static void measured(void (*round)(void))
{
	long before = voluntary_switches(), after;

	getppid();
	for (int i = 0; i < ROUNDS; i++)
		round();
	getppid();
	after = voluntary_switches();
	say("rounds=%d\nblocked=%ld", ROUNDS, after - before);
}

static void *spin(void *unused)
{
	say("other=%d", workload_tid());
	while (!done)
		continue;
	return unused;
}

static void sleep_round(void)
{
	usleep(2000);
}

static void *echo(void *unused)
{
	char byte;

	say("other=%d", workload_tid());
	/* The pause makes sure that the main thread blocks in every round. */
	while (read(ping[0], &byte, 1) == 1 && usleep(1000) == 0)
		KEEP(write(pong[1], &byte, 1));
	return unused;
}

static void ping_round(void)
{
	char byte = 0;

	KEEP(write(ping[1], &byte, 1));
	KEEP(read(pong[0], &byte, 1));
}

static void migrate_round(void)
{
	pin(allowed_cpu(1));
	pin(allowed_cpu(0));
}

static void beside(void *(*other)(void *), void (*round)(void))
{
	pthread_t thread;

	if (pipe(ping) < 0 || pipe(pong) < 0)
		abort();
	pthread_create(&thread, NULL, other, NULL);
	round();
	measured(round);
	done = 1;
	close(ping[1]);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	pin(allowed_cpu(0));
	say("pid=%d\ncpu=%d\nsecond_cpu=%d", getpid(), allowed_cpu(0), allowed_cpu(1));
	workload_ready();
	if (strcmp(argv[1], "sleep") == 0)
		beside(spin, sleep_round);
	else if (strcmp(argv[1], "pingpong") == 0)
		beside(echo, ping_round);
	else if (allowed_cpu(1) >= 0)
		measured(migrate_round);
	return 0;
}
