#include "cli/report/wait_table.h"

#include "cli/report/packing.h"

/* Of a table with very many rows, so many stay as they are in its `rows`. */
#define LEADING_ROWS 4096

struct table_builder {
	struct wait_table table;
	struct report *report; /* any of the pass's, for their common options and names */
	struct row_store rows;
	struct id_map numbers; /* of the rows, plus one */
	bool concluded, is_gathered;
};

static void pack_row(struct packer *packer, void *memory, void *model)
{
	struct wait_row *row = memory;

	pack_doing(packer, model, &row->doing);
	PACK(packer, row->counts);
	PACK(packer, row->ns);
	PACK(packer, row->count);
	PACK(packer, row->max_ns);
	PACK(packer, row->needed_ns);
	pack_estimate(packer, &row->time);
	pack_estimate(packer, &row->number);
	pack_ledger(packer, &row->threads);
	pack_shares(packer, model, &row->unsettled);
}

static void free_row(void *memory)
{
	struct wait_row *row = memory;

	ledger_free(&row->threads);
	share_list_free(&row->shares);
	shares_free(&row->unsettled);
	free(row->fold);
}

static const struct row_type row_type = {
	.size = sizeof(struct wait_row), .most_open = 1024, .rank_keys = 3, .pack = pack_row, .free = free_row};

static struct table_builder *builder_of(const struct report *report)
{
	return (struct table_builder *)report->input->wait_table;
}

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
	size_t count = row_store_count(&builder->rows);
	uint32_t number = id_map_intern(&builder->numbers, doing_hash(counts, &key), count + 1) - 1;
	struct wait_row *row = row_store_open(&builder->rows, number);

	if (number == count) {
		row->doing = key;
		row->counts = counts;
	}
	if (doing->limit)
		row->doing.limit = doing->limit;
	return row;
}

static void on_wait(void *context, const struct wait *wait)
{
	struct table_builder *builder = context;
	uint64_t length_ns = span_ns(&wait->span), ns = length_ns * wait->weight;

	if (length_ns == 0 || !report_wants(builder->report, wait->doing.thread))
		return;
	row_store_trim(&builder->rows);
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
	builder->table.estimated |= row->unsettled.estimated;
	builder->table.is_thinned |= row->unsettled.is_thinned;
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
	builder->rows = (struct row_store){.type = &row_type, .context = report->input->model};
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

void wait_row_settle(const struct report *report, struct wait_row *row)
{
	if (row->is_settled)
		return;
	_cleanup_(ledger_list_free) ledger_list longest = ledger_sorted(&row->threads, 1);

	if (longest.count > 0)
		row->doing.thread = longest.items[0].key.thread;
	row->needed_ns = MIN(row->needed_ns, row->ns);
	row->shares = report_shares(report, &row->unsettled);
	row->is_settled = true;
	shares_free(&row->unsettled);
}

struct row_store *wait_table_store(const struct report *report)
{
	return &builder_of(report)->rows;
}

const struct wait_row *wait_table_row(const struct report *report, uint32_t number)
{
	struct wait_row *row = row_store_peek(wait_table_store(report), number);

	wait_row_settle(report, row);
	return row;
}

const struct wait_table *wait_table_of(const struct report *report)
{
	struct table_builder *builder = builder_of(report);
	struct wait_table *table = &builder->table;

	if (builder->concluded)
		return table;
	builder->concluded = true;
	id_map_free(&builder->numbers);
	VEC_FOREACH(time, &table->threads)
		conclude_thread(time, &table->total);
	for (size_t i = 0; !row_store_packs(&builder->rows) && i < row_store_count(&builder->rows); i++)
		wait_table_row(report, i);
	return table;
}

static bool rank_by_time(void *context, void *memory, struct row_rank *rank)
{
	const struct wait_row *row = memory;

	(void)context;
	*rank = (struct row_rank){.keys = {row->ns, ~doing_hash(row->counts, &row->doing)}};
	return true;
}

const struct wait_table *wait_table_gather(const struct report *report)
{
	struct table_builder *builder = builder_of(report);
	struct wait_table *table = (struct wait_table *)wait_table_of(report);

	if (builder->is_gathered)
		return table;
	builder->is_gathered = true;
	row_order order = row_store_rank(&builder->rows, 0, rank_by_time, NULL);
	size_t leading = row_store_packs(&builder->rows) ? LEADING_ROWS : order.count;

	for (size_t i = 0; i < leading; i++) {
		struct wait_row *row = row_store_open(&builder->rows, order.items[i]);

		wait_row_settle(report, row);
		vec_push(&table->rows, row);
	}
	table->folded_rows = order.count - leading;
	if (table->folded_rows > 0)
		wait_folds_add(report, table, order.items + leading, table->folded_rows);
	vec_free(&order);
	return table;
}

void wait_table_note_merging(struct report *report)
{
	const struct wait_table *table = wait_table_of(report);

	if (table->folded_rows > 0 && report->kind == &summary_report)
		report_note(report,
			    "Waits were for %s different locks, files or stacks. All but the longest %s are judged "
			    "together, by object or by place; totals are exact.",
			    format_count(table->folded_rows + LEADING_ROWS).text, format_count(LEADING_ROWS).text);
	if (table->is_thinned)
		report_note_thinned(report);
}

void wait_table_free(struct wait_table *table)
{
	struct table_builder *builder = (struct table_builder *)table;

	if (!table)
		return;
	VEC_FOREACH(row, &table->rows) {
		if (!(*row)->fold)
			continue;
		free_row(*row);
		free(*row);
	}
	row_store_free(&builder->rows);
	id_map_free(&builder->numbers);
	vec_free(&table->rows);
	vec_free(&table->threads);
	free(builder);
}
