/* report functions: calls, total and self time of the traced functions, flat or as a call tree. */
#include <math.h>

#include "cli/report/leaders.h"
#include "cli/report/report.h"

/* Past these, a recursive call counts for an outer call of the same function. */
#define MAX_TREE_DEPTH 128
#define MAX_NODES 500000
#define ROOT 0

/* A function when called along one path. */
struct node {
	uint32_t site, parent, depth;
	uint32_t key;   /* of its samples */
	bool recursive; /* the function is further up the path too, and has this time in its total already */
	uint64_t count, total_ns, self_ns;
	uint64_t self_probe_ns, probe_ns; /* what the probes have added to self_ns, and to total_ns */
};

/* The sampled part of a node's figures. Most captures have none, and a node is too common to hold it. */
struct samples {
	struct estimate count, self_ns;
	uint64_t burst_total_ns; /* the part of total_ns that is from bursts */
};

struct thread_calls {
	VEC(uint32_t) nodes; /* of the open functions */
};

struct functions {
	struct report report;
	VEC(struct node) nodes;
	struct map children; /* parent and site to node */
	VEC(struct thread_calls) by_thread;
	VEC(struct node) rows;
	struct map entry_costs; /* by location */
	struct map samples;     /* node to struct samples, for those with sampled calls */
	struct samples all;
	uint64_t count, self_ns, unfinished;
	bool cut_short;
};

static struct thread_calls *calls_of(struct functions *functions, const struct thread *thread)
{
	while (functions->by_thread.count <= thread->index)
		vec_push(&functions->by_thread, (struct thread_calls){0});
	return &functions->by_thread.items[thread->index];
}

static uint32_t child_node(struct functions *functions, uint32_t parent, uint32_t site)
{
	uint64_t key = (uint64_t)parent << 32 | site;
	const uint32_t *known = map_get(&functions->children, key);
	struct node node = {.site = site,
			    .parent = parent,
			    .depth = functions->nodes.items[parent].depth + 1,
			    .key = functions->nodes.count};

	if (known)
		return *known;
	for (uint32_t at = parent; at != ROOT; at = functions->nodes.items[at].parent) {
		if (functions->nodes.items[at].site != site)
			continue;
		node.recursive = true;
		if (node.depth > MAX_TREE_DEPTH || functions->nodes.count >= MAX_NODES) {
			functions->cut_short = true;
			if (functions->nodes.items[at].recursive)
				return at;
		}
	}
	vec_push(&functions->nodes, node);
	return *(uint32_t *)map_put(&functions->children, key, NULL) = functions->nodes.count - 1;
}

/* The node of the open function at this depth. Those around it are looked up once, when the first inside them ends. */
static uint32_t node_of(struct functions *functions, struct thread_calls *calls, const struct call *call)
{
	while (calls->nodes.count <= call->depth) {
		uint32_t depth = calls->nodes.count;
		uint32_t location = depth == call->depth ? (call->entry ?: call->exit)->location
							 : model_open_function(call->thread, depth);
		uint32_t node = child_node(functions, depth ? calls->nodes.items[depth - 1] : ROOT,
					   report_site(&functions->report, 0, location));

		vec_push(&calls->nodes, node);
	}
	calls->nodes.count = call->depth;
	return calls->nodes.items[call->depth];
}

static uint64_t weighed(const struct call *call, uint64_t ns)
{
	return (uint64_t)((double)ns * call->time_weight);
}

static void add_sample(struct samples *samples, const struct call *call, uint64_t self_ns)
{
	if (call->entry)
		estimate_add_call(&samples->count, 1, (double)call->weight, call->burst, call->thread->tid);
	if (call->burst)
		samples->burst_total_ns += weighed(call, span_ns(&call->span));
	estimate_add_call(&samples->self_ns, (double)self_ns, call->time_weight, call->burst, call->thread->tid);
}

