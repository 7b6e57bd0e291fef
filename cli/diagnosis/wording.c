/* What the rules say alike. */
#include <stdio.h>

#include "cli/diagnosis/diagnosis.h"

/* What the other end did is told if it covers this much of the wait. */
#define MIN_DOING_SHARE 0.15
#define MOST_DOINGS 2

struct phrase phrase_threads(const struct ledger *threads)
{
	struct phrase phrase;

	if (threads->items.count == 1)
		snprintf(phrase.text, sizeof(phrase.text), "%s", thread_label(longest_thread(threads), 0).text);
	else
		snprintf(phrase.text, sizeof(phrase.text), "%s threads", format_count(threads->items.count).text);
	return phrase;
}

struct phrase phrase_share(const struct evidence *evidence, const struct ledger *threads)
{
	uint64_t useful_ns = 0;
	struct phrase phrase;

	VEC_FOREACH(item, &threads->items) {
		const struct thread_evidence *known = evidence_of(evidence, item->key.thread);

		useful_ns += known ? time_useful_ns(&known->time) : item->ns;
	}
	/* Without the time that they ran, a share would always be 100%. */
	if (evidence->time.running_ns == 0)
		snprintf(phrase.text, sizeof(phrase.text), "%s", format_duration(threads->ns).text);
	else
		snprintf(phrase.text, sizeof(phrase.text), "%s%s of %s working time",
			 evidence->waits->sampled ? "about " : "", PERCENT(threads->ns, useful_ns),
			 threads->items.count == 1 ? "its" : "their");
	return phrase;
}

char *doing_phrase(const struct report *report, const struct doing *doing)
{
	_free_ char *what = doing_text(report, doing);
	_free_ char *place = doing->stack ? site_own_text(report, doing->stack) : NULL;
	const char *state =
		doing->cause.activity == ACTIVITY_BLOCKED && doing->class != WAIT_STOPPED ? "blocked on " : "";

	if (doing->cause.activity == ACTIVITY_UNKNOWN)
		return xstrdup("doing something that was not recorded");
	if (doing->class == WAIT_SLEEP)
		return xasprintf("asleep%s%s", place ? " in " : "", place ?: "");
	return xasprintf("%s%s%s%s", doing->class == WAIT_IDLE ? "idle, in " : state, what, place ? " in " : "",
			 place ?: "");
}

uint64_t two_digits(uint64_t count)
{
	uint64_t unit = 1;

	while (count / unit >= 100)
		unit *= 10;
	return (count + unit / 2) / unit * unit;
}

void finding_take_group(struct diagnosis *diagnosis, struct finding *finding, const struct cost_group *group,
			const char *label)
{
	const struct report *report = diagnosis->report;

	finding->ns = group->ns + group->behind_ns;
	finding->range = estimate_total(&group->time, NULL);
	finding->is_estimated = !finding->range.is_exact;
	finding->range.low += (double)group->behind_ns;
	finding->range.high += (double)group->behind_ns;
	finding->thread = longest_thread(&group->threads);
	finding->site = group->doing.stack;
	if (group->class != WAIT_SLEEP && group->doing.cause.activity == ACTIVITY_BLOCKED)
		finding->object = doing_object(report, &group->doing);
	if (finding->site) {
		_free_ char *place = site_own_text(report, finding->site);

		finding_detail(finding, label, "%s", place);
	}
	if (group->count > 0)
		finding_detail(finding, "waits", "%s%s of %s on average, and up to %s",
			       finding->is_estimated ? "about " : "",
			       format_count(finding->is_estimated ? two_digits(group->count) : group->count).text,
			       format_duration((group->ns - group->running_ns) / group->count).text,
			       format_duration(group->max_ns).text);
	if (share_of(group->running_ns, group->ns) >= MIN_DOING_SHARE)
		finding_detail(finding, "of that", "%s is the kernel's own work for it, on a CPU",
			       PERCENT(group->running_ns, group->ns));
	if (group->stalls > 0)
		finding_detail(finding, "stalls", "it stopped an otherwise quick thread %s time%s, for up to %s",
			       format_count(group->stalls).text, PLURAL(group->stalls),
			       format_duration(group->stall_max_ns).text);
	if (group->behind_ns > 0) {
		_free_ char *behind = doing_phrase(report, &group->behind);

		finding_detail(finding, "behind it", "%s, %s", thread_label(group->behind.thread, 0).text, behind);
	}
}

