/* libc_habits MODE: ordinary uses of threads that some version of glibc serves in its own way.
 *   version     prints the version of the glibc that it runs on
 *   pool        workers wait for work that never comes, with and without a time limit
 *   first CALL  the process's only allocation, by malloc, realloc or memalign
 *   free        threads allocate and free one block each
 *   join        main holds a mutex, and joins a thread that wants it; never ends
 *   bystander   the same, beside a thread that is in no such wait
 *   stacks      threads on stacks of several makes, before "ready" and after it */
#include <pthread.h>
#include <string.h>
#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

#include "tests/workloads/workload.h"

#define WORKERS 4
#define ALLOCATING_THREADS 8
#define BLOCK_BYTES 44
#define STACK_BYTES (256 << 10)

pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t work_posted = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t started;

static pthread_t start(const pthread_attr_t *attributes, void *(*routine)(void *), const void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, attributes, routine, (void *)argument) != 0)
		abort();
	return thread;
}

static NOINLINE void *await_work(void *timed)
{
	pthread_mutex_lock(&registry_lock);
	for (;;)
		if (timed)
			pthread_cond_timedwait(&work_posted, &registry_lock, &(struct timespec){.tv_sec = INT32_MAX});
		else
			pthread_cond_wait(&work_posted, &registry_lock);
	return NULL;
}

static void pool(void)
{
	for (uintptr_t i = 0; i < WORKERS; i++)
		start(NULL, await_work, (void *)(i % 2));
	say("workers=%d\ncondition=%p", WORKERS, (void *)&work_posted);
	workload_ready();
}

static void allocate_first(const char *call)
{
	void *volatile none = NULL; /* or the compiler turns realloc into malloc */

	if (strcmp(call, "malloc") == 0)
		KEEP(malloc(BLOCK_BYTES));
	else if (strcmp(call, "realloc") == 0)
		KEEP(realloc(none, BLOCK_BYTES));
	else
		KEEP(aligned_alloc(64, 64));
}

static NOINLINE void *use_one_block(void *unused)
{
	void *block = malloc(BLOCK_BYTES);

	KEEP(block);
	free(block);
	KEEP(0);
	return unused;
}

static void first_frees(void)
{
	use_one_block(NULL);
	for (int i = 0; i < ALLOCATING_THREADS; i++)
		pthread_join(start(NULL, use_one_block, NULL), NULL);
	say("blocks=%d", ALLOCATING_THREADS + 1);
}

static NOINLINE void *unregister(void *unused)
{
	say("joined=%d", workload_tid());
	pthread_mutex_lock(&registry_lock);
	return unused;
}

static void *stand_by(void *unused)
{
	pause();
	return unused;
}

static void join_cycle(void)
{
	pthread_mutex_lock(&registry_lock);
	pthread_join(start(NULL, unregister, NULL), NULL);
}

static void *tell_stack(void *unused)
{
	pthread_attr_t attributes;
	size_t size;
	void *low;

	pthread_getattr_np(pthread_self(), &attributes);
	pthread_attr_getstack(&attributes, &low, &size);
	say("stack_of_%d=%zu", workload_tid(), size);
	pthread_barrier_wait(&started);
	return stand_by(unused);
}

static void start_on(pthread_attr_t *attributes)
{
	start(attributes, tell_stack, NULL);
	pthread_barrier_wait(&started);
}

/* Neighbouring stacks without guards are one mapping, as all are where a guard does not split it. */
static void start_on_each_stack(char (*own)[STACK_BYTES])
{
	pthread_attr_t attributes;

	start_on(NULL);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_attr_setguardsize(&attributes, STACK_BYTES / 4);
	start_on(&attributes);
	pthread_attr_setguardsize(&attributes, 0);
	for (int i = 0; i < 3; i++)
		start_on(&attributes);
	pthread_attr_setstack(&attributes, own, sizeof(*own));
	start_on(&attributes);
}

static void stacks(void)
{
	static _Alignas(64) char own[3][STACK_BYTES];

	pthread_barrier_init(&started, NULL, 2);
	start_on_each_stack(&own[1]);
	workload_ready();
	start_on_each_stack(&own[2]);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	if (strcmp(mode, "pool") == 0) {
		pool();
	} else if (strcmp(mode, "first") == 0 && argc > 2) {
		allocate_first(argv[2]);
	} else if (strcmp(mode, "free") == 0) {
		first_frees();
	} else if (strcmp(mode, "join") == 0) {
		join_cycle();
	} else if (strcmp(mode, "bystander") == 0) {
		start(NULL, stand_by, NULL);
		join_cycle();
	} else if (strcmp(mode, "stacks") == 0) {
		stacks();
#ifdef __GLIBC__
	} else if (strcmp(mode, "version") == 0) {
		say("%s", gnu_get_libc_version());
#endif
	} else {
		return 2;
	}
	return 0;
}
