/* Makes each probed pthread and heap call, and prints the entries that a capture must have for it, in order:
 * "expect TYPE ARG...", between "section NAME" lines. A section's calls lie between two getppid calls. */
#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>

#include "tests/workloads/workload.h"

#define U(value) ((uint64_t)(uintptr_t)(value))
#define COUNT(...) (sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))
#define EXPECT(type, ...) expect(type, (uint64_t[]){__VA_ARGS__}, COUNT(__VA_ARGS__))
#define CALLED(name, result, ...)                            \
	do {                                                 \
		uint64_t result_ = U(result);                \
                                                             \
		EXPECT("BEFORE_" name, __VA_ARGS__);         \
		EXPECT("AFTER_" name, __VA_ARGS__, result_); \
	} while (0)

enum {
	BLOCKING,
	TRY,
	TIMED
};

static pthread_mutex_t mutex;
static pthread_cond_t cond;
static const struct timespec long_ago;
static int child_tid;

static void expect(const char *type, const uint64_t *args, size_t count)
{
	char line[256];
	int size = 0;

	for (size_t i = 0; i < count; i++)
		size += snprintf(line + size, sizeof(line) - size, " %" PRIx64, args[i]);
	say("expect %s%s", type, line);
}

static void section(const char *name, void (*calls)(void))
{
	say("section %s", name);
	getppid();
	calls();
	getppid();
}

static void mutexes(void)
{
	CALLED("PTHREAD_MUTEX_INIT", pthread_mutex_init(&mutex, NULL), U(&mutex));
	CALLED("PTHREAD_MUTEX_LOCK", pthread_mutex_lock(&mutex), U(&mutex));
	CALLED("PTHREAD_MUTEX_TRYLOCK", pthread_mutex_trylock(&mutex), U(&mutex));
	CALLED("PTHREAD_MUTEX_TIMEDLOCK", pthread_mutex_timedlock(&mutex, &long_ago), U(&mutex));
	CALLED("PTHREAD_MUTEX_TIMEDLOCK", pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &long_ago), U(&mutex));
	CALLED("PTHREAD_MUTEX_UNLOCK", pthread_mutex_unlock(&mutex), U(&mutex));
	CALLED("PTHREAD_MUTEX_TRYLOCK", pthread_mutex_trylock(&mutex), U(&mutex));
	CALLED("PTHREAD_MUTEX_UNLOCK", pthread_mutex_unlock(&mutex), U(&mutex));
	CALLED("PTHREAD_MUTEX_DESTROY", pthread_mutex_destroy(&mutex), U(&mutex));
}

static void conditions(void)
{
	CALLED("PTHREAD_MUTEX_INIT", pthread_mutex_init(&mutex, NULL), U(&mutex));
	CALLED("PTHREAD_COND_INIT", pthread_cond_init(&cond, NULL), U(&cond));
	CALLED("PTHREAD_COND_SIGNAL", pthread_cond_signal(&cond), U(&cond));
	CALLED("PTHREAD_COND_BROADCAST", pthread_cond_broadcast(&cond), U(&cond));
	CALLED("PTHREAD_MUTEX_LOCK", pthread_mutex_lock(&mutex), U(&mutex));
	CALLED("PTHREAD_COND_TIMEDWAIT", pthread_cond_timedwait(&cond, &mutex, &long_ago), U(&cond), U(&mutex));
	CALLED("PTHREAD_COND_TIMEDWAIT", pthread_cond_clockwait(&cond, &mutex, CLOCK_MONOTONIC, &long_ago), U(&cond),
	       U(&mutex));
	CALLED("PTHREAD_MUTEX_UNLOCK", pthread_mutex_unlock(&mutex), U(&mutex));
	CALLED("PTHREAD_COND_DESTROY", pthread_cond_destroy(&cond), U(&cond));
}

static void *signaller(void *unused)
{
	pthread_mutex_lock(&mutex);
	child_tid = workload_tid();
	pthread_cond_signal(&cond);
	pthread_mutex_unlock(&mutex);
	return unused;
}

static void threads(void)
{
	pthread_t thread;
	int created, waited;

	CALLED("PTHREAD_COND_INIT", pthread_cond_init(&cond, NULL), U(&cond));
	CALLED("PTHREAD_MUTEX_LOCK", pthread_mutex_lock(&mutex), U(&mutex));
	created = pthread_create(&thread, NULL, signaller, NULL);
	waited = pthread_cond_wait(&cond, &mutex);
	EXPECT("BEFORE_PTHREAD_CREATE", U(signaller));
	EXPECT("AFTER_PTHREAD_CREATE", child_tid, U(signaller), created);
	CALLED("PTHREAD_COND_WAIT", waited, U(&cond), U(&mutex));
	CALLED("PTHREAD_MUTEX_UNLOCK", pthread_mutex_unlock(&mutex), U(&mutex));
	CALLED("PTHREAD_JOIN", pthread_join(thread, NULL), child_tid, thread);
	say("mutex=%p\ncond=%p\nchild=%d\nroutine=%p", (void *)&mutex, (void *)&cond, child_tid, (void *)signaller);
}

