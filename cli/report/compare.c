#include "cli/report/compare.h"

#include <math.h>
#include <stdio.h>

#include "cli/export/texts.h"
#include "cli/report/packing.h"
#include "cli/report/trust.h"

#define FRAMES 4
/* A difference below this share is the rounding of the division. */
#define ROUNDING 1e-9
/* Two captures of one steady load differ by less than this share of a measure's total. */
#define NOISE_PERCENT 5

enum side {
	BEFORE,
	AFTER,
	SIDES,
};

struct change {
	const char *name;
	const struct report *report; /* whose site it is */
	uint32_t site;
	struct estimate values[SIDES][REPORT_MAX_MEASURES];
	struct range rates[SIDES][REPORT_MAX_MEASURES];
	bool is_significant[REPORT_MAX_MEASURES]; /* the difference is larger than the error of sampling */
	uint64_t key;
};

struct comparison {
	struct report *reports[SIDES];
	enum side side; /* being read */
	struct row_store changes;
	struct id_map numbers; /* of the changes, plus one */
	struct texts names;
	row_order order;
	double largest[REPORT_MAX_MEASURES]; /* of the differences */
	bool has_significant_change;
	size_t measure_count, shown;
	bool is_compared[REPORT_MAX_MEASURES];
	struct estimate totals[SIDES][REPORT_MAX_MEASURES];
};

static const char *const side_names[SIDES] = {"before", "after"};

static void pack_change(struct packer *packer, void *row, void *context)
{
	struct change *change = row;

	(void)context;
	PACK_POINTER(packer, change->name);
	PACK_POINTER(packer, change->report);
	PACK(packer, change->site);
	PACK(packer, change->key);
	for (size_t i = 0; i < REPORT_MAX_MEASURES; i++)
		for (enum side side = BEFORE; side < SIDES; side++)
			pack_estimate(packer, &change->values[side][i]);
}

static const struct row_type change_type = {
	.size = sizeof(struct change), .most_open = 16, .rank_keys = ROW_RANK_KEYS, .pack = pack_change};

static void add_row(void *context, const char *name, uint32_t site, const struct estimate values[REPORT_MAX_MEASURES])
{
	struct comparison *comparison = context;
	const struct report *report = comparison->reports[comparison->side];
	struct stack_names frames = site_frames(report, site);
	uint64_t key = hash_text(0, name ?: "");

	for (uint32_t i = 0; i < frames.count; i++)
		key = hash_text(key, frames.details[i]->label);
	row_store_trim(&comparison->changes);
	uint32_t id = id_map_intern(&comparison->numbers, key, row_store_count(&comparison->changes) + 1);
	struct change *change = row_store_open(&comparison->changes, id - 1);

	change->key = key;
	if (name) {
		uint32_t number = texts_number(&comparison->names, name, NULL);

		change->name = comparison->names.all.items[number];
	}
	change->report = report;
	change->site = site;
	for (size_t i = 0; i < comparison->measure_count; i++) {
		estimate_merge(&change->values[comparison->side][i], &values[i]);
		estimate_merge(&comparison->totals[comparison->side][i], &values[i]);
	}
}

static struct range rate_of(const struct comparison *comparison, enum side side, size_t measure,
			    const struct estimate *value)
{
	const struct coverage_view *view = &comparison->reports[side]->covered;

	return range_scaled(estimate_part(value, &comparison->totals[side][measure], view),
			    (double)NS_PER_SEC / (double)MAX(view->recorded_ns, 1));
}

static double difference(const struct change *change, size_t measure)
{
	double by = change->rates[AFTER][measure].value - change->rates[BEFORE][measure].value;

	return fabs(by) > ROUNDING * change->rates[BEFORE][measure].value ? by : 0;
}

/* A change counts if the two intervals lie apart, and the larger figure does not rest on a handful of samples. */
static void weigh_change(const struct comparison *comparison, struct change *change, size_t measure)
{
	for (enum side side = BEFORE; side < SIDES; side++)
		change->rates[side][measure] = rate_of(comparison, side, measure, &change->values[side][measure]);
	double by = difference(change, measure);
	enum side larger = by > 0 ? AFTER : BEFORE, smaller = by > 0 ? BEFORE : AFTER;

	change->is_significant[measure] = by != 0 &&
					  change->rates[larger][measure].low > change->rates[smaller][measure].high &&
					  estimate_is_firm(&change->values[larger][measure]);
}

