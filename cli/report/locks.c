/* report locks: which locks threads waited for, who held them, and what the holder was doing. */
#include "cli/diagnosis/frames.h"
#include "cli/report/goroutine_table.h"
#include "cli/report/leaders.h"
#include "cli/report/lock_table.h"
#include "cli/report/share_text.h"
#include "cli/report/totals.h"
#include "proto/events.h"

#define DETAIL_LINES 3
#define DETAIL_FRAMES 6
#define TABLE_FRAMES 2
#define SUBJECT_FRAMES 3
#define JSON_DETAILS 10
/* Waiting stands out from this share of the capture's length on. */
#define NOTABLE_SHARE 0.05
#define NOTABLE_NS (10 * NS_PER_MS)
#define DISTORTING_PPM 100000

struct locks {
	struct report report;
	struct lock_table table;
	row_order order;
	struct ledger by_site;      /* the waits for all locks; a count is of locks */
	struct coverage_view holds; /* of the pthread zone */
};

static const struct contention uncontended;

static const struct contention *contention_of(const struct lock *lock)
{
	return lock->contention ?: &uncontended;
}

static const char *name_of(const struct lock *lock)
{
	return lock->object ? object_name(lock->object) : lock->name;
}

static const char *kind_of(const struct lock *lock)
{
	if (lock->kind || !lock->object)
		return lock->kind;
	return arg_value_name(ARG_LOCK_KIND, lock->object->kind ?: lock->called_kind);
}

static bool has_symbol(const struct lock *lock)
{
	return !lock->object || lock->object->has_symbol;
}

static bool counts_calls(const struct locks *locks)
{
	return locks->table.calls.samples > 0;
}

static uint64_t calls_of(const struct lock *lock)
{
	return lock->calls ? estimate_value(lock->calls) : 0;
}

static struct range calls_range(const struct locks *locks, const struct estimate *calls)
{
	return estimate_part(calls, &locks->table.calls, &locks->holds);
}

static void start(struct report *report)
{
	lock_table_start(&((struct locks *)report)->table, report);
}

/* Calls are shown only if some were sampled. */
static struct lock *with_shown_calls(const struct locks *locks, struct lock *lock)
{
	if (!counts_calls(locks))
		free(TAKE_PTR(lock->calls));
	return lock;
}

/* These two hold until the next lock is asked for. */
static struct lock *lock_at(struct report *report, size_t place)
{
	struct locks *locks = (struct locks *)report;

	return with_shown_calls(locks, row_store_peek(&locks->table.locks, locks->order.items[place]));
}

static const struct lock *settled_lock_at(struct report *report, size_t place)
{
	struct lock *lock = lock_at(report, place);

	lock_settle(report, lock);
	return lock;
}

/* Adds the lock to `by_site` too. */
static bool rank_lock(void *context, void *row, struct row_rank *rank)
{
	struct locks *locks = context;
	struct lock *lock = with_shown_calls(locks, row);

	if (!row_store_packs(&locks->table.locks))
		lock_settle(&locks->report, lock);
	VEC_FOREACH(item, &contention_of(lock)->waiters.items)
		if (item->key.site)
			ledger_add(&locks->by_site, &item->key, item->ns, 1);
	*rank = (struct row_rank){.keys = {contention_of(lock)->waits.sum, calls_of(lock), lock->holds.sum}};
	return lock->contention || lock->holds.count > 0 || lock->calls;
}

static void note_idle(struct locks *locks)
{
	static const char *const places[] = {
		[LOCK_CONDITION] = "conditions", [LOCK_SEMAPHORE] = "semaphores", [LOCK_BARRIER] = "barriers",
		[LOCK_JOIN] = "joins",           [LOCK_FUTEX] = "other futexes",
	};
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	for (size_t i = 1; i <= ARRAY_SIZE(places); i++) {
		size_t kind = i % ARRAY_SIZE(places);

		if (places[kind] && locks->table.idle_ns[kind] > 0)
			out_printf(&text, "%s%s on %s", text.used ? ", " : "",
				   format_duration(locks->table.idle_ns[kind]).text, places[kind]);
	}
	if (text.used)
		report_note(&locks->report, "Not counted: idle waits of %s (--idle).", out_string(&text));
	if (locks->table.idle_ns[LOCK_FUTEX] > 0)
		report_note(&locks->report,
			    "Other futexes may be locks: a lock looks so unless its stack has a well-known function.");
}