static void other_locks(void)
{
	static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
	static pthread_barrier_t barrier;
	static sem_t semaphore;

	CALLED("PTHREAD_BARRIER_INIT", pthread_barrier_init(&barrier, NULL, 1), U(&barrier), 1);
	CALLED("PTHREAD_BARRIER_WAIT", pthread_barrier_wait(&barrier), U(&barrier));
	CALLED("PTHREAD_RWLOCK_RDLOCK", pthread_rwlock_rdlock(&rwlock), U(&rwlock), BLOCKING);
	CALLED("PTHREAD_RWLOCK_WRLOCK", pthread_rwlock_trywrlock(&rwlock), U(&rwlock), TRY);
	CALLED("PTHREAD_RWLOCK_WRLOCK", pthread_rwlock_timedwrlock(&rwlock, &long_ago), U(&rwlock), TIMED);
	CALLED("PTHREAD_RWLOCK_UNLOCK", pthread_rwlock_unlock(&rwlock), U(&rwlock));
	CALLED("PTHREAD_RWLOCK_WRLOCK", pthread_rwlock_wrlock(&rwlock), U(&rwlock), BLOCKING);
	CALLED("PTHREAD_RWLOCK_RDLOCK", pthread_rwlock_tryrdlock(&rwlock), U(&rwlock), TRY);
	CALLED("PTHREAD_RWLOCK_UNLOCK", pthread_rwlock_unlock(&rwlock), U(&rwlock));
	CALLED("SEM_INIT", sem_init(&semaphore, 0, 1), U(&semaphore), 1);
	CALLED("SEM_WAIT", sem_wait(&semaphore), U(&semaphore), BLOCKING);
	CALLED("SEM_WAIT", sem_trywait(&semaphore), U(&semaphore), TRY);
	CALLED("SEM_WAIT", sem_timedwait(&semaphore, &long_ago), U(&semaphore), TIMED);
	CALLED("SEM_POST", sem_post(&semaphore), U(&semaphore));
	CALLED("SEM_DESTROY", sem_destroy(&semaphore), U(&semaphore));
}

static void release(void *block)
{
	EXPECT("BEFORE_FREE", U(block));
	EXPECT("AFTER_FREE", U(block));
	free(block);
}

static void allocations(void)
{
	void *block;

	CALLED("MALLOC", block = malloc(101), 101);
	release(block);
	CALLED("CALLOC", block = calloc(3, 102), 3, 102);
	release(block);
	CALLED("VALLOC", block = valloc(103), 103);
	release(block);
	CALLED("VALLOC", block = pvalloc(104), 104);
	release(block);
	CALLED("MEMALIGN", block = memalign(256, 105), 256, 105);
	release(block);
	CALLED("MEMALIGN", block = aligned_alloc(64, 128), 64, 128);
	release(block);
	CALLED("MEMALIGN", posix_memalign(&block, 512, 106) == 0 ? block : NULL, 512, 106);
	release(block);
	CALLED("MALLOC", block = malloc(PTRDIFF_MAX), PTRDIFF_MAX);
	release(block);
}

/* glibc serves each of these through another probed function. */
static void nested_allocations(void)
{
	void *block;
	uint64_t old;

	CALLED("REALLOC", block = realloc(NULL, 201), 0, 201);
	old = U(block);
	CALLED("REALLOC", block = realloc(block, 1 << 20), old, 1 << 20);
	old = U(block);
	CALLED("REALLOC", block = reallocarray(block, 2, 101), old, 202);
	old = U(block);
	CALLED("REALLOC", realloc(block, 0), old, 0); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
	CALLED("MEMALIGN", block = memalign(8, 203), 8, 203);
	release(block);
	CALLED("MEMALIGN", posix_memalign(&block, 8, 204) == 0 ? block : NULL, 8, 204);
	release(block);
}

int main(void)
{
	workload_ready();
	say("pid=%d", getpid());
	section("mutexes", mutexes);
	section("conditions", conditions);
	section("threads", threads);
	section("other_locks", other_locks);
	section("allocations", allocations);
	section("nested_allocations", nested_allocations);
	return 0;
}