static void on_function(void *context, const struct call *call)
{
	struct functions *functions = context;
	uint64_t ns = span_ns(&call->span), self_ns = ns - MIN(ns, call->child_ns);

	/* What a burst sees of a call that began before it counts as time, but not as a call. */
	if ((!call->entry && !call->burst) || !report_wants(&functions->report, call->thread))
		return;
	struct thread_calls *calls = calls_of(functions, call->thread);
	uint32_t at = node_of(functions, calls, call);
	struct node *node = &functions->nodes.items[at];

	node->count += call->weight;
	node->total_ns += weighed(call, ns);
	node->self_ns += weighed(call, self_ns);
	functions->unfinished += (call->span.flags & SPAN_UNFINISHED) != 0;
	if (call->burst || call->weight > 1) {
		add_sample(map_put(&functions->samples, at, NULL), call, self_ns);
		add_sample(&functions->all, call, self_ns);
	}

	/* An event is stamped before most of its probe's cost, so an entry's falls in the call and an exit's after it.
	 */
	const uint64_t *entry_cost = call->entry ? map_get(&functions->entry_costs, call->entry->location) : NULL;

	node->self_probe_ns += entry_cost ? weighed(call, *entry_cost) : 0;
	functions->nodes.items[node->parent].self_probe_ns +=
		call->exit ? weighed(call, call->exit->as.FUNCTION_EXIT.cost) : 0;
}

static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct functions *functions = context;

	if (thread && entry->type == EV_FUNCTION_ENTRY)
		*(uint64_t *)map_put(&functions->entry_costs, entry->location, NULL) = entry->as.FUNCTION_ENTRY.cost;
}

static void start(struct report *report)
{
	struct functions *functions = (struct functions *)report;

	functions->children = MAP_OF(uint32_t);
	functions->samples = MAP_OF(struct samples);
	functions->entry_costs = MAP_OF(uint64_t);
	vec_push(&functions->nodes, (struct node){0});
}

/* Returns the figure that the estimate is a part of, as it is once the estimate is settled. */
static uint64_t settle(struct estimate *estimate, const struct coverage_view *view, uint64_t figure)
{
	uint64_t rest = figure - MIN(figure, estimate_value(estimate));

	estimate_settle(estimate, view);
	return rest + estimate_value(estimate);
}

static void settle_nodes(struct functions *functions)
{
	const struct coverage_view *view = &functions->report.covered;

	MAP_FOREACH(struct samples, samples, &functions->samples) {
		struct node *node = &functions->nodes.items[map_key(samples)];
		uint64_t self_ns = settle(&samples->self_ns, view, node->self_ns);

		node->count = settle(&samples->count, view, node->count);
		node->self_probe_ns =
			(uint64_t)((double)node->self_probe_ns * (double)self_ns / (double)MAX(node->self_ns, 1));
		node->self_ns = self_ns;
		node->total_ns -= samples->burst_total_ns;
		node->total_ns += (uint64_t)((double)samples->burst_total_ns * coverage_burst_scale(view));
	}
	estimate_settle(&functions->all.count, view);
	estimate_settle(&functions->all.self_ns, view);
}

/* Children come after their parents. */
static void count_probes(struct functions *functions)
{
	for (size_t at = functions->nodes.count; at-- > 1;) {
		struct node *node = &functions->nodes.items[at], *parent = &functions->nodes.items[node->parent];

		node->probe_ns += node->self_probe_ns;
		parent->probe_ns += node->probe_ns;
		functions->count += node->count;
		functions->self_ns += node->self_ns;
	}
}

static int most_self_first(const void *a, const void *b)
{
	const struct node *x = a, *y = b;

	return COMPARE(y->self_ns, x->self_ns) ?: COMPARE(x->site, y->site);
}

static void merge_samples(struct functions *functions, uint32_t into_key, uint32_t key)
{
	if (!map_get(&functions->samples, key))
		return;
	struct samples *into = map_put(&functions->samples, into_key, NULL);
	const struct samples *samples = map_get(&functions->samples, key);

	estimate_merge(&into->count, &samples->count);
	estimate_merge(&into->self_ns, &samples->self_ns);
}

/* The figures of which these are the sampled part. */
static struct samples completed(const struct samples *sampled, uint64_t count, uint64_t self_ns)
{
	struct samples whole = sampled ? *sampled : (struct samples){};

	whole.count.exact = fmax((double)count - whole.count.sampled, 0);
	whole.self_ns.exact = fmax((double)self_ns - whole.self_ns.sampled, 0);
	return whole;
}

static struct samples figures_of(const struct functions *functions, const struct node *node)
{
	return completed(map_get(&functions->samples, node->key), node->count, node->self_ns);
}

