/* Cause `peer`: the target waits for another process, or for another host. */
#include "cli/diagnosis/diagnosis.h"

/* A client that asks as fast as it can always waits for its server. That is a finding only if the replies are slow: for
 * half of the time they take SLOW_REPLY_NS, or they take this long on average, or the server is seen to be held up. */
#define SLOW_MEAN_NS (2 * NS_PER_MS)
/* An event loop's connections are looked at every 20 ms, so a reply that is seen at all seems to take about that long.
 * It is slow from twice that on. Nagle's algorithm is always a fault. */
#define SLOW_UPSTREAM_NS (40 * NS_PER_MS)
/* At least this many replies, and a request outstanding for a quarter of the time. */
#define MIN_REPLIES 3
#define MIN_UPSTREAM_LOAD 0.25
/* A request that makes no finding is still mentioned if it waits this long. */
#define LONG_SILENCE_NS NS_PER_SEC
#define SILENCES_NOTED 3

#define NAGLE_ADVICE "set TCP_NODELAY on %s socket, or send each message in one write"

static bool is_held_up(const struct cost_group *group)
{
	uint64_t ns = 0;

	VEC_FOREACH(share, &group->shares)
		if (share->doing.thread && share->root.thread != group->doing.thread &&
		    share->root.class != WAIT_NONE && share->root.class != WAIT_NO_CPU &&
		    share->root.class != WAIT_IDLE)
			ns += share->ns;
	return ns > group->ns / 2;
}

static bool is_slow(const struct cost_group *group)
{
	uint64_t starved_ns = 0;

	/* Replies are late on any machine that is short of CPU, and the peer is not to blame. */
	VEC_FOREACH(share, &group->shares)
		if (share->doing.class == WAIT_NO_CPU)
			starved_ns += share->ns;
	if (group->stalls > 0 || !(group->doing.flags & WAIT_FOR_REPLY || group->doing.action == ACTION_CONNECT))
		return true;
	return group->slow_ns > group->ns / 2 ||
	       (group->ns - MIN(starved_ns, group->ns)) / MAX(group->count, 1) >= SLOW_MEAN_NS || is_held_up(group);
}

static char *waited_for(const struct report *report, const struct doing *doing)
{
	_free_ char *object = doing_object(report, doing);

	if (doing->class == WAIT_CHILD)
		return xstrdup("for the commands that it starts");
	if (!doing->resource)
		return xasprintf("in %s", object);
	if (doing_is_nagle(doing))
		return xasprintf("on %s, for data that Nagle's algorithm holds back until a delayed ACK", object);
	if (doing->action == ACTION_WRITE)
		return xasprintf("to write to %s, which its reader does not empty fast enough", object);
	if (doing->action == ACTION_CONNECT)
		return xasprintf("to connect: %s", object);
	return xasprintf("for %s on %s", doing->flags & WAIT_FOR_REPLY ? "replies" : "data", object);
}

static void find_blocking(struct diagnosis *diagnosis, const struct cost_group *group)
{
	_free_ char *what = waited_for(diagnosis->report, &group->doing);
	struct finding *finding = finding_add(&diagnosis->findings, CAUSE_PEER, "waits", "%s spent %s waiting %s.",
					      phrase_threads(&group->threads).text,
					      phrase_share(&diagnosis->evidence, &group->threads).text, what);

	finding_take_group(diagnosis, finding, group, "waiting in");
	finding_take_other_end(diagnosis, finding, group, "other end");
	if (doing_is_nagle(&group->doing))
		finding_detail(finding, "fix", NAGLE_ADVICE, group->doing.flags & WAIT_NAGLE ? "this" : "the peer's");
}

static bool has_finding_for(const struct diagnosis *diagnosis, const struct upstream *upstream)
{
	VEC_FOREACH(finding, &diagnosis->findings)
		if (finding->cause == CAUSE_PEER && finding->object && streq(finding->object, upstream->resource->name))
			return true;
	return false;
}

static struct ledger samples_of_process(const struct evidence *evidence, const struct process *peer)
{
	struct ledger all = {0};

	MAP_FOREACH(struct ledger, samples, &evidence->peer_samples) {
		if (model_thread_at(evidence->report->input->model, map_key(samples))->process != peer)
			continue;
		VEC_FOREACH(item, &samples->items)
			profile_add(&all, item->key.site, item->ns, item->count);
	}
	return all;
}

/* A peer is sampled without its syscalls, so a sleep within a request may not count. It is one if it is about as long
 * as the reply takes. */
static bool delays_replies(const struct wait_row *row, const struct upstream *upstream)
{
	uint64_t sleep_ns = row->ns / MAX(row->count, 1), reply_ns = upstream->total_length_ns / upstream->count;

	return row->counts || (row->doing.class == WAIT_SLEEP && row->count >= upstream->count / 2 &&
			       sleep_ns >= reply_ns / 2 && sleep_ns <= reply_ns + SLOW_UPSTREAM_NS);
}

/* An event loop does not block on the peer, so no wait leads there. All that is known is how the peer spent its time.
 */