/* Where it was waited for most, or else held longest. */
static uint32_t main_site(const struct lock *lock)
{
	_cleanup_(ledger_list_free) ledger_list waiters = ledger_sorted(&contention_of(lock)->waiters, 1);

	return waiters.count ? waiters.items[0].key.site : lock->longest_hold_site ?: lock->call_site;
}

/* A lock in each of many objects can matter more than any single lock. Such locks are waited for in one place. */
static struct ledger_item worst_family(const struct locks *locks)
{
	_cleanup_(ledger_list_free) ledger_list sites = ledger_sorted(&locks->by_site, 1);

	return sites.count ? sites.items[0] : (struct ledger_item){0};
}

static void find_worst(struct locks *locks)
{
	struct report *report = &locks->report;
	const struct lock *worst = lock_at(report, 0);
	struct ledger_item family = worst_family(locks);
	bool many = family.ns / 2 > worst->contention->waits.sum;
	uint64_t ns = many ? family.ns : worst->contention->waits.sum;
	uint32_t site = many ? family.key.site : main_site(worst);
	_free_ char *place = site_text(report, site, SITE_WITHOUT_LIBC, SUBJECT_FRAMES), *subject = NULL;

	if (many)
		subject =
			xasprintf("%s locks that are waited for in %s account", format_count(family.count).text, place);
	else if (has_symbol(worst) || !site)
		subject = xasprintf("%s accounts", name_of(worst));
	else
		subject = xasprintf("The lock at %s, waited for in %s, accounts", name_of(worst), place);
	report->stands_out = estimate_is_firm(&locks->table.time) && locks->table.wait_ns >= NOTABLE_NS &&
			     share_of(locks->table.wait_ns, report->covered.recorded_ns) >= NOTABLE_SHARE;
	report_find(report, "%s%s for %s of lock waiting (%s of %s).",
		    report->stands_out ? "" : "Locks cost little time. ", subject, PERCENT(ns, locks->table.wait_ns),
		    format_duration(ns).text, format_duration(locks->table.wait_ns).text);
}

static void find(struct locks *locks)
{
	struct report *report = &locks->report;

	if (!report_has_zone(report, ZONE_LOCKWAIT))
		report_find(report, "Only holds are known, not waits: %s.",
			    report_zone_state(report, ZONE_LOCKWAIT).text);
	else if (locks->table.wait_ns == 0 && locks->table.idle_ns[LOCK_FUTEX] > 0)
		report_find(report, "No thread waited for a lock of a known kind.");
	else if (locks->table.wait_ns == 0)
		report_find(report, report_zone_is_whole(report, ZONE_LOCKWAIT)
					    ? "No thread waited for a lock."
					    : "No wait for a lock is in what was recorded.");
	else if (report->input->findings_only)
		report_find(report, "Threads waited for locks.");
	else
		find_worst(locks);
	if (report_has_zone(report, ZONE_LOCKWAIT) && locks->table.wait_ns > 0)
		report->fact = xasprintf("threads waited for %s in all", format_duration(locks->table.wait_ns).text);
}

