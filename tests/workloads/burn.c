/* burn MS: uses that much CPU time, three quarters of it in hot() and the rest in warm(). */
#include "tests/workloads/workload.h"

static uint64_t cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline __attribute__((always_inline)) void spin(uint64_t ns)
{
	for (uint64_t end = cpu_ns() + ns; cpu_ns() < end;)
		for (int i = 0; i < 200000; i++)
			KEEP(i);
}

NOINLINE static void hot(uint64_t ns)
{
	spin(3 * ns);
}

NOINLINE static void warm(uint64_t ns)
{
	spin(ns);
}

NOINLINE static void work(uint64_t ns)
{
	hot(ns / 4);
	warm(ns / 4);
	KEEP(0);
}

int main(int argc, char **argv)
{
	workload_ready();
	uint64_t start = cpu_ns();

	work(workload_number(argc, argv, 1, 400) * 1000000);
	say("cpu_ns=%llu", (unsigned long long)(cpu_ns() - start));
	return 0;
}
