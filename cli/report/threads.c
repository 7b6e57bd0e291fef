/* report threads: where each thread's time went, why it blocked, and who woke it. */
#include <assert.h>

#include "cli/report/leaders.h"
#include "cli/report/thread_times.h"
#include "proto/events.h"

#define DETAIL_LINES 3
#define DETAIL_FRAMES 6
#define JSON_DETAILS 10
#define FULL_STACK_SHARE 0.9
/* Threads are short of CPU if they wait for one this share of the time that they want one, and for this long. */
#define SHORT_SHARE 0.25
#define SHORT_NS (200 * NS_PER_MS)

static uint64_t demand_ns(const uint64_t ns[ACTIVITY_COUNT])
{
	return ns[ACTIVITY_RUNNING] + ns[ACTIVITY_RUNNABLE];
}

/* The part of the thread's life in which its state is known. Shares are of this. */
static uint64_t recorded_ns(const struct thread_row *row)
{
	return row->life_ns - row->ns[ACTIVITY_UNKNOWN];
}

static bool lacks_running_time(const struct threads *threads)
{
	return threads->running_sources & 1U << RUNNING_UNKNOWN;
}

static bool shows_unknown(const struct threads *threads)
{
	if (lacks_running_time(threads))
		return false;
	return share_of(threads->ns[ACTIVITY_UNKNOWN], demand_ns(threads->ns) + threads->ns[ACTIVITY_BLOCKED] + 1) >=
	       0.005;
}

static int busiest_first(const void *a, const void *b)
{
	const struct thread_row *x = *(struct thread_row *const *)a, *y = *(struct thread_row *const *)b;

	return COMPARE(demand_ns(y->ns), demand_ns(x->ns)) ?: COMPARE(x->thread->index, y->thread->index);
}

/* An estimate can be more than the thread's life. */
static struct range range_of(const struct thread_row *row, enum activity activity)
{
	struct range range = estimate_total(&row->time[activity], NULL);
	double life_ns = (double)row->life_ns;

	return (struct range){.value = MIN(range.value, life_ns),
			      .low = MIN(range.low, life_ns),
			      .high = MIN(range.high, life_ns),
			      .is_exact = range.is_exact};
}

static void note_sampling(struct threads *threads)
{
	struct report *report = &threads->report;

	report_note(report,
		    "Waits were sampled: all of %s or more were recorded, and as few as one in %s of the others. Times "
		    "and counts are scaled up, so shares need not add up to 100%%; ranges are 95%% intervals.",
		    format_duration(report->covered.waits.long_wait_ns).text,
		    format_count(report->covered.waits.rate).text);
	if (lacks_running_time(threads))
		report_note(report,
			    "Running time is unknown while waits are sampled: add the zone counters or profile.");
	else if (threads->running_sources == 1U << RUNNING_FROM_COUNTERS)
		report_note(report, "Running time is from the kernel's counters, as is each share without a range.");
	else if (threads->running_sources == 1U << RUNNING_FROM_SAMPLES)
		report_note(report, "Running time is from CPU samples.");
	else
		report_note(report,
			    "Running time is from the kernel's counters, or for some threads from CPU samples.");
}

static bool find_full_stack(struct threads *threads)
{
	VEC_FOREACH(row, &threads->rows) {
		const struct thread *thread = (*row)->thread;

		/* More than the size was measured on another stack: a signal's or a coroutine's. */
		if (thread->stack_used <= thread->stack_size &&
		    share_of(thread->stack_used, thread->stack_size) >= FULL_STACK_SHARE) {
			report_find(&threads->report, "%s has used %s of its stack of %s.",
				    thread_label(thread, 0).text, PERCENT(thread->stack_used, thread->stack_size),
				    format_size(thread->stack_size).text);
			threads->with_full_stack = thread;
			return true;
		}
	}
	return false;
}

static bool waits_much_for_cpu(const struct threads *threads)
{
	uint64_t runnable_ns = threads->ns[ACTIVITY_RUNNABLE];

	return runnable_ns >= SHORT_NS && share_of(runnable_ns, demand_ns(threads->ns)) >= SHORT_SHARE &&
	       estimate_is_firm(&threads->runnable) && !lacks_running_time(threads);
}

/* Only where the threads themselves want more CPUs than they ran on. */
static bool find_shortage(struct threads *threads)
{
	uint64_t length_ns = threads->report.covered.recorded_ns;
	size_t busy = 0, cpus = threads->cpus.count;

	VEC_FOREACH(row, &threads->rows)
		busy += demand_ns((*row)->ns) >= length_ns / 4;
	if (!waits_much_for_cpu(threads) || cpus == 0 || busy <= cpus || demand_ns(threads->ns) / cpus <= length_ns)
		return false;
	report_find(&threads->report, "Short of CPU: %zu busy threads share %zu core%s.", busy, cpus, PLURAL(cpus));
	return true;
}

