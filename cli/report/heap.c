/* report heap: what is still allocated, and what was allocated at all, by stack. */
#include "cli/report/report.h"

#define TABLE_FRAMES 4
#define DETAIL_FRAMES 16
#define SHORT_LIFE_NS NS_PER_MS
#define MAX_DOUBLE_FREES 100
/* A site grows if this much of it is live, and it went on adding to that for half of the time. */
#define GROWTH_BYTES 16000
#define GROWTH_BLOCKS 32

struct heap_site {
	uint32_t site;
	uint64_t allocated_bytes, count, short_lived;
	uint64_t current_bytes, peak_bytes;
	uint64_t live_bytes, live_blocks;
	uint64_t oldest_ns, newest_ns; /* of its live blocks */
};

struct double_free {
	const struct thread *thread;
	uint64_t address, time_ns, count;
	uint32_t site, first_site, allocation_site;
};

struct heap {
	struct report report;
	struct map sites;
	struct heap_site total;
	uint64_t first_ns, last_ns; /* of all allocations */
	uint64_t older_frees, missed_frees, left_bytes, double_free_count;
	bool has_baseline;
	VEC(struct double_free) double_frees;
	VEC(struct heap_site) rows;
};

static struct heap_site *site_of(struct heap *heap, const struct block *block)
{
	uint32_t id = report_site(&heap->report, block->stack, block->location);
	struct heap_site *site = map_put(&heap->sites, id, NULL);

	site->site = id;
	return site;
}

static void count_begin(struct heap_site *site, const struct block *block)
{
	site->count += block->weight;
	site->allocated_bytes += block->size * block->weight;
	site->current_bytes += block->size * block->weight;
	site->peak_bytes = MAX(site->peak_bytes, site->current_bytes);
}

static void on_begin(void *context, const struct block *block)
{
	struct heap *heap = context;

	if (!report_wants(&heap->report, block->thread))
		return;
	if (heap->total.count == 0)
		heap->first_ns = block->time_ns;
	heap->last_ns = MAX(heap->last_ns, block->time_ns);
	count_begin(site_of(heap, block), block);
	count_begin(&heap->total, block);
}

static void count_end(struct heap_site *site, const struct block *block, enum block_fate fate, uint64_t time_ns)
{
	site->current_bytes -= block->size * block->weight;
	if (fate == BLOCK_FREED && time_ns < block->time_ns + SHORT_LIFE_NS)
		site->short_lived += block->weight;
	if (fate != BLOCK_LIVE && fate != BLOCK_LEFT)
		return;
	site->oldest_ns = site->live_blocks ? MIN(site->oldest_ns, block->time_ns) : block->time_ns;
	site->newest_ns = MAX(site->newest_ns, block->time_ns);
	site->live_bytes += block->size * block->weight;
	site->live_blocks += block->weight;
}

static void on_end(void *context, const struct block *block, enum block_fate fate, uint64_t time_ns)
{
	struct heap *heap = context;

	if (!report_wants(&heap->report, block->thread))
		return;
	if (block->before_baseline) {
		heap->older_frees += fate == BLOCK_FREED;
		return;
	}
	count_end(site_of(heap, block), block, fate, time_ns);
	count_end(&heap->total, block, fate, time_ns);
	heap->missed_frees += fate == BLOCK_MISSED;
	if (fate == BLOCK_LEFT)
		heap->left_bytes += block->size * block->weight;
}

static void add_double_free(struct heap *heap, const struct stray_free *stray)
{
	struct double_free found = {
		.thread = stray->thread,
		.address = stray->entry->as.BEFORE_FREE.pointer,
		.time_ns = stray->entry->time_ns,
		.count = 1,
		.site = report_site(&heap->report, stray->entry->stack, stray->entry->location),
		.first_site = report_site(&heap->report, 0, stray->first_location),
		.allocation_site = report_site(&heap->report, stray->allocation_stack, 0),
	};

	heap->double_free_count++;
	VEC_FOREACH(known, &heap->double_frees) {
		if (known->site == found.site && known->allocation_site == found.allocation_site) {
			known->count++;
			return;
		}
	}
	if (heap->double_frees.count < MAX_DOUBLE_FREES)
		vec_push(&heap->double_frees, found);
}