static void conclude(struct report *report)
{
	struct locks *locks = (struct locks *)report;
	struct coverage_view holds = report_coverage(report, ZONE_PTHREAD);

	locks->holds = holds;
	locks->order = row_store_rank(&locks->table.locks, report->input->options->top ?: SIZE_MAX, rank_lock, locks);
	report->row_count = report->input->findings_only ? locks->table.waits > 0 : locks->order.count;
	find(locks);
	ledger_free(&locks->by_site);
	goroutines_note_unseen(report);
	if (locks->table.partial > 0)
		report_note(report, "The beginning or end of %s wait%s was not seen, so only the recorded part counts.",
			    format_count(locks->table.partial).text, PLURAL(locks->table.partial));
	report_note_sampled_waits(report);
	if (report->covered.has_losses || (holds.is_recorded && holds.has_losses))
		report_note(report, "Events were lost, so totals and counts are lower bounds.");
	if (holds.is_recorded && coverage_is_partial(&holds))
		report_note(report, "Hold times cannot be scaled to the time that was not recorded.");
	if (holds.max_weight > 1)
		report_note(report, "Hold times cannot be told from sampled calls, and are only of the time without "
				    "--rate.");
	if (counts_calls(locks) || coverage_has_bursts(&holds))
		report_note_rate(report, ZONE_PTHREAD);
	if (coverage_has_bursts(&holds))
		report_note_rough_count(report, calls_range(locks, &locks->table.calls));
	if (coverage_has_bursts(&holds) && coverage_unsampled_ns(&holds) == 0)
		report_note(report, "Holds cannot be told from bursts, so there are none.");
	else if (coverage_has_bursts(&holds))
		report_note(report,
			    "Holds cannot be told from bursts, and cover only the %s in which every call was recorded.",
			    format_duration(coverage_unsampled_ns(&holds)).text);
	if (report_has_zone(report, ZONE_PTHREAD) && locks->table.wait_ns > 0 &&
	    report->input->summary->cost_ppm >= DISTORTING_PPM)
		report_note(report, "Probes lengthen every hold, and at this cost may change the ranking. --zones "
				    "sched,lockwait has none, and no overhead limit.");
	if (locks->table.is_thinned)
		report_note_thinned(report);
	note_idle(locks);
}

static void print_holders(struct report *report, struct table *table, const struct lock *lock)
{
	const struct contention *contention = lock->contention;

	shares_print_others(report, table, &contention->shares, contention->waits.sum,
			    lock->is_idle ? "woken by" : "holder", lock->is_idle ? "in" : "released in");
	shares_print_doings(report, table, &contention->shares, contention->waits.sum, "holder was");
}

static void print_detail(struct report *report, struct out *out, const struct lock *lock)
{
	const struct contention *contention = lock->contention;
	_cleanup_(ledger_list_free) ledger_list waiters = ledger_sorted(&contention->waiters, DETAIL_LINES);
	_cleanup_(table_free) struct table table = table_new("|>|");

	out_char(out, '\n');
	print_line(out, "%s", name_of(lock));
	table.indent = 2;
	VEC_FOREACH(item, &waiters) {
		table_cell(&table, item > waiters.items ? "" : "waiter");
		table_cell(&table, PERCENT(item->ns, contention->waits.sum));
		table_take(&table, site_text(report, item->key.site, SITE_WITHOUT_LIBC, DETAIL_FRAMES));
	}
	print_holders(report, &table, lock);
	if (share_of(contention->wakeup_ns, contention->waits.sum) >= NOTABLE_SHARE) {
		table_cell(&table, "no holder");
		table_cell(&table, PERCENT(contention->wakeup_ns, contention->waits.sum));
		table_cell(&table, "the waiter had been woken, and was waiting for a CPU");
	}
	table_print(&table, out);
	if (lock->longest_hold_site) {
		_free_ char *site = site_text(report, lock->longest_hold_site, SITE_WHOLE_TOP, DETAIL_FRAMES);

		print_line(out, "  The longest hold, %s, began in %s", format_duration(lock->holds.max).text, site);
	}
}

