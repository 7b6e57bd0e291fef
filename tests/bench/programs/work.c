/* work JOB MILLISECONDS [THREADS [LOCKS [STACKS]]]: repeats one operation for that long, and prints how often and how
 * fast. Its threads exist before "ready" and until after "done", so a tracer sees little but the operations. */
#include <inttypes.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "include/tracerd.h"
#include "tests/workloads/workload.h"

#define MAX_THREADS 1000
#define TURN_OPERATIONS 100
#define PATH_BITS 10
/* With clone3, start_thread, thread_main and allocate_all, that makes 16 frames. */
#define EXTRA_FRAMES 12

struct worker {
	_Alignas(128) pthread_mutex_t lock;
	sem_t turn;
	struct worker *next;
	uint64_t operations, elapsed_ns, switches;
};

static struct worker workers[MAX_THREADS];
static uint64_t (*job)(struct worker *);
static void (*step)(void);
static pthread_barrier_t barrier;
static pthread_mutex_t *locks;
static long lock_count, stack_count;
static atomic_bool stop;

static uint64_t lock_all(struct worker *worker)
{
	uint64_t count = 0;

	for (; !stop; count++) {
		pthread_mutex_lock(&worker->lock);
		pthread_mutex_unlock(&worker->lock);
	}
	return count;
}

static NOINLINE uint64_t allocate_all(void)
{
	uint64_t count = 0;

	for (; !stop; count++) {
		void *block = malloc(64);

		KEEP(block);
		free(block);
	}
	return count;
}

static NOINLINE uint64_t descend(int frames)
{
	uint64_t count = frames > 1 ? descend(frames - 1) : allocate_all();

	KEEP(count);
	return count;
}

static uint64_t allocate_deep(struct worker *worker)
{
	(void)worker;
	return descend(EXTRA_FRAMES);
}

static uint64_t call_kernel(struct worker *worker)
{
	uint64_t count = 0;

	(void)worker;
	for (; !stop; count++)
		getppid();
	return count;
}

/* The threads take turns. Whoever sees the end still hands on the turn, so that all of them see it. */
static uint64_t take_turns(struct worker *worker, uint64_t (*turn)(void))
{
	uint64_t count = 0;

	for (int last = 0; !last; sem_post(&worker->next->turn)) {
		sem_wait(&worker->turn);
		last = stop;
		count += turn();
	}
	return count;
}

static uint64_t empty_turn(void)
{
	return 1;
}

/* On one CPU, so that each hand-over is a context switch and none waits for another CPU to wake. */
static uint64_t switch_all(struct worker *worker)
{
	cpu_set_t allowed, first;
	int cpu = 0;

	sched_getaffinity(getpid(), sizeof(allowed), &allowed);
	while (!CPU_ISSET(cpu, &allowed))
		cpu++;
	CPU_ZERO(&first);
	CPU_SET(cpu, &first);
	sched_setaffinity(0, sizeof(first), &first);
	return take_turns(worker, empty_turn);
}

/* Each `path` has a stack of its own, and all are equally deep. */
static NOINLINE void allocate_along(long path, int bits)
{
	if (bits == 0) {
		void *block = malloc(16 + path);

		KEEP(block);
		free(block);
	} else if (path >> (bits - 1) & 1) {
		allocate_along(path, bits - 1);
		__asm__ volatile("nop");
	} else {
		allocate_along(path, bits - 1);
	}
	KEEP(0);
}

static uint64_t mixed_turn(void)
{
	static long serial;

	for (int i = 0; i < TURN_OPERATIONS; i++, serial++) {
		pthread_mutex_lock(&locks[serial % lock_count]);
		allocate_along(serial % stack_count, PATH_BITS);
		pthread_mutex_unlock(&locks[serial % lock_count]);
		getppid();
	}
	return TURN_OPERATIONS;
}

static uint64_t mix_all(struct worker *worker)
{
	return take_turns(worker, mixed_turn);
}

static void ignore_signal(int number)
{
	(void)number;
}

static void take_signal(void)
{
	raise(SIGUSR1);
}

static void map_page(void)
{
	munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
}

static void fault_page(void)
{
	static _Alignas(4096) char page[4096];

	*(volatile char *)page = 1;
	madvise(page, sizeof(page), MADV_DONTNEED);
}

/* A datagram to a socket of its own on the loopback device, which a soft interrupt delivers. */
static void send_to_self(void)
{
	static int fd = -1;
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	char byte = 0;

	if (fd < 0 && ((fd = socket(AF_INET, SOCK_DGRAM, 0)) < 0 || bind(fd, &address, size) < 0 ||
		       getsockname(fd, &address, &size) < 0 || connect(fd, &address, size) < 0))
		abort();
	if (send(fd, &byte, 1, 0) != 1 || recv(fd, &byte, 1, 0) != 1)
		abort();
}