static void on_stray_free(void *context, const struct stray_free *stray)
{
	struct heap *heap = context;

	if (!report_wants(&heap->report, stray->thread))
		return;
	if (stray->twice)
		add_double_free(heap, stray);
	else
		heap->older_frees++;
}

static void on_baseline(void *context)
{
	struct heap *heap = context;

	map_free(&heap->sites);
	heap->total = (struct heap_site){0};
	heap->older_frees = heap->missed_frees = heap->left_bytes = 0;
	heap->has_baseline = true;
	heap->report.from_ns = model_now(heap->report.input->model);
}

static void start(struct report *report)
{
	((struct heap *)report)->sites = MAP_OF(struct heap_site);
}

static int worst_first(const void *a, const void *b)
{
	const struct heap_site *x = a, *y = b;

	return COMPARE(y->live_bytes, x->live_bytes) ?: COMPARE(y->allocated_bytes, x->allocated_bytes) ?: COMPARE(x->site, y->site);
}

/* What a program sets up once, or has in flight at the end, is live too, but was allocated all at one time. */
static bool keeps_adding(const struct heap *heap, const struct heap_site *site)
{
	return site->live_bytes >= GROWTH_BYTES && site->live_blocks >= GROWTH_BLOCKS &&
	       site->newest_ns - site->oldest_ns >= (heap->last_ns - heap->first_ns) / 2;
}

/* A cache that replaces blocks from before the capture has as many frees of those as it has new ones. */
static bool is_turnover(const struct heap *heap)
{
	return heap->total.live_blocks < heap->older_frees + heap->older_frees / 4;
}

static bool grows(const struct heap *heap, const struct heap_site *site)
{
	return keeps_adding(heap, site) && !is_turnover(heap);
}

static const struct heap_site *first_growing(const struct heap *heap)
{
	for (size_t i = 0; i < heap->rows.count; i++)
		if (grows(heap, &heap->rows.items[i]))
			return &heap->rows.items[i];
	return NULL;
}

static char *totals_text(const struct heap *heap)
{
	const struct heap_site *total = &heap->total;
	bool exited = heap->left_bytes > 0 && heap->left_bytes == total->live_bytes;
	const char *fate = exited ? "was not freed before exit" : "is still live";

	if (coverage_is_partial(&heap->report.covered))
		fate = "was not seen to be freed";
	if (total->count == 0)
		return xstrdup("0 B allocated in 0 calls");
	return xasprintf("%s allocated in %s call%s, with a peak of %s; %s %s",
			 format_size(total->allocated_bytes).text, format_count(total->count).text,
			 PLURAL(total->count), format_size(total->peak_bytes).text, format_size(total->live_bytes).text,
			 fate);
}

static void find(struct heap *heap)
{
	struct report *report = &heap->report;
	const struct heap_site *growing = first_growing(heap);

	report->fact = totals_text(heap);
	report->stands_out = heap->double_free_count > 0 || (growing && report_zone_is_whole(report, ZONE_HEAP));
	if (heap->double_free_count > 0) {
		_free_ char *site = site_text(report, heap->double_frees.items[0].site, SITE_WHOLE_TOP, TABLE_FRAMES);

		if (heap->double_free_count == 1)
			report_find(report, "A block was freed twice, the second time in %s.", site);
		else
			report_find(report, "%s double frees, the first in %s.",
				    format_count(heap->double_free_count).text, site);
	} else if (report->stands_out) {
		_free_ char *site = site_text(report, growing->site, SITE_WHOLE_TOP, TABLE_FRAMES);

		report_find(report, "The heap keeps growing in %s: %s in %s blocks, not freed.", site,
			    format_size(growing->live_bytes).text, format_count(growing->live_blocks).text);
	} else {
		report_find(report, "%s.", report->fact);
	}
}

