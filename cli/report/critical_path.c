/* report critical-path: what one thread's time went to, following each of its waits to the thread that ended it.
 *
 * That is a walk backwards, done forwards: while the subject is blocked, every other thread's path since then is kept,
 * and the subject takes over its waker's. */
#include "cli/report/path.h"
#include "cli/report/report.h"

#define FRAMES 4
#define DETAIL_LINES 5

struct critical_path {
	struct report report;
	const struct thread *subject; /* the latest with its id */
	VEC(struct path *) by_thread;
	VEC(struct path *) ended; /* of threads that have exited lately */
	struct ledger time;       /* by thread, cause and site */
	struct ledger waits;      /* the subject's own, by cause and site */
	uint64_t unrecorded_ns;   /* of the subject's life, in which its own state is unknown */
	bool estimated;
	ledger_list rows;
};

static void on_thread_begin(void *context, const struct thread *thread)
{
	struct critical_path *critical = context;

	if (report_wants(&critical->report, thread))
		critical->subject = thread;
}

/* Whether the subject is blocked, and since when. */
static bool blocked_since(const struct critical_path *critical, uint64_t *since_ns)
{
	const struct interval *open = critical->subject ? model_open_interval(critical->subject) : NULL;

	if (!open || open->activity != ACTIVITY_BLOCKED)
		return false;
	*since_ns = MAX(open->span.begin_ns, critical->report.input->options->filter.from_ns);
	return true;
}

static struct path *path_of(struct critical_path *critical, const struct thread *thread, uint64_t since_ns)
{
	while (critical->by_thread.count <= thread->index)
		vec_push(&critical->by_thread, NULL);
	struct path **path = &critical->by_thread.items[thread->index];

	*path = *path ?: xcalloc(1, sizeof(**path));
	if ((*path)->begin_ns != since_ns)
		path_restart(*path, since_ns);
	return *path;
}

static struct ledger_key key_of(struct critical_path *critical, const struct interval *interval)
{
	struct ledger_key key =
		ledger_key_of(interval->thread, interval, report_site(&critical->report, interval->stack, 0));

	key.cause.preempted = false;
	return key;
}

/* A waker is running, if only for its last moment. Its own path does not have that interval yet. */
static void follow(struct critical_path *critical, struct path *path, const struct thread *waker, uint64_t end_ns)
{
	struct ledger_key running = {waker, {.activity = ACTIVITY_RUNNING, .syscall = NO_SYSCALL}};
	const struct interval *open = model_open_interval(waker);

	if (open->thread && open->activity == ACTIVITY_UNKNOWN)
		running.cause.activity = ACTIVITY_UNKNOWN;
	path_follow(path, path_of(critical, waker, path->begin_ns), end_ns);
	path_extend(path, &running, end_ns);
}

static void add_interval(struct critical_path *critical, struct path *path, const struct interval *interval)
{
	const struct thread *waker = interval->activity == ACTIVITY_BLOCKED ? interval->wake.thread : NULL;

	/* Before a thread that nobody was seen to create. */
	path_extend(path, &(struct ledger_key){interval->thread, {.syscall = NO_SYSCALL}}, interval->span.begin_ns);
	if (waker && waker != interval->thread) {
		follow(critical, path, waker, interval->span.end_ns);
	} else {
		struct ledger_key key = key_of(critical, interval);

		path_extend(path, &key, interval->span.end_ns);
	}
}

static void add_own_interval(struct critical_path *critical, const struct interval *interval)
{
	struct ledger_key key = key_of(critical, interval);

	if (interval->activity == ACTIVITY_UNKNOWN)
		critical->unrecorded_ns += span_ns(&interval->span);
	if (interval->activity != ACTIVITY_BLOCKED) {
		ledger_add(&critical->time, &key, span_ns(&interval->span), 1);
		return;
	}
	_cleanup_(path_free) struct path path = {0};

	ledger_add(&critical->waits, &key, span_ns(&interval->span), 1);
	path_restart(&path, interval->span.begin_ns);
	add_interval(critical, &path, interval);
	path_total(&path);
	ledger_move(&critical->time, &path.totals);
	critical->estimated |= path.estimated;
}

static void on_interval(void *context, const struct interval *interval)
{
	struct critical_path *critical = context;
	uint64_t since_ns;

	if (interval->thread == critical->subject)
		add_own_interval(critical, interval);
	else if (blocked_since(critical, &since_ns))
		add_interval(critical, path_of(critical, interval->thread, since_ns), interval);
}

/* Until a thread exists, its path is its creator's. The creator is the first to wake it. */
static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct critical_path *critical = context;
	uint64_t since_ns;

	if (entry->type != EV_WAKEUP || !thread || !blocked_since(critical, &since_ns))
		return;
	const struct interval *open = model_open_interval(thread);

	if (open->span.begin_ns == thread->start_ns && open->wake.thread && open->wake.thread != thread)
		follow(critical, path_of(critical, thread, since_ns), open->wake.thread, thread->start_ns);
}

/* A thread wakes its joiner as it exits, and needs its path until then. */
static void on_thread_end(void *context, const struct thread *thread)
{
	struct critical_path *critical = context;

	if (thread->index < critical->by_thread.count && critical->by_thread.items[thread->index])
		vec_push(&critical->ended, critical->by_thread.items[thread->index]);
	while (critical->ended.count > 0 && critical->ended.items[0]->end_ns + NS_PER_SEC < thread->end_ns) {
		path_restart(critical->ended.items[0], UINT64_MAX);
		path_free(critical->ended.items[0]);
		vec_remove(&critical->ended, 0);
	}
}

