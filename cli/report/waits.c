/* report waits: the time in which threads could not run, by object, other end and stack. */
#include "cli/report/goroutine_table.h"
#include "cli/report/share_text.h"
#include "cli/report/totals.h"
#include "cli/report/wait_table.h"

#define TABLE_FRAMES 2
#define FINDING_FRAMES 3
#define DETAIL_FRAMES 8
#define JSON_THREADS 10

/* The requests that event loops sent to one peer. No thread blocks on them, so they are no row. */
struct upstream {
	const struct thread *thread; /* the first that sent one, on `resource` */
	const struct resource *resource;
	uint64_t ns, max_ns;
	bool nagle;
};

struct row {
	const struct wait_row *waits;
	uint64_t ns;
};

struct waits {
	struct report report;
	const struct wait_table *table;
	row_order order;
	struct doing idlest; /* of the row with the most time that is set aside */
	struct row_rank idlest_rank;
	uint64_t total_ns;
	struct map upstreams_by_name;
	VEC(struct upstream) upstreams;
};

static void on_reply_wait(void *context, const struct reply_wait *wait)
{
	struct waits *waits = context;

	if (!report_wants(&waits->report, wait->thread))
		return;
	struct upstream *upstream = map_put(&waits->upstreams_by_name, hash_text(0, wait->resource->name), NULL);

	if (!upstream->resource)
		*upstream = (struct upstream){.thread = wait->thread, .resource = wait->resource};
	upstream->ns += wait->stands_for_ns;
	upstream->max_ns = MAX(upstream->max_ns, wait->length_ns);
	upstream->nagle |= wait->flags & (WAIT_NAGLE | WAIT_PEER_NAGLE);
}

static void start(struct report *report)
{
	((struct waits *)report)->upstreams_by_name = MAP_OF(struct upstream);
	wait_table_want(report);
}

static uint64_t shown_ns(const struct waits *waits, const struct wait_row *row)
{
	return row->counts || waits->report.input->options->idle ? row->ns : MIN(row->needed_ns, row->ns);
}

/* It holds until the next one is asked for. */
static struct row row_at(const struct waits *waits, size_t place)
{
	const struct wait_row *row = wait_table_row(&waits->report, waits->order.items[place]);

	return (struct row){.waits = row, .ns = shown_ns(waits, row)};
}

/* Adds the row to the totals too. */
static bool rank_row(void *context, void *memory, struct row_rank *rank)
{
	struct waits *waits = context;
	const struct wait_row *row = memory;
	uint64_t ns = shown_ns(waits, row), hash = doing_hash(0, &row->doing);
	struct row_rank as_idle = {.keys = {row->ns - ns, row->ns, ~hash}};

	if (!row->counts && row_rank_compare(as_idle, waits->idlest_rank) < 0) {
		waits->idlest = row->doing;
		waits->idlest_rank = as_idle;
	}
	waits->total_ns += ns;
	*rank = (struct row_rank){.keys = {ns, ~hash, row->ns}};
	return ns > 0;
}

static int longest_upstream_first(const void *a, const void *b)
{
	const struct upstream *x = a, *y = b;

	return x->ns != y->ns ? COMPARE(y->ns, x->ns) : COMPARE(x->resource->index, y->resource->index);
}

/* The other end that most of the time went to, or NULL. */
static const struct party *main_other(const struct wait_row *row)
{
	_cleanup_(share_list_free) share_list others = share_list_by(&row->shares, SHARE_OTHER);

	VEC_FOREACH(share, &others)
		if (share->other)
			return share->other;
	return NULL;
}

static struct range time_of(const struct row *row)
{
	struct range range = estimate_total(&row->waits->time, NULL);
	double part = share_of(row->ns, row->waits->ns);

	range.value = (double)row->ns;
	range.low *= part;
	range.high *= part;
	return range;
}

