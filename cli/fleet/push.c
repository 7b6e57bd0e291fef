/* cli/fleet/schema.c has the columns, and says why they are sent in this order. */
#include "cli/fleet/push.h"

#include "cli/diagnosis/frames.h"
#include "cli/fleet/kinds.h"
#include "cli/fleet/schema.h"
#include "cli/report/growth_table.h"

#define ROWS_MAX 1000
#define PLACE_FRAMES 4

/* Rows that are in order compress better: totals by key on the server's disk, and names by stack on the way there. */
struct name_row {
	uint64_t id;
	struct out columns;
	char *outermost_first;
};

struct rows {
	const struct push *push;
	uint64_t number; /* of the push */
	uint64_t digest; /* of all but that */
	struct out captures, totals;
	struct map names; /* of struct name_row, by id */
};

static void rows_free(struct rows *rows)
{
	MAP_FOREACH(struct name_row, row, &rows->names) {
		out_free(&row->columns);
		free(row->outermost_first);
	}
	map_free(&rows->names);
	out_free(&rows->captures);
	out_free(&rows->totals);
}

static uint64_t hash_from(uint64_t hash, const struct out *out, size_t from)
{
	for (size_t at = from; at < out->used; at++)
		hash = hash_mix(hash, (uint8_t)out->data[at]);
	return hash;
}

static void put_day(struct out *row, const struct push *push)
{
	row_put_uint(row, push->reading->start / SECONDS_PER_DAY, sizeof(uint16_t));
}

static void put_day_and_start(struct out *row, const struct push *push)
{
	put_day(row, push);
	row_put_uint(row, push->reading->start, sizeof(uint32_t));
}

static void put_frames(struct out *row, struct stack_names names)
{
	uint32_t first = stack_names_in_kernel(names);

	row_put_length(row, names.count - first);
	for (uint32_t i = first; i < names.count; i++)
		row_put_text(row, names.frames[i]);
	row_put_length(row, names.count - first);
	for (uint32_t i = first; i < names.count; i++)
		row_put_uint(row, names.details[i]->kind, 1);
}

static char *place_of(const struct fleet_kind *kind, const struct report *report, uint32_t site)
{
	if (!site)
		return xstrdup("");
	if (kind->unit != FLEET_TIME)
		return site_own_text(report, site);
	if (kind->zones == ZONE_BIT(ZONE_PROFILE))
		return site_text_at(report, site, stack_self(site_frames(report, site)), PLACE_FRAMES);
	return site_text(report, site, SITE_WITHOUT_LIBC, PLACE_FRAMES);
}

static char *outermost_first(struct stack_names names)
{
	struct out text = OUT_TO_MEMORY;

	for (uint32_t i = names.count; i > 0; i--)
		out_printf(&text, "%s;", names.frames[i - 1]);
	return out_take(&text);
}

/* Returns the id of its row in `names`. */
static uint64_t add_name(struct rows *rows, const struct fleet_kind *kind, const struct report *report,
			 const struct total *total)
{
	struct out columns = OUT_TO_MEMORY;
	_free_ char *place = place_of(kind, report, total->site);
	bool is_new;

	for (enum total_text text = 0; text < TOTAL_TEXTS; text++)
		row_put_text(&columns, total->texts[text]);
	row_put_text(&columns, place);
	put_frames(&columns, site_frames(report, total->site));
	put_frames(&columns, site_frames(report, total->other_site));
	uint64_t id = hash_from(0, &columns, 0);
	struct name_row *row = map_put(&rows->names, id, &is_new);

	if (is_new)
		*row = (struct name_row){.id = id,
					 .columns = columns,
					 .outermost_first = outermost_first(site_frames(report, total->site))};
	else
		out_free(&columns);
	return id;
}

static int by_stack(const void *a, const void *b)
{
	const struct name_row *x = a, *y = b;

	return strcmp(x->outermost_first, y->outermost_first) ?: COMPARE(x->id, y->id);
}

static void put_names(const struct rows *rows, struct out *out)
{
	VEC(struct name_row) sorted = {0};

	MAP_FOREACH(struct name_row, row, &rows->names)
		vec_push(&sorted, *row);
	vec_sort(&sorted, by_stack);
	VEC_FOREACH(row, &sorted) {
		put_day(out, rows->push);
		row_put_uint(out, row->id, sizeof(row->id));
		out_bytes(out, row->columns.data, row->columns.used);
	}
	vec_free(&sorted);
}

/* The time that the report's figures stand for; 0 leaves the capture out of this kind. */
static uint64_t recorded_ns(const struct fleet_kind *kind, const struct report *report)
{
	struct span window = report_window(report);

	if (!report->available)
		return 0;
	if (kind->needs_zones)
		return report_coverage(report, __builtin_ctz(kind->zones)).recorded_ns;
	return report->kind->zones ? report->covered.recorded_ns : span_ns(&window);
}

