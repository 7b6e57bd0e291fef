/* How a capture's threads tell its owner that something has happened. Any thread may use it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/worker/capture.h"

struct notifier {
	int fd; /* an eventfd */
	atomic_uint bits;
	pthread_mutex_t lock;
	int failure;
	struct error reason;    /* why the capture ended; empty until it has */
	struct error condition; /* the --dump-on condition that the next snapshot is for, if any */
	struct error oom_kill;  /* the latest, in words, if any */
};

void notifier_post(struct notifier *notifier, enum capture_notification bit);
void notifier_trigger(struct notifier *notifier, const struct error *condition);
/* Moves that condition into the reason of a snapshot's `progress`. */
void notifier_take_condition(struct notifier *notifier, struct trace_progress *progress);
/* It is said before the reason for the capture's end, whatever that will be. */
void notifier_note_oom_kill(struct notifier *notifier, const char *text);
struct error notifier_oom_kill(struct notifier *notifier);
/* The first reason stands, unless a later one is the first failure: `failure` is a negative errno, or 0. */
void notifier_end(struct notifier *notifier, int failure, const char *format, ...) _printf_(3, 4);
/* Copies the reason into `progress`, and returns the failure. */
int notifier_ending(struct notifier *notifier, struct trace_progress *progress);