static void tell_peer_activity(struct diagnosis *diagnosis, struct finding *finding, const struct upstream *upstream,
			       const struct process *peer)
{
	const struct wait_row *longest = NULL;

	VEC_FOREACH(row, &diagnosis->evidence.waits->rows) {
		const struct doing *doing = &(*row)->doing;

		if (!longest && doing->thread && doing->thread->process == peer && delays_replies(*row, upstream) &&
		    doing->stack && evidence_load(&diagnosis->evidence, (*row)->ns) >= MIN_UPSTREAM_LOAD)
			longest = *row;
	}
	if (longest) {
		struct cost_group *group = costs_find(diagnosis->report, &diagnosis->costs, &longest->doing);

		finding->other_doing = doing_phrase(diagnosis->report, &longest->doing);
		finding->other_site = longest->doing.stack;
		if (group)
			group->is_explained = true;
	} else {
		_cleanup_(ledger_free) struct ledger samples = samples_of_process(&diagnosis->evidence, peer);

		if (evidence_load(&diagnosis->evidence, samples.ns) < MIN_UPSTREAM_LOAD)
			return;
		struct hot_function hot = profile_innermost(diagnosis->report, &samples, 0.6);
		_free_ char *place = hot.name ? hot_function_text(diagnosis->report, &hot) : NULL;

		finding->other_doing = xasprintf("running%s%s", place ? " in " : "", place ?: "");
		finding->other_site = hot.site;
	}
	finding_detail(finding, "which was", "mostly %s", finding->other_doing);
}

static void find_upstream(struct diagnosis *diagnosis, const struct upstream *upstream)
{
	const struct resource *resource = upstream->resource;
	const struct other_end *end =
		wait_other_end(&(struct wait_reason){.resource = resource}, upstream->thread->process);
	bool is_nagle = upstream->nagle_ns > upstream->ns / 2;
	struct finding *finding =
		finding_add(&diagnosis->findings, CAUSE_PEER, "waits",
			    is_nagle ? "Nagle's algorithm and a delayed ACK hold data back on %s, for %s at a time."
				     : "requests on %s wait %s for their replies.",
			    resource->name, format_duration(upstream->total_length_ns / upstream->count).text);

	finding->ns = upstream->ns;
	finding->thread = upstream->thread;
	finding->object = xstrdup(resource->name);
	finding_detail(finding, "sent by", "the event loop of %s", thread_label(upstream->thread, 0).text);
	finding_detail(finding, "waits", "%s were seen, of up to %s; on average %.1f at a time",
		       format_count(upstream->count).text, format_duration(upstream->max_ns).text,
		       evidence_load(&diagnosis->evidence, upstream->ns));
	if (end) {
		const struct process *peer = model_end_process(diagnosis->report->input->model, end);

		finding->other = (struct party){.pid = end->pid, .tid = end->tid};
		memcpy(finding->other.name, end->name, sizeof(end->name) - 1);
		finding_detail(finding, "other end", "%s", party_label(&finding->other).text);
		if (peer && peer != upstream->thread->process && !is_nagle)
			tell_peer_activity(diagnosis, finding, upstream, peer);
	}
	if (is_nagle)
		finding_detail(finding, "fix", NAGLE_ADVICE, "the sender's");
}

static bool upstream_is_slow(const struct evidence *evidence, const struct upstream *upstream)
{
	if (upstream->count < MIN_REPLIES || evidence_load(evidence, upstream->ns) < MIN_UPSTREAM_LOAD)
		return false;
	return upstream->nagle_ns > upstream->ns / 2 || upstream->total_length_ns / upstream->count >= SLOW_UPSTREAM_NS;
}

/* Nagle's algorithm stops both ends of a connection. If both are in the target, the receiver's stack says more. */
static bool is_told_by_receiver(const struct diagnosis *diagnosis, const struct cost_group *sender)
{
	if (!(sender->doing.flags & WAIT_NAGLE))
		return false;
	VEC_FOREACH(group, &diagnosis->costs) {
		if (group == sender || !(group->doing.flags & WAIT_PEER_NAGLE) || (group->doing.flags & WAIT_NAGLE) ||
		    group->ns < sender->ns / 2)
			continue;
		VEC_FOREACH(share, &group->shares)
			if (share->other && share->other->pid == sender->doing.thread->process->pid)
				return true;
	}
	return false;
}

static void note_silences(struct diagnosis *diagnosis)
{
	size_t noted = 0;

	MAP_FOREACH(struct upstream, upstream, &diagnosis->evidence.upstreams) {
		if (upstream->longest_silence_ns < LONG_SILENCE_NS || has_finding_for(diagnosis, upstream) ||
		    noted++ >= SILENCES_NOTED)
			continue;
		report_note(diagnosis->report,
			    "Not judged: a request on %s had no reply for %s. A long poll, or a message that needs no "
			    "reply, looks the same.",
			    upstream->resource->name, format_duration(upstream->longest_silence_ns).text);
	}
	if (noted > SILENCES_NOTED)
		report_note(diagnosis->report, "That goes for %zu more of the peers that `report waits` lists.",
			    noted - SILENCES_NOTED);
}

void diagnose_peers(struct diagnosis *diagnosis)
{
	struct evidence *evidence = &diagnosis->evidence;

	VEC_FOREACH(group, &diagnosis->costs)
		if ((group->class == WAIT_PEER || group->class == WAIT_CHILD) &&
		    cost_group_stands_out(evidence, group) && is_slow(group) && !is_told_by_receiver(diagnosis, group))
			find_blocking(diagnosis, group);
	MAP_FOREACH(struct upstream, upstream, &evidence->upstreams) {
		if (!upstream_is_slow(evidence, upstream) || has_finding_for(diagnosis, upstream))
			continue;
		find_upstream(diagnosis, upstream);
		/* The loop was idle meanwhile, but its requests were not being served. */
		evidence->request_ns += upstream->ns;
		evidence->useful_ns += upstream->ns;
	}
	note_silences(diagnosis);
}
