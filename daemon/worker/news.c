#include "daemon/worker/news.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>

void news_post(struct news *news, enum capture_news bit)
{
	news->bits |= bit;
	eventfd_write(news->fd, 1);
}

void news_trigger(struct news *news, const struct error *condition)
{
	pthread_mutex_lock(&news->lock);
	news->condition = *condition;
	pthread_mutex_unlock(&news->lock);
	news_post(news, CAPTURE_NEWS_TRIGGER);
}

void news_take_condition(struct news *news, struct trace_progress *progress)
{
	pthread_mutex_lock(&news->lock);
	snprintf(progress->end_reason, sizeof(progress->end_reason), "%s", news->condition.text);
	news->condition.text[0] = '\0';
	pthread_mutex_unlock(&news->lock);
}

void news_end(struct news *news, int failure, const char *format, ...)
{
	va_list args;

	pthread_mutex_lock(&news->lock);
	if (!news->reason.text[0] || (failure && !news->failure)) {
		va_start(args, format);
		vsnprintf(news->reason.text, sizeof(news->reason.text), format, args);
		va_end(args);
		news->failure = failure;
	}
	pthread_mutex_unlock(&news->lock);
	news_post(news, CAPTURE_NEWS_ENDED);
}

int news_ending(struct news *news, struct trace_progress *progress)
{
	pthread_mutex_lock(&news->lock);
	int failure = news->failure;

	progress->failed = failure != 0;
	snprintf(progress->end_reason, sizeof(progress->end_reason), "%s", news->reason.text);
	pthread_mutex_unlock(&news->lock);
	return failure;
}
