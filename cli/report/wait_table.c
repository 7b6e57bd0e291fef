#include "cli/report/wait_table.h"

struct table_builder {
	struct wait_table table;
	struct report *report; /* any of the pass's, for their common options and names */
	struct map rows;       /* to pointers */
	bool concluded;
};

static struct thread_time *time_of(struct table_builder *builder, const struct thread *thread)
{
	struct wait_table *table = &builder->table;

	while (table->threads.count <= thread->index)
		vec_push(&table->threads, (struct thread_time){0});
	table->threads.items[thread->index].thread = thread;
	return &table->threads.items[thread->index];
}

static struct wait_row *row_of(struct table_builder *builder, const struct doing *doing, bool counts)
{
	struct doing key = *doing;

	key.stack = report_site(builder->report, doing->stack, 0);
	struct wait_row **row = map_put(&builder->rows, doing_hash(counts, &key), NULL);

	if (!*row) {
		*row = xcalloc(1, sizeof(**row));
		(*row)->doing = key;
		(*row)->counts = counts;
		vec_push(&builder->table.rows, *row);
	}
	if (doing->limit)
		(*row)->doing.limit = doing->limit;
	return *row;
}

static void on_wait(void *context, const struct wait *wait)
{
	struct table_builder *builder = context;
	uint64_t length_ns = span_ns(&wait->span), ns = length_ns * wait->weight;

	if (length_ns == 0 || !report_wants(builder->report, wait->doing.thread))
		return;
	struct wait_row *row = row_of(builder, &wait->doing, wait->counts);
	struct thread_time *time = time_of(builder, wait->doing.thread);

	row->ns += ns;
	row->count += wait->weight;
	row->max_ns = MAX(row->max_ns, length_ns);
	estimate_add(&row->time, (double)length_ns, wait->weight);
	estimate_add(&row->number, 1, wait->weight);
	ledger_add(&row->threads, &(struct ledger_key){.thread = wait->doing.thread}, ns, wait->weight);
	builder->table.sampled |= wait->weight > 1;
	if (!wait->counts) {
		time->idle_ns += ns;
		shares_add(
			&row->unsettled,
			&(struct share){.other = wait->other, .root = row->doing, .root_other = wait->other, .ns = ns});
		return;
	}
	time->counted_ns[wait->doing.class] += ns;
	estimate_add(&builder->table.counted, (double)length_ns, wait->weight);
	wait_graph_explain(report_wait_graph(builder->report), wait, &row->unsettled);
}

static void on_needed(void *context, const struct doing *doing, uint64_t ns)
{
	struct table_builder *builder = context;

	if (!report_wants(builder->report, doing->thread))
		return;
	row_of(builder, doing, false)->needed_ns += ns;
	time_of(builder, doing->thread)->needed_ns += ns;
}

/* Until the end, `unknown_ns` is the thread's whole time. */
static void on_interval(void *context, const struct interval *interval)
{
	struct table_builder *builder = context;

	if (!report_wants(builder->report, interval->thread))
		return;
	struct thread_time *time = time_of(builder, interval->thread);

	time->unknown_ns += span_ns(&interval->span);
	if (interval->activity == ACTIVITY_RUNNING)
		time->running_ns += span_ns(&interval->span);
}

void wait_table_want(struct report *report)
{
	static const struct wait_observer observer = {.wait = on_wait, .needed = on_needed, .interval = on_interval};

	if (report->input->wait_table)
		return;
	struct table_builder *builder = xcalloc(1, sizeof(*builder));

	builder->report = report;
	builder->rows = MAP_OF(struct wait_row *);
	report->input->wait_table = &builder->table;
	wait_graph_observe(report_wait_graph(report), &observer, builder);
}

static void conclude_thread(struct thread_time *time, struct thread_time *total)
{
	uint64_t known_ns = time->running_ns + time->idle_ns;

	for (size_t class = 0; class < WAIT_CLASS_COUNT; class ++) {
		known_ns += time->counted_ns[class];
		total->counted_ns[class] += time->counted_ns[class];
	}
	time->unknown_ns -= MIN(time->unknown_ns, known_ns);
	time->needed_ns = MIN(time->needed_ns, time->idle_ns);
	time->idle_ns -= time->needed_ns;
	total->running_ns += time->running_ns;
	total->unknown_ns += time->unknown_ns;
	total->needed_ns += time->needed_ns;
	total->idle_ns += time->idle_ns;
}

static void conclude_row(struct table_builder *builder, struct wait_row *row)
{
	_cleanup_(ledger_list_free) ledger_list longest = ledger_sorted(&row->threads, 1);

	if (longest.count > 0)
		row->doing.thread = longest.items[0].key.thread;
	row->needed_ns = MIN(row->needed_ns, row->ns);
	row->shares = report_shares(builder->report, &row->unsettled);
	builder->table.estimated |= row->unsettled.estimated;
	shares_free(&row->unsettled);
}

static int longest_first(const void *a, const void *b)
{
	const struct wait_row *x = *(struct wait_row *const *)a, *y = *(struct wait_row *const *)b;

	if (x->ns != y->ns)
		return COMPARE(y->ns, x->ns);
	return COMPARE(doing_hash(x->counts, &x->doing), doing_hash(y->counts, &y->doing));
}

const struct wait_table *wait_table_of(const struct report *report)
{
	struct table_builder *builder = (struct table_builder *)report->input->wait_table;
	struct wait_table *table = &builder->table;

	if (builder->concluded)
		return table;
	builder->concluded = true;
	VEC_FOREACH(time, &table->threads)
		conclude_thread(time, &table->total);
	VEC_FOREACH(row, &table->rows)
		conclude_row(builder, *row);
	vec_sort(&table->rows, longest_first);
	return table;
}

void wait_table_free(struct wait_table *table)
{
	struct table_builder *builder = (struct table_builder *)table;

	if (!table)
		return;
	VEC_FOREACH(row, &table->rows) {
		ledger_free(&(*row)->threads);
		share_list_free(&(*row)->shares);
		shares_free(&(*row)->unsettled);
		free(*row);
	}
	vec_free(&table->rows);
	vec_free(&table->threads);
	map_free(&builder->rows);
	free(builder);
}
