/* tangles MODE: ways to hang that are no plain cycle of mutexes, and their harmless likenesses. Each begins after
 * "ready", and all but the last two never end.
 *   self       main takes a mutex twice
 *   fork       a child wants a mutex that another thread had at the fork
 *   mixed      a cycle through a mutex, a write lock, a stream and a join
 *   processes  a cycle of two processes
 *   exits      the holder exits while the waiter sleeps
 *   chain      a thread waits for one that waits for main, which is in pause()
 *   handover   two threads wait for main's lock, and the one that gets it keeps it
 *   semaphore  main joins a thread that waits for a post from main
 *   robust     the holder of a robust mutex exits, and the waiter recovers it
 *   ordered    busy threads take locks in one order, until the input ends */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

#define BUSY_THREADS 6

pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER, second_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
pthread_mutex_t row_locks[4];
sem_t job_posted;
static pthread_barrier_t all_hold;
static _Atomic int stop;

static pthread_t start(void *(*routine)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, routine, argument) != 0)
		abort();
	return thread;
}

static void await_main_on(const void *futex)
{
	for (char line[128] = "", wanted[64];; usleep(200)) {
		int fd = open("/proc/self/syscall", O_RDONLY);

		snprintf(wanted, sizeof(wanted), "202 %p ", futex);
		KEEP(read(fd, line, sizeof(line) - 1));
		close(fd);
		if (strncmp(line, wanted, strlen(wanted)) == 0)
			return;
	}
}

static NOINLINE void *hold_and_exit(void *unused)
{
	say("holder=%d", workload_tid());
	pthread_mutex_lock(&first_lock);
	pthread_barrier_wait(&all_hold);
	await_main_on(&first_lock);
	return unused;
}

static NOINLINE void *hold_and_log(void *unused)
{
	pthread_rwlock_wrlock(&table_lock);
	pthread_barrier_wait(&all_hold);
	fflush(stderr);
	return unused;
}

static NOINLINE void *log_and_lock(void *unused)
{
	flockfile(stderr);
	pthread_barrier_wait(&all_hold);
	pthread_mutex_lock(&first_lock);
	return unused;
}

static NOINLINE void *read_table(void *unused)
{
	pthread_barrier_wait(&all_hold);
	pthread_rwlock_rdlock(&table_lock);
	return unused;
}

static NOINLINE void *relay(void *unused)
{
	say("relay=%d", workload_tid());
	pthread_mutex_lock(&second_lock);
	pthread_barrier_wait(&all_hold);
	pthread_mutex_lock(&first_lock);
	return unused;
}

static NOINLINE void *follow(void *unused)
{
	pthread_mutex_lock(&second_lock);
	return unused;
}

static NOINLINE void *take_and_keep(void *unused)
{
	pthread_mutex_lock(&first_lock);
	say("keeper=%d", workload_tid());
	pause();
	return unused;
}

static NOINLINE void *await_job(void *unused)
{
	sem_wait(&job_posted);
	return unused;
}

static NOINLINE void *update_rows(void *seed)
{
	for (unsigned state = (uintptr_t)seed; !stop;) {
		int low = rand_r(&state) % 3, high = low + 1 + rand_r(&state) % (3 - low);

		pthread_mutex_lock(&row_locks[low]);
		pthread_mutex_lock(&row_locks[high]);
		usleep(rand_r(&state) % 100);
		pthread_mutex_unlock(&row_locks[low]);
		pthread_mutex_unlock(&row_locks[high]);
	}
	return NULL;
}

static void ordered(void)
{
	pthread_t threads[BUSY_THREADS];

	for (uintptr_t i = 0; i < BUSY_THREADS; i++)
		threads[i] = start(update_rows, (void *)i);
	workload_pause("busy");
	stop = 1;
	for (int i = 0; i < BUSY_THREADS; i++)
		pthread_join(threads[i], NULL);
}

static NOINLINE void across_processes(void)
{
	struct {
		pthread_mutex_t locks[2];
		_Atomic int held;
	} *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(&shared->locks[0], &attributes);
	pthread_mutex_init(&shared->locks[1], &attributes);
	int own = fork() == 0;

	say("%s=%d", own ? "child" : "parent", getpid());
	pthread_mutex_lock(&shared->locks[own]);
	for (shared->held++; shared->held < 2;)
		usleep(200);
	pthread_mutex_lock(&shared->locks[!own]);
}

static int want_first_lock(const char *mode)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	if (strcmp(mode, "robust") == 0)
		pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&first_lock, &attributes);
	start(hold_and_exit, NULL);
	pthread_barrier_wait(&all_hold);
	if (strcmp(mode, "fork") == 0) {
		if (fork() > 0)
			pause();
		say("child=%d", getpid());
	}
	return pthread_mutex_lock(&first_lock) != EOWNERDEAD;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "self";

	pthread_barrier_init(&all_hold, NULL, strcmp(mode, "mixed") == 0 ? 4 : 2);
	workload_ready();
	if (strcmp(mode, "self") == 0) {
		pthread_mutex_lock(&first_lock);
		pthread_mutex_lock(&first_lock);
	} else if (strcmp(mode, "mixed") == 0) {
		pthread_mutex_lock(&first_lock);
		start(hold_and_log, NULL);
		start(log_and_lock, NULL);
		pthread_t reader = start(read_table, NULL);

		pthread_barrier_wait(&all_hold);
		say("tangled");
		pthread_join(reader, NULL);
	} else if (strcmp(mode, "chain") == 0) {
		pthread_mutex_lock(&first_lock);
		start(relay, NULL);
		pthread_barrier_wait(&all_hold);
		start(follow, NULL);
		say("tangled");
		pause();
	} else if (strcmp(mode, "handover") == 0) {
		pthread_mutex_lock(&first_lock);
		start(take_and_keep, NULL);
		start(take_and_keep, NULL);
		workload_pause("queued");
		pthread_mutex_unlock(&first_lock);
		pause();
	} else if (strcmp(mode, "semaphore") == 0) {
		sem_init(&job_posted, 0, 0);
		pthread_join(start(await_job, NULL), NULL);
	} else if (strcmp(mode, "processes") == 0) {
		across_processes();
	} else if (strcmp(mode, "ordered") == 0) {
		ordered();
	} else {
		return want_first_lock(mode);
	}
	return 0;
}
