/* report heap: what is still allocated, and what was allocated at all, by stack. */
#include "cli/report/heap_followed.h"
#include "cli/report/leaders.h"

#define TABLE_FRAMES 4
#define DETAIL_FRAMES 16
#define SHORT_LIFE_NS NS_PER_MS
#define MAX_DOUBLE_FREES 100
/* A site grows if this much of it is live, and it went on adding to that for half of the time. */
#define GROWTH_BYTES 16000
#define GROWTH_BLOCKS 32

struct heap_site {
	uint32_t site;
	struct estimate allocated_bytes, count;
	/* The rest is of blocks, which bursts have none of. */
	uint64_t blocks, short_lived;
	uint64_t current_bytes, peak_bytes;
	struct estimate live_bytes;
	uint64_t live_blocks;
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
	uint64_t unwatched_bytes, unwatched_blocks;
	bool has_baseline;
	VEC(struct double_free) double_frees;
	VEC(struct heap_site) rows;
	struct leaks *leaks;
	leak_list followed;
};

static struct heap_site *site_of(struct heap *heap, const struct block *block)
{
	uint32_t id = report_site(&heap->report, block->stack, block->location);
	struct heap_site *site = map_put(&heap->sites, id, NULL);

	site->site = id;
	return site;
}

static void count_allocation(struct heap_site *site, const struct block *block)
{
	double weight = (double)block->weight;

	estimate_add_call(&site->count, 1, weight, block->burst, block->thread->tid);
	estimate_add_call(&site->allocated_bytes, (double)block->size, weight, block->burst, block->thread->tid);
	if (!block->address)
		return;
	site->blocks += block->weight;
	site->current_bytes += block->size * block->weight;
	site->peak_bytes = MAX(site->peak_bytes, site->current_bytes);
}

static void on_allocation(void *context, const struct block *block)
{
	struct heap *heap = context;

	if (!report_wants(&heap->report, block->thread))
		return;
	if (heap->sites.count == 0)
		heap->first_ns = block->time_ns;
	heap->last_ns = MAX(heap->last_ns, block->time_ns);
	count_allocation(site_of(heap, block), block);
	count_allocation(&heap->total, block);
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
	estimate_add(&site->live_bytes, (double)block->size, (double)block->weight);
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
	if (fate == BLOCK_UNWATCHED) {
		heap->unwatched_bytes += block->size * block->weight;
		heap->unwatched_blocks += block->weight;
	}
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
	heap->unwatched_bytes = heap->unwatched_blocks = 0;
	heap->has_baseline = true;
	heap->report.from_ns = model_now(heap->report.input->model);
}

static void start(struct report *report)
{
	struct heap *heap = (struct heap *)report;

	heap->sites = MAP_OF(struct heap_site);
	heap->leaks = leaks_new(report->input->model);
}

static uint64_t live_bytes(const struct heap_site *site)
{
	return estimate_value(&site->live_bytes);
}

static int most_allocated_first(const void *a, const void *b)
{
	const struct heap_site *x = a, *y = b;

	return COMPARE(estimate_value(&y->allocated_bytes), estimate_value(&x->allocated_bytes))
		       ?: COMPARE(x->site, y->site);
}

static int most_live_first(const void *a, const void *b)
{
	return COMPARE(live_bytes(b), live_bytes(a)) ?: most_allocated_first(a, b);
}

static bool has_bursts(const struct heap *heap)
{
	return coverage_has_bursts(&heap->report.covered);
}

/* Whether 0 live bytes would mean that nothing is live, and not that it could not be seen. */
static bool knows_live(const struct heap *heap)
{
	return heap->total.live_blocks > 0 || (!has_bursts(heap) && heap->unwatched_blocks == 0);
}

