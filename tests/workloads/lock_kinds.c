/* lock_kinds: for each way to wait on a futex, a keeper that holds the thing and a waiter that wants it.
 * All the waiters are asleep during the pause called "blocked"; then the keepers let go.
 * Each scene prints NAME.object, NAME.waiter and NAME.keeper. */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

#define FUTEX_WAIT_PRIVATE 128
#define FUTEX_WAKE_PRIVATE 129

struct scene {
	const char *name;
	void *object;
	void (*keep)(struct scene *scene); /* calls stay() while it has the object */
	void (*wait)(struct scene *scene);
	_Atomic int keeper, waiter, kept;
	pthread_t keeper_thread, waiter_thread;
};

pthread_mutex_t plain_mutex, timed_mutex, recursive_mutex, checked_mutex, robust_mutex, inheriting_mutex,
	relocked_mutex, condition_mutex;
pthread_rwlock_t write_read_lock, write_write_lock, read_write_lock;
pthread_cond_t idle_condition, relock_condition;
sem_t semaphore, timed_semaphore;
pthread_barrier_t barrier;
pthread_once_t once = PTHREAD_ONCE_INIT;
int bare_word;
struct {
	long balance;
	pthread_mutex_t lock;
} account;

static int curtain[2];
static struct scene *once_scene;
static const struct timespec far = {.tv_sec = INT32_MAX};

static void stay(struct scene *scene)
{
	char byte;

	scene->kept = 1;
	KEEP(read(curtain[0], &byte, 1));
}

/* Until the thread sleeps on a futex: in the first words at this address, unless it is NULL. */
static void await_sleep(_Atomic int *tid, const void *address)
{
	for (;; usleep(200)) {
		char path[64], line[256] = "", *rest;

		snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", *tid);
		int fd = open(path, O_RDONLY);

		KEEP(read(fd, line, sizeof(line) - 1));
		close(fd);
		if (strtol(line, &rest, 10) == SYS_futex &&
		    (!address || strtoul(rest, NULL, 16) - (uintptr_t)address < 8))
			return;
	}
}

#define ROLE(name, ...)                                \
	static NOINLINE void name(struct scene *scene) \
	{                                              \
		__VA_ARGS__;                           \
		KEEP(scene);                           \
	}

ROLE(keep_mutex, pthread_mutex_lock(scene->object), stay(scene), pthread_mutex_unlock(scene->object))
ROLE(keep_twice, pthread_mutex_lock(scene->object), keep_mutex(scene), pthread_mutex_unlock(scene->object))
ROLE(want_mutex, pthread_mutex_lock(scene->object), pthread_mutex_unlock(scene->object))
ROLE(want_mutex_timed, pthread_mutex_timedlock(scene->object, &far), pthread_mutex_unlock(scene->object))
ROLE(keep_for_writing, pthread_rwlock_wrlock(scene->object), stay(scene), pthread_rwlock_unlock(scene->object))
ROLE(keep_for_reading, pthread_rwlock_rdlock(scene->object), stay(scene), pthread_rwlock_unlock(scene->object))
ROLE(want_to_write, pthread_rwlock_wrlock(scene->object), pthread_rwlock_unlock(scene->object))
ROLE(want_to_read, pthread_rwlock_rdlock(scene->object), pthread_rwlock_unlock(scene->object))
ROLE(keep_condition, stay(scene), pthread_cond_signal(scene->object))
ROLE(want_condition, pthread_mutex_lock(&condition_mutex), pthread_cond_wait(scene->object, &condition_mutex))
ROLE(want_relock, pthread_mutex_lock(scene->object), pthread_cond_wait(&relock_condition, scene->object))
ROLE(keep_semaphore, stay(scene), sem_post(scene->object))
ROLE(want_semaphore, sem_wait(scene->object))
ROLE(want_semaphore_timed, sem_timedwait(scene->object, &far))
ROLE(keep_barrier, stay(scene), pthread_barrier_wait(scene->object))
ROLE(want_barrier, pthread_barrier_wait(scene->object))
ROLE(keep_living, stay(scene))
ROLE(want_join, pthread_join(scene->keeper_thread, NULL))
ROLE(keep_stream, flockfile(stderr), stay(scene), funlockfile(stderr))
ROLE(want_stream, fflush(stderr))
ROLE(keep_word, stay(scene), bare_word = 1, syscall(SYS_futex, scene->object, FUTEX_WAKE_PRIVATE, 1))
ROLE(want_word, while (!bare_word) syscall(SYS_futex, scene->object, FUTEX_WAIT_PRIVATE, 0, NULL))

static void initialise(void)
{
	stay(once_scene);
}

ROLE(keep_once, once_scene = scene, pthread_once(scene->object, initialise))
ROLE(want_once, pthread_once(scene->object, initialise))

