/* Two threads named "chatter" that wake each other flat out, so that a capture with a limit has to sample waits. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>

static sem_t chatter_turns[2];

static inline void *chatter(void *own)
{
	sem_t *other = own == chatter_turns ? chatter_turns + 1 : chatter_turns;

	prctl(PR_SET_NAME, "chatter");
	for (;;) {
		sem_wait(own);
		sem_post(other);
	}
	return NULL;
}

static inline void start_chatter(void)
{
	for (int i = 0; i < 2; i++)
		sem_init(&chatter_turns[i], 0, i);
	for (int i = 0; i < 2; i++)
		pthread_create(&(pthread_t){0}, NULL, chatter, &chatter_turns[i]);
}