static bool is_unrecorded(const struct critical_path *critical, const struct ledger_item *row)
{
	return row->key.thread == critical->subject && row->key.cause.activity == ACTIVITY_UNKNOWN;
}

/* The text's shares are of this. */
static uint64_t recorded_ns(const struct critical_path *critical)
{
	return critical->time.ns - critical->unrecorded_ns;
}

static const struct ledger_item *worst_recorded(const struct critical_path *critical)
{
	VEC_FOREACH(row, &critical->rows)
		if (!is_unrecorded(critical, row))
			return row;
	return NULL;
}

static void conclude(struct report *report)
{
	struct critical_path *critical = (struct critical_path *)report;

	if (!critical->subject) {
		report->failure = xasprintf("thread %u is not in %s; tracectl report threads lists those that are",
					    report->input->options->filter.tids.items[0], report->input->path);
		return;
	}
	critical->rows = ledger_sorted(&critical->time, SIZE_MAX);
	report->row_count = critical->rows.count;
	if (report->row_count == 0) {
		report_find(report, "%s did not live between --from and --to.",
			    thread_label(critical->subject, 0).text);
		return;
	}
	const struct ledger_item *worst = worst_recorded(critical);

	if (!worst) {
		report_find(report, "What %s did was not recorded.", thread_label(critical->subject, 0).text);
		return;
	}
	_free_ char *doing = cause_with_site(report, &worst->key, "blocked on ", FRAMES);

	report_find(report, "%s of the %s of %s went to %s, %s.", PERCENT(worst->ns, recorded_ns(critical)),
		    format_duration(recorded_ns(critical)).text, thread_label(critical->subject, 0).text,
		    worst->key.thread == critical->subject ? "itself" : thread_label(worst->key.thread, 0).text, doing);
	if (critical->estimated)
		report_note(report,
			    "Some waits spanned thousands of their waker's switches, and are divided by its average.");
}

static void print(struct report *report, struct out *out)
{
	struct critical_path *critical = (struct critical_path *)report;
	_cleanup_(ledger_list_free) ledger_list waits = ledger_sorted(&critical->waits, DETAIL_LINES);
	_cleanup_(table_free) struct table table = table_new(">SHARE|>TIME|THREAD|DOING");
	_cleanup_(table_free) struct table detail = table_new(">|>|");

	if (report->row_count == 0)
		return;
	for (size_t i = 0; i < report_shown(report); i++) {
		const struct ledger_item *row = &critical->rows.items[i];

		table_cell(&table, is_unrecorded(critical, row) ? "-" : PERCENT(row->ns, recorded_ns(critical)));
		table_cell(&table, format_duration(row->ns).text);
		table_cell(&table, thread_label(row->key.thread, 0).text);
		table_take(&table, cause_with_site(report, &row->key, "blocked on ", FRAMES));
	}
	out_char(out, '\n');
	table_print(&table, out);
	if (waits.count == 0)
		return;
	out_char(out, '\n');
	print_line(out, "%s itself was blocked on", thread_label(critical->subject, 0).text);
	detail.indent = 2;
	VEC_FOREACH(item, &waits) {
		table_cell(&detail, PERCENT(item->ns, recorded_ns(critical)));
		table_cell(&detail, format_duration(item->ns).text);
		table_take(&detail, cause_with_site(report, &item->key, "", FRAMES));
	}
	table_print(&detail, out);
}

static void write_items(struct critical_path *critical, struct json *json, const char *key, const ledger_list *list,
			size_t count)
{
	json_begin_array(json, key);
	for (size_t i = 0; i < count; i++) {
		const struct ledger_item *item = &list->items[i];

		json_begin_object(json, NULL);
		thread_write(json, item->key.thread, 0);
		cause_write(&critical->report, json, &item->key);
		json_uint(json, "time_ns", item->ns);
		json_double(json, "time_share", share_of(item->ns, critical->time.ns));
		if (!is_unrecorded(critical, item))
			json_double(json, "recorded_share", share_of(item->ns, recorded_ns(critical)));
		site_write(&critical->report, json, item->key.site);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_rows(struct report *report, struct json *json)
{
	struct critical_path *critical = (struct critical_path *)report;
	_cleanup_(ledger_list_free) ledger_list waits =
		ledger_sorted(&critical->waits, report->input->options->top ?: SIZE_MAX);

	thread_write(json, critical->subject, 0);
	json_uint(json, "total_ns", critical->time.ns);
	write_items(critical, json, "waits", &waits, waits.count);
	write_items(critical, json, "rows", &critical->rows, report_shown(report));
}

static void free_critical_path(struct report *report)
{
	struct critical_path *critical = (struct critical_path *)report;

	VEC_FOREACH(path, &critical->by_thread) {
		if (*path)
			path_free(*path);
		free(*path);
	}
	vec_free(&critical->by_thread);
	vec_free(&critical->ended);
	vec_free(&critical->rows);
	ledger_free(&critical->time);
	ledger_free(&critical->waits);
}

const struct report_kind critical_path_report = {
	.name = "critical-path",
	.summary = "which threads, locks and syscalls the time of one thread (--tid) really went to",
	.help_order = 70,
	.zones = ZONE_BIT(ZONE_SCHED),
	.needs_times = true,
	.needs_tid = true,
	.size = sizeof(struct critical_path),
	.observer = {.thread_begin = on_thread_begin,
		     .thread_end = on_thread_end,
		     .interval = on_interval,
		     .entry = on_entry,
		     .entry_zones = ZONE_BIT(ZONE_SCHED)},
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_critical_path,
};
REPORT(critical_path_report);