static void find(struct waits *waits)
{
	struct report *report = &waits->report;
	uint64_t idle_ns = waits->table->total.idle_ns;

	if (waits->order.count == 0) {
		report_find(report, idle_ns > 0 ? "No thread waited, except for work." : "No thread waited.");
		return;
	}
	const struct row first = row_at(waits, 0), *worst = &first;
	const struct party *other = main_other(worst->waits);
	_free_ char *text = doing_with_site(report, &worst->waits->doing, "", FINDING_FRAMES);

	report_find(report, "%s of the waiting (%s of %s) was %s%s%s%s.", PERCENT(worst->ns, waits->total_ns),
		    format_duration(worst->ns).text, format_duration(waits->total_ns).text,
		    worst->waits->doing.cause.activity == ACTIVITY_BLOCKED ? "on " : "spent ", text,
		    !other                                     ? ""
		    : worst->waits->doing.class == WAIT_NO_CPU ? ", behind "
							       : ", for ",
		    other ? party_label(other).text : "");
}

static void note_idle(struct waits *waits)
{
	struct report *report = &waits->report;
	size_t threads = 0;

	if (report->input->options->idle || waits->table->total.idle_ns == 0)
		return;
	VEC_FOREACH(time, &waits->table->threads)
		threads += time->idle_ns > 0;
	_free_ char *text = doing_with_site(report, &waits->idlest, "", TABLE_FRAMES);

	report_note(report, "Set aside as idle: %s in %s thread%s, most of all on %s (--idle).",
		    format_duration(waits->table->total.idle_ns).text, format_count(threads).text, PLURAL(threads),
		    text);
}

static void conclude(struct report *report)
{
	struct waits *waits = (struct waits *)report;

	waits->table = wait_table_of(report);
	waits->order =
		row_store_rank(wait_table_store(report), report->input->options->top ?: SIZE_MAX, rank_row, waits);
	MAP_FOREACH(struct upstream, upstream, &waits->upstreams_by_name)
		vec_push(&waits->upstreams, *upstream);
	vec_sort(&waits->upstreams, longest_upstream_first);
	report->row_count = waits->order.count;
	find(waits);
	note_idle(waits);
	goroutines_note_unseen(report);
	if (waits->table->total.needed_ns > 0 && !report->input->options->idle)
		report_note(report,
			    "A sleep or an idle wait counts for the time in which a wait that counts depended on it.");
	report_note_sampled_waits(report);
	if (waits->table->estimated)
		report_note(
			report,
			"Some waits spanned thousands of their other end's switches, and are divided by its average.");
	wait_table_note_merging(report);
	if (!report_has_zone(report, ZONE_SCHED))
		report_note(report, "Only waits on futexes are known: %s.", report_zone_state(report, ZONE_SCHED).text);
	if (report->covered.has_losses)
		report_note(report, "Events were lost, so totals and counts are lower bounds.");
}

static void print_detail(struct report *report, struct out *out, const struct wait_row *row)
{
	_cleanup_(table_free) struct table table = table_new("|>|");
	_free_ char *title = doing_text(report, &row->doing);
	_free_ char *site = site_text(report, row->doing.stack, SITE_WITHOUT_LIBC, DETAIL_FRAMES);
	size_t others = row->threads.items.count - 1;
	bool is_lock = row->doing.class == WAIT_LOCK;

	out_char(out, '\n');
	print_line(out, "%s", title);
	table.indent = 2;
	table_cell(&table, "waiter");
	table_cell(&table, "");
	_free_ char *more = others ? xasprintf(" and %s other%s", format_count(others).text, PLURAL(others)) : NULL;

	table_cellf(&table, "%s%s%s%s", thread_label(row->doing.thread, 0).text, more ?: "",
		    row->doing.stack ? ", in " : "", row->doing.stack ? site : "");
	if (main_other(row))
		shares_print_others(report, &table, &row->shares, row->ns, is_lock ? "holder" : "other end",
				    is_lock ? "released in" : "ended it in");
	shares_print_doings(report, &table, &row->shares, row->ns, is_lock ? "holder was" : "which was");
	table_print(&table, out);
}

