/* One schedule, from its settings or from its file in the state directory. */
#include "daemon/log.h"
#include "daemon/server/ambiguous.h"
#include "daemon/server/schedule/internal.h"
#include "daemon/server/state_files.h"

#define ENDED_OUTCOMES CONTROL__OUTCOME__OUTCOME_RUNNING

void schedule_free(struct schedule *schedule)
{
	if (!schedule)
		return;
	message_free(schedule->kept);
	setting_list_free(&schedule->list);
	settings_free(&schedule->settings);
	free(schedule->series);
	free(schedule->stored_fault);
	free(schedule);
}

static struct schedule *schedule_copy(const Control__Schedule *kept, bool broken)
{
	struct schedule *schedule = xcalloc(1, sizeof(*schedule));
	Control__Backlog no_backlog = CONTROL__BACKLOG__INIT;
	Control__Totals totals = kept->totals ? *kept->totals : (Control__Totals)CONTROL__TOTALS__INIT;
	uint64_t runs[ENDED_OUTCOMES] = {0};
	Control__Schedule whole = *kept;

	for (size_t i = 0; i < MIN(totals.n_runs, ARRAY_SIZE(runs)); i++)
		runs[i] = totals.runs[i];
	totals.runs = runs;
	totals.n_runs = ARRAY_SIZE(runs);
	whole.totals = &totals;
	whole.backlog = kept->backlog ?: &no_backlog;
	whole.fault = "";
	whole.broken = broken;
	if (broken)
		whole.due_ns = whole.next_ns = 0;
	schedule->kept = message_copy(&whole.base);
	schedule->series = series_of_schedule(kept->name);
	return schedule;
}

struct schedule *schedule_new_broken(const Control__Schedule *kept)
{
	return schedule_copy(kept, true);
}

int schedule_new(const Control__Schedule *kept, struct schedule **schedule, struct error *error)
{
	_cleanup_(schedule_freep) struct schedule *made = schedule_copy(kept, false);
	_cleanup_(setting_list_free) setting_list written = {0};
	struct error why;

	if (name_check(kept->name, error) < 0)
		return -EINVAL;
	for (size_t i = 0; i < kept->n_settings; i++)
		vec_push(&written, (struct setting_text){.key = xstrdup(kept->settings[i]->key),
							 .value = xstrdup(kept->settings[i]->value)});
	int ambiguous = ambiguous_respell_list(&written, &made->list, &why);

	if (ambiguous < 0)
		return error_set(error, EINVAL, "%s", why.text);
	if (settings_parse(&made->list, SETTINGS_FOR_SCHEDULE, &made->settings, error) < 0)
		return -EINVAL;
	if (ambiguous)
		made->stored_fault = xstrdup(why.text);
	*schedule = TAKE_PTR(made);
	return 0;
}

void schedule_set_fault(struct schedule *schedule, const char *fault, const char *consequence)
{
	_free_ char *text =
		xasprintf("%s. Until %s, %s", fault,
			  *schedule->kept->file ? "that is fixed" : "it is removed and added again", consequence);

	log_line(LOG_ERR, "schedule %s: %s", schedule->kept->name, text);
	message_set_text(&schedule->kept->fault, text);
	schedule->settings.keep_ns = 0;
}

void schedule_count_run(struct schedule *schedule, Control__Outcome outcome)
{
	if (outcome < ENDED_OUTCOMES)
		schedule->kept->totals->runs[outcome]++;
}

static void fail_interrupted_runs(struct schedule *schedule)
{
	for (size_t i = 0; i < schedule->kept->n_runs; i++) {
		Control__Run *run = schedule->kept->runs[i];

		if (run->outcome == CONTROL__OUTCOME__OUTCOME_RUNNING) {
			run->outcome = CONTROL__OUTCOME__OUTCOME_FAILED;
			message_set_text(&run->why, "tracerd was killed during the run");
			schedule_count_run(schedule, run->outcome);
		}
	}
}

struct schedule *schedule_load(int schedules_fd, const char *name)
{
	_message_ Control__Schedule *kept = message_load(schedules_fd, name, &control__schedule__descriptor);
	Control__Schedule blank = CONTROL__SCHEDULE__INIT;
	struct error error = {"its file in tracerd's state directory is damaged"};
	bool is_intact = kept && streq(kept->name, name);
	struct schedule *schedule;

	blank.name = (char *)name;
	if (!is_intact || schedule_new(kept, &schedule, &error) < 0) {
		schedule = schedule_new_broken(is_intact ? kept : &blank);
		schedule->stored_fault = xstrdup(error.text);
	}
	fail_interrupted_runs(schedule);
	return schedule;
}
