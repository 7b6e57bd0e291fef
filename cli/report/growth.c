/* report growth: where the change in resident memory went, what keeps growing, and the stacks that make it. */
#include "cli/diagnosis/frames.h"
#include "cli/report/growth_table.h"
#include "cli/report/totals.h"

/* A part below this is left out of the text. */
#define MIN_SHOWN_BYTES 1000

struct growth {
	struct report report;
	const struct growth_table *table;
	VEC(const struct maker *) rows;
};

static const struct {
	const char *key, *title;
	bool is_bytes;
} gauges[GAUGE_COUNT] = {
	[GAUGE_MEMORY] = {.key = "memory", .title = "anonymous memory", .is_bytes = true},
	[GAUGE_FILES] = {.key = "files", .title = "resident pages of files", .is_bytes = true},
	[GAUGE_SHARED] = {.key = "shared", .title = "resident shared memory", .is_bytes = true},
	[GAUGE_SWAPPED] = {.key = "swapped", .title = "swap", .is_bytes = true},
	[GAUGE_MAPPED] = {.key = "mapped", .title = "address space", .is_bytes = true},
	[GAUGE_MAPPINGS] = {.key = "mappings", .title = "mappings"},
	[GAUGE_DESCRIPTORS] = {.key = "descriptors", .title = "descriptors"},
	[GAUGE_THREADS] = {.key = "threads", .title = "threads"},
};

static const char *const part_keys[PART_COUNT] = {
	[PART_LIVE_HEAP] = "live_heap", [PART_FREE_HEAP] = "free_heap", [PART_HEAP] = "heap",
	[PART_MAPPINGS] = "mappings",   [PART_STACKS] = "stacks",       [PART_FILES] = "files",
	[PART_SHARED] = "shared",       [PART_SWAPPED] = "swapped",     [PART_UNEXPLAINED] = "unexplained",
};

static const struct {
	const char *key, *title, *columns;
	bool is_bytes;
	enum growth_kind watched_as;
} kinds[MAKER_KIND_COUNT] = {
	[MAKER_HEAP] = {.key = "heap",
			.title = "Heap blocks that were not freed",
			.columns = ">KEPT|>A SECOND|VERDICT|STACK",
			.is_bytes = true},
	[MAKER_MAPPINGS] = {.key = "mappings",
			    .title = "Mappings that were not unmapped",
			    .columns = ">KEPT|>A SECOND|>MAPPED|OF|STACK",
			    .is_bytes = true,
			    .watched_as = GROWTH_MAPPINGS},
	[MAKER_PAGES] = {.key = "pages",
			 .title = "New pages, by the stack that touched them first, which need not be what keeps them",
			 .columns = ">KEPT|>A SECOND|>TOUCHED|OF|STACK",
			 .is_bytes = true,
			 .watched_as = GROWTH_PAGES},
	[MAKER_DESCRIPTORS] = {.key = "descriptors",
			       .title = "Descriptors that were not closed",
			       .columns = ">KEPT|>A SECOND|>OPENED|OF|STACK",
			       .watched_as = GROWTH_DESCRIPTORS},
	[MAKER_THREADS] = {.key = "threads",
			   .title = "Threads that still run, or were never joined",
			   .columns = ">KEPT|>A SECOND|>STARTED|>UNJOINED|STACK",
			   .watched_as = GROWTH_THREADS},
};

static void start(struct report *report)
{
	growth_table_want(report);
}

static double resident_change(const struct account *account)
{
	return (double)account->last_bytes - (double)account->first_bytes;
}

