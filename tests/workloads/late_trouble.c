/* late_trouble MODE [NAME]: is idle until it is let go, and then has that trouble until its input ends. It needs next
 * to no CPU. The modes are lock, leak, deadlock, peer and none. It calls itself NAME. */
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/workloads/workload.h"

#define WAITERS 3
#define HOLD_US 40000
#define ORDER_BYTES 100000
#define ORDER_US 20000

pthread_mutex_t stock_lock = PTHREAD_MUTEX_INITIALIZER, audit_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold;
static int to_backend;

static NOINLINE void *restock_slowly(void *unused)
{
	for (;;) {
		pthread_mutex_lock(&stock_lock);
		usleep(HOLD_US);
		pthread_mutex_unlock(&stock_lock);
		usleep(HOLD_US / 20);
	}
	return unused;
}

static NOINLINE void *check_stock(void *unused)
{
	prctl(PR_SET_NAME, "clerk");
	for (;;) {
		pthread_mutex_lock(&stock_lock);
		pthread_mutex_unlock(&stock_lock);
		usleep(HOLD_US / 10);
	}
	return unused;
}

static NOINLINE void *remember_orders(void *unused)
{
	for (;;) {
		char *order = malloc(ORDER_BYTES);

		memset(order, 1, ORDER_BYTES);
		KEEP(order);
		usleep(ORDER_US);
	}
	return unused;
}

static NOINLINE void *lock_both(void *first)
{
	pthread_mutex_lock(first);
	pthread_barrier_wait(&both_hold);
	pthread_mutex_lock(first == &stock_lock ? &audit_lock : &stock_lock);
	KEEP(0);
	return NULL;
}

static NOINLINE void *ask_backend(void *unused)
{
	char byte = 0;

	while (write(to_backend, &byte, 1) == 1 && read(to_backend, &byte, 1) == 1)
		continue;
	return unused;
}

static NOINLINE void answer_slowly(int fd)
{
	char byte;

	while (read(fd, &byte, 1) == 1 && usleep(HOLD_US) == 0 && write(fd, &byte, 1) == 1)
		continue;
}

static void start_backend(void)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "backend.sock"};
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);

	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(listener, 1) < 0)
		exit(1);
	pid_t child = fork();

	if (child == 0) {
		prctl(PR_SET_NAME, "backend");
		answer_slowly(accept(listener, NULL, NULL));
		_exit(0);
	}
	close(listener);
	to_backend = socket(AF_UNIX, SOCK_STREAM, 0);
	if (connect(to_backend, (struct sockaddr *)&address, sizeof(address)) < 0)
		exit(1);
	say("backend=%d", child);
}

static void start(void *(*work)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, work, argument) != 0)
		exit(1);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "none";

	if (argc > 2)
		prctl(PR_SET_NAME, argv[2]);
	if (strcmp(mode, "peer") == 0)
		start_backend();
	workload_ready();
	if (strcmp(mode, "lock") == 0) {
		start(restock_slowly, NULL);
		for (int i = 0; i < WAITERS; i++)
			start(check_stock, NULL);
	} else if (strcmp(mode, "leak") == 0) {
		start(remember_orders, NULL);
	} else if (strcmp(mode, "deadlock") == 0) {
		pthread_barrier_init(&both_hold, NULL, 2);
		start(lock_both, &stock_lock);
		start(lock_both, &audit_lock);
	} else if (strcmp(mode, "peer") == 0) {
		start(ask_backend, NULL);
	}
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	say("began_ns=%lld", now.tv_sec * 1000000000LL + now.tv_nsec);
	workload_pause("troubled");
	_exit(0);
}