/* What a program sets up once, or has in flight at the end, is live too, but was allocated all at one time. */
static bool keeps_adding(const struct heap *heap, const struct heap_site *site)
{
	return live_bytes(site) >= GROWTH_BYTES && site->live_blocks >= GROWTH_BLOCKS &&
	       site->newest_ns - site->oldest_ns >= (heap->last_ns - heap->first_ns) / 2;
}

/* A cache that replaces blocks from before the capture has as many frees of those as it has new ones. */
static bool is_turnover(const struct heap *heap)
{
	return heap->total.live_blocks < heap->older_frees + heap->older_frees / 4;
}

static bool grows(const struct heap *heap, const struct heap_site *site)
{
	return keeps_adding(heap, site) && estimate_is_firm(&site->live_bytes) && !is_turnover(heap);
}

static const struct heap_site *first_growing(const struct heap *heap)
{
	for (size_t i = 0; i < heap->rows.count; i++)
		if (grows(heap, &heap->rows.items[i]))
			return &heap->rows.items[i];
	return NULL;
}

static struct range total_of(const struct heap *heap, const struct estimate *estimate)
{
	return estimate_total(estimate, &heap->report.covered);
}

/* Bursts add nothing to it. */
static struct range live_bytes_of(const struct heap_site *site)
{
	return estimate_total(&site->live_bytes, NULL);
}

static struct range per_second(const struct heap *heap, const struct estimate *estimate)
{
	return range_scaled(total_of(heap, estimate),
			    (double)NS_PER_SEC / (double)MAX(heap->report.covered.recorded_ns, 1));
}

static char *totals_text(const struct heap *heap)
{
	const struct heap_site *total = &heap->total;
	bool exited = heap->left_bytes > 0 && heap->left_bytes == live_bytes(total);
	const char *fate = exited ? "was not freed before exit" : "is still live";
	struct out text = OUT_TO_MEMORY;

	if (coverage_is_partial(&heap->report.covered))
		fate = "was not seen to be freed";
	if (heap->rows.count == 0)
		return xstrdup(coverage_is_estimated(&heap->report.covered) ? "No allocation is in what was sampled"
									    : "0 B allocated in 0 calls");
	if (has_bursts(heap))
		return xasprintf("%s allocated a second, in %s calls",
				 range_text(per_second(heap, &total->allocated_bytes), format_size).text,
				 range_text(per_second(heap, &total->count), format_count).text);
	out_printf(&text, "%s allocated in %s call%s, with a peak of %s",
		   range_text(total_of(heap, &total->allocated_bytes), format_size).text,
		   range_text(total_of(heap, &total->count), format_count).text, PLURAL(estimate_value(&total->count)),
		   format_size(total->peak_bytes).text);
	if (knows_live(heap))
		out_printf(&text, "; %s %s", range_text(live_bytes_of(total), format_size).text, fate);
	return out_take(&text);
}

static void find_most_allocating(struct heap *heap)
{
	struct report *report = &heap->report;
	const struct heap_site *most = &heap->rows.items[0];
	_free_ char *site = site_text(report, most->site, SITE_WHOLE_TOP, TABLE_FRAMES);
	struct range share = estimate_share(&most->allocated_bytes, &heap->total.allocated_bytes);

	if (estimate_is_firm(&most->allocated_bytes) && share_is_telling(share))
		report_find(report, "%s. %s of the bytes are allocated in %s.", report->fact, range_percent(share).text,
			    site);
	else
		report_find(report, "%s. The samples are too few or too uncertain to say which stack allocates most.",
			    report->fact);
}

static void find_followed(struct report *report, const struct leak *leak)
{
	_free_ char *site =
		site_text(report, report_site(report, leak->stack, leak->location), SITE_WHOLE_TOP, TABLE_FRAMES);
	_free_ char *evidence = leak_evidence(leak);

	report_find(report, "The heap keeps growing in %s, by about %s a second: %s.", site,
		    format_size(leak->kept_per_second).text, evidence);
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
			    range_text(live_bytes_of(growing), format_size).text,
			    format_count(growing->live_blocks).text);
	} else if (heap->followed.count > 0 && heap->followed.items[0].verdict == LEAK_CONFIRMED) {
		find_followed(report, &heap->followed.items[0]);
	} else if (has_bursts(heap) && heap->rows.count > 0) {
		find_most_allocating(heap);
	} else {
		report_find(report, "%s.", report->fact);
	}
}