static NOINLINE void store_word(void)
{
	static volatile long word;

	word = 1;
	KEEP(word);
}

static void leave_mark(void)
{
	tracerd_mark("step");
}

/* Arithmetic, of about a microsecond for each thousand rounds. */
static void compute(int rounds)
{
	uint64_t value = 1;

	for (int i = 0; i < rounds; i++) {
		value = value * value + 1;
		KEEP(value);
	}
}

static void compute_and_call_kernel(void)
{
	compute(1000);
	getppid();
}

static void compute_and_lock(void)
{
	compute(30000);
	pthread_mutex_lock(&locks[0]);
	pthread_mutex_unlock(&locks[0]);
}

static void compute_and_allocate(void)
{
	compute(30000);
	allocate_along(0, 0);
}

static uint64_t repeat_step(struct worker *worker)
{
	uint64_t count = 0;

	(void)worker;
	for (; !stop; count++)
		step();
	return count;
}

static uint64_t switches_so_far(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

static void *thread_main(void *argument)
{
	struct worker *worker = argument;
	uint64_t began_ns, switches;

	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	switches = switches_so_far();
	began_ns = workload_now_ns();
	worker->operations = job(worker);
	worker->elapsed_ns = workload_now_ns() - began_ns;
	worker->switches = switches_so_far() - switches;
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	return NULL;
}

static void choose_job(const char *name)
{
	static const struct {
		const char *name;
		uint64_t (*run)(struct worker *);
		void (*step)(void);
	} jobs[] = {
		{"lock", lock_all, NULL},
		{"heap", allocate_deep, NULL},
		{"syscall", call_kernel, NULL},
		{"switch", switch_all, NULL},
		{"mixed", mix_all, NULL},
		{"signal", repeat_step, take_signal},
		{"map", repeat_step, map_page},
		{"fault", repeat_step, fault_page},
		{"datagram", repeat_step, send_to_self},
		{"store", repeat_step, store_word},
		{"mark", repeat_step, leave_mark},
		{"compute+syscall", repeat_step, compute_and_call_kernel},
		{"compute+lock", repeat_step, compute_and_lock},
		{"compute+heap", repeat_step, compute_and_allocate},
	};

	for (size_t i = 0; i < sizeof(jobs) / sizeof(jobs[0]); i++)
		if (strcmp(name, jobs[i].name) == 0) {
			job = jobs[i].run;
			step = jobs[i].step;
		}
	signal(SIGUSR1, ignore_signal);
}

/* Threads that take turns share one stretch of time; the others each have their own. */
static void print_totals(long threads)
{
	uint64_t operations = 0, elapsed_ns = 0, switches = 0;

	for (long i = 0; i < threads; i++) {
		operations += workers[i].operations;
		elapsed_ns += workers[i].elapsed_ns;
		switches += workers[i].switches;
	}
	if (job == switch_all || job == mix_all)
		elapsed_ns /= threads;
	say("operations=%" PRIu64 "\nelapsed_ns=%" PRIu64 "\nswitches=%" PRIu64, operations, elapsed_ns, switches);
}

int main(int argc, char **argv)
{
	static pthread_t handles[MAX_THREADS];
	long ms = workload_number(argc, argv, 2, 1000), threads = workload_number(argc, argv, 3, 1);

	choose_job(argc > 1 ? argv[1] : "");
	lock_count = workload_number(argc, argv, 4, 1);
	stack_count = workload_number(argc, argv, 5, 1);
	if (!job || threads < 1 || threads > MAX_THREADS || lock_count < 1 || stack_count < 1 ||
	    stack_count > 1 << PATH_BITS)
		return 2;
	locks = calloc(lock_count, sizeof(pthread_mutex_t));
	pthread_barrier_init(&barrier, NULL, threads + 1);
	for (long i = 0; i < threads; i++) {
		sem_init(&workers[i].turn, 0, i == 0);
		workers[i].next = &workers[(i + 1) % threads];
		pthread_create(&handles[i], NULL, thread_main, &workers[i]);
	}
	pthread_barrier_wait(&barrier);
	say("pid=%d", getpid());
	workload_ready();

	pthread_barrier_wait(&barrier);
	nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
	stop = 1;
	pthread_barrier_wait(&barrier);
	print_totals(threads);
	workload_pause("done");

	pthread_barrier_wait(&barrier);
	for (long i = 0; i < threads; i++)
		pthread_join(handles[i], NULL);
	return 0;
}
