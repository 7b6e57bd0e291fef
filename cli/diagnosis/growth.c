/* Causes `heap` and `memory`, from the kernel's counters. Bursts show allocations but not which of them stay, so a
 * stack is blamed only if there is a second witness. Otherwise the growth is told with its suspects. report heap finds
 * growth in a heap that was recorded whole. */
#include "cli/diagnosis/diagnosis.h"

/* Growth is steady if most readings rise and little is given back. Below this rate it may be a cache warming up, and a
 * few seconds cannot tell. */
#define MIN_READINGS 6
#define MIN_RISING_SHARE 0.6
#define MIN_KEPT_SHARE 0.8
#define MIN_BYTES_A_SECOND MIB
#define MIN_SAMPLES 20
/* The function to blame has most of the first touches of new pages, or most of the allocated bytes. */
#define CULPRIT_SHARE 0.6
/* It is a witness that the same function allocates at least this share of the bytes, or that at least half of all that
 * is allocated stays. */
#define MIN_ALLOCATED_SHARE 0.2
#define MOST_ALLOCATED_FOR_EACH_KEPT 2
/* Without a culprit, the growth must be a good part of the process: a collector's heap rises between collections too.
 */
#define MIN_UNEXPLAINED_SHARE 0.1
#define SUSPECTS_SHOWN 3
#define MIN_SUSPECT_SHARE 0.1

void growth_see_counters(struct evidence *evidence, const struct process *process)
{
	const struct process_counters *counters = &process->counters;

	/* A program that has just started is expected to grow. */
	if (!counters->resources.known || !report_is_about(evidence->report, process) || counters->usage.from_birth)
		return;
	struct memory_trend *trend = map_put(&evidence->memory_trends, process->index, NULL);
	uint64_t bytes = counters->resources.last.anonymous + counters->resources.last.swapped;

	if (!trend->process) {
		*trend = (struct memory_trend){.process = process, .first_ns = counters->resources.last_ns};
	} else if (counters->resources.last_ns > trend->last_ns) {
		trend->readings++;
		trend->rises += bytes > trend->bytes;
		trend->gained_bytes += bytes - MIN(bytes, trend->bytes);
		trend->lost_bytes += trend->bytes - MIN(bytes, trend->bytes);
	}
	trend->bytes = bytes;
	trend->last_ns = counters->resources.last_ns;
}

void growth_see_allocation(struct evidence *evidence, const struct block *block)
{
	if (!block->burst || !evidence_is_target(evidence, block->thread))
		return;
	profile_add(&evidence->allocations, report_site(evidence->report, block->stack, block->location),
		    block->size * block->weight, 1);
	estimate_add_call(&evidence->allocated_bytes, (double)block->size, (double)block->weight, block->burst,
			  block->thread->tid);
}

/* 0 unless it grows steadily. */
static uint64_t bytes_a_second(const struct memory_trend *trend)
{
	uint64_t kept_bytes = trend->gained_bytes - MIN(trend->gained_bytes, trend->lost_bytes);

	if (trend->readings < MIN_READINGS || share_of(trend->rises, trend->readings) < MIN_RISING_SHARE ||
	    share_of(kept_bytes, trend->gained_bytes) < MIN_KEPT_SHARE)
		return 0;
	return (uint64_t)((double)kept_bytes * NS_PER_SEC / (double)(trend->last_ns - trend->first_ns));
}

static struct ledger first_touches(const struct evidence *evidence)
{
	struct ledger touches = {0};

	THREADS_FOREACH(known, evidence)
	MAP_FOREACH(struct ledger_item, item, &known->samples.items)
		if (site_kernel_work(evidence->report, item->key.site) == KERNEL_NEW_PAGE)
			profile_add(&touches, item->key.site, item->ns, item->count);
	return touches;
}

static bool has_heap_finding(const struct diagnosis *diagnosis)
{
	VEC_FOREACH(finding, &diagnosis->findings)
		if (finding->cause == CAUSE_HEAP)
			return true;
	return false;
}

/* The innermost function that both touches the new pages and allocates. */
static struct hot_function toucher_that_allocates(const struct evidence *evidence, struct hot_function toucher)
{
	struct stack_names names = site_frames(evidence->report, toucher.site);

