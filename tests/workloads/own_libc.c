/* Linked statically, with its own allocator and pthread_mutex_unlock in place of the C library's. Each of them counts
 * the times that it finds its return address replaced. */
#include <pthread.h>
#include <string.h>

#include "tests/workloads/workload.h"

#define CALLS 100
#define ALIGNMENT 16

extern const char __executable_start[], etext[]; /* NOLINT: the linker's names */
static _Alignas(ALIGNMENT) char arena[1 << 20];
static size_t used;
static unsigned diverted;

#define CHECK_RETURN()                                              \
	do {                                                        \
		const char *to = __builtin_return_address(0);       \
		diverted += to < __executable_start || to >= etext; \
	} while (0)

NOINLINE void *malloc(size_t size)
{
	void *block = arena + used;

	used += (size + ALIGNMENT) / ALIGNMENT * ALIGNMENT;
	if (used > sizeof(arena))
		abort();
	CHECK_RETURN();
	return block;
}

NOINLINE void free(void *ptr)
{
	KEEP(ptr);
}

void *calloc(size_t nmemb, size_t size)
{
	return malloc(nmemb * size);
}

void *realloc(void *ptr, size_t size)
{
	return ptr ? memmove(malloc(size), ptr, size) : malloc(size);
}

NOINLINE int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	KEEP(mutex);
	sched_yield();
	CHECK_RETURN();
	return 0;
}

int main(void)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

	for (int i = 0; i < CALLS; i++) {
		KEEP(malloc(7001));
		pthread_mutex_unlock(&mutex);
	}
	say("calls=%d\nmutex=%p\ndiverted=%u", CALLS, (void *)&mutex, diverted);
	return 0;
}