static size_t upstreams_shown(const struct waits *waits)
{
	return MIN(waits->upstreams.count, waits->report.input->options->top ?: SIZE_MAX);
}

static const struct party *end_of(struct report *report, const struct upstream *upstream)
{
	return wait_graph_end_of(report_wait_graph(report),
				 &(struct doing){.thread = upstream->thread, .resource = upstream->resource});
}

static void print_upstreams(struct waits *waits, struct out *out)
{
	_cleanup_(table_free) struct table table = table_new(">TIME|>MAX|PEER|OTHER END");

	if (waits->upstreams.count == 0)
		return;
	out_text(out, "\nRequests of event loops, which wait for a reply without blocking a thread (sampled):\n");
	for (size_t i = 0; i < upstreams_shown(waits); i++) {
		const struct upstream *upstream = &waits->upstreams.items[i];
		const struct party *other = end_of(&waits->report, upstream);

		table_cell(&table, format_duration(upstream->ns).text);
		table_cell(&table, format_duration(upstream->max_ns).text);
		table_cellf(&table, "%s%s", upstream->resource->name, upstream->nagle ? " (Nagle's algorithm)" : "");
		table_cell(&table, other ? party_label(other).text : "-");
	}
	table_print(&table, out);
}

static void print(struct report *report, struct out *out)
{
	struct waits *waits = (struct waits *)report;
	_cleanup_(table_free) struct table table = table_new(">SHARE|>TIME|>WAITS|>MAX|CLASS|OBJECT|OTHER END|IN");

	for (size_t i = 0; i < report_shown(report); i++) {
		const struct row shown = row_at(waits, i), *row = &shown;
		const struct doing *doing = &row->waits->doing;
		const struct party *other = main_other(row->waits);

		table_cell(&table, PERCENT(row->ns, waits->total_ns));
		table_cell(&table, range_text(time_of(row), format_duration).text);
		table_cell(&table, format_count(row->waits->count).text);
		table_cell(&table, format_duration(row->waits->max_ns).text);
		table_cell(&table, wait_class_name(doing->class));
		table_take(&table, doing_object(report, doing));
		table_cell(&table, other ? party_label(other).text : "-");
		table_take(&table, doing->stack ? site_text(report, doing->stack, SITE_WITHOUT_LIBC, TABLE_FRAMES)
						: xstrdup("-"));
	}
	if (report->row_count > 0) {
		out_char(out, '\n');
		table_print(&table, out);
		print_detail(report, out, row_at(waits, 0).waits);
	}
	print_upstreams(waits, out);
}

static void write_row(struct waits *waits, struct json *json, size_t place)
{
	const struct row shown = row_at(waits, place), *row = &shown;
	struct report *report = &waits->report;
	_cleanup_(ledger_list_free) ledger_list threads = ledger_sorted(&row->waits->threads, JSON_THREADS);

	json_begin_object(json, NULL);
	doing_write(report, json, &row->waits->doing);
	json_bool(json, "counts", row->waits->counts);
	json_uint(json, "wait_ns", row->ns);
	range_write(json, "wait_ns", time_of(row));
	json_double(json, "share", share_of(row->ns, waits->total_ns));
	json_uint(json, "count", row->waits->count);
	json_uint(json, "max_ns", row->waits->max_ns);
	json_bool(json, "nagle", doing_is_nagle(&row->waits->doing));
	json_uint(json, "thread_count", row->waits->threads.items.count);
	json_begin_array(json, "threads");
	VEC_FOREACH(item, &threads) {
		json_begin_object(json, NULL);
		thread_write(json, item->key.thread, 0);
		json_uint(json, "wait_ns", item->ns);
		json_end_object(json);
	}
	json_end_array(json);
	shares_write_others(report, json, "other_ends", &row->waits->shares);
	shares_write_doings(report, json, "other_activity", &row->waits->shares);
	shares_write_roots(report, json, "roots", &row->waits->shares);
	json_end_object(json);
}

