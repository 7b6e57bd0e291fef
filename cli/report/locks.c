/* report locks: which locks threads waited for, who held them, and what the holder was doing. */
#include "cli/report/blame.h"
#include "proto/events.h"

#define DETAIL_LINES 3
#define DETAIL_FRAMES 6
#define TABLE_FRAMES 2
#define FINDING_FRAMES 3
#define JSON_DETAILS 10
/* Waiting stands out from this share of the capture's length on. */
#define NOTABLE_SHARE 0.05
#define NOTABLE_NS (10 * NS_PER_MS)
#define DISTORTING_PPM 100000

struct contention {
	struct histogram waits;
	struct ledger waiters; /* by site */
	uint64_t wakeup_ns;    /* from the release until the waiter had a CPU */
	struct blame blame;
};

struct lock {
	const struct object *object;
	struct contention *contention; /* most locks have none */
	struct histogram holds;
	uint32_t longest_hold_site;
};

struct locks {
	struct report report;
	VEC(struct lock *) by_object, rows;
	struct blame_board board;
	uint64_t wait_ns, partial;
	uint64_t idle_ns[LOCK_LIBC_INTERNAL + 1];
};

static const struct contention uncontended;

static const struct contention *contention_of(const struct lock *lock)
{
	return lock->contention ?: &uncontended;
}

static struct lock *get_lock(struct locks *locks, const struct object *object)
{
	while (locks->by_object.count <= object->index)
		vec_push(&locks->by_object, NULL);
	struct lock **lock = &locks->by_object.items[object->index];

	if (!*lock) {
		*lock = xcalloc(1, sizeof(**lock));
		(*lock)->object = object;
	}
	return *lock;
}

/* NULL for a wait that is not counted. */
static struct contention *get_contention(struct locks *locks, const struct lock_wait *wait)
{
	if (!lock_kind_contends(wait->kind) && !locks->report.input->options->idle)
		return NULL;
	struct lock *lock = get_lock(locks, wait->object);

	return lock->contention = lock->contention ?: xcalloc(1, sizeof(*lock->contention));
}

static void on_wait_change(void *context, const struct lock_wait *wait, uint32_t entry_type)
{
	struct locks *locks = context;
	struct contention *contention = get_contention(locks, wait);

	if (contention)
		blame_wait_change(&locks->board, &contention->blame, wait, entry_type);
}

static void on_interval(void *context, const struct interval *interval)
{
	blame_interval(&((struct locks *)context)->board, interval);
}

static void on_wait(void *context, const struct lock_wait *wait)
{
	struct locks *locks = context;
	uint64_t ns = span_ns(&wait->span);

	if (!report_wants(&locks->report, wait->thread))
		return;
	struct contention *contention = get_contention(locks, wait);

	if (!contention) {
		locks->idle_ns[wait->kind] += ns;
		return;
	}
	locks->wait_ns += ns;
	histogram_add(&contention->waits, ns);
	ledger_add(&contention->waiters, &(struct ledger_key){.site = report_site(&locks->report, wait->stack, 0)}, ns,
		   1);
	if (wait->woken && wait->span.end_ns > wait->woken_ns)
		contention->wakeup_ns += wait->span.end_ns - wait->woken_ns;
	locks->partial += wait->span.flags != 0;
}

static void on_hold(void *context, const struct hold *hold)
{
	struct locks *locks = context;

	if (locks->report.input->findings_only || !report_wants(&locks->report, hold->thread))
		return;
	struct lock *lock = get_lock(locks, hold->object);

	if (span_ns(&hold->span) >= lock->holds.max)
		lock->longest_hold_site = report_site(&locks->report, hold->stack, hold->location);
	histogram_add(&lock->holds, span_ns(&hold->span));
}

static void start(struct report *report)
{
	((struct locks *)report)->board.report = report;
}

static int worst_first(const void *a, const void *b)
{
	const struct lock *x = *(struct lock *const *)a, *y = *(struct lock *const *)b;

	return COMPARE(contention_of(y)->waits.sum, contention_of(x)->waits.sum) ?: COMPARE(y->holds.sum, x->holds.sum)
										  ?: COMPARE(x->object->index, y->object->index);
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

		if (places[kind] && locks->idle_ns[kind] > 0)
			out_printf(&text, "%s%s on %s", text.used ? ", " : "",
				   format_duration(locks->idle_ns[kind]).text, places[kind]);
	}
	if (text.used)
		report_note(&locks->report, "Not counted: idle waits of %s (--idle).", out_string(&text));
	if (locks->idle_ns[LOCK_FUTEX] > 0)
		report_note(&locks->report, "Other futexes may be locks: those of Go, Rust and musl look so.");
}