static double significant_difference(const struct change *change, size_t measure)
{
	return change->is_significant[measure] ? difference(change, measure) : 0;
}

static struct change *weighed(const struct comparison *comparison, struct change *change)
{
	for (size_t i = 0; i < comparison->measure_count; i++) {
		if (!comparison->is_compared[i])
			change->values[BEFORE][i] = change->values[AFTER][i] = (struct estimate){0};
		weigh_change(comparison, change, i);
	}
	return change;
}

/* It holds until the next one is asked for. */
static const struct change *change_at(const struct comparison *comparison, size_t place)
{
	return weighed(comparison,
		       row_store_peek((struct row_store *)&comparison->changes, comparison->order.items[place]));
}

/* Doubles that are not negative have the order of their bits. */
static uint64_t size_of(double difference)
{
	double size = fabs(difference);
	uint64_t bits;

	memcpy(&bits, &size, sizeof(bits));
	return bits;
}

/* Significant differences come first. Notes the largest too. */
static bool rank_change(void *context, void *row, struct row_rank *rank)
{
	struct comparison *comparison = context;
	const struct change *change = weighed(comparison, row);
	bool changed = false;

	_Static_assert(ARRAY_SIZE(rank->keys) > 2 * REPORT_MAX_MEASURES, "two keys a measure, and one for ties");
	for (size_t i = 0; i < comparison->measure_count; i++) {
		rank->keys[i] = size_of(significant_difference(change, i));
		rank->keys[REPORT_MAX_MEASURES + i] = size_of(difference(change, i));
		changed |= difference(change, i) != 0;
		comparison->largest[i] = fmax(comparison->largest[i], fabs(difference(change, i)));
		comparison->has_significant_change |= change->is_significant[i];
	}
	rank->keys[ARRAY_SIZE(rank->keys) - 1] = ~change->key;
	return changed;
}

static bool lacks_some_time(const struct report *report)
{
	return coverage_is_partial(&report->covered) || coverage_has_bursts(&report->covered);
}

struct comparison *comparison_new(void)
{
	struct comparison *comparison = xcalloc(1, sizeof(*comparison));

	comparison->changes.type = &change_type;
	comparison->names = TEXTS_EMPTY;
	return comparison;
}

static void conclude(struct comparison *comparison)
{
	const struct report *after = comparison->reports[AFTER];
	bool is_partial = lacks_some_time(comparison->reports[BEFORE]) || lacks_some_time(after);
	size_t top = after->input->options->top ?: SIZE_MAX;

	for (size_t i = 0; i < comparison->measure_count; i++) {
		comparison->is_compared[i] = !(is_partial && after->kind->measures[i].is_level);
		for (enum side side = BEFORE; side < SIDES && !comparison->is_compared[i]; side++)
			comparison->totals[side][i] = (struct estimate){0};
	}
	comparison->order = row_store_rank(&comparison->changes, top, rank_change, comparison);
	comparison->shown = MIN(comparison->order.count, top);
}

void comparison_add(struct comparison *comparison, struct report_run *run)
{
	const struct report_kind *kind = run->report->kind;

	comparison->side = comparison->reports[BEFORE] ? AFTER : BEFORE;
	comparison->reports[comparison->side] = run->report;
	while (comparison->measure_count < REPORT_MAX_MEASURES && kind->measures[comparison->measure_count].key)
		comparison->measure_count++;
	report_input_forget_sites(&run->input);
	/* The index is not kept while a capture is read. */
	for (size_t i = 0; i < row_store_count(&comparison->changes); i++)
		id_map_set(&comparison->numbers, ((struct change *)row_store_peek(&comparison->changes, i))->key,
			   i + 1);
	kind->measure(run->report, add_row, comparison);
	id_map_free(&comparison->numbers);
	report_run_shrink(run);
	if (comparison->side == AFTER)
		conclude(comparison);
}

void comparison_free(struct comparison *comparison)
{
	if (!comparison)
		return;
	row_store_free(&comparison->changes);
	texts_free(&comparison->names);
	vec_free(&comparison->order);
	free(comparison);
}