static struct range count_of(const struct functions *functions, const struct node *node)
{
	struct samples figures = figures_of(functions, node);

	return estimate_part(&figures.count, &functions->all.count, &functions->report.covered);
}

static void make_flat(struct functions *functions)
{
	_cleanup_(map_free) struct map by_site = MAP_OF(struct node);

	for (size_t at = 1; at < functions->nodes.count; at++) {
		const struct node *node = &functions->nodes.items[at];
		struct node *sum = map_put(&by_site, node->site, NULL);

		sum->site = node->site;
		sum->key = sum->key ?: functions->nodes.count + by_site.count;
		merge_samples(functions, sum->key, node->key);
		sum->count += node->count;
		sum->self_ns += node->self_ns;
		sum->self_probe_ns += node->self_probe_ns;
		sum->total_ns += node->recursive ? 0 : node->total_ns;
		sum->probe_ns += node->recursive ? 0 : node->probe_ns;
	}
	MAP_FOREACH(struct node, sum, &by_site)
		vec_push(&functions->rows, *sum);
	vec_sort(&functions->rows, most_self_first);
}

static int by_parent_shortest_first(const void *a, const void *b, void *nodes)
{
	const struct node *x = (struct node *)nodes + *(const uint32_t *)a,
			  *y = (struct node *)nodes + *(const uint32_t *)b;

	return COMPARE(x->parent, y->parent) ?: COMPARE(x->total_ns, y->total_ns) ?: COMPARE(y->site, x->site);
}

/* Each node before its children, the longest of them first. */
static void make_tree(struct functions *functions)
{
	size_t count = functions->nodes.count;
	_free_ uint32_t *order = xcalloc(count, sizeof(*order)), *first_child = NULL, *pending = NULL;
	size_t pending_count = 1;

	first_child = xcalloc(count, sizeof(*first_child));
	pending = xcalloc(count, sizeof(*pending));
	for (size_t at = 0; at < count; at++)
		order[at] = at;
	qsort_r(order + 1, count - 1, sizeof(*order), by_parent_shortest_first, functions->nodes.items);
	for (size_t at = count; at-- > 1;)
		first_child[functions->nodes.items[order[at]].parent] = at;
	functions->rows.count = 0;
	while (pending_count > 0) {
		uint32_t node = pending[--pending_count];

		if (node != ROOT)
			vec_push(&functions->rows, functions->nodes.items[node]);
		for (size_t at = first_child[node];
		     at > 0 && at < count && functions->nodes.items[order[at]].parent == node; at++)
			pending[pending_count++] = order[at];
	}
}

static const char *name_of(const struct report *report, const struct node *node)
{
	struct stack_names names = site_frames(report, node->site);

	/* What was called is the function that holds the address, and not one that is inlined there. */
	return node->site ? names.details[names.details[0]->inline_depth]->label : FRAME_UNKNOWN;
}

static void find(struct functions *functions)
{
	struct report *report = &functions->report;
	struct samples most = figures_of(functions, functions->rows.items);
	struct range_text calls = range_text(estimate_total(&functions->all.count, &report->covered), format_count);
	struct range share = estimate_share(&most.self_ns, &functions->all.self_ns);

	if (estimate_is_firm(&most.self_ns) && share_is_telling(share))
		report->fact =
			xasprintf("%s has %s of the self time of %s call%s", name_of(report, functions->rows.items),
				  range_percent(share).text, calls.text, PLURAL(functions->count));
	else
		report->fact =
			xasprintf("%s calls, of which too few were sampled to say where the time went", calls.text);
	report_find(report, "%s.", report->fact);
}