/* Where it was waited for most, or else held longest. */
static uint32_t main_site(const struct lock *lock)
{
	_cleanup_(ledger_list_free) ledger_list waiters = ledger_sorted(&contention_of(lock)->waiters, 1);

	return waiters.count ? waiters.items[0].key.site : lock->longest_hold_site;
}

/* A lock in each of many objects can matter more than any single lock. Such locks are waited for in one place. */
static struct ledger_item worst_family(const struct locks *locks)
{
	_cleanup_(ledger_free) struct ledger by_site = {0};

	for (size_t i = 0; i < locks->rows.count; i++)
		MAP_FOREACH(struct ledger_item, item, &contention_of(locks->rows.items[i])->waiters.items)
			if (item->key.site)
				ledger_add(&by_site, &item->key, item->ns, 1);
	_cleanup_(ledger_list_free) ledger_list sites = ledger_sorted(&by_site, 1);

	return sites.count ? sites.items[0] : (struct ledger_item){0};
}

static void find_worst(struct locks *locks)
{
	struct report *report = &locks->report;
	const struct lock *worst = locks->rows.items[0];
	struct ledger_item family = worst_family(locks);
	bool many = family.ns / 2 > worst->contention->waits.sum;
	uint64_t ns = many ? family.ns : worst->contention->waits.sum;
	uint32_t site = many ? family.key.site : main_site(worst);
	_free_ char *place = site_text(report, site, SITE_WITHOUT_LIBC, FINDING_FRAMES), *subject = NULL;

	if (many)
		subject =
			xasprintf("%s locks that are waited for in %s account", format_count(family.count).text, place);
	else if (worst->object->has_symbol || !site)
		subject = xasprintf("%s accounts", worst->object->name);
	else
		subject = xasprintf("The lock at %s, waited for in %s, accounts", worst->object->name, place);
	report->stands_out =
		locks->wait_ns >= NOTABLE_NS && share_of(locks->wait_ns, report->covered.recorded_ns) >= NOTABLE_SHARE;
	report_find(report, "%s%s for %s of lock waiting (%s of %s).",
		    report->stands_out ? "" : "Locks cost little time. ", subject, PERCENT(ns, locks->wait_ns),
		    format_duration(ns).text, format_duration(locks->wait_ns).text);
	report->fact = xasprintf("threads waited for %s in all", format_duration(locks->wait_ns).text);
}

static void find(struct locks *locks)
{
	struct report *report = &locks->report;

	if (!report_has_zone(report, ZONE_LOCKWAIT))
		report_find(report, "Only holds are known, not waits: %s.",
			    report_zone_state(report, ZONE_LOCKWAIT).text);
	else if (locks->wait_ns == 0 && locks->idle_ns[LOCK_FUTEX] > 0)
		report_find(report, "No thread waited for a lock of a known kind.");
	else if (locks->wait_ns == 0)
		report_find(report, report_zone_is_whole(report, ZONE_LOCKWAIT)
					    ? "No thread waited for a lock."
					    : "No wait for a lock is in what was recorded.");
	else
		find_worst(locks);
}

static void conclude(struct report *report)
{
	struct locks *locks = (struct locks *)report;
	struct coverage_view holds = report_coverage(report, ZONE_PTHREAD);

	VEC_FOREACH(lock, &locks->by_object)
		if (*lock && (contention_of(*lock)->waits.count > 0 || (*lock)->holds.count > 0))
			vec_push(&locks->rows, *lock);
	vec_sort(&locks->rows, worst_first);
	report->row_count = locks->rows.count;
	find(locks);
	if (locks->partial > 0)
		report_note(report, "The beginning or end of %s wait%s was not seen, so only the recorded part counts.",
			    format_count(locks->partial).text, PLURAL(locks->partial));
	if (report->covered.has_losses || (holds.is_recorded && holds.has_losses))
		report_note(report, "Events were lost, so totals and counts are lower bounds.");
	if (holds.is_recorded && coverage_is_partial(&holds))
		report_note(report, "Hold times cannot be scaled to the time that was not recorded.");
	if (holds.max_weight > 1)
		report_note(report, "Hold times cannot be told from sampled calls, and are only of the time without "
				    "--rate. Waits are not sampled.");
	if (report_has_zone(report, ZONE_PTHREAD) && locks->wait_ns > 0 &&
	    report->input->summary->cost_ppm >= DISTORTING_PPM)
		report_note(report, "Probes lengthen every hold, and at this cost may change the ranking. --zones "
				    "sched,lockwait has none.");
	note_idle(locks);
}

