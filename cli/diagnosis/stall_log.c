/* The rule judges a run by what came before it. A capture is short and may begin in a stall, so its first stretch is
 * told to the rule twice: once to learn what is usual, and once to judge. */
#include "cli/diagnosis/stall_log.h"

#include "proto/syscalls.h"

/* Five samples are the fewest that make a run, and from about here a person notices a pause. */
#define MIN_STALL_NS (50 * NS_PER_MS)
/* A shorter wait only explains a gap between samples. */
#define MIN_WAIT_NS NS_PER_MS
/* This many moments are kept, about 40 s of a busy loop. */
#define MOST_MOMENTS 8192

enum moment_kind {
	MOMENT_SAMPLE,
	MOMENT_WAIT,
	MOMENT_IDLE,
};

struct moment {
	uint64_t begin_ns, ns;
	uint64_t passed_ns; /* before it */
	uint32_t stack;
	uint32_t value; /* of a wait, its index in `waits`; of idle waits, how many they were */
	enum moment_kind kind;
};

struct stall_log *stall_log_new(const struct report *report)
{
	struct stall_log *log = xcalloc(1, sizeof(*log));

	log->report = report;
	log->watch.min_ns = MIN_STALL_NS;
	return log;
}

static enum wait_class class_of(const struct stall_log *log, const struct moment *moment)
{
	return moment->kind == MOMENT_WAIT ? log->waits.items[moment->value].class : WAIT_NONE;
}

static void note_begin(struct stall_set *set, uint64_t begin_ns)
{
	size_t at = MIN(set->count, STALLS_LISTED);

	for (; at > 0 && set->first_ns[at - 1] > begin_ns; at--)
		if (at < STALLS_LISTED)
			set->first_ns[at] = set->first_ns[at - 1];
	if (at < STALLS_LISTED)
		set->first_ns[at] = begin_ns;
	set->count++;
}

/* The stall that has just ended lies before the moment `end`. */
static void keep_stall(struct stall_log *log, const struct stall *stall, size_t end)
{
	const struct moment *moments = log->moments.items;
	uint64_t ns[WAIT_CLASS_COUNT] = {0};
	enum wait_class most = WAIT_NONE;
	size_t first = end;

	for (; first > 0 && moments[first - 1].kind != MOMENT_IDLE && moments[first - 1].begin_ns >= stall->begin_ns;
	     first--)
		ns[class_of(log, &moments[first - 1])] += moments[first - 1].ns;
	for (size_t i = 0; i < WAIT_CLASS_COUNT; i++)
		if (ns[i] > ns[most])
			most = i;
	if (!log->by_class[most])
		log->by_class[most] = xcalloc(1, sizeof(struct stall_set));
	struct stall_set *set = log->by_class[most];

	note_begin(set, stall->begin_ns);
	set->ns += stall->own_ns;
	set->max_ns = MAX(set->max_ns, stall->end_ns - MIN(stall->begin_ns, stall->end_ns));
	for (const struct moment *moment = moments + first; moment < moments + end; moment++) {
		if (class_of(log, moment) != most)
			continue;
		profile_add(&set->profile, report_sample_site(log->report, moment->stack, 0), moment->ns, 1);
		if (moment->kind == MOMENT_WAIT && moment->ns > set->wait_ns) {
			set->wait = log->waits.items[moment->value];
			set->wait_ns = moment->ns;
		}
	}
}

static void tell(struct stall_log *log, const struct moment *moment)
{
	const struct dictionary *dictionary = log->report->input->dictionary;

	stall_see_preemption(&log->watch, moment->passed_ns);
	if (moment->kind == MOMENT_IDLE)
		stall_see_idle(&log->watch, dictionary, moment->stack, moment->ns, moment->value);
	else
		stall_see_wait(&log->watch, dictionary, moment->stack, moment->begin_ns, moment->begin_ns + moment->ns);
}

static void judge(struct stall_log *log)
{
	if (!log->has_learned) {
		VEC_FOREACH(moment, &log->moments)
			tell(log, moment);
		stall_interrupt(&log->watch);
		log->has_learned = true;
	}
	for (size_t i = 0; i <= log->moments.count; i++) {
		struct stall before = log->watch.stall;
		bool was_stalled = log->watch.stalled;

		if (i < log->moments.count)
			tell(log, &log->moments.items[i]);
		else
			stall_interrupt(&log->watch);
		/* One long wait can end a stall and be the next. */
		if (was_stalled && (!log->watch.stalled || log->watch.stall.begin_ns != before.begin_ns))
			keep_stall(log, &before, i);
	}
	log->moments.count = 0;
	log->waits.count = 0;
}