static void conclude(struct report *report)
{
	struct functions *functions = (struct functions *)report;

	settle_nodes(functions);
	count_probes(functions);
	make_flat(functions);
	if (functions->rows.count == 0) {
		report_find(report, "No traced function was called%s.",
			    coverage_is_estimated(&report->covered) ? " in what was sampled" : "");
		return;
	}
	functions->all = completed(&functions->all, functions->count, functions->self_ns);
	find(functions);
	if (report->input->options->tree)
		make_tree(functions);
	report->row_count = functions->rows.count;
	if (functions->nodes.items[ROOT].probe_ns)
		report_note(
			report,
			"Times include the probes: an estimated %s of all the self time, at the cost that they had "
			"when the "
			"capture began.",
			PERCENT(MIN(functions->nodes.items[ROOT].probe_ns, functions->self_ns), functions->self_ns));
	if (report->covered.max_weight > 1)
		report_note(report, "Each function is sampled by itself, so only calls and total times hold, not self "
				    "times or the tree.");
	if (coverage_has_bursts(&report->covered))
		report_note(report, "A burst misses a call that lasts throughout it, so long calls have too little "
				    "time, and what they call looks outermost.");
	if (functions->unfinished > 0)
		report_note(report, "%s call%s not seen to return, and counted until something showed that.",
			    format_count(functions->unfinished).text, functions->unfinished == 1 ? " was" : "s were");
	if (functions->cut_short && report->input->options->tree)
		report_note(report, "Very deep recursion is folded into its outer calls.");
	report_note_rate(report, ZONE_FUNCTION);
	if (coverage_has_bursts(&report->covered))
		report_note_rough_count(report, estimate_total(&functions->all.count, &report->covered));
}

static void print(struct report *report, struct out *out)
{
	struct functions *functions = (struct functions *)report;
	_cleanup_(table_free) struct table table = table_new(">TOTAL|>SELF|>CALLS|>PROBES IN TOTAL|FUNCTION");

	if (report->row_count == 0)
		return;
	for (size_t i = 0; i < report_shown(report); i++) {
		const struct node *row = &functions->rows.items[i];

		table_cell(&table, format_duration(row->total_ns).text);
		table_cell(&table, format_duration(row->self_ns).text);
		table_cell(&table, range_text(count_of(functions, row), format_count).text);
		table_cell(&table, PERCENT(MIN(row->probe_ns, row->total_ns), row->total_ns));
		table_cellf(&table, "%*s%s", row->depth ? 2 * ((int)row->depth - 1) : 0, "", name_of(report, row));
	}
	out_char(out, '\n');
	table_print(&table, out);
}

static struct row_figures figures_of_row(struct report *report, size_t index)
{
	const struct node *row = &((struct functions *)report)->rows.items[index];

	return (struct row_figures){{row->total_ns, row->self_ns, row->count}};
}

static void write_rows(struct report *report, struct json *json)
{
	struct functions *functions = (struct functions *)report;

	json_begin_array(json, "rows");
	_cleanup_(row_numbers_free) row_numbers shown = report_leaders(report, figures_of_row);

	VEC_FOREACH(index, &shown) {
		const struct node *row = &functions->rows.items[*index];
		struct samples figures = figures_of(functions, row);

		json_begin_object(json, NULL);
		json_text(json, "name", name_of(report, row));
		if (row->depth)
			json_uint(json, "depth", row->depth - 1);
		range_write_total(json, "count", count_of(functions, row));
		json_uint(json, "total_ns", row->total_ns);
		json_uint(json, "self_ns", row->self_ns);
		range_write(json, "self_ns", estimate_total(&figures.self_ns, &report->covered));
		json_uint(json, "probe_ns", MIN(row->probe_ns, row->total_ns));
		json_uint(json, "self_probe_ns", MIN(row->self_probe_ns, row->self_ns));
		json_end_object(json);
	}
	json_end_array(json);
}

static void free_functions(struct report *report)
{
	struct functions *functions = (struct functions *)report;

	VEC_FOREACH(calls, &functions->by_thread)
		vec_free(&calls->nodes);
	vec_free(&functions->by_thread);
	vec_free(&functions->nodes);
	vec_free(&functions->rows);
	map_free(&functions->children);
	map_free(&functions->samples);
	map_free(&functions->entry_costs);
}

const struct report_kind functions_report = {
	.name = "functions",
	.summary = "calls, total and self time of traced functions; --tree shows who calls whom",
	.help_order = 90,
	.summary_order = 80,
	.takes_tree = true,
	.zones = ZONE_BIT(ZONE_FUNCTION),
	.needs_times = true,
	.size = sizeof(struct functions),
	.observer = {.function = on_function, .entry = on_entry, .entry_zones = ZONE_BIT(ZONE_FUNCTION)},
	.start = start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_functions,
};
REPORT(functions_report);
