/* Carries lifecycle records from the drain, which must never wait, to the prober's thread. */
#pragma once

#include <pthread.h>

#include "daemon/worker/stream/record_list.h"

/* All zeros is an empty one. */
struct notice_queue {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	record_list notices;
	bool closed;
};

/* Returns false if the queue is full, and the notice was dropped. */
bool notice_queue_add(struct notice_queue *queue, const struct record *notice);
/* Waits for notices, or until `due_ns` of CLOCK_MONOTONIC unless that is 0. The caller frees them. Returns false once
 * the queue is closed and empty. */
bool notice_queue_take(struct notice_queue *queue, uint64_t due_ns, record_list *notices);
/* Later notices are ignored. Returns whether it was open. */
bool notice_queue_close(struct notice_queue *queue);