static void add_notes(struct heap *heap)
{
	struct report *report = &heap->report;
	const struct trace_summary *summary = report->input->summary;

	if (heap->has_baseline)
		report_note(report, "Counted from the baseline mark at %s.",
			    report_duration(report, heap->report.from_ns).text);
	else if (report->input->options->filter.from_ns > summary->from_ns)
		report_note(report, "Blocks from before --from are not counted.");
	else if (summary->counts[EV_SYNC_PROCESS] > 0 &&
		 (summary->counts[EV_PROGRAM_START] == 0 || heap->older_frees > 0))
		report_note(report, "Blocks from before the capture are not visible.");
	if (heap->older_frees > 0)
		report_note(report, "Not counted: %s free%s of older or inherited blocks.",
			    format_count(heap->older_frees).text, PLURAL(heap->older_frees));
	for (size_t i = 0; i < heap->rows.count && is_turnover(heap); i++) {
		if (keeps_adding(heap, &heap->rows.items[i])) {
			report_note(report, "The live blocks may only have replaced those. A longer capture tells that "
					    "from growth.");
			break;
		}
	}
	if (!report_zone_is_whole(report, ZONE_HEAP))
		report_note(report, "Some calls were not recorded. Allocated bytes and calls are lower bounds; live "
				    "bytes and peaks "
				    "are upper bounds for the blocks that were seen, whose frees may be missing.");
	if (coverage_is_partial(&report->covered))
		report_note(report, "Live bytes and peaks cannot be scaled to the time that was not recorded.");
	if (heap->missed_frees > 0)
		report_note(report, "%s block%s freed by a call that was not recorded.",
			    format_count(heap->missed_frees).text, heap->missed_frees == 1 ? " was" : "s were");
	report_note_rate(report, ZONE_HEAP);
}

static void conclude(struct report *report)
{
	struct heap *heap = (struct heap *)report;

	MAP_FOREACH(struct heap_site, site, &heap->sites)
		vec_push(&heap->rows, *site);
	vec_sort(&heap->rows, worst_first);
	report->row_count = heap->rows.count;
	find(heap);
	add_notes(heap);
}

static void print_site(struct report *report, struct out *out, const char *label, uint32_t site)
{
	_free_ char *text = site_text(report, site, SITE_WHOLE_TOP, DETAIL_FRAMES);

	print_line(out, "  %s%s", label, text);
}

static void print_double_frees(struct heap *heap, struct out *out)
{
	VEC_FOREACH(twice, &heap->double_frees) {
		out_char(out, '\n');
		print_line(out, "Double free of 0x%jx by %s (%s time%s)", (uintmax_t)twice->address,
			   thread_label(twice->thread, 0).text, format_count(twice->count).text, PLURAL(twice->count));
		print_site(&heap->report, out, "allocated in    ", twice->allocation_site);
		print_site(&heap->report, out, "freed in        ", twice->first_site);
		print_site(&heap->report, out, "freed again in  ", twice->site);
	}
}

static void print(struct report *report, struct out *out)
{
	struct heap *heap = (struct heap *)report;
	_cleanup_(table_free) struct table table =
		table_new(">LIVE|>BLOCKS|>PEAK|>ALLOCATED|>CALLS|>SHORT-LIVED|STACK");

	if (report->stands_out)
		print_line(out, "%s.", report->fact);
	print_double_frees(heap, out);
	if (report->row_count == 0)
		return;
	for (size_t i = 0; i < report_shown(report); i++) {
		const struct heap_site *site = &heap->rows.items[i];

		table_cell(&table, format_size(site->live_bytes).text);
		table_cell(&table, format_count(site->live_blocks).text);
		table_cell(&table, format_size(site->peak_bytes).text);
		table_cell(&table, format_size(site->allocated_bytes).text);
		table_cell(&table, format_count(site->count).text);
		table_cell(&table, report_is_timed(report) ? PERCENT(site->short_lived, site->count) : "-");
		table_take(&table, site_text(report, site->site, SITE_WHOLE_TOP, TABLE_FRAMES));
	}
	out_char(out, '\n');
	table_print(&table, out);
	const struct heap_site *growing = first_growing(heap), *worst = growing ?: &heap->rows.items[0];

	if (worst->live_bytes == 0)
		return;
	out_printf(out, "\n%s\n", growing ? "Growing, in full" : "The first row, in full");
	print_site(report, out, "", worst->site);
}

