#include "cli/export/html/waits_for.h"

#include "cli/diagnosis/diagnosis.h"
#include "cli/export/html/chain.h"
#include "cli/model/cycles.h"

#define MAX_CHAINS 256
#define MAX_COST_GROUPS 32
#define SHOWN_CHAINS 6
#define SHOWN_CYCLE_MEMBERS 12
/* A chain is shown from this share of the target's working time on, or if a finding is about it. */
#define MIN_CHAIN_SHARE 0.05

struct waits_for {
	const struct report *report;
	const struct diagnosis *diagnosis;
	cost_group_list largest_costs; /* the first of the diagnosis' own */
	VEC(struct chain) chains;
	struct map numbers; /* of the chains, by key */
	struct map stuck;   /* the keys of what the members of deadlocks wait for */
};

static struct chain *new_chain(struct waits_for *graph, const struct doing *doing)
{
	vec_push(&graph->chains, (struct chain){.root = {.key = chain_key(doing), .doing = *doing}});
	return &graph->chains.items[graph->chains.count - 1];
}

static void add_waiter(struct chain *chain, const struct thread *thread, uint64_t ns)
{
	chain_add_party(&chain->waiters, &(struct party){.thread = thread}, ns);
}

/* With `queued`, the other end stood in the same queue, and the root is shown in its place. */
static void add_share(struct chain *chain, const struct share *share, bool queued)
{
	if (!share->other || doing_is_nagle(&chain->root.doing))
		return;
	const struct doing *root = &share->root;
	const struct doing *doing = queued ? root : &share->doing;
	const struct party last = {.thread = root->thread};
	struct chain_node *node = chain_add_party(&chain->root, queued ? &last : share->other, share->ns);

	if (!doing_is_known(doing))
		return;
	node = chain_add_doing(node, doing, share->ns);
	if (root->thread && root->thread != doing->thread) {
		node = chain_add_party(node, &last, share->ns);
		node = doing_is_known(root) ? chain_add_doing(node, root, share->ns) : NULL;
	}
	if (share->root_other && root->class != WAIT_NO_CPU && root->class != WAIT_IDLE)
		chain_add_party(node, share->root_other, share->ns);
}

/* The chain with this key, which is made if there is none. NULL if there are too many. */
static struct chain *chain_of(struct waits_for *graph, uint64_t key, const struct doing *doing)
{
	const size_t *number = map_get(&graph->numbers, key);

	if (number)
		return &graph->chains.items[*number];
	if (graph->chains.count >= MAX_CHAINS)
		return NULL;
	*(size_t *)map_put(&graph->numbers, key, NULL) = graph->chains.count;
	return new_chain(graph, doing);
}

static void add_waiters(struct chain *chain, const struct ledger *threads, uint64_t ns)
{
	chain->root.ns += ns;
	VEC_FOREACH(item, &threads->items)
		add_waiter(chain, item->key.thread, item->ns);
}

/* What the diagnosis takes as one cause is one chain, made of the same times as its finding. */
static void add_group(struct waits_for *graph, const struct cost_group *group, const struct doing *doing)
{
	struct chain *chain = chain_of(graph, hash_mix(1, group - graph->largest_costs.items), doing);

	if (!chain || chain->root.ns > 0) /* an earlier row of the group has added all of it */
		return;
	if (cost_group_has_many_objects(group)) {
		_free_ char *text = doing_text(graph->report, doing);

		chain->root.text = xasprintf("%s and %s more", text, format_count(group->objects - 1).text);
	}
	add_waiters(chain, &group->threads, group->ns);
	VEC_FOREACH(share, &group->shares)
		add_share(chain, share, share_stood_in_queue(graph->diagnosis, group, share));
}

static void add_row(struct waits_for *graph, const struct wait_row *row)
{
	const struct evidence *evidence = &graph->diagnosis->evidence;
	struct doing doing = row->doing;

	doing.class = evidence_class_of(evidence, row);
	if (doing.class == WAIT_IDLE || !evidence_is_target(evidence, doing.thread) ||
	    map_get(&graph->stuck, chain_key(&doing)))
		return;
	const struct cost_group *group = costs_find(graph->report, &graph->largest_costs, &doing);

	if (group && group->ns > 0) {
		add_group(graph, group, &doing);
		return;
	}
	struct chain *chain = chain_of(graph, chain_key(&doing), &doing);

	if (!chain)
		return;
	add_waiters(chain, &row->threads, row->ns);
	VEC_FOREACH(share, &row->shares)
		add_share(chain, share, false);
}

/* The finding about the chain's object, or NULL. */
static const struct finding *finding_of(const struct waits_for *graph, const struct chain *chain)
{
	_free_ char *object = doing_object(graph->report, &chain->root.doing);

	VEC_FOREACH(finding, &graph->diagnosis->findings) {
		bool is_there = finding->cause == CAUSE_SLEEP && finding->site == chain->root.doing.stack;

		if (finding->object ? streq(finding->object, object)
				    : is_there && chain->root.doing.class == WAIT_SLEEP)
			return finding;
	}
	return NULL;
}