static void find(struct threads *threads)
{
	struct report *report = &threads->report;
	const struct thread_row *busiest = threads->rows.items[0];
	uint64_t runnable_ns = threads->ns[ACTIVITY_RUNNABLE];

	_free_ char *ran = lacks_running_time(threads)
				   ? xstrdup("")
				   : xasprintf("ran for %s and ", format_duration(threads->ns[ACTIVITY_RUNNING]).text);

	report->fact = xasprintf("%s thread%s %swaited %s for a CPU", format_count(report->row_count).text,
				 PLURAL(report->row_count), ran,
				 range_text(estimate_total(&threads->runnable, NULL), format_duration).text);
	report->stands_out = find_full_stack(threads) || find_shortage(threads);
	if (report->stands_out)
		return;
	if (lacks_running_time(threads))
		report_find(report, "The threads were blocked for %s in all; how long they ran was not recorded.",
			    format_duration(threads->ns[ACTIVITY_BLOCKED]).text);
	else if (demand_ns(threads->ns) == 0)
		report_find(report, threads->ns[ACTIVITY_UNKNOWN] ? "No thread was seen to run." : "No thread ran.");
	else if (waits_much_for_cpu(threads))
		report_find(report, "The threads had to wait for a CPU during %s of the time that they wanted one.",
			    PERCENT(runnable_ns, demand_ns(threads->ns)));
	else if (shows_unknown(threads))
		report_find(report, "%s is the busiest thread: running for %s of the %s in which its state is known.",
			    thread_label(busiest->thread, 0).text,
			    PERCENT(busiest->ns[ACTIVITY_RUNNING], recorded_ns(busiest)),
			    format_duration(recorded_ns(busiest)).text);
	else
		report_find(report, "%s is the busiest thread: running for %s of its %s.",
			    thread_label(busiest->thread, 0).text,
			    PERCENT(busiest->ns[ACTIVITY_RUNNING], recorded_ns(busiest)),
			    format_duration(busiest->life_ns).text);
}

static void conclude(struct report *report)
{
	struct threads *threads = (struct threads *)report;

	VEC_FOREACH(row, &threads->rows)
		thread_times_settle(threads, *row);
	vec_sort(&threads->rows, busiest_first);
	report->row_count = threads->rows.count;
	if (report->row_count == 0)
		report_find(report, "No thread is in the selection.");
	else
		find(threads);
	if (threads_are_sampled(threads) && report->row_count > 0)
		note_sampling(threads);
	if (shows_unknown(threads) || (threads->ns[ACTIVITY_UNKNOWN] > 0 && !report_zone_is_whole(report, ZONE_SCHED)))
		report_note(report,
			    "For %s of the threads' time their state is unknown, because switches were not recorded.",
			    format_duration(threads->ns[ACTIVITY_UNKNOWN]).text);
}

static char *waker_text(const struct threads *threads, const struct ledger_key *key)
{
	if (key->thread)
		return xstrdup(thread_label(key->thread, 0).text);
	const struct untraced_waker *untraced_waker = &threads->untraced_wakers.items[key->other];

	if (untraced_waker->context != WAKE_TASK)
		return xstrdup(arg_value_name(ARG_WAKE_CONTEXT, untraced_waker->context));
	return xstrdup(untraced_waker->name[0] ? untraced_waker->name : "another process");
}

/* The cause that kept it off a CPU for longest, over all its sites. */
static char *mostly_on(const struct report *report, const struct thread_row *row)
{
	_free_ const struct ledger_item **sites = ledger_order(&row->blocks);
	_cleanup_(id_map_free) struct id_map by_text = {0};
	VEC(uint64_t) sums = {0};
	uint64_t best_ns = row->ns[ACTIVITY_RUNNABLE];
	char *best = xstrdup(best_ns == 0 ? "" : row->preempted_ns > best_ns / 2 ? "preempted" : "waiting for a CPU");

	LEDGER_ORDER_FOREACH(item, sites)
	{
		_free_ char *text = report_cause_text(report, &item->key);
		uint32_t id = id_map_intern(&by_text, hash_text(0, text), sums.count + 1);

		assert(id > 0);
		if (id > sums.count)
			vec_push(&sums, 0);
		uint64_t *ns = &sums.items[id - 1];

		*ns += item->ns;
		if (*ns > best_ns) {
			best_ns = *ns;
			free(best);
			best = TAKE_PTR(text);
		}
	}
	vec_free(&sums);
	return best;
}