/* One thing that the other end did. Its running is one thing, however many stacks the samples have. */
struct activity_total {
	struct share share;
	uint64_t ns, samples;
	struct ledger profile;
};

typedef VEC(struct activity_total) activity_list;

static int longest_first(const void *a, const void *b)
{
	const struct activity_total *x = a, *y = b;

	return x->ns != y->ns ? COMPARE(y->ns, x->ns) : COMPARE(x->share.doing.stack, y->share.doing.stack);
}

bool share_stood_in_queue(const struct diagnosis *diagnosis, const struct cost_group *group, const struct share *share)
{
	return group->class == WAIT_LOCK && share->doing.class == WAIT_LOCK && share->root.thread &&
	       costs_find(diagnosis->report, &diagnosis->costs, &share->doing) == group;
}

static share_list shares_past_queue(const struct diagnosis *diagnosis, const struct cost_group *group)
{
	share_list shares = {0};

	VEC_FOREACH(item, &group->shares) {
		struct share share = *item;

		if (share_stood_in_queue(diagnosis, group, &share))
			share.doing = share.root;
		vec_push(&shares, share);
	}
	return shares;
}

static activity_list activities_of(const share_list *shares)
{
	_cleanup_(share_list_free) share_list merged = share_list_by(shares, SHARE_DOING | SHARE_ANY_THREAD);
	activity_list list = {0};
	size_t running = SIZE_MAX;

	VEC_FOREACH(share, &merged) {
		if (!share->doing.thread || share->doing.cause.activity == ACTIVITY_UNKNOWN)
			continue;
		if (share->doing.cause.activity != ACTIVITY_RUNNING) {
			vec_push(&list, (struct activity_total){.share = *share, .ns = share->ns});
			continue;
		}
		if (running == SIZE_MAX) {
			running = list.count;
			vec_push(&list, (struct activity_total){.share = *share});
		}
		list.items[running].ns += share->ns;
		list.items[running].samples += share->samples;
		if (share->doing.stack)
			profile_add(&list.items[running].profile, share->doing.stack, share->ns, share->samples);
	}
	vec_sort(&list, longest_first);
	return list;
}

/* Sets the site of what it tells. */
static char *running_phrase(struct diagnosis *diagnosis, const struct activity_total *activity, uint32_t *site)
{
	struct hot_function hot = profile_innermost(diagnosis->report, &activity->profile, 0.6);

	*site = hot.name ? hot.site : activity->share.doing.stack;
	if (!*site)
		return xstrdup("running");
	_free_ char *place =
		hot.name ? hot_function_text(diagnosis->report, &hot) : site_own_text(diagnosis->report, *site);

	if (hot.name)
		vec_push(&diagnosis->explained, hot.name);
	return xasprintf("running in %s", place);
}

static void mark_explained(struct diagnosis *diagnosis, const struct doing *doing, const struct cost_group *by)
{
	struct cost_group *group = costs_find(diagnosis->report, &diagnosis->costs, doing);

	if (group && group != by && group->ns <= 2 * by->ns + by->behind_ns)
		group->is_explained = true;
}

static void tell_root(struct diagnosis *diagnosis, struct finding *finding, const struct cost_group *group,
		      const share_list *shares)
{
	_cleanup_(share_list_free) share_list roots = share_list_by(shares, SHARE_ROOT | SHARE_ANY_THREAD);
	const struct share *root = roots.items;

	if (roots.count == 0 || !root->doing.thread || !root->root.thread || root->root.thread == root->doing.thread ||
	    share_of(root->ns, group->ns) < MIN_DOING_SHARE)
		return;
	_free_ char *doing = doing_phrase(diagnosis->report, &root->root);

	finding_detail(finding, "in the end", "%s, %s, for %s of that time", thread_label(root->root.thread, 0).text,
		       doing, PERCENT(root->ns, group->ns));
	mark_explained(diagnosis, &root->root, group);
}