static void add(struct stall_log *log, struct moment moment)
{
	moment.passed_ns = TAKE(log->passed_ns, 0);
	vec_push(&log->moments, moment);
	if (log->moments.count >= MOST_MOMENTS)
		judge(log);
}

void stall_log_sample(struct stall_log *log, const struct entry *entry)
{
	uint64_t period_ns = MIN(entry->as.CPU_SAMPLE.period, NS_PER_SEC);

	add(log, (struct moment){.kind = MOMENT_SAMPLE,
				 .begin_ns = entry->time_ns - MIN(entry->time_ns, period_ns / 2),
				 .ns = period_ns,
				 .stack = entry->stack});
}

static bool is_polling(const struct doing *doing)
{
	const char *call = doing->cause.syscall >= 0 ? syscall_name(doing->cause.syscall, doing->cause.abi) : NULL;

	return doing->flags & WAIT_POLLED || (call && (strstr(call, "poll") || starts_with(call, "io_uring")));
}

static void add_idle(struct stall_log *log, const struct wait *wait)
{
	const struct coverage *coverage = log->report->input->summary->coverage;
	uint64_t ns = coverage_wait_sampling(coverage, ZONE_SCHED).rate > 1 ? 0 : span_ns(&wait->span);
	struct moment *last = log->moments.count > 0 ? &log->moments.items[log->moments.count - 1] : NULL;

	if (last && last->kind == MOMENT_IDLE && last->value < UINT32_MAX - wait->weight) {
		last->ns += ns;
		last->value += wait->weight;
		log->passed_ns = 0;
		return;
	}
	log->is_event_loop = log->is_event_loop || is_polling(&wait->doing);
	add(log, (struct moment){.kind = MOMENT_IDLE, .ns = ns, .stack = wait->doing.stack, .value = wait->weight});
}

void stall_log_wait(struct stall_log *log, const struct wait *wait)
{
	enum wait_class class = wait->doing.class;
	uint64_t ns = span_ns(&wait->span);

	/* An event loop has timers, and no reason to sleep. */
	if (!wait->counts && !(class == WAIT_SLEEP && log->is_event_loop && !is_polling(&wait->doing))) {
		add_idle(log, wait);
	} else if (class == WAIT_NO_CPU || class == WAIT_THROTTLED || class == WAIT_STOPPED || ns < MIN_WAIT_NS) {
		log->passed_ns += ns * wait->weight;
	} else {
		vec_push(&log->waits, wait->doing);
		add(log, (struct moment){.kind = MOMENT_WAIT,
					 .begin_ns = wait->span.begin_ns,
					 .ns = ns,
					 .stack = wait->doing.stack,
					 .value = log->waits.count - 1});
	}
}

void stall_log_finish(struct stall_log *log)
{
	if (!log || !log->moments.items)
		return;
	judge(log);
	log->has_turns = stall_watch_has_turns(&log->watch);
	log->turn_ns = stall_watch_turn_ns(&log->watch);
	stall_watch_free(&log->watch);
	vec_free(&log->moments);
	vec_free(&log->waits);
}

void stall_log_free(struct stall_log *log)
{
	if (!log)
		return;
	for (size_t i = 0; i < WAIT_CLASS_COUNT; i++) {
		if (log->by_class[i])
			ledger_free(&log->by_class[i]->profile);
		free(log->by_class[i]);
	}
	stall_watch_free(&log->watch);
	vec_free(&log->moments);
	vec_free(&log->waits);
	free(log);
}

void stall_set_merge(struct stall_set *into, const struct stall_set *other)
{
	uint64_t count = into->count + other->count;

	for (size_t i = 0; i < MIN(other->count, STALLS_LISTED); i++)
		note_begin(into, other->first_ns[i]);
	into->count = count;
	into->ns += other->ns;
	into->max_ns = MAX(into->max_ns, other->max_ns);
	VEC_FOREACH(item, &other->profile.items)
		profile_add(&into->profile, item->key.site, item->ns, item->count);
	if (other->wait_ns > into->wait_ns) {
		into->wait = other->wait;
		into->wait_ns = other->wait_ns;
	}
}
