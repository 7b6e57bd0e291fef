/* report heap: what is still allocated, and what was allocated at all, by stack. */
#include "cli/report/heap_followed.h"
#include "cli/report/heap_table.h"
#include "cli/report/leaders.h"

#define TABLE_FRAMES 4
#define DETAIL_FRAMES 16
/* A site grows if this much of it is live, and it went on adding to that for half of the time. */
#define GROWTH_BYTES 16000
#define GROWTH_BLOCKS 32

struct heap {
	struct report report;
	struct heap_table table;
	row_order order;
	struct heap_site growing; /* the first of the rows that grow, if `has_growing` */
	bool has_growing, has_steady_adder, has_doubtful_adder;
	struct leaks *leaks;
	leak_list followed;
};

static void start(struct report *report)
{
	struct heap *heap = (struct heap *)report;

	heap_table_start(&heap->table, report);
	heap->leaks = leaks_new_followed(report->input->model);
}

static uint64_t live_bytes(const struct heap_site *site)
{
	return estimate_value(&site->live_bytes);
}

static bool has_bursts(const struct heap *heap)
{
	return coverage_has_bursts(&heap->report.covered);
}

/* Whether 0 live bytes would mean that nothing is live, and not that it could not be seen. */
static bool knows_live(const struct heap *heap)
{
	return heap->table.total.live_blocks > 0 || (!has_bursts(heap) && heap->table.unwatched_blocks == 0);
}

/* What a program sets up once, or has in flight at the end, is live too, but was allocated all at one time. */
static bool keeps_adding(const struct heap *heap, const struct heap_site *site)
{
	return live_bytes(site) >= GROWTH_BYTES && site->live_blocks >= GROWTH_BLOCKS &&
	       site->newest_ns - site->oldest_ns >= (heap->table.last_ns - heap->table.first_ns) / 2;
}

/* A cache that replaces blocks from before the capture has as many frees of those as it has new ones. */
static bool is_turnover(const struct heap *heap)
{
	return heap->table.total.live_blocks < heap->table.older_frees + heap->table.older_frees / 4;
}

static bool grows(const struct heap *heap, const struct heap_site *site)
{
	return keeps_adding(heap, site) && estimate_is_firm(&site->live_bytes) && !is_turnover(heap);
}

static const struct heap_site *first_growing(const struct heap *heap)
{
	return heap->has_growing ? &heap->growing : NULL;
}

static struct heap_site *settled(const struct heap *heap, struct heap_site *site)
{
	estimate_settle(&site->count, &heap->report.covered);
	estimate_settle(&site->allocated_bytes, &heap->report.covered);
	return site;
}

/* It holds until the next one is asked for. */
static const struct heap_site *row_at(struct heap *heap, size_t place)
{
	return settled(heap, row_store_peek(&heap->table.sites, heap->order.items[place]));
}

static struct row_rank rank_of(const struct heap *heap, const struct heap_site *site)
{
	return (struct row_rank){.keys = {has_bursts(heap) ? 0 : live_bytes(site),
					  estimate_value(&site->allocated_bytes), UINT32_MAX - site->site}};
}