static void write_figures(struct report *report, struct json *json, const struct heap_site *site)
{
	json_uint(json, "live_bytes", site->live_bytes);
	json_uint(json, "live_blocks", site->live_blocks);
	json_uint(json, "peak_bytes", site->peak_bytes);
	json_uint(json, "allocated_bytes", site->allocated_bytes);
	json_uint(json, "count", site->count);
	if (report_is_timed(report))
		json_uint(json, "short_lived", site->short_lived);
}

static void write_site_object(struct report *report, struct json *json, const char *key, uint32_t site)
{
	json_begin_object(json, key);
	site_write(report, json, site);
	json_end_object(json);
}

static void write_double_frees(struct heap *heap, struct json *json)
{
	json_begin_array(json, "double_frees");
	VEC_FOREACH(twice, &heap->double_frees) {
		json_begin_object(json, NULL);
		thread_write(json, twice->thread, 0);
		json_hex(json, "address", twice->address);
		report_write_ns(&heap->report, json, "time_ns", twice->time_ns);
		json_uint(json, "count", twice->count);
		site_write(&heap->report, json, twice->site);
		write_site_object(&heap->report, json, "first_free", twice->first_site);
		write_site_object(&heap->report, json, "allocation", twice->allocation_site);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_rows(struct report *report, struct json *json)
{
	struct heap *heap = (struct heap *)report;

	write_figures(report, json, &heap->total);
	json_uint(json, "older_frees", heap->older_frees);
	json_bool(json, "exact",
		  report_zone_is_whole(report, ZONE_HEAP) && report->covered.max_weight == 1 && !heap->missed_frees);
	write_double_frees(heap, json);
	json_begin_array(json, "rows");
	for (size_t i = 0; i < report_shown(report); i++) {
		json_begin_object(json, NULL);
		write_figures(report, json, &heap->rows.items[i]);
		json_bool(json, "growing", grows(heap, &heap->rows.items[i]));
		site_write(report, json, heap->rows.items[i].site);
		json_end_object(json);
	}
	json_end_array(json);
}

static void measure(struct report *report, report_measure_fn *each, void *context)
{
	VEC_FOREACH(site, &((struct heap *)report)->rows)
		each(context, NULL, site->site, (uint64_t[]){site->live_bytes, site->allocated_bytes, site->count});
}

static void free_heap(struct report *report)
{
	struct heap *heap = (struct heap *)report;

	map_free(&heap->sites);
	vec_free(&heap->double_frees);
	vec_free(&heap->rows);
}

const struct report_kind heap_report = {
	.name = "heap",
	.summary = "live, peak and allocated bytes by stack; double frees",
	.help_order = 40,
	.summary_order = 40,
	.zones = ZONE_BIT(ZONE_HEAP),
	.size = sizeof(struct heap),
	.observer = {.block_begin = on_begin,
		     .block_end = on_end,
		     .stray_free = on_stray_free,
		     .baseline = on_baseline},
	.start = start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_heap,
	.measures = {{"live_bytes", "LIVE", format_size, .is_level = true},
		     {"allocated_bytes", "ALLOCATED", format_size},
		     {"count", "CALLS", format_count}},
	.measure = measure,
};
REPORT(heap_report);
