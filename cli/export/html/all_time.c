#include "cli/export/html/all_time.h"

#include "cli/diagnosis/diagnosis.h"
#include "cli/export/html/state.h"

/* Past so many rows, which come longest first, a wait is named by its class and not by its object. */
#define NAMED_ROWS 2000

static const char *group_of(const struct thread *thread)
{
	return thread->name[0] ? thread->name : "[unnamed]";
}

static void add(struct flame *flame, const struct thread *thread, struct stack_names frames, const char *ending,
		enum page_state state, uint64_t ns)
{
	struct callpath path;

	if (ns == 0)
		return;
	path.depth = MIN(frames.count, ARRAY_SIZE(path.frames));
	for (uint32_t i = 0; i < path.depth; i++)
		path.frames[i] = frames.details[i];
	flame_add(flame, group_of(thread), &path, ending, ns)->tag = state;
}

/* The time on a CPU is known exactly, and the samples only share it out. */
static void add_cpu_time(struct flame *flame, const struct report *summary, const struct thread_evidence *known)
{
	uint64_t left_ns = known->time.running_ns, unshared_ns = known->samples.ns;
	const struct stack_names none = {0};

	MAP_FOREACH(struct ledger_item, item, &known->samples.items) {
		uint64_t ns = unshared_ns ? (uint64_t)((__uint128_t)left_ns * item->ns / unshared_ns) : 0;

		add(flame, known->thread, site_frames(summary, item->key.site), item->key.site ? NULL : "[running]",
		    STATE_RUNNING, ns);
		left_ns -= ns;
		unshared_ns -= item->ns;
	}
	add(flame, known->thread, none, "[running]", STATE_RUNNING, left_ns);
	add(flame, known->thread, none, "[waiting for a CPU]", STATE_NO_CPU, known->time.waiting_ns[WAIT_NO_CPU]);
}

static char *ending_of(const struct report *summary, const struct wait_row *row, enum wait_class class, bool is_named)
{
	_free_ char *text = is_named ? doing_text(summary, &row->doing) : xstrdup(wait_class_name(row->doing.class));

	if (class == WAIT_SLEEP)
		return xstrdup("[asleep]");
	if (class == WAIT_IDLE)
		return xasprintf("[idle: %s]", text);
	return xasprintf(class == WAIT_THROTTLED || class == WAIT_STOPPED ? "[%s]" : "[waiting: %s]", text);
}

void all_time_add(struct flame *flame, const struct report *summary, bool with_idle)
{
	const struct evidence *evidence = &summary_diagnosis(summary)->evidence;
	size_t rows = 0;

	THREADS_FOREACH(known, evidence)
	add_cpu_time(flame, summary, known);
	VEC_FOREACH(each, &evidence->waits->rows) {
		const struct wait_row *row = *each;
		enum wait_class class = evidence_class_of(evidence, row);

		if (class == WAIT_NO_CPU || (class == WAIT_IDLE && !with_idle))
			continue;
		_free_ char *ending = ending_of(summary, row, class, rows++ < NAMED_ROWS);

		MAP_FOREACH(struct ledger_item, item, &row->threads.items)
			if (evidence_of(evidence, item->key.thread))
				add(flame, item->key.thread, site_frames(summary, row->doing.stack), ending,
				    state_of_class(class), item->ns);
	}
}