static void find(struct growth *growth)
{
	static const enum gauge telling[] = {GAUGE_MEMORY, GAUGE_DESCRIPTORS, GAUGE_THREADS, GAUGE_MAPPINGS,
					     GAUGE_MAPPED};
	const struct growth_level *levels = growth->table->levels;
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	bool is_too_short = growth->table->span_ns < TREND_MIN_SPAN_NS;

	for (const enum gauge *gauge = telling; gauge < telling + ARRAY_SIZE(telling); gauge++) {
		is_too_short |= levels[*gauge].shape == TREND_TOO_SHORT && *gauge != GAUGE_MAPPED;
		if (levels[*gauge].shape != TREND_GROWING || (*gauge == GAUGE_MAPPED && text.used))
			continue;
		out_printf(&text, "%s%s, by %s a second", text.used ? "; " : "", gauges[*gauge].title,
			   growth_amount(levels[*gauge].per_second, gauges[*gauge].is_bytes).text);
	}
	growth->report.stands_out = text.used > 0;
	if (text.used)
		report_find(&growth->report, "Growing steadily: %s.", out_string(&text));
	else if (is_too_short)
		report_find(&growth->report, "The capture is too short to tell whether anything keeps growing.");
	else
		report_find(&growth->report, "Nothing keeps growing.");
}

static void note_account(struct growth *growth)
{
	const struct growth_table *table = growth->table;
	struct report *report = &growth->report;

	if (table->account.lacks_layout)
		report_note(report,
			    "Unexplained: the capture has fewer than two looks at where some process's memory is. "
			    "It may be too short, or of an older tracerd.");
	else if (table->levels[GAUGE_MEMORY].fastest && table->levels[GAUGE_MEMORY].fastest->process->exited)
		report_note(report, "What a process gained between the last look at it and its exit is unexplained.");
	if (table->account.lacks_free)
		report_note(report,
			    "The allocator's free chunks were too many or too busy to read them all, so part of "
			    "the heap may be live or free.");
	if (table->manager)
		report_note(report, "%s's own free memory cannot be read, so some of the growth may be %s.",
			    table->manager->name,
			    table->manager->headroom ? "garbage that is not collected yet"
						     : "freed memory that it holds");
	else if (!table->account.has_arenas && table->levels[GAUGE_MEMORY].shape == TREND_GROWING &&
		 !table->account.lacks_layout)
		report_note(report,
			    "The allocator is unknown. Its memory counts as mappings, and some may be freed memory "
			    "that it holds.");
	if (table->process_count > 1)
		report_note(report,
			    "The figures are sums over %s processes, so a page counts once for each that has it.",
			    format_count(table->process_count).text);
}

static void note_stacks(struct growth *growth)
{
	struct report *report = &growth->report;
	struct span window = report_window(report);

	if (!report_has_zone(report, ZONE_GROWTH)) {
		report_note(report, "Not looked at: the stacks of %sdescriptors, threads and new pages (%s).",
			    report_has_zone(report, ZONE_VM) ? "" : "mappings, ",
			    report_zone_state(report, ZONE_GROWTH).text);
		return;
	}
	for (enum maker_kind kind = MAKER_MAPPINGS; kind < MAKER_KIND_COUNT; kind++) {
		struct growth_watch watch = origins_watch(growth->table->origins, kinds[kind].watched_as);
		enum trend_shape shape = growth->table->levels[maker_gauge(&(struct maker){.kind = kind})].shape;

		if (watch.watched_ns < span_ns(&window) / 20 * 19 && shape >= TREND_LEVELLING_OFF)
			report_note(report, "The stacks of %s cover %s of %s, and may miss some.", kinds[kind].key,
				    format_duration(watch.watched_ns).text, format_duration(span_ns(&window)).text);
		if (watch.misses_returns && shape >= TREND_SWINGING)
			report_note(report,
				    "Some new pages may have been given back unseen, so what is kept of them is an "
				    "upper bound.");
	}
	VEC_FOREACH(row, &growth->rows) {
		if (!(*row)->is_exact) {
			report_note(report, "A figure with ~ is estimated from a sample.");
			return;
		}
	}
}