static char *woken_by(const struct threads *threads, const struct thread_row *row)
{
	_cleanup_(ledger_list_free) ledger_list wakers = ledger_sorted(&row->wakers, 2);
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	VEC_FOREACH(item, &wakers) {
		_free_ char *name =
			item->key.thread ? xasprintf("%u", item->key.thread->tid) : waker_text(threads, &item->key);

		out_printf(&text, "%s%s %s", text.used ? ", " : "", name, PERCENT(item->ns, row->wakers.ns));
	}
	return out_take(&text);
}

static char *stack_use(const struct thread *thread)
{
	if (!thread->stack_used)
		return xstrdup("-");
	if (!thread->stack_size)
		return xstrdup(format_size(thread->stack_used).text);
	return xasprintf("%s of %s", format_size(thread->stack_used).text, format_size(thread->stack_size).text);
}

static void print_detail(struct report *report, struct out *out, const struct thread_row *row)
{
	_cleanup_(ledger_list_free) ledger_list blocks = ledger_sorted(&row->blocks, DETAIL_LINES);
	_cleanup_(table_free) struct table table = table_new("|>|");

	if (blocks.count == 0 && row->latency.count == 0)
		return;
	out_char(out, '\n');
	print_line(out, "%s", thread_label(row->thread, 0).text);
	table.indent = 2;
	VEC_FOREACH(item, &blocks) {
		table_cell(&table, item > blocks.items ? "" : "blocked");
		table_cell(&table, format_duration(item->ns).text);
		table_take(&table, cause_with_site(report, &item->key, "on ", DETAIL_FRAMES));
	}
	if (row->latency.count > 0) {
		table_cell(&table, "runnable");
		table_cell(&table, format_duration(row->latency.sum).text);
		table_cellf(&table, "%s wait%s for a CPU: p50 %s, p99 %s, max %s",
			    format_count(row->latency.count).text, PLURAL(row->latency.count),
			    format_duration(histogram_percentile(&row->latency, 50)).text,
			    format_duration(histogram_percentile(&row->latency, 99)).text,
			    format_duration(row->latency.max).text);
	}
	table_print(&table, out);
}

static char *share_cell(const struct threads *threads, const struct thread_row *row, enum activity activity)
{
	/* Without the running time, what is left of the life is not unknown to the waits. */
	double whole_ns = (double)(row->running_source == RUNNING_UNKNOWN ? row->life_ns : recorded_ns(row));

	if (whole_ns == 0 || (activity == ACTIVITY_RUNNING && row->running_source == RUNNING_UNKNOWN))
		return xstrdup("-");
	if (!threads_are_sampled(threads))
		return xstrdup(PERCENT(row->ns[activity], recorded_ns(row)));
	struct range range = range_of(row, activity);
	struct range share = {.value = MIN(range.value / whole_ns, 1),
			      .low = MIN(range.low / whole_ns, 1),
			      .high = MIN(range.high / whole_ns, 1)};

	/* An interval of less than a point would only clutter the table. */
	share.is_exact = share.high - share.low < 0.01;
	return xstrdup(range_percent(share).text);
}

static void print(struct report *report, struct out *out)
{
	struct threads *threads = (struct threads *)report;
	bool unknown = shows_unknown(threads);
	_free_ char *titles = xasprintf("THREAD|>TIME%s|>RUNNING|>RUNNABLE|>BLOCKED|MOSTLY ON|WOKEN BY|DEEPEST STACK",
					unknown ? "|>RECORDED" : "");
	_cleanup_(table_free) struct table table = table_new(titles);

	if (report->row_count == 0)
		return;
	for (size_t i = 0; i < report_shown(report); i++) {
		const struct thread_row *row = threads->rows.items[i];

		table_cell(&table, thread_label(row->thread, 0).text);
		table_cell(&table, format_duration(row->life_ns).text);
		if (unknown)
			table_cell(&table, format_duration(recorded_ns(row)).text);
		for (enum activity activity = ACTIVITY_RUNNING; activity < ACTIVITY_COUNT; activity++)
			table_take(&table, share_cell(threads, row, activity));
		table_take(&table, mostly_on(report, row));
		table_take(&table, woken_by(threads, row));
		table_take(&table, stack_use(row->thread));
	}
	out_char(out, '\n');
	table_print(&table, out);
	print_detail(report, out, threads->rows.items[0]);
}