static void note_what_is_not_watched(struct heap *heap)
{
	struct report *report = &heap->report;
	uint64_t whole_ns = coverage_unsampled_ns(&report->covered);

	if (heap->followed.count > 0)
		report_note(report, "The verdicts are from a sample of blocks, and a stack that allocates rarely may "
				    "be missing. --zones heap records every call, but removes the overhead limit.");
	else if (has_bursts(heap) && heap->total.blocks == 0)
		report_note(report, "Live bytes, peaks and leaks cannot be told from bursts. --zones heap records "
				    "every call, but removes the overhead limit.");
	else if (has_bursts(heap))
		report_note(report,
			    "Live bytes, peaks and leaks cannot be scaled, and cover only the %s of %s in which every "
			    "call was recorded. --zones heap records them all, but removes the overhead limit.",
			    format_duration(whole_ns).text, format_duration(report->covered.window_ns).text);
	else if (coverage_is_partial(&report->covered))
		report_note(report, "Live bytes and peaks cannot be scaled to the time that was not recorded.");
	if (heap->unwatched_blocks > 0)
		report_note(report,
			    "Not counted as live: %s in %s block%s whose free may have come while the zone was %s.",
			    format_size(heap->unwatched_bytes).text, format_count(heap->unwatched_blocks).text,
			    PLURAL(heap->unwatched_blocks),
			    has_bursts(heap) ? "sampled" : hole_cause_name(report->covered.missing));
	VEC_FOREACH(site, &heap->rows) {
		if (keeps_adding(heap, site) && !estimate_is_firm(&site->live_bytes)) {
			report_note(report, "Some stacks have too few sampled blocks to say whether they grow. Record "
					    "for longer, or with a lower --rate.");
			break;
		}
	}
}

static void add_notes(struct heap *heap)
{
	struct report *report = &heap->report;
	const struct trace_summary *summary = report->input->summary;

	if (heap->has_baseline)
		report_note(report, "Counted from the baseline mark at %s.",
			    report_duration(report, heap->report.from_ns).text);
	else if (report->input->options->filter.from_ns > summary->from_ns && knows_live(heap))
		report_note(report, "Blocks from before --from are not counted.");
	else if (summary->counts[EV_SYNC_PROCESS] > 0 && knows_live(heap) &&
		 (summary->counts[EV_PROGRAM_START] == 0 || heap->older_frees > 0))
		report_note(report, "Blocks from before the capture are not visible.");
	if (heap->older_frees > 0 && knows_live(heap))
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
	note_what_is_not_watched(heap);
	if (heap->missed_frees > 0)
		report_note(report, "%s block%s freed by a call that was not recorded.",
			    format_count(heap->missed_frees).text, heap->missed_frees == 1 ? " was" : "s were");
	report_note_rate(report, ZONE_HEAP);
	if (has_bursts(heap))
		report_note_rough_count(report, total_of(heap, &heap->total.count));
}

static void settle(const struct heap *heap, struct heap_site *site)
{
	estimate_settle(&site->count, &heap->report.covered);
	estimate_settle(&site->allocated_bytes, &heap->report.covered);
}