/* Pages that seem to be kept have gone unseen if the kernel's count of such pages did not rise. */
static bool is_contradicted(const struct growth_table *table, const struct maker *maker)
{
	const struct footprint *footprint = growth_footprint(table, maker->process);

	return maker->kind == MAKER_PAGES && footprint &&
	       footprint->trends[maker_gauge(maker)].shape <= TREND_FALLING &&
	       origins_watch(table->origins, GROWTH_PAGES).misses_returns;
}

/* --top keeps the best of each kind. */
static int best_first(const void *a, const void *b)
{
	const struct maker *x = *(const struct maker *const *)a, *y = *(const struct maker *const *)b;

	return COMPARE(x->rank, y->rank) ?: COMPARE(x->kind, y->kind);
}

static void conclude(struct report *report)
{
	struct growth *growth = (struct growth *)report;

	growth->table = growth_table_of(report);
	VEC_FOREACH(maker, &growth->table->makers)
		if (!is_contradicted(growth->table, maker))
			vec_push(&growth->rows, maker);
	vec_sort(&growth->rows, best_first);
	if (growth->table->process_count > 0) {
		find(growth);
		note_account(growth);
	} else {
		bool has_counters = report_has_zone(report, ZONE_COUNTERS);

		report->available = report_has_zone(report, ZONE_GROWTH) || report_has_zone(report, ZONE_VM);
		report_find(report, "%s resident memory, descriptors and threads are not known, because %s.",
			    report->available ? "The levels of" : "No answer:",
			    has_counters ? "no process was read twice" : report_zone_state(report, ZONE_COUNTERS).text);
		if (!has_counters)
			report_note(report, "A default capture of this version has the counters and growth zones.");
	}
	if (!report->available)
		return;
	report->row_count = growth->rows.count;
	note_stacks(growth);
}

static void print_account(const struct growth_table *growth, struct out *out)
{
	const struct account *account = &growth->account;
	_cleanup_(table_free) struct table table = table_new(">CHANGE|>A SECOND|PART");

	print_line(out, "Resident memory went from %s to %s in %s, a change of %s.",
		   format_size(account->first_bytes).text, format_size(account->last_bytes).text,
		   format_duration(growth->span_ns).text, growth_amount(resident_change(account), true).text);
	for (enum account_part part = 0; part < PART_COUNT; part++) {
		if (account->bytes[part] < MIN_SHOWN_BYTES && account->bytes[part] > -MIN_SHOWN_BYTES)
			continue;
		table_cell(&table, growth_amount(account->bytes[part], true).text);
		table_cell(&table, growth_amount(account->per_second[part], true).text);
		table_cell(&table, account_part_title(part));
	}
	if (table.cells.count == table.column_count)
		return;
	out_char(out, '\n');
	table_print(&table, out);
}

static void print_levels(const struct growth_table *growth, struct out *out)
{
	_cleanup_(table_free) struct table table = table_new(">FIRST|>LAST|>A SECOND|TREND|OF");
	const struct growth_limit *limits[] = {&growth->memory_limit, &growth->descriptor_limit};

	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
		const struct growth_level *level = &growth->levels[gauge];

		if (level->first == 0 && level->last == 0)
			continue;
		table_cell(&table, growth_amount((double)level->first, gauges[gauge].is_bytes).text);
		table_cell(&table, growth_amount((double)level->last, gauges[gauge].is_bytes).text);
		table_cell(&table,
			   level->fastest ? growth_amount(level->per_second, gauges[gauge].is_bytes).text : "-");
		table_cell(&table, trend_shape_name(level->shape));
		if (level->fastest && growth->process_count > 1)
			table_cellf(&table, "%s, most in %s/%u", gauges[gauge].title, level->fastest->process->name,
				    level->fastest->process->pid);
		else
			table_cell(&table, gauges[gauge].title);
	}
	out_char(out, '\n');
	table_print(&table, out);
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		_free_ char *text = limits[i]->object ? growth_limit_text(growth, limits[i]) : NULL;

		if (text)
			print_line(out, "At this rate %s.", text);
	}
}

