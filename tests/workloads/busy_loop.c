/* An event loop that makes very many short waits, and long ones on order. A client and a server thread take turns
 * through two semaphores. It obeys lines as the puppet does, and says the truth about the server at its end.
 *
 *   pace US    the client pauses so long before each request; 0, as at first, is flat out
 *   lock MS    the server waits so long for a lock, which the client holds while it sleeps
 *   sleep MS   the server sleeps in a request
 *   vary MS    the server waits so long in poll, the next time in futex_waitv, and then in vfork
 *   spin MS    the server computes in a request
 *   poll 1     from now on the server makes its own requests, and so never blocks
 *   deadlock 1 */
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

#define SHORT_PAUSE_NS 1000000

enum job {
	JOB_NONE,
	JOB_LOCK,
	JOB_SLEEP,
	JOB_VARY,
	JOB_SPIN,
	JOB_POLL,
	JOB_DEADLOCK,
	JOB_END,
};

static sem_t request, reply, job_done;
static pthread_mutex_t planted_lock = PTHREAD_MUTEX_INITIALIZER, second_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum job ordered, requested;
static atomic_long pace_us, job_ms, short_pauses_ns;

static void nap_us(long us)
{
	nanosleep(&(struct timespec){.tv_sec = us / 1000000, .tv_nsec = us % 1000000 * 1000}, NULL);
}

static NOINLINE void wait_for_lock(void)
{
	pthread_mutex_lock(&planted_lock);
	pthread_mutex_unlock(&planted_lock);
	KEEP(0);
}

static NOINLINE void sleep_in_request(void)
{
	nap_us(job_ms * 1000);
	KEEP(0);
}

static NOINLINE void wait_in_poll(void)
{
	poll(NULL, 0, (int)job_ms);
	KEEP(0);
}

static NOINLINE void wait_on_vector(void)
{
	uint32_t word = 0;
	struct futex_waitv waiter = {.uaddr = (uintptr_t)&word, .flags = FUTEX_32 | FUTEX_PRIVATE_FLAG};
	struct timespec until;

	clock_gettime(CLOCK_MONOTONIC, &until);
	until.tv_nsec += job_ms * 1000000;
	until.tv_sec += until.tv_nsec / 1000000000;
	until.tv_nsec %= 1000000000;
	syscall(SYS_futex_waitv, &waiter, 1, 0, &until, CLOCK_MONOTONIC);
	KEEP(0);
}

static int nap_in_child(void *unused)
{
	nap_us(job_ms * 1000);
	return unused != NULL;
}

static NOINLINE void wait_for_vfork(void)
{
	static _Alignas(16) char stack[65536];

	waitpid(clone(nap_in_child, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, NULL), NULL, 0);
	KEEP(0);
}

static uint64_t cpu_ns(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (uint64_t)used.tv_sec * 1000000000 + used.tv_nsec;
}

/* By the thread's own clock, since a busy machine may give it only a part of a CPU. */
static NOINLINE void compute_in_request(void)
{
	for (uint64_t end_ns = cpu_ns() + job_ms * 1000000; cpu_ns() < end_ns;)
		for (int i = 0; i < 10000; i++)
			KEEP(i);
}

static NOINLINE void handle_quickly(void)
{
	for (int i = 0; i < 300; i++)
		KEEP(i);
}

static NOINLINE void parse_quickly(void)
{
	for (int i = 0; i < 200; i++)
		KEEP(i);
}

static NOINLINE void wait_for_request(void)
{
	sem_wait(&request);
	KEEP(0);
}

static void do_job(enum job job)
{
	static void (*const varied_waits[])(void) = {wait_in_poll, wait_on_vector, wait_for_vfork};
	static unsigned turn;

	if (job == JOB_DEADLOCK) {
		pthread_mutex_lock(&second_lock);
		sem_post(&reply);
		sem_post(&job_done);
	}
	if (job == JOB_LOCK || job == JOB_DEADLOCK)
		wait_for_lock();
	if (job == JOB_SLEEP)
		sleep_in_request();
	if (job == JOB_VARY)
		varied_waits[turn++ % (sizeof(varied_waits) / sizeof(*varied_waits))]();
	if (job == JOB_SPIN)
		compute_in_request();
	sem_post(&job_done);
}