/* The threads of a pool take turns in the same code, so the text has a line for each place of release. */
static ledger_list holders_by_place(const struct ledger *holders)
{
	_cleanup_(ledger_free) struct ledger places = {0};

	MAP_FOREACH(struct ledger_item, item, &holders->items)
		ledger_add(&places, item->key.site ? &(struct ledger_key){.site = item->key.site} : &item->key,
			   item->ns, 1);
	ledger_list list = ledger_sorted(&places, DETAIL_LINES);

	VEC_FOREACH(place, &list) {
		uint64_t longest_ns = 0;

		MAP_FOREACH(struct ledger_item, item, &holders->items) {
			if (place->key.site && item->key.site == place->key.site && item->ns > longest_ns) {
				place->key = item->key;
				longest_ns = item->ns;
			}
		}
	}
	return list;
}

static void print_holders(struct report *report, struct table *table, const struct lock *lock)
{
	const struct contention *contention = lock->contention;
	_cleanup_(ledger_list_free) ledger_list holders = holders_by_place(&contention->blame.holders);
	_cleanup_(ledger_list_free) ledger_list doing = ledger_sorted(&contention->blame.doing, DETAIL_LINES);
	bool is_lock = lock_kind_contends(lock->object->kind);

	VEC_FOREACH(item, &holders) {
		_free_ char *site = site_text(report, item->key.site, SITE_WITHOUT_LIBC, DETAIL_FRAMES);
		_free_ char *others = item->count > 1 ? xasprintf(" and %s other%s", format_count(item->count - 1).text,
								  PLURAL(item->count - 1))
						      : NULL;

		table_cell(table, item > holders.items ? "" : is_lock ? "holder" : "woken by");
		table_cell(table, PERCENT(item->ns, contention->waits.sum));
		table_cellf(table, "%s%s%s%s", thread_label(item->key.thread, item->key.other).text, others ?: "",
			    !item->key.site ? ""
			    : is_lock       ? ", released in "
					    : ", in ",
			    item->key.site ? site : "");
	}
	VEC_FOREACH(item, &doing) {
		table_cell(table, item > doing.items ? "" : "holder was");
		table_cell(table, PERCENT(item->ns, contention->waits.sum));
		table_take(table, cause_with_site(report, &item->key, "blocked on ", DETAIL_FRAMES));
	}
}