static void tell_activities(struct diagnosis *diagnosis, struct finding *finding, const struct cost_group *group,
			    const share_list *shares)
{
	activity_list activities = activities_of(shares);

	for (size_t i = 0; i < activities.count; i++) {
		struct activity_total *activity = &activities.items[i];
		const struct doing *doing = &activity->share.doing;
		uint32_t site = doing->stack;

		if (i < MOST_DOINGS && share_of(activity->ns, group->ns) >= MIN_DOING_SHARE) {
			_free_ char *text = doing->cause.activity == ACTIVITY_RUNNING
						    ? running_phrase(diagnosis, activity, &site)
						    : doing_phrase(diagnosis->report, doing);

			finding_detail(finding, i == 0 ? "which was" : "", "%s, for %s of that time", text,
				       PERCENT(activity->ns, group->ns));
			mark_explained(diagnosis, doing, group);
			if (i == 0) {
				finding->other_doing = TAKE_PTR(text);
				finding->other_site = site;
			}
		}
		ledger_free(&activity->profile);
	}
	vec_free(&activities);
}

/* Another process is known by its own name, and not by that of the thread that happened to answer. */
static struct party as_process(const struct report *report, const struct cost_group *group, const struct party *party)
{
	const struct process *process = model_end_process(report->input->model, &(struct other_end){.pid = party->pid});
	const struct resource *resource = group->doing.resource;
	struct party named = {.pid = party->pid};

	if (process) {
		snprintf(named.name, sizeof(named.name), "%.*s", (int)sizeof(named.name) - 1, process->name);
		return named;
	}
	for (size_t i = 0; resource && i < resource->ends.count; i++) {
		if (resource->ends.items[i].pid == party->pid) {
			memcpy(named.name, resource->ends.items[i].name, sizeof(named.name) - 1);
			return named;
		}
	}
	return *party;
}

/* How many besides the first it takes to cover nearly all of the time. */
static size_t count_others(const share_list *others, bool by_process)
{
	_cleanup_(map_free) struct map seen = MAP_OF(bool);
	uint64_t total_ns = 0, ns = 0;

	VEC_FOREACH(share, others)
		total_ns += share->other ? share->ns : 0;
	VEC_FOREACH(share, others) {
		if (!share->other || share_of(ns, total_ns) >= 0.95)
			continue;
		map_put(&seen, by_process ? share->other->pid : share->other->tid, NULL);
		ns += share->ns;
	}
	return MAX(seen.count, 1) - 1;
}

void finding_take_other_end(struct diagnosis *diagnosis, struct finding *finding, const struct cost_group *group,
			    const char *label)
{
	const struct report *report = diagnosis->report;
	_cleanup_(share_list_free) share_list others = share_list_by(&group->shares, SHARE_OTHER);
	_cleanup_(share_list_free) share_list wakes = share_list_by(&group->shares, SHARE_WAKE_STACK);
	_cleanup_(share_list_free) share_list shares = shares_past_queue(diagnosis, group);
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	const struct party *other = NULL;

	VEC_FOREACH(share, &others)
		other = other ?: share->other;
	if (!other)
		return;
	bool is_elsewhere = other->pid && other->pid != group->doing.thread->process->pid;
	struct party shown = is_elsewhere ? as_process(report, group, other) : *other;
	size_t more = count_others(&others, is_elsewhere);

	finding->other = other->thread ? *other : shown;
	finding->other.tid = other->tid;
	finding->other_site = wakes.items[0].wake_stack;
	out_text(&text, party_label(&shown).text);
	if (more > 0)
		out_printf(&text, " and %s other%s", format_count(more).text, PLURAL(more));
	if (group->class == WAIT_LOCK && site_has_own_frame(report, finding->other_site)) {
		_free_ char *place = site_own_text(report, finding->other_site);

		out_printf(&text, ", released in %s", place);
	} else if (is_elsewhere && !model_end_process(report->input->model, &(struct other_end){.pid = other->pid})) {
		out_text(&text, ", not traced");
	}
	finding_detail(finding, label, "%s", out_string(&text));
	tell_activities(diagnosis, finding, group, &shares);
	tell_root(diagnosis, finding, group, &shares);
}