static void *serve(void *unused)
{
	uint64_t began_ns = workload_now_ns();
	bool polls = false;
	struct rusage usage;

	for (;;) {
		if (!polls)
			wait_for_request();
		enum job job = atomic_exchange(polls ? &ordered : &requested, JOB_NONE);

		if (job == JOB_END)
			break;
		parse_quickly();
		handle_quickly();
		if (job != JOB_NONE)
			do_job(job);
		polls |= job == JOB_POLL;
		if (!polls)
			sem_post(&reply);
	}
	getrusage(RUSAGE_THREAD, &usage);
	say("server=%d\nwaits=%ld", workload_tid(), usage.ru_nvcsw + usage.ru_nivcsw);
	say("off_cpu_ns=%llu", (unsigned long long)(workload_now_ns() - began_ns - cpu_ns()));
	return unused;
}

static NOINLINE void hold_lock(void)
{
	pthread_mutex_lock(&planted_lock);
	sem_post(&request);
	/* The wait begins only once the server has found the lock taken, which it marks in the lock's word. */
	while (atomic_load((atomic_int *)&planted_lock) != 2)
		nap_us(100);
	nap_us(job_ms * 1000 + 500);
	pthread_mutex_unlock(&planted_lock);
	KEEP(0);
}

/* The few that the machine makes much longer are left out of the truth. */
static void pause_between_requests(void)
{
	uint64_t began_ns = workload_now_ns();

	nap_us(pace_us);
	uint64_t took_ns = workload_now_ns() - began_ns;

	short_pauses_ns += took_ns < SHORT_PAUSE_NS ? took_ns : 0;
}

static void *ask(void *unused)
{
	for (;;) {
		enum job job = atomic_exchange(&ordered, JOB_NONE);

		if (pace_us)
			pause_between_requests();
		requested = job;
		if (job == JOB_DEADLOCK)
			pthread_mutex_lock(&planted_lock);
		if (job == JOB_LOCK)
			hold_lock();
		else
			sem_post(&request);
		if (job == JOB_END || job == JOB_POLL)
			return unused;
		sem_wait(&reply);
		if (job == JOB_DEADLOCK)
			pthread_mutex_lock(&second_lock);
	}
}

static void obey(const char *word, long number)
{
	static const char *const words[] = {[JOB_LOCK] = "lock", [JOB_SLEEP] = "sleep", [JOB_VARY] = "vary",
					    [JOB_SPIN] = "spin", [JOB_POLL] = "poll",   [JOB_DEADLOCK] = "deadlock"};

	if (strcmp(word, "pace") == 0)
		pace_us = number;
	for (enum job job = JOB_LOCK; job < JOB_END; job++) {
		if (strcmp(word, words[job]) != 0)
			continue;
		job_ms = number;
		ordered = job;
		sem_wait(&job_done);
	}
}

/* It waits in poll, which no condition takes for a slow call. Returns false at the end of the input. */
static bool obey_next(void)
{
	char line[64] = "", *number = line;

	poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
	if (read(STDIN_FILENO, line, sizeof(line) - 1) <= 0)
		return false;
	strsep(&number, " ");
	obey(line, number ? atol(number) : 0);
	return true;
}

int main(void)
{
	pthread_t server, client;

	sem_init(&request, 0, 0);
	sem_init(&reply, 0, 0);
	sem_init(&job_done, 0, 0);
	say("done=0\nlock=%p", (void *)&planted_lock);
	workload_ready();
	pthread_create(&server, NULL, serve, NULL);
	pthread_setname_np(server, "server");
	pthread_create(&client, NULL, ask, NULL);
	pthread_setname_np(client, "client");
	for (unsigned done = 1; obey_next(); done++)
		say("done=%u", done);
	ordered = JOB_END;
	pthread_join(server, NULL);
	say("short_pause_limit_ns=%d\nshort_pauses_ns=%ld", SHORT_PAUSE_NS, (long)short_pauses_ns);
	return 0;
}
