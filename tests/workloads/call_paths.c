/* Takes the lock and heap functions along their fast and slow paths: first as the only thread, and then beside others.
 * Writes every call that it made, with its result, to the file `calls`. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "tests/workloads/call_paths.h"
#include "tests/workloads/workload.h"

#define THREADS 3
#define ROUNDS 100
#define BLOCKS 39

static struct made_call calls[1 << 16];
static atomic_uint call_count, arrived;
static __thread int tid;
static pthread_mutex_t marker, shared_mutexes[6], gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t shared_rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t opened = PTHREAD_COND_INITIALIZER;

static uint64_t note(enum made_kind kind, uint64_t first, uint64_t result)
{
	calls[call_count++] = (struct made_call){.tid = tid, .kind = kind, .first = first, .result = result};
	return result;
}

#define ON(kind, function, object) note(MADE_##kind, (uintptr_t)(object), function(object))
#define LOCK(mutex) ON(LOCK, pthread_mutex_lock, mutex)
#define TRYLOCK(mutex) ON(TRYLOCK, pthread_mutex_trylock, mutex)
#define UNLOCK(mutex) ON(UNLOCK, pthread_mutex_unlock, mutex)
#define RWUNLOCK(rwlock) ON(RWUNLOCK, pthread_rwlock_unlock, rwlock)

static void make_mutex(pthread_mutex_t *mutex, int type, int variant)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_settype(&attributes, type);
	if (variant == 1)
		pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	if (variant == 2)
		pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	if (variant == 3)
		pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(mutex, &attributes);
}

static void use_own_mutex(int type, int variant)
{
	pthread_mutex_t mutex;

	make_mutex(&mutex, type, variant);
	LOCK(&mutex);
	if (TRYLOCK(&mutex) == 0)
		UNLOCK(&mutex);
	if (type != PTHREAD_MUTEX_NORMAL && LOCK(&mutex) == 0)
		UNLOCK(&mutex);
	UNLOCK(&mutex);
	if (type != PTHREAD_MUTEX_NORMAL)
		UNLOCK(&mutex);
	if (TRYLOCK(&mutex) == 0)
		UNLOCK(&mutex);
}

static void use_own_rwlock(void)
{
	pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;

	ON(RDLOCK, pthread_rwlock_rdlock, &rwlock);
	ON(RDLOCK, pthread_rwlock_tryrdlock, &rwlock);
	ON(WRLOCK, pthread_rwlock_trywrlock, &rwlock);
	RWUNLOCK(&rwlock);
	RWUNLOCK(&rwlock);
	ON(WRLOCK, pthread_rwlock_wrlock, &rwlock);
	ON(RDLOCK, pthread_rwlock_tryrdlock, &rwlock);
#ifdef __GLIBC__ /* it refuses, where musl waits for ever */
	ON(RDLOCK, pthread_rwlock_rdlock, &rwlock);
	ON(WRLOCK, pthread_rwlock_wrlock, &rwlock);
#endif
	RWUNLOCK(&rwlock);
	ON(WRLOCK, pthread_rwlock_trywrlock, &rwlock);
	RWUNLOCK(&rwlock);
}

/* Through these, the compiler leaves every call as it is written. */
static void *(*volatile call_malloc)(size_t) = malloc;
static void *(*volatile call_calloc)(size_t, size_t) = calloc;
static void *(*volatile call_realloc)(void *, size_t) = realloc;

static NOINLINE void use_heap(size_t size)
{
	void *blocks[BLOCKS];

	for (int i = 0; i < BLOCKS; i += 3) {
		note(MADE_MALLOC, size, (uintptr_t)(blocks[i] = call_malloc(size)));
		note(MADE_CALLOC, 1, (uintptr_t)(blocks[i + 1] = call_calloc(1, size)));
		note(MADE_REALLOC, 0, (uintptr_t)(blocks[i + 2] = call_realloc(NULL, size)));
	}
	for (int i = 0; i < BLOCKS; i++) {
		void *moved = call_realloc(blocks[i], i % 4 == 3 ? SIZE_MAX - 4096 : (size << i % 4) / 2 + 1);

		note(MADE_REALLOC, (uintptr_t)blocks[i], (uintptr_t)moved);
		free(moved ?: blocks[i]);
	}
}

static void work_alone(void)
{
	static const int types[] = {PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ERRORCHECK};
	static const size_t sizes[] = {1, 24, 40, 56, 72, 24, 500, 5000, 300000, SIZE_MAX / 2, SIZE_MAX};

	for (int variant = 0; variant < 4; variant++)
		for (size_t i = 0; i < sizeof(types) / sizeof(types[0]); i++)
			use_own_mutex(types[i], variant);
	use_own_rwlock();
	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++)
		use_heap(sizes[i]);
	ON(SIGNAL, pthread_cond_signal, &opened);
	ON(BROADCAST, pthread_cond_broadcast, &opened);
}

/* Inside, glibc's wait calls the code that pthread_mutex_unlock jumps to. musl's calls the function itself. */
static void meet(void)
{
	LOCK(&gate);
	arrived++;
	ON(SIGNAL, pthread_cond_signal, &opened);
	ON(BROADCAST, pthread_cond_broadcast, &opened);
#ifdef __GLIBC__
	while (arrived < THREADS)
		pthread_cond_wait(&opened, &gate);
#endif
	UNLOCK(&gate);
}

static void contend(int round)
{
	pthread_mutex_t *mutex = &shared_mutexes[round / 4 % 6];

	if (TRYLOCK(mutex) != 0)
		LOCK(mutex);
	sched_yield();
	UNLOCK(mutex);
	if (round % 3)
		ON(RDLOCK, pthread_rwlock_rdlock, &shared_rwlock);
	else
		ON(WRLOCK, pthread_rwlock_wrlock, &shared_rwlock);
	sched_yield();
	RWUNLOCK(&shared_rwlock);
}

/* What lies between two markers is compared. */
static void *work(void *has_company)
{
	tid = workload_tid();
	pthread_mutex_init(&marker, NULL);
	work_alone();
	if (has_company)
		meet();
	for (int round = 0; has_company && round < ROUNDS; round++)
		contend(round);
	pthread_mutex_init(&marker, NULL);
	return NULL;
}

/* It is a thread of the kernel's alone, so the C library goes on taking its shortcuts. */
static int wait_for_ever(void *unused)
{
	(void)unused;
	for (;;)
		syscall(SYS_pause);
	return 0;
}

/* With an argument, it has two threads when a tracer attaches. */
int main(int argc, char **argv)
{
	static _Alignas(16) char stack[1 << 16];
	pthread_t threads[THREADS];

	(void)argv;
	if (argc > 1 && clone(wait_for_ever, stack + sizeof(stack), CLONE_VM | CLONE_SIGHAND | CLONE_THREAD, NULL) < 0)
		return 1;
	if (argc > 1)
		workload_ready();
	for (int i = 0; i < 6; i++)
		make_mutex(&shared_mutexes[i], i < 4 ? PTHREAD_MUTEX_NORMAL : i - 3, i % 4);
	say("marker=%p", (void *)&marker);
	/* Before glibc 2.34, the first allocation takes the loader's mutex. */
	free(call_malloc(1));
	work(NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, threads);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	ssize_t bytes = (ssize_t)(call_count * sizeof(calls[0]));

	return write(open("calls", O_WRONLY | O_CREAT | O_TRUNC, 0600), calls, bytes) != bytes;
}
