/* How a capture's threads tell its owner that something has happened. Any thread may use it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/capture/capture.h"

struct news {
	int fd; /* an eventfd */
	atomic_uint bits;
	pthread_mutex_t lock;
	int failure;
	struct error reason; /* why the capture ended; empty until it has */
};

void news_post(struct news *news, enum capture_news bit);
/* The first reason stands, unless a later one is the first failure: `failure` is a negative errno, or 0. */
void news_end(struct news *news, int failure, const char *format, ...) _printf_(3, 4);
/* Copies the reason into `progress`, and returns the failure. */
int news_ending(struct news *news, struct trace_progress *progress);
