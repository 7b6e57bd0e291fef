/* Cause `sleep`: a thread sleeps in the middle of its work, or while others wait behind it.
 *
 * The wait graph knows a sleep within a request that came from a socket. A job that came through a queue or a pipe is
 * harder to tell from a thread that only paces itself, and the stacks have to decide. */
#include "cli/diagnosis/diagnosis.h"

/* A worker must have been handed this many jobs, and at least one for so many sleeps. */
#define MIN_JOBS 3
#define MOST_SLEEPS_A_JOB 20

/* The function that decided to sleep: the first whose name does not say that sleeping is all that it does. */
static const char *sleeping_function(const struct report *report, uint32_t site)
{
	static const char *const helpers[] = {"sleep",  "nap",  "pause", "delay", "pace",
					      "pacing", "wait", "tick",  "idle",  NULL};
	struct stack_names names = site_frames(report, site);

	for (uint32_t i = 0; i < names.count; i++)
		if (frame_is_own(names, i) && names.details[i]->has_symbol &&
		    !name_has_any(names.details[i]->function, helpers))
			return names.details[i]->function;
	return NULL;
}

/* A loop that paces itself sleeps in the loop's own function. A job sleeps in a function that the loop has called. */
static bool is_wait_for_job(const struct report *report, const struct wait_row *idle, const struct wait_row *sleep)
{
	const char *function = sleeping_function(report, sleep->doing.stack);

	return idle->count >= MIN_JOBS && idle->count * MOST_SLEEPS_A_JOB >= sleep->count &&
	       threads_have(&idle->threads, sleep->doing.thread) && row_time_ended_by(idle, NULL) > idle->ns / 2 &&
	       function && idle->doing.stack && !site_has_function(report, idle->doing.stack, function);
}

static bool is_behind(const struct evidence *evidence, const struct wait_row *idle, const struct wait_row *sleep)
{
	return handoff_counts(evidence, idle) && row_time_ended_by(idle, &sleep->threads) > idle->ns / 2;
}

bool sleep_is_in_work(const struct evidence *evidence, const struct wait_row *row)
{
	if (row->needed_ns > row->ns / 2)
		return true;
	/* This bounds the search: a sleep that is so small a part of one thread's time could not be a finding. */
	if (row->fold || evidence_load(evidence, row->ns) < 0.05)
		return false;
	VEC_FOREACH(other, &evidence->waits->rows)
		if ((*other)->doing.class == WAIT_IDLE && !(*other)->fold &&
		    (is_wait_for_job(evidence->report, *other, row) || is_behind(evidence, *other, row)))
			return true;
	return false;
}

void diagnose_sleeps(struct diagnosis *diagnosis)
{
	VEC_FOREACH(group, &diagnosis->costs) {
		if (group->class != WAIT_SLEEP || !cost_group_stands_out(&diagnosis->evidence, group))
			continue;
		const char *function = site_function(diagnosis->report, group->doing.stack);
		struct finding *finding = finding_add(
			&diagnosis->findings, CAUSE_SLEEP, "waits", "%s spent %s asleep%s%s, %s.",
			phrase_threads(&group->threads).text, phrase_share(&diagnosis->evidence, &group->threads).text,
			function ? " in " : "", function ?: "",
			group->behind_ns > 0 ? "while others waited" : "in the middle of a request or job");

		finding_take_group(diagnosis, finding, group, "asleep in");
	}
}