char *compare_row_title(const char *name, const char *place)
{
	const char *in = strstr(name, " in ");

	if (in) {
		const char *function = in + strlen(" in ");
		size_t length = strlen(function);

		if (strncmp(place, function, length) == 0 && (!place[length] || place[length] == ' '))
			return xasprintf("%s%s", name, place + length);
	}
	return *place ? xasprintf("%s in %s", name, place) : xstrdup(name);
}

static char *change_name(const struct change *change)
{
	_free_ char *site =
		site_text(change->report, change->site, change->name ? SITE_WITHOUT_LIBC : SITE_WHOLE_TOP, FRAMES);

	if (!change->name)
		return TAKE_PTR(site);
	return compare_row_title(change->name, change->site ? site : "");
}

static struct formatted format_rate(const struct report_measure *measure, double rate)
{
	struct formatted text;

	if (measure->format != format_count || rate == 0 || rate >= 10)
		return measure->format((uint64_t)fmin(round(rate), (double)INT64_MAX));
	snprintf(text.text, sizeof(text.text), "%.2g", rate);
	return text;
}

static bool is_only_noise(const struct comparison *comparison)
{
	for (size_t i = 0; i < comparison->measure_count; i++) {
		double before = rate_of(comparison, BEFORE, i, &comparison->totals[BEFORE][i]).value;
		double after = rate_of(comparison, AFTER, i, &comparison->totals[AFTER][i]).value;
		double noise = fmax(before, after) * NOISE_PERCENT / 100;

		if (fabs(after - before) > noise || comparison->largest[i] > noise)
			return false;
	}
	return true;
}

static struct range_text rate_text(const struct report_measure *measure, struct range rate)
{
	struct range_text text;

	if (!rate.is_exact)
		return range_text(rate, measure->format);
	snprintf(text.text, sizeof(text.text), "%s", format_rate(measure, rate.value).text);
	return text;
}

static char *largest_change(const struct comparison *comparison)
{
	if (comparison->order.count == 0)
		return xstrdup("Nothing changed.");
	if (!comparison->has_significant_change)
		return xstrdup("No change is larger than the error of sampling.");
	const struct change *change = change_at(comparison, 0);
	_free_ char *name = change_name(change);
	size_t at = 0;

	while (!change->is_significant[at])
		at++;
	const struct report_measure *measure = &change->report->kind->measures[at];

	return xasprintf("The largest change is in %s: %s went from %s to %s per second.", name, measure->title,
			 rate_text(measure, change->rates[BEFORE][at]).text,
			 rate_text(measure, change->rates[AFTER][at]).text);
}

static char *finding(const struct comparison *comparison)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	_free_ char *largest = largest_change(comparison);

	if (comparison->has_significant_change && is_only_noise(comparison))
		out_printf(&text, "No change above %d%% of any total. ", NOISE_PERCENT);
	out_text(&text, largest);
	for (enum side side = BEFORE; side < SIDES; side++) {
		const struct coverage_view *view = &comparison->reports[side]->covered;
		_free_ char *recorded = trust_recorded_text(view);

		if (coverage_is_partial(view))
			out_printf(&text, " The rates %s are from %s.", side_names[side], recorded);
		if (view->has_losses)
			out_printf(&text, " The rates %s are lower bounds, because events were lost.",
				   side_names[side]);
	}
	for (size_t i = 0; i < comparison->measure_count; i++)
		if (!comparison->is_compared[i])
			out_printf(&text, " %s cannot be scaled, and is not compared.",
				   comparison->reports[AFTER]->kind->measures[i].title);
	return out_take(&text);
}

