/* tracectl fleet diff: how the rates of two selections of captures differ. */
#include <math.h>

#include "cli/fleet/present.h"
#include "cli/fleet/question.h"
#include "cli/fleet/verbs.h"

/* Thousands of rows are tested at once, so the usual two standard errors would pass many by chance. */
#define STANDARD_ERRORS 3
/* As in tracectl diff: two captures of one steady load differ by less than this share. */
#define NOISE_PERCENT 5

enum side {
	BEFORE,
	AFTER,
	SIDES,
};

static const char *const side_names[SIDES] = {"before", "after"};

struct comparison {
	const struct fleet_kind *kind;
	struct selection selections[SIDES];
	struct fleet_view views[SIDES];
	key_list keys;
	uint64_t row_count;
	word_list notes;
};

struct change {
	const struct fleet_row *row; /* of the side with the higher rate */
	double rates[SIDES];
	double by;
	bool is_significant;
};

static void comparison_free(struct comparison *comparison)
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		fleet_view_free(&comparison->views[side]);
		selection_free(&comparison->selections[side]);
	}
	vec_free(&comparison->keys);
	word_list_free(&comparison->notes);
}

static int survey(struct comparison *comparison, struct question *question, struct error *error)
{
	uint64_t overlap;

	for (enum side side = BEFORE; side < SIDES; side++) {
		struct fleet_view *view = &comparison->views[side];

		comparison->selections[side].within = &question->selection;
		*view = (struct fleet_view){.store = &question->store,
					    .kind = question->kind,
					    .selection = &comparison->selections[side],
					    .hosts_shown = 1,
					    .is_compared = true,
					    .wants_counters = question->json};
		int r = fleet_survey(view, error);

		if (r < 0)
			return error_set(error, r, "%s: %s", side_names[side], error->text);
		view_add_notes(view, side == BEFORE ? "Before: " : "After: ", &comparison->notes);
	}
	if (comparison->views[BEFORE].capture_count == 1 || comparison->views[AFTER].capture_count == 1)
		vec_push(&comparison->notes,
			 xstrdup("One capture cannot show how much captures vary, so for its side only "
				 "the error of sampling is counted."));
	int r = fleet_overlap(&comparison->views[BEFORE], &comparison->views[AFTER], &overlap, error);

	if (r < 0)
		return r;
	if (overlap > 0)
		return error_set(error, EINVAL, "both sides select %s of the captures; narrow --before or --after",
				 format_count(overlap).text);
	return 0;
}

static bool has_offsets(const struct fleet_view *view)
{
	VEC_FOREACH(row, &view->rows)
		if (strstr(row->place, "+0x"))
			return true;
	return false;
}

static void note_offsets(struct comparison *comparison)
{
	const struct fleet_view *before = &comparison->views[BEFORE], *after = &comparison->views[AFTER];

	if (before->builds.count == 0 || after->builds.count == 0 ||
	    streq(before->builds.items[0].id, after->builds.items[0].id))
		return;
	if (has_offsets(before) || has_offsets(after))
		vec_push(&comparison->notes,
			 xstrdup("The builds differ, and code without symbols is known only by its offset, so such "
				 "a row may only have moved. Push with --debug-dir to name it."));
}

static int ask(struct comparison *comparison, struct question *question, struct error *error)
{
	int r = question_open(question, error);

	if (r < 0)
		return r;
	r = survey(comparison, question, error);
	if (r < 0)
		return r;
	r = fleet_rank(&comparison->views[AFTER], &comparison->views[BEFORE], question->top, &comparison->keys,
		       &comparison->row_count, error);
	if (r < 0)
		return r;
	for (enum side side = BEFORE; side < SIDES; side++) {
		r = fleet_add_up(&comparison->views[side], &comparison->keys, error);
		if (r < 0)
			return r;
		r = fleet_look_up(&comparison->views[side], error);
		if (r < 0)
			return r;
	}
	note_offsets(comparison);
	return 0;
}

/* That of a ratio estimator, from how the captures scatter around it, and never less than sampling alone explains. */
static double variance_of_rate(const struct fleet_view *view, const struct fleet_row *row)
{
	double rate = row_rate(view, row), count = (double)view->capture_count;
	double scatter = row->value_squares - 2 * rate * row->value_ns + rate * rate * view->recorded_squares;
	double between = count > 1 ? scatter * count / (count - 1) : 0;

	return fmax(between, row->figures[TOTAL_VARIANCE]) / (view->recorded_ns * view->recorded_ns);
}

