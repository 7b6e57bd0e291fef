/* Sends a schedule's captures to the fleet's store. The backlog is the captures whose records say `pending`. A record
 * says so from the start of its capture, so nothing is forgotten whenever the daemon is killed. */
#include <sysexits.h>
#include <time.h>

#include "daemon/log.h"
#include "daemon/server/schedule/task.h"

#define FIRST_PAUSE_NS NS_PER_SEC
#define LONGEST_PAUSE_NS (120 * NS_PER_SEC)

void push_prepare(const struct schedule *schedule, Control__Capture *status)
{
	const struct settings *settings = &schedule->settings;
	Control__Push push = CONTROL__PUSH__INIT;

	if (!settings->push.url)
		return;
	push.pending = true;
	push.service = settings->service ?: "";
	push.labels = settings->push.labels.items;
	push.n_labels = settings->push.labels.count;
	status->push = message_copy(&push.base);
}

static bool is_pending(const Control__Capture *record)
{
	return record->push && record->push->pending;
}

/* The oldest of those that have failed least, so that one which always fails does not hold up the others. */
const Control__Capture *push_review_backlog(const struct store *store, struct schedule *schedule)
{
	Control__Backlog *backlog = schedule->kept->backlog;
	const Control__Capture *next = NULL;

	backlog->captures = 0;
	backlog->oldest_ns = 0;
	VEC_FOREACH(each, &store->records) {
		const Control__Capture *record = *each;

		if (!is_pending(record) || !record_is_member(record, schedule->series))
			continue;
		if (backlog->captures++ == 0)
			backlog->oldest_ns = record->started_ns + record->elapsed_ns;
		if (!next || record->push->failures < next->push->failures)
			next = record;
	}
	return next;
}

void scheduler_prune(struct scheduler *scheduler, struct schedule *schedule, uint64_t growing_bytes)
{
	Control__Backlog *backlog = schedule->kept->backlog;
	record_list removed = {0};

	store_prune(scheduler->server->store, schedule->series, &schedule->settings, growing_bytes, &removed);
	VEC_FOREACH(record, &removed) {
		scheduler_cancel_task(scheduler, (*record)->name);
		if (is_pending(*record)) {
			log_line(LOG_WARNING, "%s was removed by --keep or --max-disk before it was pushed",
				 (*record)->name);
			backlog->removed_unsent++;
			backlog->last_removed_ns = clock_ns(CLOCK_REALTIME);
			message_set_text(&backlog->last_removed, (*record)->name);
			schedule_save(scheduler, schedule);
		}
		message_free(*record);
	}
	vec_free(&removed);
}

static const Control__Capture *choose(struct scheduler *scheduler, struct schedule *schedule)
{
	if (!schedule->settings.push.url || clock_ns(CLOCK_MONOTONIC) < schedule->push_retry_ns)
		return NULL;
	return push_review_backlog(scheduler->server->store, schedule);
}

static void add_option(string_list *arguments, const char *name, const char *value)
{
	if (value && *value)
		vec_push(arguments, xasprintf("--%s=%s", name, value));
}

static void prepare(const struct schedule *schedule, const Control__Capture *capture, struct unprivileged_order *order)
{
	const struct push_settings *settings = &schedule->settings.push;
	string_list *arguments = &order->arguments;

	vec_push(arguments, xstrdup("fleet"));
	vec_push(arguments, xstrdup("push"));
	vec_push(arguments, xstrdup(UNPRIVILEGED_CAPTURE));
	add_option(arguments, "path", capture->path);
	add_option(arguments, "store", settings->url);
	add_option(arguments, "user", settings->user);
	add_option(arguments, "password-file", settings->password_file ? UNPRIVILEGED_FILE_0 : NULL);
	add_option(arguments, "ca-file", settings->ca_file ? UNPRIVILEGED_FILE_1 : NULL);
	add_option(arguments, "service", capture->push->service);
	for (size_t i = 0; i < capture->push->n_labels; i++)
		add_option(arguments, "label", capture->push->labels[i]);
	order->files[0] = settings->password_file;
	order->files[1] = settings->ca_file;
	order->needs_login = true;
}

/* The pause doubles. Up to half is taken off by the time since boot, so that a fleet does not come back to the store
 * all at once. */
static void note_failure(struct schedule *schedule, const char *capture, const char *why)
{
	Control__Backlog *backlog = schedule->kept->backlog;
	uint64_t pause_ns = MIN(MAX(2 * schedule->push_pause_ns, FIRST_PAUSE_NS), LONGEST_PAUSE_NS);
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (!schedule->push_pause_ns || pause_ns == LONGEST_PAUSE_NS)
		log_line(LOG_WARNING, "cannot push %s, which will be tried again: %s", capture, why);
	message_set_text(&backlog->fault, why);
	backlog->failures++;
	schedule->push_pause_ns = pause_ns;
	schedule->push_retry_ns = now_ns + pause_ns - now_ns % (pause_ns / 2);
}

static void note_unsendable(Control__Backlog *backlog, const char *capture, const char *why)
{
	_free_ char *text = xasprintf("%s: %s", capture, why);

	log_line(LOG_ERR, "giving up the push of %s", text);
	backlog->unsendable++;
	message_set_text(&backlog->last_unsendable, text);
}

static void note_success(struct schedule *schedule, const char *capture)
{
	Control__Backlog *backlog = schedule->kept->backlog;

	log_line(LOG_INFO, "pushed %s", capture);
	backlog->pushed++;
	backlog->pushed_ns = clock_ns(CLOCK_REALTIME);
	message_set_text(&backlog->fault, "");
	schedule->push_pause_ns = 0;
}

static void conclude(struct scheduler *scheduler, struct schedule *schedule, const Control__Capture *capture,
		     const struct unprivileged_result *result)
{
	_message_ Control__Capture *record = message_copy(&capture->base);

	record->push->pending = result->status != EX_OK && result->status != EX_DATAERR;
	record->push->failures += record->push->pending;
	if (result->status == EX_OK)
		note_success(schedule, record->name);
	else if (result->status == EX_DATAERR)
		note_unsendable(schedule->kept->backlog, record->name, result->failure);
	else
		note_failure(schedule, record->name, result->failure);
	store_put(scheduler->server->store, record);
}

const struct task_kind push_task = {.choose = choose, .prepare = prepare, .conclude = conclude};