/* An event loop waits for its upstreams without blocking. Only the finding knows what they did meanwhile. */
static void add_upstream(struct waits_for *graph, const struct upstream *upstream)
{
	struct doing doing = {.thread = upstream->thread, .resource = upstream->resource, .class = WAIT_PEER};
	const struct party *other = wait_graph_end_of(report_wait_graph(graph->report), &doing);
	struct chain *chain = new_chain(graph, &doing);
	const struct finding *finding = finding_of(graph, chain);

	chain->root.text = xasprintf("replies on %s", upstream->resource->name);
	chain->root.ns = upstream->ns;
	add_waiter(chain, upstream->thread, upstream->ns);
	struct chain_node *node = other ? chain_add_party(&chain->root, other, upstream->ns) : NULL;

	if (node && finding && finding->other_doing)
		chain_add_doing(node, &(struct doing){.cause.syscall = NO_SYSCALL, .class = WAIT_IDLE}, upstream->ns)
			->text = xstrdup(finding->other_doing);
}

static void add_last_party(struct chain_node *node, char *text)
{
	chain_add_party(node, &(struct party){0}, node->ns)->text = text;
}

static void add_cycle(struct waits_for *graph, const struct cycle *cycle)
{
	const blocked_list *members = &cycle->members;
	struct chain *chain = new_chain(graph, &members->items[0].doing);
	struct chain_node *node = &chain->root;

	chain->is_deadlock = true;
	VEC_FOREACH(member, members) {
		map_put(&graph->stuck, chain_key(&member->doing), NULL);
		if (member == members->items || cycle_has_dead_holder(cycle)) {
			add_waiter(chain, member->doing.thread, member->wait_ns);
			node->ns += member->wait_ns;
		} else if (member < members->items + SHOWN_CYCLE_MEMBERS) {
			node = chain_add_party(node, &(struct party){.thread = member->doing.thread}, node->ns);
			node = chain_add_doing(node, &member->doing, member->wait_ns);
		}
	}
	if (cycle_has_dead_holder(cycle))
		add_last_party(node, xstrdup("a thread that is gone"));
	else if (members->count > SHOWN_CYCLE_MEMBERS)
		add_last_party(node, xasprintf("%zu more, of which the last waits for the first",
					       members->count - SHOWN_CYCLE_MEMBERS));
	else
		node->closes_cycle = true;
}

static void gather(struct waits_for *graph)
{
	const struct evidence *evidence = &graph->diagnosis->evidence;
	const struct report *part;

	for (size_t i = 0; (part = summary_part(graph->report, i)); i++)
		if (part->kind == &deadlock_report && part->available)
			VEC_FOREACH(cycle, &deadlock_cycles(part)->found)
				add_cycle(graph, cycle);
	MAP_FOREACH(struct upstream, upstream, &evidence->upstreams)
		if (upstream->thread && upstream->ns > 0 && graph->chains.count < MAX_CHAINS / 2)
			add_upstream(graph, upstream);
	VEC_FOREACH(row, &evidence->waits->rows)
		add_row(graph, *row);
}

static int worst_first(const void *left, const void *right)
{
	const struct chain *a = left, *b = right;

	return COMPARE(b->is_deadlock, a->is_deadlock) ?: COMPARE(b->root.ns, a->root.ns)
								  ?: COMPARE(a->root.key, b->root.key);
}

static bool is_worth_showing(const struct waits_for *graph, const struct chain *chain)
{
	if (chain->is_deadlock || finding_of(graph, chain))
		return true;
	/* The sleep of a lock's holder is in the lock's chain already. */
	for (const struct chain *earlier = graph->chains.items; earlier < chain; earlier++)
		if (chain->root.children.count == 0 && chain_has(&earlier->root, chain->root.key))
			return false;
	return share_of(chain->root.ns, graph->diagnosis->evidence.useful_ns) >= MIN_CHAIN_SHARE;
}

void waits_for_write(const struct report *summary, struct json *json, const char *key)
{
	const struct diagnosis *diagnosis = summary_diagnosis(summary);
	struct waits_for graph = {.report = summary,
				  .diagnosis = diagnosis,
				  .largest_costs = diagnosis->costs,
				  .numbers = MAP_OF(size_t),
				  .stuck = MAP_OF(bool)};
	size_t worthy = 0;

	graph.largest_costs.count = MIN(diagnosis->costs.count, MAX_COST_GROUPS);
	if (summary->available && report_is_timed(summary))
		gather(&graph);
	vec_sort(&graph.chains, worst_first);
	json_begin_object(json, key);
	json_begin_array(json, "chains");
	VEC_FOREACH(chain, &graph.chains) {
		if (!chain->is_deadlock)
			chain_prune(chain);
		if (is_worth_showing(&graph, chain) && worthy++ < SHOWN_CHAINS)
			chain_write(summary, json, chain);
	}
	json_end_array(json);
	json_uint(json, "omitted", worthy - MIN(worthy, SHOWN_CHAINS));
	json_end_object(json);

	VEC_FOREACH(chain, &graph.chains)
		chain_free(chain);
	vec_free(&graph.chains);
	map_free(&graph.numbers);
	map_free(&graph.stuck);
}
