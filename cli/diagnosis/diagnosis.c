#include "cli/diagnosis/diagnosis.h"

/* Running is what a program is for, so a wait or a stall that explains a quarter as much is the better lead. */
#define WEIGHT_OF_RUNNING 0.25
/* A busy machine stretches every other cause too, so its share overstates what more CPU would gain. */
#define WEIGHT_OF_NO_CPU 0.5
/* Growth ends in a failure, so it comes before hot code. It comes after a wait that takes much of the time. The part
 * of the growth that a finding explains moves it between these two shares. */
#define LEAST_WEIGHT_OF_GROWTH 0.26
#define MOST_WEIGHT_OF_GROWTH 0.4
/* More CPU would not stop the growth. No other wait can have a larger share than this beside so large a shortage. */
#define MOST_WEIGHT_OF_NO_CPU (1.0 / 3)

void diagnosis_start(struct diagnosis *diagnosis, struct report *report)
{
	diagnosis->report = report;
	evidence_start(&diagnosis->evidence, report);
}

bool diagnosis_explains(const struct diagnosis *diagnosis, uint32_t site)
{
	VEC_FOREACH(function, &diagnosis->explained)
		if (site_has_function(diagnosis->report, site, *function))
			return true;
	return false;
}

double finding_weight(const struct finding *finding)
{
	double share = finding->share.value;

	if (finding_is_growth(finding))
		return LEAST_WEIGHT_OF_GROWTH + (MOST_WEIGHT_OF_GROWTH - LEAST_WEIGHT_OF_GROWTH) * share;
	if (finding->cause == CAUSE_CPU)
		return share * WEIGHT_OF_RUNNING;
	return finding->cause == CAUSE_NO_CPU ? MIN(share * WEIGHT_OF_NO_CPU, MOST_WEIGHT_OF_NO_CPU) : share;
}

unsigned finding_urgency(const struct finding *finding)
{
	return CAUSE_COUNT - (finding_is_slow(finding) || finding_is_growth(finding) ? CAUSE_LOCK : finding->cause);
}

int finding_compare_urgency(const void *a, const void *b)
{
	const struct finding *x = a, *y = b;

	if (finding_urgency(x) != finding_urgency(y))
		return COMPARE(finding_urgency(y), finding_urgency(x));
	if (finding_weight(x) != finding_weight(y))
		return COMPARE(finding_weight(y), finding_weight(x));
	return COMPARE(y->ns, x->ns) ?: strcmp(x->text, y->text);
}

/* A JVM's thread tries for a monitor again every second, so its wait is many. Their chain ends in another lock. */
static bool waits_in_cycle(const struct cost_group *group)
{
	uint64_t ns = 0;

	VEC_FOREACH(share, &group->shares)
		ns += share->root.class == WAIT_LOCK ? share->ns : 0;
	return group->doing.cause.kind == LOCK_MONITOR && ns > group->ns / 2;
}

/* Waits that never end are the deadlock's or the hang's, and would only be told a second time. */
static void set_stuck_waits_aside(struct diagnosis *diagnosis)
{
	VEC_FOREACH(finding, &diagnosis->findings) {
		if (finding->cause != CAUSE_DEADLOCK && finding->cause != CAUSE_HANG)
			continue;
		VEC_FOREACH(group, &diagnosis->costs)
			if (group->count <= group->threads.items.count || waits_in_cycle(group) ||
			    (threads_have(&group->threads, finding->thread) && group->doing.stack == finding->site))
				group->is_explained = true;
	}
}

static void work_out_share(const struct evidence *evidence, struct finding *finding)
{
	double share = share_of(finding->ns, evidence->useful_ns);

	finding->share =
		(struct range){.value = share, .low = share, .high = share, .is_exact = !finding->is_estimated};
	if (!finding->is_estimated)
		return;
	finding->share.low = MIN(share, share_of((uint64_t)finding->range.low, evidence->useful_ns));
	finding->share.high = MAX(share, share_of((uint64_t)finding->range.high, evidence->useful_ns));
}

static void note_doubts(struct diagnosis *diagnosis)
{
	VEC_FOREACH(group, &diagnosis->costs) {
		if (!cost_group_is_doubtful(&diagnosis->evidence, group))
			continue;
		_free_ char *doing = doing_phrase(diagnosis->report, &group->doing);

		report_note(diagnosis->report,
			    "Too few samples to judge: threads may spend much time %s. A longer capture would tell.",
			    doing);
		return;
	}
}

static void apply_rules(struct diagnosis *diagnosis)
{
	diagnosis->costs = costs_of(&diagnosis->evidence);
	set_stuck_waits_aside(diagnosis);
	diagnose_go_mutexes(diagnosis);
	diagnose_cpu_shortage(diagnosis);
	diagnose_pauses(diagnosis);
	diagnose_spins(diagnosis);
	diagnose_blocked_stalls(diagnosis);
	diagnose_locks(diagnosis);
	diagnose_peers(diagnosis);
	diagnose_storage(diagnosis);
	diagnose_sleeps(diagnosis);
	diagnose_running_stalls(diagnosis);
	diagnose_hot_code(diagnosis);
	note_doubts(diagnosis);
}

void diagnosis_conclude(struct diagnosis *diagnosis)
{
	evidence_conclude(&diagnosis->evidence);
	if (diagnosis->evidence.has_times)
		apply_rules(diagnosis);
	diagnose_growth(diagnosis);
	diagnose_oom_kills(diagnosis);
	VEC_FOREACH(finding, &diagnosis->findings) {
		if (finding->ns > 0)
			work_out_share(&diagnosis->evidence, finding);
		if (!finding->function)
			finding->function = site_function(diagnosis->report, finding->site);
	}
	vec_sort(&diagnosis->findings, finding_compare_urgency);
}

void diagnosis_free(struct diagnosis *diagnosis)
{
	finding_list_free(&diagnosis->findings);
	cost_group_list_free(&diagnosis->costs);
	evidence_free(&diagnosis->evidence);
	vec_free(&diagnosis->explained);
}