static void conclude(struct report *report)
{
	struct heap *heap = (struct heap *)report;

	MAP_FOREACH(struct heap_site, site, &heap->sites) {
		settle(heap, site);
		vec_push(&heap->rows, *site);
	}
	settle(heap, &heap->total);
	vec_sort(&heap->rows, has_bursts(heap) ? most_allocated_first : most_live_first);
	report->row_count = heap->rows.count;
	followed_gather(report, heap->leaks, &heap->followed);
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

static void print_blocks(struct heap *heap, struct out *out)
{
	struct report *report = &heap->report;
	_cleanup_(table_free) struct table table =
		table_new(">LIVE|>BLOCKS|>PEAK|>ALLOCATED|>CALLS|>SHORT-LIVED|STACK");

	for (size_t i = 0; i < report_shown(report); i++) {
		const struct heap_site *site = &heap->rows.items[i];

		table_cell(&table, knows_live(heap) ? range_text(live_bytes_of(site), format_size).text : "-");
		table_cell(&table, knows_live(heap) ? format_count(site->live_blocks).text : "-");
		table_cell(&table, format_size(site->peak_bytes).text);
		table_cell(&table, format_size(estimate_value(&site->allocated_bytes)).text);
		table_cell(&table, range_text(total_of(heap, &site->count), format_count).text);
		table_cell(&table, report_is_timed(report) ? PERCENT(site->short_lived, site->blocks) : "-");
		table_take(&table, site_text(report, site->site, SITE_WHOLE_TOP, TABLE_FRAMES));
	}
	table_print(&table, out);
}

static void print_rates(struct heap *heap, struct out *out)
{
	struct report *report = &heap->report;
	_free_ char *titles = xasprintf(">BYTES/s|>SHARE OF BYTES|>CALLS/s|>SHARE OF CALLS|>SAMPLES|%sSTACK",
					knows_live(heap) ? ">LIVE|" : "");
	_cleanup_(table_free) struct table table = table_new(titles);

	for (size_t i = 0; i < report_shown(report); i++) {
		const struct heap_site *site = &heap->rows.items[i];

		table_cell(&table, range_value_text(per_second(heap, &site->allocated_bytes), format_size).text);
		table_cell(&table,
			   range_percent(estimate_share(&site->allocated_bytes, &heap->total.allocated_bytes)).text);
		table_cell(&table, range_value_text(per_second(heap, &site->count), format_count).text);
		table_cell(&table, range_percent(estimate_share(&site->count, &heap->total.count)).text);
		table_cell(&table, format_count(site->count.samples).text);
		if (knows_live(heap))
			table_cell(&table, format_size(live_bytes(site)).text);
		table_take(&table, site_text(report, site->site, SITE_WHOLE_TOP, TABLE_FRAMES));
	}
	table_print(&table, out);
}

static void print(struct report *report, struct out *out)
{
	struct heap *heap = (struct heap *)report;

	if (report->stands_out)
		print_line(out, "%s.", report->fact);
	print_double_frees(heap, out);
	followed_print(report, &heap->followed, out);
	if (report->row_count == 0)
		return;
	out_char(out, '\n');
	if (has_bursts(heap))
		print_rates(heap, out);
	else
		print_blocks(heap, out);
	const struct heap_site *growing = first_growing(heap), *worst = growing ?: &heap->rows.items[0];

	if (live_bytes(worst) == 0 && !has_bursts(heap))
		return;
	out_printf(out, "\n%s\n", growing ? "Growing, in full" : "The first row, in full");
	print_site(report, out, "", worst->site);
}

static void write_known(struct json *json, const char *key, uint64_t value, bool is_known)
{
	if (is_known)
		json_uint(json, key, value);
	else
		json_none(json, key);
}

static void write_figures(struct heap *heap, struct json *json, const struct heap_site *site)
{
	bool has_blocks = heap->total.blocks > 0 || !has_bursts(heap);

	write_known(json, "live_bytes", live_bytes(site), knows_live(heap));
	range_write(json, "live_bytes", live_bytes_of(site));
	write_known(json, "live_blocks", site->live_blocks, knows_live(heap));
	write_known(json, "peak_bytes", site->peak_bytes, has_blocks);
	range_write_total(json, "allocated_bytes", total_of(heap, &site->allocated_bytes));
	range_write_total(json, "count", total_of(heap, &site->count));
	if (report_is_timed(&heap->report))
		write_known(json, "short_lived", site->short_lived, has_blocks);
	if (!coverage_is_estimated(&heap->report.covered))
		return;
	json_uint(json, "samples", site->count.samples);
	range_write_total(json, "per_second_bytes", per_second(heap, &site->allocated_bytes));
	range_write_total(json, "per_second_count", per_second(heap, &site->count));
	if (site == &heap->total)
		return;
	range_write_share(json, "bytes_share", estimate_share(&site->allocated_bytes, &heap->total.allocated_bytes));
	range_write_share(json, "count_share", estimate_share(&site->count, &heap->total.count));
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

static struct row_figures figures_of_row(struct report *report, size_t index)
{
	const struct heap_site *site = &((struct heap *)report)->rows.items[index];

	return (struct row_figures){
		{site->peak_bytes, estimate_value(&site->allocated_bytes), estimate_value(&site->count)}};
}

static void write_rows(struct report *report, struct json *json)
{
	struct heap *heap = (struct heap *)report;

	write_figures(heap, json, &heap->total);
	json_uint(json, "older_frees", heap->older_frees);
	json_uint(json, "unwatched_bytes", heap->unwatched_bytes);
	json_bool(json, "exact",
		  report_zone_is_whole(report, ZONE_HEAP) && !coverage_is_estimated(&report->covered) &&
			  !heap->missed_frees);
	write_double_frees(heap, json);
	followed_write(report, &heap->followed, json);
	json_begin_array(json, "rows");
	_cleanup_(row_numbers_free) row_numbers shown = report_leaders(report, figures_of_row);

	VEC_FOREACH(index, &shown) {
		const struct heap_site *site = &heap->rows.items[*index];

		json_begin_object(json, NULL);
		write_figures(heap, json, site);
		json_bool(json, "growing", grows(heap, site));
		site_write(report, json, site->site);
		json_end_object(json);
	}
	json_end_array(json);
}

static void measure(struct report *report, report_measure_fn *each, void *context)
{
	VEC_FOREACH(site, &((struct heap *)report)->rows)
		each(context, NULL, site->site,
		     (struct estimate[]){site->live_bytes, site->allocated_bytes, site->count});
}

static void free_heap(struct report *report)
{
	struct heap *heap = (struct heap *)report;

	map_free(&heap->sites);
	vec_free(&heap->double_frees);
	vec_free(&heap->rows);
	vec_free(&heap->followed);
	leaks_free(heap->leaks);
}

/* Growth is judged together with the other kinds, in cli/diagnosis/memory.c. */
static void diagnose(struct report *report, finding_list *findings)
{
	struct heap *heap = (struct heap *)report;

	if (heap->double_free_count == 0)
		return;
	struct finding *finding = finding_add(findings, CAUSE_HEAP, report->kind->name, "%s", report->finding);

	finding->thread = heap->double_frees.items[0].thread;
	finding->site = heap->double_frees.items[0].site;
}

const struct report_kind heap_report = {
	.name = "heap",
	.summary = "live, peak and allocated bytes by stack; double frees",
	.help_order = 40,
	.summary_order = 40,
	.zones = ZONE_BIT(ZONE_HEAP),
	.size = sizeof(struct heap),
	.observer = {.allocation = on_allocation,
		     .block_end = on_end,
		     .stray_free = on_stray_free,
		     .baseline = on_baseline},
	.start = start,
	.conclude = conclude,
	.diagnose = diagnose,
	.print = print,
	.write = write_rows,
	.free = free_heap,
	.measures = {{"live_bytes", "LIVE", format_size, .is_level = true},
		     {"allocated_bytes", "ALLOCATED", format_size},
		     {"count", "CALLS", format_count}},
	.measure = measure,
};
REPORT(heap_report);
