#include "daemon/worker/notifier.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>

void notifier_post(struct notifier *notifier, enum capture_notification bit)
{
	notifier->bits |= bit;
	eventfd_write(notifier->fd, 1);
}

void notifier_trigger(struct notifier *notifier, const struct error *condition)
{
	pthread_mutex_lock(&notifier->lock);
	notifier->condition = *condition;
	pthread_mutex_unlock(&notifier->lock);
	notifier_post(notifier, CAPTURE_NOTIFY_TRIGGER);
}

void notifier_take_condition(struct notifier *notifier, struct trace_progress *progress)
{
	pthread_mutex_lock(&notifier->lock);
	snprintf(progress->end_reason, sizeof(progress->end_reason), "%s", notifier->condition.text);
	notifier->condition.text[0] = '\0';
	pthread_mutex_unlock(&notifier->lock);
}

void notifier_note_oom_kill(struct notifier *notifier, const char *text)
{
	pthread_mutex_lock(&notifier->lock);
	snprintf(notifier->oom_kill.text, sizeof(notifier->oom_kill.text), "%s", text);
	pthread_mutex_unlock(&notifier->lock);
}

struct error notifier_oom_kill(struct notifier *notifier)
{
	pthread_mutex_lock(&notifier->lock);
	struct error said = notifier->oom_kill;

	pthread_mutex_unlock(&notifier->lock);
	return said;
}

void notifier_end(struct notifier *notifier, int failure, const char *format, ...)
{
	va_list args;

	pthread_mutex_lock(&notifier->lock);
	if (!notifier->reason.text[0] || (failure && !notifier->failure)) {
		va_start(args, format);
		vsnprintf(notifier->reason.text, sizeof(notifier->reason.text), format, args);
		va_end(args);
		notifier->failure = failure;
	}
	pthread_mutex_unlock(&notifier->lock);
	notifier_post(notifier, CAPTURE_NOTIFY_ENDED);
}

int notifier_ending(struct notifier *notifier, struct trace_progress *progress)
{
	pthread_mutex_lock(&notifier->lock);
	int failure = notifier->failure;
	const char *oom_kill = notifier->reason.text[0] && !failure ? notifier->oom_kill.text : "";

	progress->failed = failure != 0;
	snprintf(progress->end_reason, sizeof(progress->end_reason), "%s%s%s", oom_kill, *oom_kill ? "; " : "",
		 notifier->reason.text);
	pthread_mutex_unlock(&notifier->lock);
	return failure;
}