static struct change change_at(const struct comparison *comparison, size_t index)
{
	struct change change;
	double variance = 0;

	for (enum side side = BEFORE; side < SIDES; side++) {
		const struct fleet_view *view = &comparison->views[side];

		change.rates[side] = row_rate(view, &view->rows.items[index]);
		variance += variance_of_rate(view, &view->rows.items[index]);
	}
	enum side higher = fabs(change.rates[AFTER]) > fabs(change.rates[BEFORE]) ? AFTER : BEFORE;

	change.row = &comparison->views[higher].rows.items[index];
	change.by = change.rates[AFTER] - change.rates[BEFORE];
	change.is_significant = fabs(change.by) > STANDARD_ERRORS * sqrt(variance) &&
				fabs(change.by) > change.rates[higher] * NOISE_PERCENT / 100;
	return change;
}

static double total_rate(const struct fleet_view *view)
{
	return view->value / view->recorded_ns;
}

static char *finding_of(const struct comparison *comparison)
{
	double total = fmax(total_rate(&comparison->views[BEFORE]), total_rate(&comparison->views[AFTER]));

	for (size_t i = 0; i < comparison->keys.count; i++) {
		struct change change = change_at(comparison, i);

		if (!change.is_significant)
			continue;
		_free_ char *title = row_title(comparison->kind, change.row);

		return xasprintf("The largest %schange is in %s, from %s to %s%s.", i > 0 ? "clear " : "", title,
				 row_amount_text(comparison->kind, change.row, change.rates[BEFORE]).text,
				 row_amount_text(comparison->kind, change.row, change.rates[AFTER]).text,
				 fabs(change.by) < total * NOISE_PERCENT / 100 ? ", which is a small part of the total"
									       : "");
	}
	return xstrdup(comparison->row_count ? "None of the largest changes is more than noise." : "Nothing changed.");
}

static void print_changes(const struct comparison *comparison, struct out *out)
{
	_cleanup_(table_free) struct table table = table_new(">#|>BEFORE|>AFTER|>CHANGE|>HOSTS|WHAT");
	const struct fleet_kind *kind = comparison->kind;
	VEC(const struct fleet_row *) rows = {0};
	bool has_doubts = false;

	for (size_t i = 0; i < comparison->keys.count; i++) {
		struct change change = change_at(comparison, i);

		vec_push(&rows, change.row);
		has_doubts |= !change.is_significant;
		table_cellf(&table, "%zu", i + 1);
		for (enum side side = BEFORE; side < SIDES; side++)
			table_cell(&table, row_amount_text(kind, change.row, change.rates[side]).text);
		table_cellf(&table, "%c%s%s", change.by < 0 ? '-' : '+',
			    row_amount_text(kind, change.row, change.by).text, change.is_significant ? "" : "?");
		table_cellf(&table, "%s -> %s", format_count(comparison->views[BEFORE].rows.items[i].host_count).text,
			    format_count(comparison->views[AFTER].rows.items[i].host_count).text);
		table_take(&table, row_title(kind, change.row));
	}
	out_char(out, '\n');
	table_print(&table, out);
	if (has_doubts)
		out_text(out, "A change with a ? is within the noise.\n");
	print_captures_to_open(kind, rows.items, rows.count, out);
	vec_free(&rows);
}

static void print(const struct comparison *comparison, struct out *out)
{
	const struct fleet_view *views = comparison->views;
	_free_ char *finding = finding_of(comparison);

	for (enum side side = BEFORE; side < SIDES; side++) {
		_free_ char *heading = view_heading(&views[side]);

		print_line(out, "%-8s%s", side_names[side], heading);
	}
	print_line(out, "%s", finding);
	if (comparison->kind->unit == FLEET_TIME)
		print_line(out, "All rows together went from %s to %s.",
			   row_amount_text(comparison->kind, NULL, total_rate(&views[BEFORE])).text,
			   row_amount_text(comparison->kind, NULL, total_rate(&views[AFTER])).text);
	if (comparison->keys.count > 0)
		print_changes(comparison, out);
	print_notes(&comparison->notes, comparison->row_count - comparison->keys.count, out);
}