/* Notes whether the site grows too. */
static bool rank_site(void *context, void *row, struct row_rank *rank)
{
	struct heap *heap = context;
	const struct heap_site *site = settled(heap, row);

	*rank = rank_of(heap, site);
	if (!keeps_adding(heap, site))
		return true;
	heap->has_steady_adder = true;
	heap->has_doubtful_adder |= !estimate_is_firm(&site->live_bytes);
	if (grows(heap, site) && (!heap->has_growing || row_rank_compare(*rank, rank_of(heap, &heap->growing)) < 0)) {
		heap->growing = *site;
		heap->has_growing = true;
	}
	return true;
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
	const struct heap_site *total = &heap->table.total;
	bool exited = heap->table.left_bytes > 0 && heap->table.left_bytes == live_bytes(total);
	const char *fate = exited ? "was not freed before exit" : "is still live";
	struct out text = OUT_TO_MEMORY;

	if (coverage_is_partial(&heap->report.covered))
		fate = "was not seen to be freed";
	if (heap->order.count == 0)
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
	const struct heap_site *most = row_at(heap, 0);
	_free_ char *site = site_text(report, most->site, SITE_WHOLE_TOP, TABLE_FRAMES);
	struct range share = estimate_share(&most->allocated_bytes, &heap->table.total.allocated_bytes);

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
	report->stands_out = heap->table.double_free_count > 0 || (growing && report_zone_is_whole(report, ZONE_HEAP));
	if (heap->table.double_free_count > 0) {
		_free_ char *site =
			site_text(report, heap->table.double_frees.items[0].site, SITE_WHOLE_TOP, TABLE_FRAMES);

		if (heap->table.double_free_count == 1)
			report_find(report, "A block was freed twice, the second time in %s.", site);
		else
			report_find(report, "%s double frees, the first in %s.",
				    format_count(heap->table.double_free_count).text, site);
	} else if (report->stands_out) {
		_free_ char *site = site_text(report, growing->site, SITE_WHOLE_TOP, TABLE_FRAMES);

		report_find(report, "The heap keeps growing in %s: %s in %s blocks, not freed.", site,
			    range_text(live_bytes_of(growing), format_size).text,
			    format_count(growing->live_blocks).text);
	} else if (heap->followed.count > 0 && heap->followed.items[0].verdict == LEAK_CONFIRMED) {
		find_followed(report, &heap->followed.items[0]);
	} else if (has_bursts(heap) && heap->order.count > 0) {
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
	else if (has_bursts(heap) && heap->table.total.blocks == 0)
		report_note(report, "Live bytes, peaks and leaks cannot be told from bursts. --zones heap records "
				    "every call, but removes the overhead limit.");
	else if (has_bursts(heap))
		report_note(report,
			    "Live bytes, peaks and leaks cannot be scaled, and cover only the %s of %s in which every "
			    "call was recorded. --zones heap records them all, but removes the overhead limit.",
			    format_duration(whole_ns).text, format_duration(report->covered.window_ns).text);
	else if (coverage_is_partial(&report->covered))
		report_note(report, "Live bytes and peaks cannot be scaled to the time that was not recorded.");
	if (heap->table.unwatched_blocks > 0)
		report_note(report,
			    "Not counted as live: %s in %s block%s whose free may have come while the zone was %s.",
			    format_size(heap->table.unwatched_bytes).text,
			    format_count(heap->table.unwatched_blocks).text, PLURAL(heap->table.unwatched_blocks),
			    has_bursts(heap) ? "sampled" : hole_cause_name(report->covered.missing));
	if (heap->has_doubtful_adder)
		report_note(report,
			    "Some stacks have too few sampled blocks to say whether they grow. Record for longer, "
			    "or with a lower --rate.");
}

static void add_notes(struct heap *heap)
{
	struct report *report = &heap->report;
	const struct trace_summary *summary = report->input->summary;

	if (heap->table.has_baseline)
		report_note(report, "Counted from the baseline mark at %s.",
			    report_duration(report, heap->report.from_ns).text);
	else if (report->input->options->filter.from_ns > summary->from_ns && knows_live(heap))
		report_note(report, "Blocks from before --from are not counted.");
	else if (summary->counts[EV_SYNC_PROCESS] > 0 && knows_live(heap) &&
		 (summary->counts[EV_PROGRAM_START] == 0 || heap->table.older_frees > 0))
		report_note(report, "Blocks from before the capture are not visible.");
	if (heap->table.older_frees > 0 && knows_live(heap))
		report_note(report, "Not counted: %s free%s of older or inherited blocks.",
			    format_count(heap->table.older_frees).text, PLURAL(heap->table.older_frees));
	if (heap->has_steady_adder && is_turnover(heap))
		report_note(report,
			    "The live blocks may only have replaced those. A longer capture tells that from growth.");
	if (!report_zone_is_whole(report, ZONE_HEAP))
		report_note(report, "Some calls were not recorded. Allocated bytes and calls are lower bounds; live "
				    "bytes and peaks "
				    "are upper bounds for the blocks that were seen, whose frees may be missing.");
	note_what_is_not_watched(heap);
	if (heap->table.missed_frees > 0)
		report_note(report, "%s block%s freed by a call that was not recorded.",
			    format_count(heap->table.missed_frees).text,
			    heap->table.missed_frees == 1 ? " was" : "s were");
	report_note_rate(report, ZONE_HEAP);
	if (has_bursts(heap))
		report_note_rough_count(report, total_of(heap, &heap->table.total.count));
}

static void conclude(struct report *report)
{
	struct heap *heap = (struct heap *)report;

	settled(heap, &heap->table.total);
	id_map_free(&heap->table.numbers);
	heap->order = row_store_rank(&heap->table.sites, report->input->options->top ?: SIZE_MAX, rank_site, heap);
	report->row_count = heap->order.count;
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
	VEC_FOREACH(twice, &heap->table.double_frees) {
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
		const struct heap_site *site = row_at(heap, i);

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
		const struct heap_site *site = row_at(heap, i);

		table_cell(&table, range_value_text(per_second(heap, &site->allocated_bytes), format_size).text);
		table_cell(
			&table,
			range_percent(estimate_share(&site->allocated_bytes, &heap->table.total.allocated_bytes)).text);
		table_cell(&table, range_value_text(per_second(heap, &site->count), format_count).text);
		table_cell(&table, range_percent(estimate_share(&site->count, &heap->table.total.count)).text);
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
	const struct heap_site *growing = first_growing(heap), *worst = growing ?: row_at(heap, 0);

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
	bool has_blocks = heap->table.total.blocks > 0 || !has_bursts(heap);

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
	if (site == &heap->table.total)
		return;
	range_write_share(json, "bytes_share",
			  estimate_share(&site->allocated_bytes, &heap->table.total.allocated_bytes));
	range_write_share(json, "count_share", estimate_share(&site->count, &heap->table.total.count));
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
	VEC_FOREACH(twice, &heap->table.double_frees) {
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
	const struct heap_site *site = row_at((struct heap *)report, index);

	return (struct row_figures){
		{site->peak_bytes, estimate_value(&site->allocated_bytes), estimate_value(&site->count)}};
}

static void write_rows(struct report *report, struct json *json)
{
	struct heap *heap = (struct heap *)report;

	write_figures(heap, json, &heap->table.total);
	json_uint(json, "older_frees", heap->table.older_frees);
	json_uint(json, "unwatched_bytes", heap->table.unwatched_bytes);
	json_bool(json, "exact",
		  report_zone_is_whole(report, ZONE_HEAP) && !coverage_is_estimated(&report->covered) &&
			  !heap->table.missed_frees);
	write_double_frees(heap, json);
	followed_write(report, &heap->followed, json);
	json_begin_array(json, "rows");
	_cleanup_(row_numbers_free) row_numbers shown = report_leaders(report, figures_of_row);

	VEC_FOREACH(index, &shown) {
		const struct heap_site *site = row_at(heap, *index);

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
	for (size_t i = 0; i < report->row_count; i++) {
		const struct heap_site *site = row_at((struct heap *)report, i);

		each(context, NULL, site->site,
		     (struct estimate[]){site->live_bytes, site->allocated_bytes, site->count});
	}
}

static void free_heap(struct report *report)
{
	struct heap *heap = (struct heap *)report;

	heap_table_free(&heap->table);
	vec_free(&heap->order);
	vec_free(&heap->followed);
	leaks_free(heap->leaks);
}

/* Growth is judged together with the other kinds, in cli/diagnosis/memory.c. */
static void diagnose(struct report *report, finding_list *findings)
{
	struct heap *heap = (struct heap *)report;

	if (heap->table.double_free_count == 0)
		return;
	struct finding *finding = finding_add(findings, CAUSE_HEAP, report->kind->name, "%s", report->finding);

	finding->thread = heap->table.double_frees.items[0].thread;
	finding->site = heap->table.double_frees.items[0].site;
}

const struct report_kind heap_report = {
	.name = "heap",
	.summary = "live, peak and allocated bytes by stack; double frees",
	.help_order = 40,
	.summary_order = 40,
	.zones = ZONE_BIT(ZONE_HEAP),
	.size = sizeof(struct heap),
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