static void print(struct report *report, struct out *out)
{
	struct locks *locks = (struct locks *)report;
	bool waits = report_has_zone(report, ZONE_LOCKWAIT), holds = false;
	bool pids = false, places = false;

	if (report->row_count == 0)
		return;
	uint32_t first_pid = lock_at(report, 0)->pid;

	for (size_t i = 0; i < report_shown(report); i++) {
		const struct lock *lock = lock_at(report, i);

		holds |= lock->holds.count > 0;
		pids |= lock->pid != first_pid;
		places |= !has_symbol(lock) && main_site(lock);
	}
	_free_ char *titles =
		xasprintf("LOCK%s|KIND%s%s%s%s", pids ? "|>PID" : "", waits ? "|>WAIT|>WAITS|>P50|>P99|>MAX" : "",
			  counts_calls(locks) ? "|>CALLS" : "", holds ? "|>HOLDS|>HELD|>MAX HOLD" : "",
			  places ? "|MOSTLY IN" : "");
	_cleanup_(table_free) struct table table = table_new(titles);

	for (size_t i = 0; i < report_shown(report); i++) {
		const struct lock *lock = lock_at(report, i);

		table_cell(&table, name_of(lock));
		if (pids)
			table_cellf(&table, "%u", lock->pid);
		table_cell(&table, kind_of(lock));
		if (waits) {
			table_cell(&table, report_is_timed(report)
						   ? range_text(estimate_total(&contention_of(lock)->time, NULL),
								format_duration)
							     .text
						   : "-");
			table_cell(&table, format_count(contention_of(lock)->waits.count).text);
			percentiles_cells(report, &table, &contention_of(lock)->waits);
		}
		if (counts_calls(locks))
			table_cell(&table,
				   lock->calls ? range_text(calls_range(locks, lock->calls), format_count).text : "-");
		if (holds) {
			table_cell(&table, lock->holds.count ? format_count(lock->holds.count).text : "-");
			table_cell(&table, lock->holds.count ? report_duration(report, lock->holds.sum).text : "-");
			table_cell(&table, lock->holds.count ? report_duration(report, lock->holds.max).text : "-");
		}
		if (places)
			table_take(&table, site_text(report, main_site(lock), SITE_WITHOUT_LIBC, TABLE_FRAMES));
	}
	out_char(out, '\n');
	table_print(&table, out);
	if (locks->table.wait_ns > 0)
		print_detail(report, out, settled_lock_at(report, 0));
}

