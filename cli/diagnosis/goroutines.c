/* Causes `lock` and `threads` in a Go program, whose goroutines wait and pile up without any thread showing it. Those
 * that wait on a channel, a socket or a timer are idle, however many they are, unless their number keeps rising. */
#include <inttypes.h>

#include "cli/diagnosis/frames.h"
#include "cli/diagnosis/growth.h"

/* A mutex stands out if so many goroutines wait for it on average, in this share of the snapshots at least, and that is
 * this share of the useful time. */
#define MIN_WAITERS 0.4
#define MIN_SNAPSHOTS 3
#define MIN_SHARE_OF_SNAPSHOTS 0.2
#define MIN_SHARE 0.15
/* A second place is shown if it has this share of the first one's time. */
#define MIN_SHOWN_SHARE 0.25
#define PLACES_SHOWN 3

/* Goroutines that only move from one place to another add nothing to the process's count. */
#define MIN_SHARE_OF_RISE 0.5
/* A rise that is estimated must rest on so many more goroutines that were read. */
#define MIN_SEEN_RISE 6

/* Mutexes that are waited for most in the same place are one finding. */
struct contention {
	const struct go_mutex *worst;
	struct ledger waiters, holders;
	uint64_t mutexes, snapshots;
};

static const struct goroutine_group *group_in(const struct evidence *evidence, const struct ledger_item *item)
{
	return &evidence->goroutines.groups.items[item->key.other];
}

static void add_ledger(struct ledger *to, const struct ledger *from)
{
	VEC_FOREACH(item, &from->items)
		ledger_add(to, &item->key, item->ns, item->count);
}

static struct map contentions_of(const struct evidence *evidence)
{
	struct map contentions = MAP_OF(struct contention);

	MAP_FOREACH(struct go_mutex, mutex, &evidence->goroutines.mutexes) {
		_cleanup_(ledger_list_free) ledger_list places = ledger_sorted(&mutex->waiters, 1);

		if (places.count == 0)
			continue;
		struct contention *contention = map_put(&contentions, places.items[0].key.other, NULL);

		if (!contention->worst || mutex->waiters.ns > contention->worst->waiters.ns)
			contention->worst = mutex;
		add_ledger(&contention->waiters, &mutex->waiters);
		add_ledger(&contention->holders, &mutex->holders);
		contention->mutexes++;
		contention->snapshots += mutex->snapshots;
	}
	return contentions;
}

/* The last snapshot stands for some time past the window's end. */
static uint64_t waited_ns(const struct evidence *evidence, const struct contention *contention)
{
	const struct go_process *process = contention->worst->process;

	return (uint64_t)(goroutines_mean(process, contention->waiters.ns) *
			  (double)MIN(process->ns, evidence->window_ns));
}

static bool stands_out(const struct evidence *evidence, const struct contention *contention, uint64_t threads_ns)
{
	const struct go_process *process = contention->worst->process;
	uint64_t ns = waited_ns(evidence, contention);

	return goroutines_mean(process, contention->waiters.ns) >= MIN_WAITERS &&
	       contention->snapshots >= MIN_SNAPSHOTS &&
	       share_of(contention->snapshots, process->snapshots) >= MIN_SHARE_OF_SNAPSHOTS &&
	       share_of(ns, ns + threads_ns) >= MIN_SHARE;
}

static char *mutex_text(const struct contention *contention)
{
	const struct go_mutex *worst = contention->worst;

	if (contention->mutexes > 1 && 2 * worst->waiters.ns < contention->waiters.ns)
		return xasprintf("%s mutexes in one place", format_count(contention->mutexes).text);
	return worst->name ? xasprintf("the mutex %s", worst->name)
			   : xasprintf("the mutex at 0x%" PRIx64, worst->address);
}

static bool is_shown(const ledger_list *places, const struct ledger_item *place)
{
	return share_of(place->ns, places->items[0].ns) >= MIN_SHOWN_SHARE;
}

static void tell_waiters(const struct evidence *evidence, struct finding *finding, const struct contention *contention)
{
	_cleanup_(ledger_list_free) ledger_list places = ledger_sorted(&contention->waiters, PLACES_SHOWN);

	VEC_FOREACH(place, &places) {
		const struct goroutine_group *group = group_in(evidence, place);
		_free_ char *stack = goroutine_group_text(evidence->report, group, FINDING_FRAMES);
		bool is_read_write = site_has_function(evidence->report, group->site, "sync.(*RWMutex).RLock") ||
				     site_has_function(evidence->report, group->site, "sync.(*RWMutex).Lock");

		if (is_shown(&places, place))
			finding_detail(finding, finding->site ? "and in" : "waiting in", "%s, on a %s", stack,
				       is_read_write ? "sync.RWMutex" : "sync.Mutex");
		finding->site = finding->site ?: group->site;
	}
}

static char *doing_of(const struct report *report, const struct goroutine_group *group)
{
	_free_ char *stack = goroutine_group_text(report, group, FINDING_FRAMES);

	if (streq(group->state, "running") || streq(group->state, "runnable"))
		return xasprintf("%s in %s", group->state, stack);
	if (streq(group->state, "sleep"))
		return xasprintf("asleep in %s", stack);
	return xasprintf("waiting (%s) in %s", group->state, stack);
}

