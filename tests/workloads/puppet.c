/* puppet: does what each line of its input says, and then prints "done=N" for line N. tests/harness/puppet.h lists the
 * orders. Between them it makes no call but one read. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "tests/workloads/workload.h"

#define BLOCK_LIMIT 4096
#define RESIDENT_LIMIT (256UL << 20)

pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER, second_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t helper;
static pthread_barrier_t both_hold;
static atomic_bool spinning;
static void *blocks[BLOCK_LIMIT];
static long block_count;

static void *pass_lock(void *unused)
{
	pthread_mutex_lock(&first_lock);
	pthread_mutex_unlock(&first_lock);
	return unused;
}

static void *idle(void *unused)
{
	static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

	pthread_mutex_lock(&second_lock);
	pthread_cond_wait(&never, &second_lock);
	return unused;
}

static void *cross(void *reversed)
{
	pthread_mutex_lock(reversed ? &second_lock : &first_lock);
	pthread_barrier_wait(&both_hold);
	pthread_mutex_lock(reversed ? &first_lock : &second_lock);
	return NULL;
}

static void *spin_on_lock(void *unused)
{
	while (spinning)
		pass_lock(NULL);
	return unused;
}

static void *spin_on_syscalls(void *unused)
{
	while (spinning)
		getppid();
	return unused;
}

static void *spin_on_faults(void *unused)
{
	static _Alignas(4096) volatile char page[4096];

	while (spinning) {
		page[0] = 1;
		madvise((void *)page, sizeof(page), MADV_DONTNEED);
	}
	return unused;
}

static void start(void *(*routine)(void *), void *argument)
{
	if (pthread_create(&helper, NULL, routine, argument) != 0)
		abort();
}

static void ignore(int number)
{
	(void)number;
}

/* Its arguments do not compress. */
static void make_noise(void)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005 + 1442695040888963407;
	lseek(-1, (off_t)(state >> 1), SEEK_SET);
}

static void pass_through(const int fds[2], const char *text, int on_socket)
{
	char buffer[1024];
	ssize_t size = (ssize_t)strlen(text);

	if ((on_socket ? send(fds[1], text, size, 0) : write(fds[1], text, size)) != size ||
	    (on_socket ? recv(fds[0], buffer, sizeof(buffer), 0) : read(fds[0], buffer, sizeof(buffer))) != size)
		abort();
	close(fds[0]);
	close(fds[1]);
}

static void keep_resident(size_t mib)
{
	static char *pages;
	size_t size = mib << 20;

	if (!pages) {
		pages = mmap(NULL, RESIDENT_LIMIT, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
			     -1, 0);
		madvise(pages, RESIDENT_LIMIT, MADV_NOHUGEPAGE);
	}
	if (pages == MAP_FAILED || size > RESIDENT_LIMIT)
		abort();
	memset(pages, 1, size);
	madvise(pages + size, RESIDENT_LIMIT - size, MADV_DONTNEED);
}

#define IS(word) (strcmp(order, word) == 0)

static int obey_thread_order(const char *order)
{
	if (IS("contend")) {
		pthread_mutex_lock(&first_lock);
		start(pass_lock, NULL);
	} else if (IS("release")) {
		pthread_mutex_unlock(&first_lock);
		pthread_join(helper, NULL);
	} else if (IS("idle")) {
		start(idle, NULL);
	} else if (IS("deadlock")) {
		pthread_barrier_init(&both_hold, NULL, 2);
		start(cross, NULL);
		start(cross, &both_hold);
	} else if (IS("spin-locks") || IS("spin-syscalls")) {
		spinning = 1;
		start(IS("spin-locks") ? spin_on_lock : spin_on_syscalls, NULL);
	} else if (IS("spin-faults")) {
		spinning = 1;
		start(spin_on_faults, NULL);
	} else if (IS("rest")) {
		spinning = 0;
		pthread_join(helper, NULL);
	} else {
		return 0;
	}
	return 1;
}

static void obey(const char *order, const char *operands)
{
	char *rest;
	long number = strtol(operands, &rest, 10), size = strtol(rest, NULL, 10);
	int fds[2];

	if (IS("malloc")) {
		while (number-- > 0 && block_count < BLOCK_LIMIT)
			blocks[block_count++] = malloc(size);
	} else if (IS("free")) {
		while (block_count > 0)
			free(blocks[--block_count]);
	} else if (IS("resident")) {
		keep_resident(number);
	} else if (IS("getppid")) {
		while (number-- > 0)
			getppid();
	} else if (IS("noise")) {
		while (number-- > 0)
			make_noise();
	} else if (IS("nap")) {
		usleep(number * 1000);
	} else if (IS("catch")) {
		signal((int)number, ignore);
		raise((int)number);
	} else if (IS("name")) {
		prctl(PR_SET_NAME, operands);
	} else if ((IS("pipe") && pipe(fds) == 0) || (IS("socket") && socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0)) {
		pass_through(fds, operands, IS("socket"));
	} else if (!obey_thread_order(order)) {
		abort();
	}
}

int main(void)
{
	char line[1024];
	ssize_t size;

	say("pid=%d\nlock=%p\ndone=0\nready", getpid(), (void *)&first_lock);
	for (long done = 1; (size = read(STDIN_FILENO, line, sizeof(line))) > 0; done++) {
		char *operands = line;
		const char *order;

		line[size - 1] = '\0';
		order = strsep(&operands, " ");
		obey(order, operands ?: "");
		say("done=%ld", done);
	}
	return 0;
}
