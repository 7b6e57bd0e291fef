/* The findings of a schedule's newest capture, by cause, for the metrics. */
#include <jansson.h>

#include "daemon/log.h"
#include "daemon/server/schedule/task.h"

#define CAUSE_LIMIT 64
#define CAUSE_NAME_LIMIT 32

static const Control__Capture *choose(struct scheduler *scheduler, struct schedule *schedule)
{
	const struct store *store = scheduler->server->store;

	if (!scheduler->server->limits.metrics_file[0])
		return NULL;
	for (size_t i = store->records.count; i-- > 0;) {
		const Control__Capture *record = store->records.items[i];

		if (record_is_member(record, schedule->series))
			return streq(record->name, schedule->kept->totals->summarised) ? NULL : record;
	}
	return NULL;
}

static void prepare(const struct schedule *schedule, const Control__Capture *capture, struct unprivileged_order *order)
{
	static const char *const words[] = {"report", "summary", UNPRIVILEGED_CAPTURE, "--json"};

	(void)schedule;
	(void)capture;
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		vec_push(&order->arguments, xstrdup(words[i]));
}

static void add_finding(Control__Totals *totals, const char *name, double share)
{
	Control__Cause first = CONTROL__CAUSE__INIT;

	for (size_t i = 0; i < totals->n_causes; i++) {
		Control__Cause *cause = totals->causes[i];

		if (streq(cause->name, name)) {
			cause->findings++;
			cause->share = MIN(cause->share + share, 1);
			return;
		}
	}
	if (totals->n_causes == CAUSE_LIMIT || strlen(name) > CAUSE_NAME_LIMIT)
		return;
	first.name = (char *)name;
	first.findings = 1;
	first.share = MIN(share, 1);
	totals->causes = xreallocarray(totals->causes, totals->n_causes + 1, sizeof(void *));
	totals->causes[totals->n_causes++] = message_copy(&first.base);
}

static bool read_summary(const char *text, Control__Totals *totals)
{
	json_t *summary = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
	const json_t *rows = json_object_get(summary, "rows");
	bool is_good = json_is_array(rows);

	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);
		const char *name = json_string_value(json_object_get(row, "cause"));

		if (name)
			add_finding(totals, name, json_number_value(json_object_get(row, "share")));
	}
	json_decref(summary);
	return is_good;
}

static void conclude(struct scheduler *scheduler, struct schedule *schedule, const Control__Capture *capture,
		     const struct unprivileged_result *result)
{
	Control__Totals *totals = schedule->kept->totals;

	(void)scheduler;
	while (totals->n_causes)
		message_free(totals->causes[--totals->n_causes]);
	message_set_text(&totals->summarised, capture->name);
	totals->causes_ns = 0;
	if (result->status == 0 && read_summary(result->output, totals))
		totals->causes_ns = capture->started_ns + capture->elapsed_ns;
	else
		log_line(LOG_WARNING, "the metrics lack the findings of %s: %s", capture->name,
			 result->status ? result->failure : "its summary cannot be read");
}

const struct task_kind summary_task = {.choose = choose, .prepare = prepare, .conclude = conclude};