static void write_details(struct threads *threads, struct json *json, const struct thread_row *row)
{
	_cleanup_(ledger_list_free) ledger_list blocks = ledger_sorted(&row->blocks, JSON_DETAILS);
	_cleanup_(ledger_list_free) ledger_list wakers = ledger_sorted(&row->wakers, JSON_DETAILS);

	json_begin_array(json, "blocked_on");
	VEC_FOREACH(item, &blocks) {
		_free_ char *reason = report_cause_text(&threads->report, &item->key);

		json_begin_object(json, NULL);
		json_text(json, "reason", reason);
		json_uint(json, "blocked_ns", item->ns);
		json_uint(json, "count", item->count);
		site_write(&threads->report, json, item->key.site);
		json_end_object(json);
	}
	json_end_array(json);
	json_begin_array(json, "woken_by");
	VEC_FOREACH(item, &wakers) {
		_free_ char *name = waker_text(threads, &item->key);

		json_begin_object(json, NULL);
		json_text(json, "name", item->key.thread ? item->key.thread->name : name);
		if (item->key.thread)
			json_uint(json, "tid", item->key.thread->tid);
		json_uint(json, "blocked_ns", item->ns);
		json_uint(json, "count", item->count);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_time(struct json *json, const char *key, const struct thread_row *row, enum activity activity)
{
	json_uint(json, key, row->ns[activity]);
	range_write(json, key, range_of(row, activity));
}

static void write_row(struct threads *threads, struct json *json, const struct thread_row *row)
{
	_free_ char *mostly = mostly_on(&threads->report, row);

	json_begin_object(json, NULL);
	json_text(json, "name", row->thread->name);
	json_uint(json, "tid", row->thread->tid);
	json_uint(json, "pid", row->thread->process->pid);
	json_uint(json, "lifetime_ns", row->life_ns);
	json_uint(json, "recorded_ns", recorded_ns(row));
	if (row->running_source == RUNNING_UNKNOWN)
		json_none(json, "running_ns");
	else
		write_time(json, "running_ns", row, ACTIVITY_RUNNING);
	write_time(json, "runnable_ns", row, ACTIVITY_RUNNABLE);
	write_time(json, "blocked_ns", row, ACTIVITY_BLOCKED);
	json_uint(json, "unknown_ns", row->ns[ACTIVITY_UNKNOWN]);
	json_text(json, "mostly_on", mostly[0] ? mostly : NULL);
	json_uint(json, "blocks", row->blocks.count);
	json_uint(json, "preemptions", row->preemptions);
	percentiles_write(&threads->report, json, "latency_", &row->latency);
	if (row->thread->stack_used)
		json_uint(json, "stack_used_bytes", row->thread->stack_used);
	if (row->thread->stack_size)
		json_uint(json, "stack_size_bytes", row->thread->stack_size);
	write_details(threads, json, row);
	json_end_object(json);
}

static struct row_figures figures_of_row(struct report *report, size_t index)
{
	const struct thread_row *row = ((struct threads *)report)->rows.items[index];

	return (struct row_figures){{row->ns[ACTIVITY_RUNNING], row->ns[ACTIVITY_RUNNABLE], row->ns[ACTIVITY_BLOCKED]}};
}

static void write_rows(struct report *report, struct json *json)
{
	struct threads *threads = (struct threads *)report;

	json_begin_array(json, "rows");
	_cleanup_(row_numbers_free) row_numbers shown = report_leaders(report, figures_of_row);

	VEC_FOREACH(index, &shown)
		write_row(threads, json, threads->rows.items[*index]);
	json_end_array(json);
}

static void diagnose(struct report *report, finding_list *findings)
{
	const struct thread *thread = ((struct threads *)report)->with_full_stack;

	if (thread)
		finding_add(findings, CAUSE_STACK, report->kind->name, "%s", report->finding)->thread = thread;
}

const struct report_kind threads_report = {
	.name = "threads",
	.summary = "running, runnable and blocked time of each thread; why it blocked and who woke it",
	.help_order = 50,
	.summary_order = 50,
	.zones = ZONE_BIT(ZONE_SCHED),
	.needs_times = true,
	.size = sizeof(struct threads),
	.observer = {.interval = thread_times_add_interval,
		     .entry = thread_times_add_entry,
		     .entry_zones = ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_PROFILE)},
	.start = thread_times_start,
	.conclude = conclude,
	.diagnose = diagnose,
	.print = print,
	.write = write_rows,
	.free = thread_times_free,
};
REPORT(threads_report);
