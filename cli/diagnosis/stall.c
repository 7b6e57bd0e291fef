/* Cause `stall`: a thread that is usually quick now and then runs or blocks for long. lib/trace/stall.h has the rule
 * for one stall; this decides when they add up to a finding, and what is to blame. */
#include "cli/diagnosis/diagnosis.h"
#include "cli/diagnosis/stall_log.h"

/* Twenty samples, so that no finding rests on a handful; and enough of the time to reach a 99th percentile. */
#define MIN_TOTAL_NS (200 * NS_PER_MS)
#define MIN_LOAD 0.01
/* The function to blame has nearly all of the stalls' time under it. If that one is just the dispatcher of the ordinary
 * work too, the stalls have several causes, and the largest is named. */
#define CULPRIT_SHARE 0.85
#define PARTIAL_CULPRIT_SHARE 0.4
#define COMMON_SHARE 0.2
#define MIN_ORDINARY_NS (100 * NS_PER_MS)

/* The stalls of one class in one process. */
struct stalls {
	enum wait_class class;
	struct stall_set set;
	struct ledger threads;
	struct ledger samples; /* all of those threads' */
};

static bool is_common(const struct report *report, const struct stalls *stalls, const char *function)
{
	const struct ledger *inside = &stalls->set.profile;
	uint64_t ordinary_ns = stalls->samples.ns - MIN(stalls->samples.ns, inside->ns);
	uint64_t under_ns = profile_time_under(report, &stalls->samples, function);

	under_ns -= MIN(under_ns, profile_time_under(report, inside, function));
	return ordinary_ns >= MIN_ORDINARY_NS && share_of(under_ns, ordinary_ns) >= COMMON_SHARE;
}

static void tell_times(struct finding *finding, const struct stall_set *set)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	for (size_t i = 0; i < MIN(set->count, STALLS_LISTED); i++)
		out_printf(&text, "%s%.2f s", i ? ", " : "", (double)set->first_ns[i] / NS_PER_SEC);
	finding_detail(finding, "at", "%s%s", out_string(&text), set->count > STALLS_LISTED ? ", ..." : "");
}

static struct finding *add_finding(struct diagnosis *diagnosis, const struct stalls *stalls,
				   const struct stall_log *log)
{
	const struct stall_set *set = &stalls->set;
	_free_ char *usually = log->has_turns ? xasprintf("%s usually works for %s at a time",
							  stalls->threads.items.count > 1 ? "each" : "it",
							  format_duration(log->turn_ns).text)
					      : xstrdup("the rest of its work is brief");
	struct finding *finding =
		finding_add(&diagnosis->findings, CAUSE_STALL, stalls->class == WAIT_NONE ? "cpu" : "waits",
			    "%s%s stalled %s time%s, for up to %s; %s.",
			    log->is_event_loop && stalls->threads.items.count == 1 ? "the event loop of " : "",
			    phrase_threads(&stalls->threads).text, format_count(set->count).text, PLURAL(set->count),
			    format_duration(set->max_ns).text, usually);

	finding->ns = set->ns;
	finding->thread = longest_thread(&stalls->threads);
	return finding;
}

static void find_running(struct diagnosis *diagnosis, const struct stalls *stalls, const struct stall_log *log)
{
	const struct report *report = diagnosis->report;
	struct hot_function culprit = profile_innermost(report, &stalls->set.profile, CULPRIT_SHARE);
	bool is_distinct = !culprit.name || !is_common(report, stalls, culprit.name);

	/* The phases of a batch job are long runs too. Without a loop to be seen, it must be one thing that comes back.
	 */
	if (!log->has_turns && (stalls->set.count < 2 || !is_distinct))
		return;
	if (culprit.name && diagnosis_explains(diagnosis, culprit.site))
		return;
	if (!is_distinct)
		culprit = profile_innermost(report, &stalls->set.profile, PARTIAL_CULPRIT_SHARE);
	_cleanup_(hot_function_list_free) hot_function_list functions =
		profile_by_function(report, &stalls->set.profile);
	struct finding *finding = add_finding(diagnosis, stalls, log);

	/* In a stripped program an address has to do. */
	if (functions.count > 0 && !culprit.name)
		culprit = functions.items[0];
	if (culprit.name) {
		_free_ char *place = hot_function_text(report, &culprit);

		finding->site = culprit.site;
		finding->function = culprit.name;
		finding_detail(finding, "running in", "%s", place);
		vec_push(&diagnosis->explained, culprit.name);
	}
	if (functions.count > 0 && !streq(functions.items[0].name, culprit.name)) {
		_free_ char *name = hot_function_name(report, &functions.items[0]);

		finding_detail(finding, "of that", "%s in %s", PERCENT(functions.items[0].ns, stalls->set.profile.ns),
			       name);
	}
	tell_times(finding, &stalls->set);
}

