#include "cli/export/html/all_time.h"

#include <ctype.h>
#include <stdio.h>

#include "cli/diagnosis/diagnosis.h"
#include "cli/export/html/state.h"

/* Past so many rows, which come longest first, a wait is named by its class and not by its object. */
#define NAMED_ROWS 2000

struct all_time {
	struct flame *flame;
	struct map pools; /* by the hash of a stem, to struct pool */
};

/* The threads whose names differ only in a number at the end. */
struct pool {
	const char *first_name;
	bool has_many_names;
};

struct stem {
	char text[NAME_BYTES + 1];
};

/* "worker-*" */
static struct stem stem_of(const char *name)
{
	struct stem stem;
	size_t length = strlen(name);

	while (length > 0 && isdigit((unsigned char)name[length - 1]))
		length--;
	snprintf(stem.text, sizeof(stem.text), "%.*s*", (int)length, name);
	return stem;
}

static void join_pool(struct all_time *time, const struct thread *thread)
{
	struct pool *pool = map_put(&time->pools, hash_text(0, stem_of(thread->name).text), NULL);

	pool->first_name = pool->first_name ?: thread->name;
	pool->has_many_names |= !streq(pool->first_name, thread->name);
}

static void add(struct all_time *time, const struct thread *thread, struct stack_names frames, const char *ending,
		enum page_state state, uint64_t ns)
{
	struct stem stem = stem_of(thread->name);
	const struct pool *pool = map_get(&time->pools, hash_text(0, stem.text));
	const char *group = pool && pool->has_many_names ? stem.text : thread->name;
	struct callpath path;

	if (ns == 0)
		return;
	path.depth = MIN(frames.count, ARRAY_SIZE(path.frames));
	for (uint32_t i = 0; i < path.depth; i++)
		path.frames[i] = frames.details[i];
	flame_add(time->flame, group[0] ? group : "[unnamed]", &path, ending, ns)->tag = state;
}

/* The time on a CPU is known exactly, and the samples only share it out. */
static void add_cpu_time(struct all_time *time, const struct report *summary, const struct thread_evidence *known)
{
	uint64_t left_ns = known->time.running_ns, unshared_ns = known->samples.ns;
	const struct stack_names none = {0};

	VEC_FOREACH(item, &known->samples.items) {
		uint64_t ns = unshared_ns ? (uint64_t)((__uint128_t)left_ns * item->ns / unshared_ns) : 0;

		add(time, known->thread, site_frames(summary, item->key.site), item->key.site ? NULL : "[running]",
		    STATE_RUNNING, ns);
		left_ns -= ns;
		unshared_ns -= item->ns;
	}
	add(time, known->thread, none, "[running]", STATE_RUNNING, left_ns);
	add(time, known->thread, none, "[waiting for a CPU]", STATE_NO_CPU, known->time.waiting_ns[WAIT_NO_CPU]);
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
	struct all_time time = {.flame = flame, .pools = MAP_OF(struct pool)};
	size_t rows = 0;

	THREADS_FOREACH(known, evidence)
	join_pool(&time, known->thread);
	THREADS_FOREACH(known, evidence)
	add_cpu_time(&time, summary, known);
	VEC_FOREACH(each, &evidence->waits->rows) {
		const struct wait_row *row = *each;
		enum wait_class class = evidence_class_of(evidence, row);

		if (class == WAIT_NO_CPU || (class == WAIT_IDLE && !with_idle))
			continue;
		_free_ char *ending = ending_of(summary, row, class, rows++ < NAMED_ROWS && !row->fold);

		VEC_FOREACH(item, &row->threads.items)
			if (evidence_of(evidence, item->key.thread))
				add(&time, item->key.thread, site_frames(summary, row->doing.stack), ending,
				    state_of_class(class), item->ns);
	}
	map_free(&time.pools);
}