static void add_cells(const struct report *report, struct table *table, const struct maker *maker)
{
	bool is_bytes = kinds[maker->kind].is_bytes;
	const char *about = maker->is_exact ? "" : "~";

	table_cellf(table, "%s%s", about, growth_amount(maker->kept, is_bytes).text);
	table_cell(table, growth_amount(maker->per_second, is_bytes).text);
	if (maker->leak) {
		table_cell(table, leak_verdict_name(maker->leak->verdict));
	} else {
		table_cellf(table, "%s%s", about, growth_amount(maker->made, is_bytes).text);
		table_take(table, maker->kind == MAKER_THREADS ? xstrdup(growth_amount(maker->unjoined, false).text)
							       : maker_subject_text(maker));
	}
	table_take(table, site_own_text(report, maker->site));
}

static void print_kind(const struct growth *growth, struct out *out, enum maker_kind kind)
{
	_cleanup_(table_free) struct table table = table_new(kinds[kind].columns);

	for (size_t i = 0; i < report_shown(&growth->report); i++)
		if (growth->rows.items[i]->kind == kind)
			add_cells(&growth->report, &table, growth->rows.items[i]);
	if (table.cells.count == table.column_count)
		return;
	out_printf(out, "\n%s\n", kinds[kind].title);
	table.indent = 2;
	table_print(&table, out);
}

static void print(struct report *report, struct out *out)
{
	const struct growth *growth = (struct growth *)report;

	if (growth->table->process_count > 0) {
		print_account(growth->table, out);
		print_levels(growth->table, out);
	}
	for (enum maker_kind kind = 0; kind < MAKER_KIND_COUNT; kind++)
		print_kind(growth, out, kind);
}

static void write_rounded(struct json *json, const char *key, double value)
{
	json_int(json, key, (int64_t)MAX(MIN(value + (value < 0 ? -0.5 : 0.5), 9e18), -9e18));
}