static void print_table(const struct comparison *comparison, struct out *out)
{
	bool has_doubts = false;
	const struct report_measure *measures = comparison->reports[AFTER]->kind->measures;
	_cleanup_(out_free) struct out titles = OUT_TO_MEMORY;

	for (size_t i = 0; i < comparison->measure_count; i++)
		if (comparison->is_compared[i])
			out_printf(&titles, ">%s/s|>CHANGE|", measures[i].title);
	out_text(&titles, change_at(comparison, 0)->name ? "NAME" : "STACK");
	_cleanup_(table_free) struct table table = table_new(out_string(&titles));

	for (size_t row = 0; row < comparison->shown; row++) {
		const struct change *change = change_at(comparison, row);

		for (size_t i = 0; i < comparison->measure_count; i++) {
			double by = difference(change, i);
			bool is_in_doubt = by != 0 && !change->is_significant[i];

			if (!comparison->is_compared[i])
				continue;
			table_cellf(&table, "%s -> %s", format_rate(&measures[i], change->rates[BEFORE][i].value).text,
				    format_rate(&measures[i], change->rates[AFTER][i].value).text);
			has_doubts |= is_in_doubt;
			table_cellf(&table, "%s%s%s",
				    by > 0   ? "+"
				    : by < 0 ? "-"
					     : "",
				    format_rate(&measures[i], fabs(by)).text, is_in_doubt ? "?" : "");
		}
		table_take(&table, change_name(change));
	}
	out_char(out, '\n');
	table_print(&table, out);
	if (has_doubts)
		out_text(out, "A change with a ? is within the error of sampling.\n");
}

static bool has_note(const struct report *report, const char *note)
{
	for (size_t i = 0; i < report->notes.count; i++)
		if (streq(report->notes.items[i], note))
			return true;
	return false;
}

void comparison_print(const struct comparison *comparison, struct out *out)
{
	const struct report *before = comparison->reports[BEFORE], *after = comparison->reports[AFTER];
	_free_ char *sentence = finding(comparison);
	size_t hidden = comparison->order.count - comparison->shown;

	for (enum side side = BEFORE; side < SIDES; side++) {
		out_printf(out, "%-8s", side_names[side]);
		trust_print(out, comparison->reports[side]->input->summary);
	}
	print_line(out, "%s", sentence);
	if (comparison->shown > 0)
		print_table(comparison, out);
	if (hidden > 0 || before->notes.count + after->notes.count > 0)
		out_char(out, '\n');
	if (hidden > 0)
		out_printf(out, "Not shown: %s more row%s (--top 0).\n", format_count(hidden).text, PLURAL(hidden));
	VEC_FOREACH(note, &before->notes)
		print_line(out, "%-8s%s", has_note(after, *note) ? "both" : side_names[BEFORE], *note);
	VEC_FOREACH(note, &after->notes)
		if (!has_note(before, *note))
			print_line(out, "%-8s%s", side_names[AFTER], *note);
}

static void write_rates(const struct comparison *comparison, struct json *json, const char *key,
			const struct range *rates)
{
	json_begin_object(json, key);
	for (size_t i = 0; i < comparison->measure_count; i++) {
		const char *name = comparison->reports[AFTER]->kind->measures[i].key;

		if (comparison->is_compared[i])
			json_double(json, name, rates[i].value);
		else
			json_none(json, name);
		range_write(json, name, rates[i]);
	}
	json_end_object(json);
}

void comparison_write(const struct comparison *comparison, struct json *json)
{
	const struct report *before = comparison->reports[BEFORE], *after = comparison->reports[AFTER];
	_free_ char *sentence = finding(comparison);

	json_begin_object(json, NULL);
	trust_write_json(json, "capture", after->input->summary, after->input->path);
	trust_write_json(json, "capture_before", before->input->summary, before->input->path);
	json_text(json, "report", after->kind->name);
	json_text(json, "finding", sentence);
	json_uint(json, "recorded_ns", after->covered.recorded_ns);
	json_uint(json, "recorded_before_ns", before->covered.recorded_ns);
	json_uint(json, "row_count", comparison->order.count);
	json_begin_array(json, "rows");
	for (size_t row = 0; row < comparison->shown; row++) {
		const struct change *change = change_at(comparison, row);
		struct range differences[REPORT_MAX_MEASURES];

		for (size_t i = 0; i < REPORT_MAX_MEASURES; i++)
			differences[i] = (struct range){.value = difference(change, i), .is_exact = true};
		json_begin_object(json, NULL);
		if (change->name)
			json_text(json, "name", change->name);
		site_write(change->report, json, change->site);
		write_rates(comparison, json, "before_per_second", change->rates[BEFORE]);
		write_rates(comparison, json, "after_per_second", change->rates[AFTER]);
		write_rates(comparison, json, "change_per_second", differences);
		json_begin_array(json, "significant");
		for (size_t i = 0; i < comparison->measure_count; i++)
			if (change->is_significant[i])
				json_text(json, NULL, after->kind->measures[i].key);
		json_end_array(json);
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
}
