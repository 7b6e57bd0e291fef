/* report critical-path: what one thread's time went to, following each of its waits through the wait graph. */
#include "cli/report/share_text.h"

#define FRAMES 4
#define DETAIL_LINES 5

struct critical_path {
	struct report report;
	const struct thread *subject; /* the latest with its id */
	struct span unexplained;      /* of its time; empty before its first interval */
	struct shares time;
	struct shares own_waits; /* as roots, without being followed */
	share_list rows, waits;
	uint64_t total_ns;
	uint64_t unrecorded_ns; /* of the subject's life, in which its own state is unknown */
};

static void explain(struct critical_path *critical)
{
	if (span_ns(&critical->unexplained) > 0)
		wait_graph_explain_thread(report_wait_graph(&critical->report), critical->subject,
					  critical->unexplained, &critical->time);
	critical->unexplained.begin_ns = critical->unexplained.end_ns;
}

static void on_thread_begin(void *context, const struct thread *thread)
{
	struct critical_path *critical = context;

	if (report_wants(&critical->report, thread))
		critical->subject = thread;
}

static void on_thread_end(void *context, const struct thread *thread)
{
	struct critical_path *critical = context;

	if (thread == critical->subject)
		explain(critical);
}

/* A lock's release is recorded just after the wake-up, so a wait is explained with the interval that follows it. */
static void on_interval(void *context, const struct interval *interval)
{
	struct critical_path *critical = context;

	if (interval->thread != critical->subject)
		return;
	if (span_ns(&critical->unexplained) == 0)
		critical->unexplained.begin_ns = interval->span.begin_ns;
	critical->unexplained.end_ns = MAX(interval->span.end_ns, critical->unexplained.begin_ns);
	if (interval->activity != ACTIVITY_BLOCKED)
		explain(critical);
}

static void on_wait(void *context, const struct wait *wait)
{
	struct critical_path *critical = context;

	if (wait->doing.thread == critical->subject && wait->doing.cause.activity == ACTIVITY_BLOCKED)
		shares_add(&critical->own_waits,
			   &(struct share){.root = wait->doing, .ns = span_ns(&wait->span) * wait->weight});
}

static uint64_t needs_since(void *context)
{
	const struct critical_path *critical = context;

	return critical->subject && !critical->subject->exited ? critical->unexplained.begin_ns : UINT64_MAX;
}

static void start(struct report *report)
{
	static const struct wait_observer observer = {
		.wait = on_wait, .interval = on_interval, .needs_since = needs_since};

	wait_graph_observe(report_wait_graph(report), &observer, report);
}

static bool is_unrecorded(const struct critical_path *critical, const struct share *row)
{
	return row->root.thread == critical->subject && row->root.cause.activity == ACTIVITY_UNKNOWN;
}

/* The text's shares are of this. */
static uint64_t recorded_ns(const struct critical_path *critical)
{
	return critical->total_ns - critical->unrecorded_ns;
}

static const struct share *worst_recorded(const struct critical_path *critical)
{
	VEC_FOREACH(row, &critical->rows)
		if (!is_unrecorded(critical, row))
			return row;
	return NULL;
}

static share_list roots_of(const struct report *report, const struct shares *shares)
{
	_cleanup_(share_list_free) share_list all = report_shares(report, shares);

	return share_list_by(&all, SHARE_ROOT);
}