static void write_upstreams(struct waits *waits, struct json *json)
{
	json_begin_array(json, "replies");
	for (size_t i = 0; i < upstreams_shown(waits); i++) {
		const struct upstream *upstream = &waits->upstreams.items[i];

		json_begin_object(json, NULL);
		json_text(json, "object", upstream->resource->name);
		json_uint(json, "wait_ns", upstream->ns);
		json_uint(json, "max_ns", upstream->max_ns);
		json_bool(json, "nagle", upstream->nagle);
		json_begin_object(json, "other_end");
		party_write(json, end_of(&waits->report, upstream));
		json_end_object(json);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_rows(struct report *report, struct json *json)
{
	struct waits *waits = (struct waits *)report;

	json_uint(json, "wait_ns", waits->total_ns);
	json_uint(json, "idle_ns", waits->table->total.idle_ns);
	write_upstreams(waits, json);
	json_begin_array(json, "rows");
	for (size_t i = 0; i < report_shown(report); i++)
		write_row(waits, json, i);
	json_end_array(json);
}

/* Addresses, inodes and clients' ports differ from run to run, so such an object is known by its class and stack. */
static bool has_stable_name(const struct doing *doing)
{
	const struct resource *resource = doing->resource;

	if (doing->cause.object)
		return doing->cause.object->named;
	return !resource || (!strstr(resource->name, ":[") && !(resource->traits & RESOURCE_ACCEPTED));
}

static void measure(struct report *report, report_measure_fn *each, void *context)
{
	for (size_t i = 0; i < report->row_count; i++) {
		const struct row each_row = row_at((struct waits *)report, i), *row = &each_row;
		const struct doing *doing = &row->waits->doing;
		_free_ char *name =
			has_stable_name(doing) ? doing_text(report, doing) : xstrdup(wait_class_name(doing->class));

		each(context, name, doing->stack,
		     (struct estimate[REPORT_MAX_MEASURES]){
			     estimate_portion(&row->waits->time, share_of(row->ns, row->waits->ns)),
			     row->waits->number});
	}
}

static void add_totals(struct report *report, struct totals *totals)
{
	for (size_t i = 0; i < report->row_count; i++) {
		const struct row each_row = row_at((struct waits *)report, i), *row = &each_row;
		const struct wait_row *waits = row->waits;
		const struct doing *doing = &waits->doing;
		_free_ char *text = doing_text(report, doing), *object = doing_object(report, doing);
		uint64_t key = hash_text(0, wait_class_name(doing->class));
		/* Each container has a cgroup of its own name. */
		bool is_stable = has_stable_name(doing) && doing->class != WAIT_THROTTLED;
		struct total total = {
			.key = total_key_of_site(report, is_stable ? hash_text(key, text) : key, doing->stack),
			.figures = {[TOTAL_VALUE] = row->ns,
				    [TOTAL_VARIANCE] = waits->time.variance * share_of(row->ns, waits->ns),
				    [TOTAL_COUNT] = waits->count,
				    [TOTAL_PEAK] = waits->max_ns},
			.texts = {[TOTAL_KIND] = wait_class_name(doing->class),
				  [TOTAL_NAME] = text,
				  [TOTAL_OBJECT] = object},
			.site = doing->stack,
		};

		total_take_other_end(&total, &waits->shares);
		totals_add(totals, &total);
	}
}

static void free_waits(struct report *report)
{
	struct waits *waits = (struct waits *)report;

	vec_free(&waits->order);
	vec_free(&waits->upstreams);
	map_free(&waits->upstreams_by_name);
}

const struct report_kind waits_report = {
	.name = "waits",
	.summary = "what threads waited for, who was at the other end, and what that one was doing",
	.help_order = 15,
	.takes_idle = true,
	.zones = ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT),
	.needs_times = true,
	.size = sizeof(struct waits),
	.observer = {.reply_wait = on_reply_wait},
	.start = start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_waits,
	.measures = {{.key = "wait_ns", .title = "WAIT", .format = format_duration},
		     {.key = "count", .title = "WAITS", .format = format_count}},
	.measure = measure,
	.totals = add_totals,
};
REPORT(waits_report);