static void tell_holders(const struct evidence *evidence, struct finding *finding, const struct contention *contention)
{
	_cleanup_(ledger_list_free) ledger_list places = ledger_sorted(&contention->holders, PLACES_SHOWN);

	if (places.count == 0)
		finding_detail(finding, "held by", "unknown: no goroutine was seen between its Lock and its Unlock");
	VEC_FOREACH(place, &places) {
		const struct goroutine_group *group = group_in(evidence, place);
		_free_ char *doing = doing_of(evidence->report, group);

		if (is_shown(&places, place))
			finding_detail(finding, finding->other_doing ? "or by" : "held by",
				       "probably a goroutine that is %s (%s of %s snapshots)", doing,
				       format_count(MIN(place->count, group->process->snapshots)).text,
				       format_count(group->process->snapshots).text);
		if (finding->other_doing)
			continue;
		finding->other.pid = group->process->process->pid;
		finding->other_doing = TAKE_PTR(doing);
		finding->other_site = group->site;
	}
}

static void find_contention(struct diagnosis *diagnosis, const struct contention *contention)
{
	struct evidence *evidence = &diagnosis->evidence;
	const struct go_mutex *worst = contention->worst;
	double waiters = goroutines_mean(worst->process, contention->waiters.ns);
	_free_ char *mutex = mutex_text(contention);
	struct finding *finding =
		finding_add(&diagnosis->findings, CAUSE_LOCK, "goroutines", "on average %s goroutines wait for %s.",
			    growth_amount(waiters, false).text, mutex);
	struct estimate snapshots = estimate_of_ticks(waited_ns(evidence, contention), contention->snapshots);

	finding->ns = waited_ns(evidence, contention);
	finding->is_estimated = true;
	finding->range = estimate_total(&snapshots, NULL);
	finding->object = worst->name ? xstrdup(worst->name) : xasprintf("0x%" PRIx64, worst->address);
	tell_waiters(evidence, finding, contention);
	tell_holders(evidence, finding, contention);
	evidence->time.waiting_ns[WAIT_LOCK] += finding->ns;
	evidence->useful_ns += finding->ns;
}

void diagnose_go_mutexes(struct diagnosis *diagnosis)
{
	_cleanup_(map_free) struct map contentions = contentions_of(&diagnosis->evidence);
	uint64_t threads_ns = diagnosis->evidence.useful_ns;

	MAP_FOREACH(struct contention, contention, &contentions) {
		if (stands_out(&diagnosis->evidence, contention, threads_ns))
			find_contention(diagnosis, contention);
		ledger_free(&contention->waiters);
		ledger_free(&contention->holders);
	}
}

static bool piles_up(const struct goroutine_group *group)
{
	const struct go_process *process = group->process;
	double rise = (double)group->last - (double)group->first;

	return group->trend.shape == TREND_GROWING && rise > 0 &&
	       (group->last_seen == group->last || group->last_seen >= group->first_seen + MIN_SEEN_RISE) &&
	       (double)process->last - (double)process->first >= MIN_SHARE_OF_RISE * rise;
}

/* Of two that grow alike, the one with the program's own code is the better lead. */
static double lead_of(const struct report *report, const struct goroutine_group *group)
{
	bool is_own = site_has_own_frame(report, group->site);

	return group->trend.per_second * (is_own ? 2 : 1);
}

static void tell_pile(const struct report *report, struct finding *finding, const struct goroutine_group *group)
{
	_free_ char *stack = goroutine_group_text(report, group, FINDING_FRAMES);
	_free_ char *creator = goroutine_creator_text(report, group);

	finding_detail(finding, finding->site ? "and in" : "waiting in", "%s", stack);
	finding_detail(finding, "", "%s%s there (%s), %s more a second%s%s",
		       group->last_seen < group->last ? "about " : "", format_count(group->last).text, group->state,
		       growth_amount(group->trend.per_second, false).text, creator ? "; started by " : "",
		       creator ?: "");
	finding->site = finding->site ?: group->site;
}

static void find_pile_up(struct growth_case *growth, const struct go_process *process)
{
	const struct goroutine_group *piles[PLACES_SHOWN + 1] = {0};
	const struct report *report = growth->report;
	double per_second = 0, bytes_a_second = 0;

	VEC_FOREACH(group, &growth->diagnosis->evidence.goroutines.groups) {
		size_t at = PLACES_SHOWN;

		if (group->process != process || !piles_up(group))
			continue;
		per_second += group->trend.per_second;
		bytes_a_second += group->trend.per_second * (double)group->stack_bytes / (double)group->last;
		for (; at > 0 && (!piles[at - 1] || lead_of(report, piles[at - 1]) < lead_of(report, group)); at--)
			piles[at] = piles[at - 1];
		piles[at] = group;
	}
	if (!piles[0])
		return;
	struct finding *finding = finding_add(
		&growth->diagnosis->findings, CAUSE_THREADS, "goroutines",
		"goroutines pile up, by %s a second, from %s%s to %s.%s", growth_amount(per_second, false).text,
		process->read < process->slots ? "about " : "", format_count(process->first).text,
		format_count(process->last).text,
		streq(piles[0]->state, "IO wait") ? " They wait on connections, so it may just have more clients."
						  : "");

	for (size_t i = 0; i < PLACES_SHOWN && piles[i]; i++)
		if (piles[i]->trend.per_second >= MIN_SHOWN_SHARE * piles[0]->trend.per_second)
			tell_pile(report, finding, piles[i]);
	finding_detail(finding, "memory", "their stacks add %s a second", growth_amount(bytes_a_second, true).text);
	finding->growth = (struct finding_growth){.unit = "goroutines", .per_second = per_second};
	finding->share = (struct range){.value = 1, .is_exact = true};
	growth->handles_a_second += per_second;
	growth_explain(growth, finding, bytes_a_second);
}

void growth_find_goroutines(struct growth_case *growth)
{
	MAP_FOREACH(struct go_process *, process, &growth->diagnosis->evidence.goroutines.processes)
		find_pile_up(growth, *process);
}