/* An event loop must never block, so there the stall is the cause. A lock has a holder to blame, and any other thread
 * is allowed to block: those are left to the rule for that wait, which then needs less of it. */
static void find_blocked(struct diagnosis *diagnosis, const struct stalls *stalls, const struct stall_log *log)
{
	struct doing wait = stalls->set.wait;

	wait.stack = report_site(diagnosis->report, wait.stack, 0);
	struct cost_group *group = costs_find(diagnosis->report, &diagnosis->costs, &wait);
	bool is_most_of_it = !group || stalls->set.ns > group->ns / 2;

	if (!log->has_turns || !is_most_of_it)
		return;
	if (group && (!log->is_event_loop || stalls->class == WAIT_LOCK || doing_is_nagle(&wait))) {
		group->stalls += stalls->set.count;
		group->stall_max_ns = MAX(group->stall_max_ns, stalls->set.max_ns);
		return;
	}
	if (!log->is_event_loop)
		return;
	struct finding *finding = add_finding(diagnosis, stalls, log);
	_free_ char *doing = doing_phrase(diagnosis->report, &wait);

	finding->site = wait.stack;
	finding->object = doing_object(diagnosis->report, &wait);
	finding_detail(finding, "it was", "%s", doing);
	if (group) {
		group->is_explained = true;
		finding_take_other_end(diagnosis, finding, group, "other end");
	}
	tell_times(finding, &stalls->set);
}

static void add_thread(struct map *by_process, const struct thread_evidence *known, enum wait_class class)
{
	const struct stall_set *set = known->stalls->by_class[class];
	/* The workers of a pool have one name, whether they are threads or processes. */
	struct stalls *stalls = map_put(by_process, hash_text(class, known->thread->process->name), NULL);

	stalls->class = class;
	stall_set_merge(&stalls->set, set);
	ledger_add(&stalls->threads, &(struct ledger_key){.thread = known->thread}, set->ns, set->count);
	VEC_FOREACH(item, &known->samples.items)
		profile_add(&stalls->samples, item->key.site, item->ns, item->count);
}

/* A thread of Go runs one goroutine after another, and hands the rest to another thread if it blocks. So nothing waits
 * behind it. */
static bool can_stall(const struct evidence *evidence, const struct thread *thread)
{
	return !thread_serves_runtime(thread) && !map_get(&evidence->goroutines.processes, thread->process->index);
}

static void diagnose_stalls(struct diagnosis *diagnosis, bool blocked)
{
	const struct evidence *evidence = &diagnosis->evidence;
	_cleanup_(map_free) struct map by_process = MAP_OF(struct stalls);

	THREADS_FOREACH(known, evidence)
	for (size_t i = 0; known->stalls && i < WAIT_CLASS_COUNT; i++)
		if (known->stalls->by_class[i] && (i != WAIT_NONE) == blocked && can_stall(evidence, known->thread))
			add_thread(&by_process, known, i);
	MAP_FOREACH(struct stalls, stalls, &by_process) {
		const struct stall_log *log = evidence_of(evidence, longest_thread(&stalls->threads))->stalls;
		bool is_enough = stalls->set.ns >= MIN_TOTAL_NS && evidence_load(evidence, stalls->set.ns) >= MIN_LOAD;

		if (is_enough && stalls->class == WAIT_NONE)
			find_running(diagnosis, stalls, log);
		else if (is_enough)
			find_blocked(diagnosis, stalls, log);
		ledger_free(&stalls->set.profile);
		ledger_free(&stalls->threads);
		ledger_free(&stalls->samples);
	}
}

void diagnose_blocked_stalls(struct diagnosis *diagnosis)
{
	diagnose_stalls(diagnosis, true);
}

void diagnose_running_stalls(struct diagnosis *diagnosis)
{
	diagnose_stalls(diagnosis, false);
}