	for (uint32_t i = toucher.frame; i < MIN(names.count, toucher.frame + FINDING_FRAMES); i++) {
		const char *name = names.details[i]->function;

		if (share_of(profile_time_under(evidence->report, &evidence->allocations, name),
			     evidence->allocations.ns) >= MIN_ALLOCATED_SHARE)
			return toucher;
	}
	return (struct hot_function){0};
}

static bool find_heap(struct diagnosis *diagnosis, uint64_t rate)
{
	const struct evidence *evidence = &diagnosis->evidence;
	const struct report *report = diagnosis->report;
	_cleanup_(ledger_free) struct ledger touches = first_touches(evidence);
	const struct ledger *witness = &touches;
	double kept_bytes = (double)rate * (double)report_coverage(report, ZONE_HEAP).sampled_ns / NS_PER_SEC;
	struct hot_function culprit = {0};

	if (touches.count >= MIN_SAMPLES)
		culprit = toucher_that_allocates(evidence, profile_innermost(report, &touches, CULPRIT_SHARE));
	if (!culprit.name && estimate_is_firm(&evidence->allocated_bytes) &&
	    (double)evidence->allocations.ns <= MOST_ALLOCATED_FOR_EACH_KEPT * kept_bytes) {
		witness = &evidence->allocations;
		culprit = profile_innermost(report, witness, CULPRIT_SHARE);
	}
	if (!culprit.name)
		return false;
	_free_ char *place = hot_function_text(report, &culprit);
	struct finding *finding =
		finding_add(&diagnosis->findings, CAUSE_HEAP, "heap", "resident memory rises steadily, by %s a second.",
			    format_size(rate).text);

	finding->site = culprit.site;
	finding->function = culprit.name;
	finding->share = (struct range){.value = share_of(culprit.ns, witness->ns), .is_exact = true};
	finding_detail(finding, "growing in", "%s", place);
	finding_detail(finding, "evidence", "%s of the %s are there (%s samples); frees were not recorded",
		       PERCENT(culprit.ns, witness->ns),
		       witness == &touches ? "first touches of new pages" : "allocated bytes",
		       format_count(culprit.count).text);
	return true;
}

static void tell_suspects(const struct report *report, struct finding *finding, const struct ledger *profile,
			  const char *measure)
{
	_cleanup_(ledger_list_free) ledger_list sites = ledger_sorted(profile, SUSPECTS_SHOWN);

	if (profile->count < MIN_SAMPLES)
		return;
	VEC_FOREACH(item, &sites) {
		_free_ char *place = site_own_text(report, item->key.site);

		if (share_of(item->ns, profile->ns) < MIN_SUSPECT_SHARE)
			return;
		finding_detail(finding, finding->site ? "" : "suspects", "%s of %s: %s", PERCENT(item->ns, profile->ns),
			       measure, place);
		finding->site = finding->site ?: item->key.site;
	}
}

static void find_memory(struct diagnosis *diagnosis, const struct memory_trend *worst, uint64_t rate)
{
	_cleanup_(ledger_free) struct ledger touches = first_touches(&diagnosis->evidence);
	struct finding *finding = finding_add(
		&diagnosis->findings, CAUSE_MEMORY, "heap",
		"resident memory rises steadily, by %s a second; %s/%u now has %s. What keeps it is not certain.",
		format_size(rate).text, worst->process->name, worst->process->pid, format_size(worst->bytes).text);

	tell_suspects(diagnosis->report, finding, &touches, "new pages");
	tell_suspects(diagnosis->report, finding, &diagnosis->evidence.allocations, "allocated bytes");
	if (diagnosis->evidence.allocations.count > 0)
		finding_detail(finding, "to be sure",
			       "record with --zones heap, which sees every free and has no overhead limit");
}

void diagnose_growth(struct diagnosis *diagnosis)
{
	const struct memory_trend *worst = NULL;
	uint64_t rate = 0;

	MAP_FOREACH(struct memory_trend, trend, &diagnosis->evidence.memory_trends) {
		rate += bytes_a_second(trend);
		if (!worst || bytes_a_second(trend) > bytes_a_second(worst))
			worst = trend;
	}
	if (!worst || rate < MIN_BYTES_A_SECOND || has_heap_finding(diagnosis) || find_heap(diagnosis, rate))
		return;
	if (share_of(worst->gained_bytes, worst->bytes) >= MIN_UNEXPLAINED_SHARE)
		find_memory(diagnosis, worst, rate);
}
