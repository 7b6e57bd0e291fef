/* Usage: racing none|mutex|atomics|condition|barrier|join
 * One thread writes `balance` and another reads it, ordered as named. The functions to probe begin with shared_. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "tests/workloads/workload.h"

#define ROUNDS 20

static const char *order;
static volatile long balance;
static atomic_int turn;
static int signalled_turn;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;

static bool by(const char *name)
{
	return strcmp(order, name) == 0;
}

static NOINLINE void shared_deposit(void)
{
	balance = balance + 1;
}

static NOINLINE long shared_audit(void)
{
	return balance;
}

static NOINLINE int shared_read_turn(void)
{
	return atomic_load(&turn);
}

static NOINLINE void shared_pass_turn(void)
{
	atomic_fetch_xor(&turn, 1);
}

static void enter(int side)
{
	if (by("mutex") || by("condition"))
		pthread_mutex_lock(&mutex);
	while (by("condition") && signalled_turn != side)
		pthread_cond_wait(&condition, &mutex);
	if (by("condition"))
		pthread_mutex_unlock(&mutex);
	while (by("atomics") && shared_read_turn() != side)
		usleep(100);
	if (by("barrier") && side == 1)
		pthread_barrier_wait(&barrier);
}

static void leave(int side)
{
	if (by("condition")) {
		pthread_mutex_lock(&mutex);
		signalled_turn = !side;
		pthread_cond_signal(&condition);
	}
	if (by("mutex") || by("condition"))
		pthread_mutex_unlock(&mutex);
	if (by("atomics"))
		shared_pass_turn();
	for (int waits = 2 - side; by("barrier") && waits > 0; waits--)
		pthread_barrier_wait(&barrier);
}

static void *work(void *argument)
{
	int side = (int)(intptr_t)argument;

	say("%s=%d", side ? "reader" : "writer", workload_tid());
	for (int round = 0; round < ROUNDS; round++) {
		enter(side);
		if (side == 0)
			shared_deposit();
		else
			KEEP(shared_audit());
		leave(side);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t writer, reader;

	order = argc > 1 ? argv[1] : "none";
	pthread_barrier_init(&barrier, NULL, 2);
	shared_deposit();
	pthread_create(&writer, NULL, work, (void *)0);
	if (by("join"))
		pthread_join(writer, NULL);
	pthread_create(&reader, NULL, work, (void *)1);
	if (!by("join"))
		pthread_join(writer, NULL);
	pthread_join(reader, NULL);
	say("balance=%p", (void *)&balance);
	say("accesses=%d", 2 + 3 * ROUNDS + 1);
	return shared_audit() != 1 + ROUNDS;
}