/* The waiter's condition is signalled, but its mutex is not free. */
static NOINLINE void keep_relock(struct scene *scene)
{
	scene->kept = 1;
	await_sleep(&scene->waiter, NULL);
	pthread_mutex_lock(scene->object);
	pthread_cond_signal(&relock_condition);
	stay(scene);
	pthread_mutex_unlock(scene->object);
	KEEP(0);
}

static struct scene scenes[] = {
	{"shared", NULL, keep_mutex, want_mutex},
	{"heap", NULL, keep_mutex, want_mutex},
	{"plain", &plain_mutex, keep_mutex, want_mutex},
	{"member", &account.lock, keep_mutex, want_mutex},
	{"timed", &timed_mutex, keep_mutex, want_mutex_timed},
	{"recursive", &recursive_mutex, keep_twice, want_mutex},
	{"checked", &checked_mutex, keep_mutex, want_mutex},
	{"robust", &robust_mutex, keep_mutex, want_mutex},
	{"inheriting", &inheriting_mutex, keep_mutex, want_mutex},
	{"write_read", &write_read_lock, keep_for_writing, want_to_read},
	{"write_write", &write_write_lock, keep_for_writing, want_to_write},
	{"read_write", &read_write_lock, keep_for_reading, want_to_write},
	{"condition", &idle_condition, keep_condition, want_condition},
	{"relock", &relocked_mutex, keep_relock, want_relock},
	{"semaphore", &semaphore, keep_semaphore, want_semaphore},
	{"timed_semaphore", &timed_semaphore, keep_semaphore, want_semaphore_timed},
	{"barrier", &barrier, keep_barrier, want_barrier},
	{"join", NULL, keep_living, want_join},
	{"stream", NULL, keep_stream, want_stream},
	{"once", &once, keep_once, want_once},
	{"word", &bare_word, keep_word, want_word},
};

static void *keeper(void *argument)
{
	struct scene *scene = argument;

	scene->keeper = workload_tid();
	scene->keep(scene);
	return NULL;
}

static void *waiter(void *argument)
{
	struct scene *scene = argument;

	scene->waiter = workload_tid();
	scene->wait(scene);
	return NULL;
}

static void init_mutex(pthread_mutex_t *mutex, int (*set)(pthread_mutexattr_t *, int), int value)
{
	pthread_mutexattr_t attributes;

	if (!mutex || pthread_mutexattr_init(&attributes) || set(&attributes, value) ||
	    pthread_mutex_init(mutex, &attributes))
		abort();
}

static void *shared_memory(size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

/* The first scene's keeper is another process. */
static void start_keeper(struct scene *scene)
{
	if (scene > scenes) {
		pthread_create(&scene->keeper_thread, NULL, keeper, scene);
	} else {
		struct scene *seen = memcpy(shared_memory(sizeof(*scene)), scene, sizeof(*scene));

		if (fork() == 0) {
			close(curtain[1]);
			keeper(seen);
			_exit(0);
		}
		while (!seen->kept)
			usleep(200);
		*scene = *seen;
	}
	while (!scene->kept)
		usleep(200);
}

int main(void)
{
	struct scene *end = scenes + sizeof(scenes) / sizeof(*scenes);

	init_mutex(scenes[0].object = shared_memory(sizeof(pthread_mutex_t)), pthread_mutexattr_setpshared,
		   PTHREAD_PROCESS_SHARED);
	init_mutex(scenes[1].object = malloc(sizeof(pthread_mutex_t)), pthread_mutexattr_settype, PTHREAD_MUTEX_NORMAL);
	init_mutex(&recursive_mutex, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
	init_mutex(&checked_mutex, pthread_mutexattr_settype, PTHREAD_MUTEX_ERRORCHECK);
	init_mutex(&robust_mutex, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
	init_mutex(&inheriting_mutex, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
	if (sem_init(&semaphore, 0, 0) || sem_init(&timed_semaphore, 0, 0) || pthread_barrier_init(&barrier, NULL, 2) ||
	    pipe(curtain))
		abort();
	workload_ready();
	for (struct scene *scene = scenes; scene < end; scene++) {
		start_keeper(scene);
		pthread_create(&scene->waiter_thread, NULL, waiter, scene);
		await_sleep(&scene->waiter, scene->wait == want_relock ? scene->object : NULL);
		say("%s.object=%#jx", scene->name, (uintmax_t)(uintptr_t)scene->object);
		say("%s.waiter=%d\n%s.keeper=%d", scene->name, scene->waiter, scene->name, scene->keeper);
	}
	workload_pause("blocked");
	close(curtain[1]);
	for (struct scene *scene = scenes; scene < end; scene++)
		pthread_join(scene->waiter_thread, NULL);
	return wait(NULL) < 0;
}