static void write_waiters(struct report *report, struct json *json, const struct ledger *waiters)
{
	_cleanup_(ledger_list_free) ledger_list list = ledger_sorted(waiters, JSON_DETAILS);

	json_begin_array(json, "waiters");
	VEC_FOREACH(item, &list) {
		json_begin_object(json, NULL);
		json_uint(json, "count", item->count);
		json_uint(json, "wait_ns", item->ns);
		site_write(report, json, item->key.site);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_row(struct report *report, struct json *json, const struct lock *lock)
{
	const struct contention *contention = contention_of(lock);
	_free_ char *name = lock->object ? object_name_copy(lock->object) : xstrdup(lock->name);

	json_begin_object(json, NULL);
	json_text(json, "name", name);
	json_text(json, "kind", kind_of(lock));
	json_uint(json, "pid", lock->pid);
	if (lock->object)
		json_hex(json, "address", lock->object->address);
	if (report_has_zone(report, ZONE_LOCKWAIT)) {
		json_uint(json, "wait_ns", contention->waits.sum);
		range_write(json, "wait_ns", estimate_total(&contention->time, NULL));
		json_uint(json, "count", contention->waits.count);
		range_write(json, "count", estimate_total(&contention->count, NULL));
		percentiles_write(report, json, "", &contention->waits);
		json_uint(json, "wakeup_ns", contention->wakeup_ns);
	}
	if (lock->calls)
		range_write_total(json, "call_count", calls_range((struct locks *)report, lock->calls));
	if (lock->holds.count > 0) {
		json_uint(json, "hold_count", lock->holds.count);
		report_write_ns(report, json, "hold_ns", lock->holds.sum);
		percentiles_write(report, json, "hold_", &lock->holds);
	}
	write_waiters(report, json, &contention->waiters);
	shares_write_others(report, json, "holders", &contention->shares);
	shares_write_doings(report, json, "holder_activity", &contention->shares);
	shares_write_roots(report, json, "roots", &contention->shares);
	json_end_object(json);
}

static struct row_figures figures_of_row(struct report *report, size_t index)
{
	const struct lock *lock = lock_at(report, index);
	const struct histogram *waits = &contention_of(lock)->waits;

	return (struct row_figures){{waits->count, waits->max, lock->holds.sum}};
}

static void write_rows(struct report *report, struct json *json)
{
	struct locks *locks = (struct locks *)report;
	uint64_t idle_ns = 0;

	for (size_t kind = 0; kind < ARRAY_SIZE(locks->table.idle_ns); kind++)
		idle_ns += locks->table.idle_ns[kind];
	if (report_has_zone(report, ZONE_LOCKWAIT)) {
		json_uint(json, "wait_ns", locks->table.wait_ns);
		json_uint(json, "idle_ns", idle_ns);
	}
	if (counts_calls(locks))
		range_write_total(json, "call_count", calls_range(locks, &locks->table.calls));
	json_begin_array(json, "rows");
	_cleanup_(row_numbers_free) row_numbers shown = report_leaders(report, figures_of_row);

	VEC_FOREACH(index, &shown)
		write_row(report, json, settled_lock_at(report, *index));
	json_end_array(json);
}

/* An address differs from run to run, so a lock without a name is known by where it is waited for. */
static void measure(struct report *report, report_measure_fn *each, void *context)
{
	for (size_t i = 0; i < report->row_count; i++) {
		const struct lock *lock = lock_at(report, i);
		const struct contention *contention = contention_of(lock);
		bool named = !lock->object || lock->object->named;

		VEC_FOREACH(item, &contention->waiters.items)
			each(context, named ? name_of(lock) : "(unnamed)", named ? 0 : item->key.site,
			     (struct estimate[REPORT_MAX_MEASURES]){
				     estimate_portion(&contention->time, share_of(item->ns, contention->waiters.ns)),
				     estimate_portion(&contention->count,
						      share_of(item->count, contention->waiters.count))});
	}
}

/* The figures are those of the waits in `part`. As for diff, a lock without a name is known by where it is waited for.
 */
static struct total total_of(const struct report *report, const struct lock *lock, const struct ledger_item *part)
{
	const struct contention *contention = lock->contention;
	const char *kind = kind_of(lock);
	bool named = !lock->object || lock->object->named;
	struct total total = {
		.key = named ? hash_text(0, name_of(lock)) : hash_text(1, site_function(report, part->key.site) ?: ""),
		.figures = {[TOTAL_VALUE] = part->ns,
			    [TOTAL_VARIANCE] = contention->time.variance * share_of(part->ns, contention->waits.sum),
			    [TOTAL_COUNT] = part->count},
		.texts = {[TOTAL_KIND] = kind, [TOTAL_NAME] = name_of(lock)},
		.site = part->key.site,
	};

	total_take_other_end(&total, &contention->shares);
	return total;
}

static void add_totals(struct report *report, struct totals *totals)
{
	for (size_t i = 0; i < report->row_count; i++) {
		const struct lock *lock = settled_lock_at(report, i);
		const struct contention *contention = lock->contention;

		if (!contention)
			continue;
		struct ledger_item all = {
			.key.site = main_site(lock), .ns = contention->waits.sum, .count = contention->waits.count};
		struct total total = total_of(report, lock, &all);

		total.figures[TOTAL_EXTRA1] = contention->wakeup_ns;
		total.figures[TOTAL_PEAK] = contention->waits.max;
		totals_add(totals, &total);
	}
}

static void add_totals_by_stack(struct report *report, struct totals *totals)
{
	for (size_t i = 0; i < report->row_count; i++) {
		const struct lock *lock = settled_lock_at(report, i);

		VEC_FOREACH(item, &contention_of(lock)->waiters.items) {
			struct total total = total_of(report, lock, item);

			total.key = total_key_of_site(report, total.key, item->key.site);
			totals_add(totals, &total);
		}
	}
}

static void free_locks(struct report *report)
{
	struct locks *locks = (struct locks *)report;

	lock_table_free(&locks->table);
	vec_free(&locks->order);
}

const struct report_kind locks_report = {
	.name = "locks",
	.summary = "which locks threads waited for, who held them, and what the holder was doing",
	.help_order = 20,
	.summary_order = 30,
	.takes_idle = true,
	.zones = ZONE_BIT(ZONE_LOCKWAIT) | ZONE_BIT(ZONE_PTHREAD),
	.size = sizeof(struct locks),
	.start = start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_locks,
	.measures = {{"wait_ns", "WAIT", format_duration}, {"count", "WAITS", format_count}},
	.measure = measure,
	.totals = add_totals,
	.totals_by_stack = add_totals_by_stack,
};
REPORT(locks_report);