static void print_detail(struct report *report, struct out *out, const struct lock *lock)
{
	const struct contention *contention = lock->contention;
	_cleanup_(ledger_list_free) ledger_list waiters = ledger_sorted(&contention->waiters, DETAIL_LINES);
	_cleanup_(table_free) struct table table = table_new("|>|");

	out_char(out, '\n');
	print_line(out, "%s", lock->object->name);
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
	for (size_t i = 0; i < report_shown(report); i++) {
		holds |= locks->rows.items[i]->holds.count > 0;
		pids |= locks->rows.items[i]->object->process != locks->rows.items[0]->object->process;
		places |= !locks->rows.items[i]->object->has_symbol && main_site(locks->rows.items[i]);
	}
	_free_ char *titles =
		xasprintf("LOCK%s|KIND%s%s%s", pids ? "|>PID" : "", waits ? "|>WAIT|>WAITS|>P50|>P99|>MAX" : "",
			  holds ? "|>HOLDS|>HELD|>MAX HOLD" : "", places ? "|MOSTLY IN" : "");
	_cleanup_(table_free) struct table table = table_new(titles);

	for (size_t i = 0; i < report_shown(report); i++) {
		const struct lock *lock = locks->rows.items[i];

		table_cell(&table, lock->object->name);
		if (pids)
			table_cellf(&table, "%u", lock->object->process->pid);
		table_cell(&table, arg_value_name(ARG_LOCK_KIND, lock->object->kind));
		if (waits) {
			table_cell(&table, report_duration(report, contention_of(lock)->waits.sum).text);
			table_cell(&table, format_count(contention_of(lock)->waits.count).text);
			percentiles_cells(report, &table, &contention_of(lock)->waits);
		}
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
	if (locks->wait_ns > 0)
		print_detail(report, out, locks->rows.items[0]);
}

enum detail {
	WAITERS,
	HOLDERS,
	DOING,
};

static void write_details(struct report *report, struct json *json, const char *key, const struct ledger *ledger,
			  enum detail detail)
{
	_cleanup_(ledger_list_free) ledger_list list = ledger_sorted(ledger, JSON_DETAILS);

	json_begin_array(json, key);
	VEC_FOREACH(item, &list) {
		json_begin_object(json, NULL);
		if (detail == WAITERS)
			json_uint(json, "count", item->count);
		else if (detail == HOLDERS)
			thread_write(json, item->key.thread, item->key.other);
		else
			cause_write(report, json, &item->key);
		json_uint(json, "wait_ns", item->ns);
		site_write(report, json, item->key.site);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_row(struct report *report, struct json *json, const struct lock *lock)
{
	const struct contention *contention = contention_of(lock);

	json_begin_object(json, NULL);
	json_text(json, "name", lock->object->name);
	json_text(json, "kind", arg_value_name(ARG_LOCK_KIND, lock->object->kind));
	json_uint(json, "pid", lock->object->process->pid);
	json_hex(json, "address", lock->object->address);
	if (report_has_zone(report, ZONE_LOCKWAIT)) {
		json_uint(json, "wait_ns", contention->waits.sum);
		json_uint(json, "count", contention->waits.count);
		percentiles_write(report, json, "", &contention->waits);
		json_uint(json, "wakeup_ns", contention->wakeup_ns);
	}
	if (lock->holds.count > 0) {
		json_uint(json, "hold_count", lock->holds.count);
		report_write_ns(report, json, "hold_ns", lock->holds.sum);
		percentiles_write(report, json, "hold_", &lock->holds);
	}
	write_details(report, json, "waiters", &contention->waiters, WAITERS);
	write_details(report, json, "holders", &contention->blame.holders, HOLDERS);
	write_details(report, json, "holder_activity", &contention->blame.doing, DOING);
	json_end_object(json);
}

static void write_rows(struct report *report, struct json *json)
{
	struct locks *locks = (struct locks *)report;
	uint64_t idle_ns = 0;

	for (size_t kind = 0; kind < ARRAY_SIZE(locks->idle_ns); kind++)
		idle_ns += locks->idle_ns[kind];
	if (report_has_zone(report, ZONE_LOCKWAIT)) {
		json_uint(json, "wait_ns", locks->wait_ns);
		json_uint(json, "idle_ns", idle_ns);
	}
	json_begin_array(json, "rows");
	for (size_t i = 0; i < report_shown(report); i++)
		write_row(report, json, locks->rows.items[i]);
	json_end_array(json);
}

/* An address differs from run to run, so a lock without a name is known by where it is waited for. */
static void measure(struct report *report, report_measure_fn *each, void *context)
{
	VEC_FOREACH(row, &((struct locks *)report)->rows) {
		const struct object *object = (*row)->object;

		MAP_FOREACH(struct ledger_item, item, &contention_of(*row)->waiters.items)
			each(context, object->named ? object->name : "(unnamed)", object->named ? 0 : item->key.site,
			     (uint64_t[REPORT_MAX_MEASURES]){item->ns, item->count});
	}
}

static void free_locks(struct report *report)
{
	struct locks *locks = (struct locks *)report;

	VEC_FOREACH(lock, &locks->by_object) {
		if (!*lock)
			continue;
		struct contention *contention = (*lock)->contention;

		if (contention) {
			histogram_free(&contention->waits);
			ledger_free(&contention->waiters);
			blame_free(&contention->blame);
		}
		histogram_free(&(*lock)->holds);
		free(contention);
		free(*lock);
	}
	vec_free(&locks->by_object);
	vec_free(&locks->rows);
	vec_free(&locks->board.by_thread);
}

const struct report_kind locks_report = {
	.name = "locks",
	.summary = "which locks threads waited for, who held them, and what the holder was doing",
	.help_order = 20,
	.summary_order = 30,
	.takes_idle = true,
	.zones = ZONE_BIT(ZONE_LOCKWAIT) | ZONE_BIT(ZONE_PTHREAD),
	.size = sizeof(struct locks),
	.observer = {.lock_wait = on_wait,
		     .lock_wait_change = on_wait_change,
		     .interval = on_interval,
		     .hold = on_hold},
	.start = start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_locks,
	.measures = {{"wait_ns", "WAIT", format_duration}, {"count", "WAITS", format_count}},
	.measure = measure,
};
REPORT(locks_report);