/* In the shape of tracectl diff, which has several measures. */
static void write_rate(const struct fleet_kind *kind, const struct change *change, const char *key, double rate,
		       struct json *json)
{
	json_begin_object(json, key);
	json_double(json, kind->measure_key, row_amount(kind, change->row, rate));
	json_end_object(json);
}

static void write_change(const struct comparison *comparison, size_t index, struct json *json)
{
	const struct fleet_kind *kind = comparison->kind;
	struct change change = change_at(comparison, index);

	json_begin_object(json, NULL);
	row_write_names(kind, change.row, json);
	write_rate(kind, &change, "before_per_second", change.rates[BEFORE], json);
	write_rate(kind, &change, "after_per_second", change.rates[AFTER], json);
	write_rate(kind, &change, "change_per_second", change.by, json);
	json_begin_array(json, "significant");
	if (change.is_significant)
		json_word(json, NULL, kind->measure_key);
	json_end_array(json);
	for (enum side side = BEFORE; side < SIDES; side++) {
		const struct fleet_row *row = &comparison->views[side].rows.items[index];

		json_begin_object(json, side_names[side]);
		json_uint(json, "host_count", row->host_count);
		json_uint(json, "capture_count", row->capture_count);
		write_time(json, "first_seen", row->first_seen);
		json_end_object(json);
	}
	json_end_object(json);
}

static void write_json(const struct comparison *comparison, struct json *json)
{
	_free_ char *finding = finding_of(comparison);

	json_begin_object(json, NULL);
	json_text(json, "report", comparison->kind->name);
	json_text(json, "finding", finding);
	write_notes(&comparison->notes, json);
	for (enum side side = BEFORE; side < SIDES; side++) {
		json_begin_object(json, side_names[side]);
		view_write(&comparison->views[side], json);
		json_end_object(json);
	}
	json_uint(json, "row_count", comparison->row_count);
	json_begin_array(json, "rows");
	for (size_t i = 0; i < comparison->keys.count; i++)
		write_change(comparison, i, json);
	json_end_array(json);
	json_end_object(json);
}

static int settle_sides(struct selection sides[SIDES], uint64_t at, const char *verb)
{
	if (at && (sides[BEFORE].until || sides[AFTER].since))
		return fail_usage(verb, "--at already ends one period and begins the other");
	if (at)
		sides[BEFORE].until = sides[AFTER].since = at;
	if (selection_is_everything(&sides[BEFORE]) || selection_is_everything(&sides[AFTER]))
		return fail_usage(verb, "say what to compare: --at WHEN, or --before and --after, as in --before "
					"version=1.3 --after version=1.4");
	return EXIT_DONE;
}

int fleet_diff(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(question_free) struct question question = {0};
	_cleanup_(comparison_free) struct comparison comparison = {0};
	uint64_t at = 0;
	const struct cli_option options[] = {
		{"at", 0, "WHEN", "compare the captures that began before this time with the later ones", option_when,
		 &at},
		{"before", 0, "WHICH",
		 "one side: KEY=VALUE, build:ID, host:NAME, service:NAME or WHEN..WHEN; may be repeated", option_side,
		 &comparison.selections[BEFORE]},
		{"after", 0, "WHICH", "the other side", option_side, &comparison.selections[AFTER]},
		{0},
	};
	struct command command = {
		.name = "fleet diff",
		.usage =
			"KIND --store URL --before WHICH --after WHICH [OPTIONS]\nKIND --store URL --at WHEN [OPTIONS]",
		.about = "Compares two periods, labels or builds. Each figure is a rate for each recorded second, so "
			 "sides "
			 "with different numbers of captures, or different sampling, can be compared.",
		.examples = "tracectl fleet diff cpu --service shop --before version=1.3 --after version=1.4\n"
			    "tracectl fleet diff locks --service shop --at '2026-03-10 14:00' --since 14d\n"
			    "tracectl fleet diff waits --before 14d..7d --after 7d..",
	};
	struct error error;

	(void)global;
	if (!question_parse(&question, &command, options, argc, argv))
		return command.status;
	if (settle_sides(comparison.selections, at, command.name) != EXIT_DONE)
		return EXIT_USAGE;
	comparison.kind = question.kind;
	int r = ask(&comparison, &question, &error);

	if (r < 0)
		return fleet_fail(command.name, r, &error);
	if (question.json)
		write_json(&comparison, &JSON_TO(console_out()));
	else
		print(&comparison, console_out());
	return EXIT_DONE;
}