static void conclude(struct report *report)
{
	struct critical_path *critical = (struct critical_path *)report;

	if (!critical->subject) {
		report->failure = xasprintf("thread %u is not in %s; tracectl report threads lists those that are",
					    report->input->options->filter.tids.items[0], report->input->path);
		return;
	}
	critical->rows = roots_of(report, &critical->time);
	critical->waits = roots_of(report, &critical->own_waits);
	VEC_FOREACH(row, &critical->rows) {
		critical->total_ns += row->ns;
		critical->unrecorded_ns += is_unrecorded(critical, row) ? row->ns : 0;
	}
	report->row_count = critical->rows.count;
	if (report->row_count == 0) {
		report_find(report, "%s did not live between --from and --to.",
			    thread_label(critical->subject, 0).text);
		return;
	}
	const struct share *worst = worst_recorded(critical);

	if (!worst) {
		report_find(report, "What %s did was not recorded.", thread_label(critical->subject, 0).text);
		return;
	}
	_free_ char *doing = share_root_text(report, worst, FRAMES);

	report_find(report, "%s of the %s of %s went to %s, %s.", PERCENT(worst->ns, recorded_ns(critical)),
		    format_duration(recorded_ns(critical)).text, thread_label(critical->subject, 0).text,
		    worst->root.thread == critical->subject ? "itself" : thread_label(worst->root.thread, 0).text,
		    doing);
	report_note_sampled_waits(report);
	if (critical->time.estimated)
		report_note(report,
			    "Some waits spanned thousands of their waker's switches, and are divided by its average.");
}

static void print(struct report *report, struct out *out)
{
	struct critical_path *critical = (struct critical_path *)report;
	_cleanup_(table_free) struct table table = table_new(">SHARE|>TIME|THREAD|DOING");
	_cleanup_(table_free) struct table detail = table_new(">|>|");

	if (report->row_count == 0)
		return;
	for (size_t i = 0; i < report_shown(report); i++) {
		const struct share *row = &critical->rows.items[i];

		table_cell(&table, is_unrecorded(critical, row) ? "-" : PERCENT(row->ns, recorded_ns(critical)));
		table_cell(&table, format_duration(row->ns).text);
		table_cell(&table, thread_label(row->root.thread, 0).text);
		table_take(&table, share_root_text(report, row, FRAMES));
	}
	out_char(out, '\n');
	table_print(&table, out);
	if (critical->waits.count == 0)
		return;
	out_char(out, '\n');
	print_line(out, "%s itself was blocked on", thread_label(critical->subject, 0).text);
	detail.indent = 2;
	for (size_t i = 0; i < MIN(critical->waits.count, DETAIL_LINES); i++) {
		const struct share *item = &critical->waits.items[i];

		table_cell(&detail, PERCENT(item->ns, recorded_ns(critical)));
		table_cell(&detail, format_duration(item->ns).text);
		table_take(&detail, doing_with_site(report, &item->root, "", FRAMES));
	}
	table_print(&detail, out);
}

static void write_items(struct critical_path *critical, struct json *json, const char *key, const share_list *list,
			size_t count)
{
	json_begin_array(json, key);
	for (size_t i = 0; i < count; i++) {
		const struct share *item = &list->items[i];

		json_begin_object(json, NULL);
		share_root_write(&critical->report, json, item);
		json_uint(json, "time_ns", item->ns);
		json_double(json, "time_share", share_of(item->ns, critical->total_ns));
		if (!is_unrecorded(critical, item))
			json_double(json, "recorded_share", share_of(item->ns, recorded_ns(critical)));
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_rows(struct report *report, struct json *json)
{
	struct critical_path *critical = (struct critical_path *)report;
	size_t waits = MIN(critical->waits.count, report->input->options->top ?: SIZE_MAX);

	thread_write(json, critical->subject, 0);
	json_uint(json, "total_ns", critical->total_ns);
	write_items(critical, json, "waits", &critical->waits, waits);
	write_items(critical, json, "rows", &critical->rows, report_shown(report));
}

static void free_critical_path(struct report *report)
{
	struct critical_path *critical = (struct critical_path *)report;

	share_list_free(&critical->rows);
	share_list_free(&critical->waits);
	shares_free(&critical->time);
	shares_free(&critical->own_waits);
}

const struct report_kind critical_path_report = {
	.name = "critical-path",
	.summary = "which threads, locks and syscalls the time of one thread (--tid) really went to",
	.help_order = 70,
	.zones = ZONE_BIT(ZONE_SCHED),
	.needs_times = true,
	.needs_tid = true,
	.size = sizeof(struct critical_path),
	.observer = {.thread_begin = on_thread_begin, .thread_end = on_thread_end},
	.start = start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_critical_path,
};
REPORT(critical_path_report);
