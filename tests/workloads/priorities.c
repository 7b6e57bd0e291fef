/* priorities change|inherit|sleep|waitv|deep: what else the scheduler's hooks can tell of a thread. */
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>

#include "tests/workloads/workload.h"

#define STACK_BYTES (1 << 20)
#define FRAME_BYTES 8192
#define FRAMES 100

/* The kernel's sched_attr, which only newer C libraries declare. */
struct schedule {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice, priority;
	uint64_t runtime, deadline, period;
};

static pthread_mutex_t lock;
static uint32_t words[3];
static atomic_int other;
static uintptr_t deepest;

static long blocks(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/* A short sleep may be over before the thread has left its CPU. */
static void block(void)
{
	for (long before = blocks(); blocks() == before;)
		usleep(1000);
}

static void await_sleep_in(long number)
{
	char path[64], text[32] = "";

	while (!other)
		sched_yield();
	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", other);
	while (strtol(text, NULL, 10) != number) {
		FILE *file = fopen(path, "r");

		if (!file || !fgets(text, sizeof(text), file))
			abort();
		fclose(file);
	}
}

static void change(void)
{
	int old = getpriority(PRIO_PROCESS, 0);

	setpriority(PRIO_PROCESS, 0, old < 19 ? 19 : 18);
	block();
	struct schedule wanted = {sizeof(wanted), SCHED_BATCH, .nice = getpriority(PRIO_PROCESS, 0),
				  .runtime = 7000000};

	syscall(SYS_sched_setattr, 0, &wanted, 0);
	block();
	/* Before Linux 6.12 the quantum is ignored, and reads back as 0. */
	syscall(SYS_sched_getattr, 0, &wanted, sizeof(wanted), 0);
	say("old_nice=%d\nnice=%d\nquantum=%llu", old, wanted.nice, (unsigned long long)wanted.runtime);
}

static void *take_lock(void *unused)
{
	say("realtime=%d", sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){10}) == 0);
	other = workload_tid();
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
	return unused;
}

static void inherit(void)
{
	pthread_mutexattr_t attributes;
	pthread_t thread;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&lock, &attributes);
	pthread_mutex_lock(&lock);
	pthread_create(&thread, NULL, take_lock, NULL);
	await_sleep_in(SYS_futex);
	pthread_mutex_unlock(&lock);
	pthread_join(thread, NULL);
	say("nice=%d", getpriority(PRIO_PROCESS, 0));
}

static void sleep_both_ways(void)
{
	uint64_t until;
	long before;

	do {
		before = blocks();
		syscall(SYS_nanosleep, &(struct timespec){0, 12345678}, NULL);
	} while (blocks() == before);
	do {
		before = blocks();
		until = workload_now_ns() + 10000000;
		clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME,
				&(struct timespec){(time_t)(until / 1000000000), (long)(until % 1000000000)}, NULL);
	} while (blocks() == before);
	say("until=%llu", (unsigned long long)until);
}

static void *wait_on_all(void *unused)
{
	struct futex_waitv waiters[3] = {0};

	for (int i = 0; i < 3; i++)
		waiters[i] =
			(struct futex_waitv){.uaddr = (uintptr_t)&words[i], .flags = FUTEX_32 | FUTEX_PRIVATE_FLAG};
	other = workload_tid();
	syscall(SYS_futex_waitv, waiters, 3, 0, NULL, 0);
	say("vector=%p\nwords=%p", (void *)waiters, (void *)words);
	return unused;
}

static void wait_on_vector(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, wait_on_all, NULL);
	await_sleep_in(SYS_futex_waitv);
	words[1] = 1;
	syscall(SYS_futex, &words[1], FUTEX_WAKE_PRIVATE, 1);
	pthread_join(thread, NULL);
}

NOINLINE static void descend(int frames) /* NOLINT(misc-no-recursion) */
{
	char room[FRAME_BYTES];

	deepest = (uintptr_t)room;
	KEEP(room);
	if (frames > 1)
		descend(frames - 1);
	else
		block();
	KEEP(room);
}

static void *go_deep(void *unused)
{
	pthread_attr_t attributes;
	size_t size;
	void *low;

	other = workload_tid();
	descend(FRAMES);
	pthread_getattr_np(pthread_self(), &attributes);
	pthread_attr_getstack(&attributes, &low, &size);
	say("stack_bytes=%zu\nused_bytes=%zu", size, (uintptr_t)low + size - deepest);
	return unused;
}

static void use_stack(void)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_create(&thread, &attributes, go_deep, NULL);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {{"change", change},
		     {"inherit", inherit},
		     {"sleep", sleep_both_ways},
		     {"waitv", wait_on_vector},
		     {"deep", use_stack}};

	workload_ready();
	for (size_t i = 0; argc > 1 && i < sizeof(modes) / sizeof(*modes); i++)
		if (strcmp(argv[1], modes[i].name) == 0)
			modes[i].run();
	say("other=%d", other);
	return 0;
}