static void put_coverage(struct out *row, const struct fleet_kind *kind, const struct report *report)
{
	bool is_partial = false, is_lossy = false, is_sampled = kind->least_count > 0;

	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		if (!(kind->zones & ZONE_BIT(zone)))
			continue;
		struct coverage_view view = report_coverage(report, zone);

		is_partial |= coverage_is_partial(&view);
		is_lossy |= view.has_losses;
		is_sampled |= coverage_is_estimated(&view);
	}
	row_put_uint(row, recorded_ns(kind, report), sizeof(uint64_t));
	row_put_uint(row, is_partial, 1);
	row_put_uint(row, is_lossy || report->input->summary->damages > 0, 1);
	row_put_uint(row, is_sampled, 1);
}

static int by_key(const void *a, const void *b)
{
	return COMPARE(((const struct total *)a)->key, ((const struct total *)b)->key);
}

static void put_sum(struct out *row, const struct totals *totals, enum total_figure figure)
{
	double sum = 0;

	VEC_FOREACH(total, &totals->rows)
		sum += total->figures[figure];
	row_put_double(row, sum);
}

static void add_totals(struct rows *rows, const struct fleet_kind *kind)
{
	struct report *report = fleet_reading_report(rows->push->reading, kind->report);
	_cleanup_(totals_free) struct totals totals = {0};
	struct out *row = &rows->totals;

	if (recorded_ns(kind, report) > 0)
		(kind->is_by_stack ? report->kind->totals_by_stack : report->kind->totals)(report, &totals);
	totals_limit(&totals, ROWS_MAX);
	vec_sort(&totals.rows, by_key);

	put_day_and_start(row, rows->push);
	row_put_uint(row, rows->number, sizeof(rows->number));
	size_t content_at = row->used;

	row_put_text(row, rows->push->service);
	row_put_text(row, rows->push->host);
	row_put_text(row, kind->stored_as);
	put_coverage(row, kind, report);
	put_sum(row, &totals, TOTAL_VALUE);
	put_sum(row, &totals, TOTAL_COUNT);
	put_sum(row, &totals, TOTAL_EXTRA2);
	row_put_length(row, totals.rows.count);
	VEC_FOREACH(total, &totals.rows)
		row_put_uint(row, total->key, sizeof(total->key));
	row_put_length(row, totals.rows.count);
	VEC_FOREACH(total, &totals.rows)
		row_put_uint(row, add_name(rows, kind, report, total), sizeof(uint64_t));
	for (enum total_figure figure = 0; figure < TOTAL_FIGURES; figure++) {
		row_put_length(row, totals.rows.count);
		VEC_FOREACH(total, &totals.rows)
			row_put_double(row, total->figures[figure]);
	}
	rows->digest = hash_from(rows->digest, row, content_at);
}

static void put_labels(struct out *row, const text_list *labels)
{
	row_put_length(row, labels->count);
	VEC_FOREACH(label, labels) {
		_free_ char *key = xstrndup(*label, strcspn(*label, "="));

		row_put_text(row, key);
	}
	row_put_length(row, labels->count);
	VEC_FOREACH(label, labels)
		row_put_text(row, strchr(*label, '=') + 1);
}

static void put_build_id(struct out *row, const struct image *image)
{
	size_t size = image ? image->build_id.size : 0;

	row_put_length(row, 2 * size);
	for (size_t i = 0; i < size; i++)
		out_printf(row, "%02x", image->build_id.data[i]);
}

static void put_images(struct out *row, const struct fleet_reading *reading)
{
	row_put_length(row, reading->images.count);
	VEC_FOREACH(id, &reading->images)
		row_put_text(row, dictionary_image(reading->run.input.dictionary, *id)->path);
	row_put_length(row, reading->images.count);
	VEC_FOREACH(id, &reading->images)
		put_build_id(row, dictionary_image(reading->run.input.dictionary, *id));
}

static void put_zones(struct out *row, const struct trace_summary *summary)
{
	row_put_length(row, ZONE_COUNT);
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		row_put_text(row, zone_name(zone));
	row_put_length(row, ZONE_COUNT);
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		row_put_text(row, arg_value_name(ARG_ZONE_STATE, summary->zones[zone]) ?: "");
	row_put_length(row, ZONE_COUNT);
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		struct coverage_view view = coverage_view(summary->coverage, zone, 0, UINT64_MAX, 0);

		row_put_double(row, coverage_seen_share(&view));
	}
}

static struct args_of_PROCESS_COUNTERS usage_of_targets(const struct model *model)
{
	struct args_of_PROCESS_COUNTERS sum = {0};
	const struct process *process;

	for (size_t i = 0; (process = model_process_at(model, i)); i++) {
		if (process->peer_of || !process->counters.usage.known)
			continue;
		sum.user += COUNTER_RISE(&process->counters.usage, user);
		sum.system += COUNTER_RISE(&process->counters.usage, system);
		sum.run_delay += COUNTER_RISE(&process->counters.usage, run_delay);
		sum.minor_faults += COUNTER_RISE(&process->counters.usage, minor_faults);
		sum.major_faults += COUNTER_RISE(&process->counters.usage, major_faults);
		sum.disk_read += COUNTER_RISE(&process->counters.usage, disk_read);
		sum.disk_written += COUNTER_RISE(&process->counters.usage, disk_written);
	}
	return sum;
}