static void write_account(struct json *json, const struct account *account, uint64_t span_ns)
{
	json_uint(json, "span_ns", span_ns);
	write_rounded(json, "resident_first_bytes", (double)account->first_bytes);
	write_rounded(json, "resident_last_bytes", (double)account->last_bytes);
	write_rounded(json, "resident_change_bytes", resident_change(account));
	json_begin_array(json, "parts");
	for (enum account_part part = 0; part < PART_COUNT; part++) {
		json_begin_object(json, NULL);
		json_word(json, "part", part_keys[part]);
		write_rounded(json, "bytes", account->bytes[part]);
		json_double(json, "per_second", account->per_second[part]);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_level(struct json *json, enum gauge gauge, const struct trend *trend)
{
	json_begin_object(json, NULL);
	json_word(json, "name", gauges[gauge].key);
	json_uint(json, "first", trend->first);
	json_uint(json, "last", trend->last);
	json_double(json, "per_second", trend->per_second);
	json_word(json, "trend", trend_shape_name(trend->shape));
	json_end_object(json);
}

static void write_limit(struct json *json, const char *name, const struct growth_limit *limit)
{
	if (!limit->object)
		return;
	json_begin_object(json, NULL);
	json_word(json, "name", name);
	json_text(json, "object", limit->object);
	json_uint(json, "used", limit->used);
	json_uint(json, "limit", limit->limit);
	json_uint(json, "reached_in_ns", limit->in_ns);
	json_uint(json, "reached_by_ns", limit->latest_ns);
	json_end_object(json);
}

static void write_processes(struct json *json, const struct growth_table *table)
{
	json_begin_array(json, "processes");
	FOOTPRINTS_FOREACH(footprint, table) {
		json_begin_object(json, NULL);
		json_uint(json, "pid", footprint->process->pid);
		json_text(json, "process", footprint->process->name);
		write_account(json, &footprint->account, footprint->trends[GAUGE_MEMORY].span_ns);
		json_begin_array(json, "levels");
		for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
			write_level(json, gauge, &footprint->trends[gauge]);
		json_end_array(json);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_totals(struct json *json, const struct growth_table *table)
{
	write_account(json, &table->account, table->span_ns);
	json_begin_array(json, "levels");
	for (const struct growth_level *level = table->levels; level < table->levels + GAUGE_COUNT; level++)
		write_level(json, level - table->levels,
			    &(struct trend){.shape = level->shape,
					    .first = level->first,
					    .last = level->last,
					    .per_second = level->per_second});
	json_end_array(json);
	json_begin_array(json, "limits");
	write_limit(json, "memory", &table->memory_limit);
	write_limit(json, "descriptors", &table->descriptor_limit);
	json_end_array(json);
	write_processes(json, table);
}

static void write_maker(const struct report *report, struct json *json, const struct maker *maker)
{
	_free_ char *subject = maker->origin ? maker_subject_text(maker) : NULL;

	json_begin_object(json, NULL);
	json_word(json, "kind", kinds[maker->kind].key);
	json_uint(json, "pid", maker->process->pid);
	write_rounded(json, "kept", maker->kept);
	json_double(json, "per_second", maker->per_second);
	json_bool(json, "exact", maker->is_exact);
	if (maker->origin) {
		write_rounded(json, "made", maker->made);
		json_text(json, "type", origin_type_name(maker->origin));
		json_text(json, "object", subject);
	} else {
		json_word(json, "verdict", leak_verdict_name(maker->leak->verdict));
	}
	if (maker->kind == MAKER_THREADS)
		write_rounded(json, "unjoined", maker->unjoined);
	site_write(report, json, maker->site);
	json_end_object(json);
}

static void write_rows(struct report *report, struct json *json)
{
	const struct growth *growth = (struct growth *)report;

	if (growth->table->process_count > 0)
		write_totals(json, growth->table);
	json_begin_array(json, "rows");
	for (size_t i = 0; i < report_shown(report); i++)
		write_maker(report, json, growth->rows.items[i]);
	json_end_array(json);
}

static void add_totals(struct report *report, struct totals *totals)
{
	struct span window = report_window(report);
	double seconds = (double)span_ns(&window) / NS_PER_SEC;

	VEC_FOREACH(row, &((struct growth *)report)->rows) {
		const struct maker *maker = *row;
		const char *kind = kinds[maker->kind].key, *type = maker->origin ? origin_type_name(maker->origin) : "";
		_free_ char *subject = maker->origin ? maker_subject_text(maker) : NULL;
		double value =
			maker->per_second * seconds * (kinds[maker->kind].is_bytes ? 1 : GROWTH_BYTES_PER_OBJECT);
		struct total total = {
			.key = total_key_of_site(report, hash_text(hash_text(0, kind), type), maker->site),
			.figures = {[TOTAL_VALUE] = value,
				    [TOTAL_VARIANCE] =
					    maker->is_exact ? 0 : value * value / (double)MAX(maker->samples, 1),
				    [TOTAL_EXTRA1] = maker->kept,
				    [TOTAL_EXTRA2] = maker->made},
			.texts = {[TOTAL_KIND] = kind, [TOTAL_NAME] = type, [TOTAL_OBJECT] = subject},
			.site = maker->site,
		};

		totals_add(totals, &total);
	}
}

static void free_growth(struct report *report)
{
	vec_free(&((struct growth *)report)->rows);
}

const struct report_kind growth_report = {
	.name = "growth",
	.summary = "where memory went; mappings, descriptors and threads that pile up",
	.help_order = 35,
	.summary_order = 45,
	.size = sizeof(struct growth),
	.start = start,
	.conclude = conclude,
	.print = print,
	.write = write_rows,
	.free = free_growth,
	.totals = add_totals,
};
REPORT(growth_report);
