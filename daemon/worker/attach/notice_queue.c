#include "daemon/worker/attach/notice_queue.h"

#include <time.h>

#define MAX_NOTICE_BYTES (8 * MIB)

bool notice_queue_add(struct notice_queue *queue, const struct record *notice)
{
	pthread_mutex_lock(&queue->lock);
	bool has_room = queue->notices.count < MAX_NOTICE_BYTES;

	if (has_room && !queue->closed)
		record_add_copy(&queue->notices, notice);
	pthread_cond_signal(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
	return has_room;
}

bool notice_queue_take(struct notice_queue *queue, uint64_t due_ns, record_list *notices)
{
	uint64_t until_ns = due_ns ?: UINT64_MAX;
	struct timespec until = {.tv_sec = until_ns / NS_PER_SEC, .tv_nsec = until_ns % NS_PER_SEC};

	pthread_mutex_lock(&queue->lock);
	while (!queue->closed && !queue->notices.count && clock_ns(CLOCK_MONOTONIC) < until_ns)
		pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &until);
	bool goes_on = !queue->closed || queue->notices.count;

	*notices = TAKE(queue->notices, (record_list){});
	pthread_mutex_unlock(&queue->lock);
	return goes_on;
}

bool notice_queue_close(struct notice_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	bool was_open = !queue->closed;

	queue->closed = true;
	pthread_cond_signal(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
	return was_open;
}