/* Each is a rate or a level, so that a mean over captures makes sense. */
static void put_counters(struct out *row, const struct report *report)
{
	const struct growth_table *growth = growth_table_of(report);
	struct args_of_PROCESS_COUNTERS usage = usage_of_targets(report->input->model);
	double seconds = (double)report_coverage(report, ZONE_COUNTERS).recorded_ns / NS_PER_SEC;
	size_t count = seconds > 0 && growth->process_count > 0;
	const struct {
		const char *name;
		double value;
	} counters[] = {
		{.name = "user_ns_per_second", .value = (double)usage.user / seconds},
		{.name = "system_ns_per_second", .value = (double)usage.system / seconds},
		{.name = "run_delay_ns_per_second", .value = (double)usage.run_delay / seconds},
		{.name = "minor_faults_per_second", .value = (double)usage.minor_faults / seconds},
		{.name = "major_faults_per_second", .value = (double)usage.major_faults / seconds},
		{.name = "disk_read_bytes_per_second", .value = (double)usage.disk_read / seconds},
		{.name = "disk_written_bytes_per_second", .value = (double)usage.disk_written / seconds},
		{.name = "memory_growth_bytes_per_second", .value = growth->levels[GAUGE_MEMORY].per_second},
		{.name = "resident_bytes", .value = (double)growth->account.last_bytes},
		{.name = "descriptors", .value = (double)growth->levels[GAUGE_DESCRIPTORS].last},
		{.name = "threads", .value = (double)growth->levels[GAUGE_THREADS].last},
	};

	count *= ARRAY_SIZE(counters);
	row_put_length(row, count);
	for (size_t i = 0; i < count; i++)
		row_put_text(row, counters[i].name);
	row_put_length(row, count);
	for (size_t i = 0; i < count; i++)
		row_put_double(row, counters[i].value);
}

static void add_capture(struct rows *rows)
{
	const struct push *push = rows->push;
	const struct fleet_reading *reading = push->reading;
	const struct trace_summary *summary = reading->run.input.summary;
	const struct image *program = dictionary_image(reading->run.input.dictionary, reading->program);
	_cleanup_(out_free) struct out content = OUT_TO_MEMORY;

	row_put_text(&content, push->service);
	row_put_text(&content, push->host);
	row_put_text(&content, summary->info.name);
	row_put_text(&content, push->path);
	row_put_text(&content, summary->info.target);
	row_put_text(&content, summary->info.kernel);
	row_put_text(&content, program ? basename(program->path) : "");
	put_build_id(&content, program);
	row_put_uint(&content, summary->to_ns - summary->from_ns, sizeof(uint64_t));
	row_put_uint(&content, summary->lost, sizeof(uint64_t));
	row_put_uint(&content, summary->cost_ppm, sizeof(uint64_t));
	row_put_uint(&content, summary->complete, 1);
	put_labels(&content, push->labels);
	put_images(&content, reading);
	put_zones(&content, summary);
	put_counters(&content, reading->run.report);
	rows->digest = hash_from(rows->digest, &content, 0);

	put_day_and_start(&rows->captures, push);
	row_put_text(&rows->captures, reading->id.text);
	row_put_uint(&rows->captures, rows->number, sizeof(rows->number));
	row_put_uint(&rows->captures, rows->digest, sizeof(rows->digest));
	out_bytes(&rows->captures, content.data, content.used);
}

static int check_stored(struct push *push, struct clickhouse *store, uint64_t digest, struct error *error)
{
	_cleanup_(answer_close) struct answer answer = {0};
	_free_ char *sql = xasprintf(
		"SELECT countIf(digest = %ju) FROM @.captures FINAL WHERE start = toDateTime(%ju) AND capture = '%s'",
		(uintmax_t)digest, (uintmax_t)push->reading->start, push->reading->id.text);
	int r = clickhouse_query(store, sql, &answer, error);

	if (r < 0)
		return r;
	push->was_stored = answer_has_row(&answer) && answer_uint(&answer) > 0;
	return clickhouse_answer_end(store, &answer, error);
}

int push_send(struct push *push, struct clickhouse *store, struct error *error)
{
	_cleanup_(rows_free) struct rows rows = {
		.push = push, .captures = OUT_TO_MEMORY, .totals = OUT_TO_MEMORY, .names = MAP_OF(struct name_row)};
	_cleanup_(out_free) struct out names = OUT_TO_MEMORY;
	struct trace_id random = trace_id_random();

	memcpy(&rows.number, random.bytes, sizeof(rows.number));
	for (const struct fleet_kind *kind = fleet_kinds; kind->name; kind++)
		add_totals(&rows, kind);
	add_capture(&rows);
	int r = check_stored(push, store, rows.digest, error);

	if (r < 0 || push->was_stored)
		return r;
	put_names(&rows, &names);
	r = clickhouse_insert(store, "names", &names, &push->sent_bytes, error);
	if (r < 0)
		return r;
	r = clickhouse_insert(store, "totals", &rows.totals, &push->sent_bytes, error);
	if (r < 0)
		return r;
	return clickhouse_insert(store, "captures", &rows.captures, &push->sent_bytes, error);
}
