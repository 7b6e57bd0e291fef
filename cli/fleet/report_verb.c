/* tracectl fleet report: one kind of row, ranked over hosts and time. */
#include <math.h>

#include "cli/fleet/present.h"
#include "cli/fleet/question.h"
#include "cli/fleet/verbs.h"

#define DEFAULT_HOSTS 5
#define BUILD_DIGITS 12

struct ranking {
	struct fleet_view view;
	key_list keys;
	uint64_t row_count;
	bool lists_hosts; /* --hosts: also those that do not stand apart */
	word_list notes;
};

static void ranking_free(struct ranking *ranking)
{
	fleet_view_free(&ranking->view);
	vec_free(&ranking->keys);
	word_list_free(&ranking->notes);
}

static int ask(struct ranking *ranking, struct question *question, struct error *error)
{
	struct fleet_view *view = &ranking->view;
	int r = question_open(question, error);

	if (r < 0)
		return r;
	r = fleet_survey(view, error);
	if (r < 0)
		return r;
	view_add_notes(view, "", &ranking->notes);
	r = fleet_rank(view, NULL, question->top, &ranking->keys, &ranking->row_count, error);
	if (r < 0)
		return r;
	r = fleet_add_up(view, &ranking->keys, error);
	if (r < 0)
		return r;
	r = fleet_look_back(view, &ranking->keys, error);
	if (r < 0)
		return r;
	return fleet_look_up(view, error);
}

/* Of a finding, its mean share where it was found. NAN if the row has none. */
static double row_share(const struct fleet_view *view, const struct fleet_row *row)
{
	if (view->kind->unit == FLEET_SHARE)
		return row->figures[TOTAL_COUNT] > 0 ? fmin(row->figures[TOTAL_VALUE] / row->recorded_ns, 1) : NAN;
	return view->kind->unit == FLEET_TIME ? fmin(row->figures[TOTAL_VALUE] / fmax(view->value, 1), 1) : NAN;
}

static char *finding_of(const struct fleet_view *view)
{
	const struct fleet_row *top = view->rows.items;

	if (view->rows.count == 0)
		return xstrdup(view->kind->when_empty);
	_free_ char *title = row_title(view->kind, top);

	return xasprintf("Ranked first: %s, on %s of %s host%s, first seen %s.", title,
			 format_count(top->host_count).text, format_count(view->host_count).text,
			 PLURAL(view->host_count), format_time(top->first_seen).text);
}

static void print_rows(const struct fleet_view *view, struct out *out)
{
	const struct fleet_kind *kind = view->kind;
	bool has_share = kind->unit != FLEET_GROWTH, has_rate = kind->unit != FLEET_SHARE;
	_free_ char *titles =
		xasprintf(">#%s%s|>HOSTS|>CAPTURES|FIRST SEEN|LAST SEEN%s|WHAT", has_share ? "|>SHARE" : "",
			  has_rate ? "|>RATE" : "", view->service_count > 1 ? "|MOSTLY OF" : "");
	_cleanup_(table_free) struct table table = table_new(titles);

	VEC_FOREACH(row, &view->rows) {
		double share = row_share(view, row);

		table_cellf(&table, "%td", row - view->rows.items + 1);
		if (has_share)
			table_cell(&table, isnan(share) ? "-" : format_percent(share).text);
		if (has_rate)
			table_cell(&table, row_amount_text(kind, row, row_rate(view, row)).text);
		table_cell(&table, format_count(row->host_count).text);
		table_cell(&table, format_count(row->capture_count).text);
		table_cell(&table, format_time(row->first_seen).text);
		table_cell(&table, format_time(row->last_seen).text);
		if (view->service_count > 1)
			table_cell(&table, row->services.count ? row->services.items[0] : "");
		table_take(&table, row_title(kind, row));
	}
	out_char(out, '\n');
	table_print(&table, out);
}

static char *hosts_text(const struct ranking *ranking, const struct fleet_row *row)
{
	const struct fleet_kind *kind = ranking->view.kind;
	uint64_t count = ranking->lists_hosts ? row->host_count : row->apart_count, shown = 0;
	struct out text = OUT_TO_MEMORY;

	VEC_FOREACH(host, &row->hosts)
		if (host->stands_apart || ranking->lists_hosts)
			out_printf(&text, "%s%s %s%s", shown++ ? ", " : "", host->name,
				   row_amount_text(kind, row, host->rate).text,
				   host->stands_apart && ranking->lists_hosts ? " (stands apart)" : "");
	if (count > shown)
		out_printf(&text, " and %s more (--hosts)", format_count(count - shown).text);
	out_printf(&text, "; the median host has %s", row_amount_text(kind, row, row->median_rate).text);
	return out_take(&text);
}

static void print_hosts(const struct ranking *ranking, struct out *out)
{
	_cleanup_(table_free) struct table table = table_new(">|");

	VEC_FOREACH(row, &ranking->view.rows) {
		if (row->apart_count == 0 && !ranking->lists_hosts)
			continue;
		table_cellf(&table, "%td", row - ranking->view.rows.items + 1);
		table_take(&table, hosts_text(ranking, row));
	}
	if (table.cells.count == table.column_count)
		return;
	out_text(out, ranking->lists_hosts ? "\nThe hosts of each row:\n" : "\nHosts that stand apart:\n");
	table.indent = 2;
	table_print(&table, out);
}

static void print_sentences(const struct fleet_view *view, struct out *out)
{
	_cleanup_(table_free) struct table table = table_new(">|");

	VEC_FOREACH(row, &view->rows) {
		table_cellf(&table, "%td", row - view->rows.items + 1);
		table_cell(&table, row->texts[TOTAL_SENTENCE]);
	}
	out_text(out, "\nWhat those captures say:\n");
	table.indent = 2;
	table_print(&table, out);
}

static void print_builds(const struct fleet_view *view, struct out *out)
{
	_cleanup_(table_free) struct table table = table_new("BUILD|PROGRAM|>HOSTS|FIRST SEEN|LAST SEEN");

	if (view->builds.count < 2 || view->service_count > 1)
		return;
	VEC_FOREACH(build, &view->builds) {
		table_cellf(&table, "%.*s", BUILD_DIGITS, build->id);
		table_cell(&table, build->program);
		table_cell(&table, format_count(build->host_count).text);
		table_cell(&table, format_time(build->first_seen).text);
		table_cell(&table, format_time(build->last_seen).text);
	}
	out_printf(out, "\n%s, which fleet diff can compare:\n",
		   view->has_older_builds ? "The latest builds" : "Builds");
	table.indent = 2;
	table_print(&table, out);
}

/* Memory can grow with no stack to show for it. */
static void print_memory(const struct fleet_view *view, struct out *out)
{
	double resident, growth;

	if (view->kind->unit == FLEET_GROWTH && view_counter(view, "resident_bytes", &resident) &&
	    view_counter(view, "memory_growth_bytes_per_second", &growth))
		print_line(out, "In the mean capture %s is resident, and anonymous memory grows by %s a second.",
			   format_size((uint64_t)fmax(resident, 0)).text, format_size((uint64_t)fmax(growth, 0)).text);
}

static void print(const struct ranking *ranking, struct out *out)
{
	const struct fleet_view *view = &ranking->view;
	_free_ char *heading = view_heading(view), *finding = finding_of(view);
	VEC(const struct fleet_row *) rows = {0};

	print_line(out, "%s", heading);
	print_line(out, "%s", finding);
	print_memory(view, out);
	VEC_FOREACH(row, &view->rows)
		vec_push(&rows, row);
	if (rows.count > 0) {
		print_rows(view, out);
		print_hosts(ranking, out);
		print_captures_to_open(view->kind, rows.items, rows.count, out);
	}
	if (rows.count > 0 && view->kind->text_keys[TOTAL_SENTENCE])
		print_sentences(view, out);
	print_builds(view, out);
	print_notes(&ranking->notes, ranking->row_count - rows.count, out);
	vec_free(&rows);
}

static void write_sum(struct json *json, const char *key, double sum)
{
	if (key)
		json_int(json, key, llround(fmax(fmin(sum, 9e18), -9e18)));
}

static void write_hosts(const struct fleet_kind *kind, const struct fleet_row *row, struct json *json)
{
	json_uint(json, "host_count", row->host_count);
	json_uint(json, "hosts_apart", row->apart_count);
	json_double(json, "median_rate", row_amount(kind, row, row->median_rate));
	json_begin_array(json, "hosts");
	VEC_FOREACH(host, &row->hosts) {
		json_begin_object(json, NULL);
		json_text(json, "host", host->name);
		json_double(json, "rate", row_amount(kind, row, host->rate));
		json_bool(json, "stands_apart", host->stands_apart);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_row(const struct fleet_view *view, const struct fleet_row *row, struct json *json)
{
	const struct fleet_kind *kind = view->kind;

	json_begin_object(json, NULL);
	row_write_names(kind, row, json);
	for (enum total_figure figure = 0; figure < TOTAL_FIGURES; figure++)
		write_sum(json, kind->figure_keys[figure], row->figures[figure]);
	if (kind->unit != FLEET_GROWTH)
		json_double(json, "share", row_share(view, row));
	if (kind->unit != FLEET_SHARE)
		json_double(json, "per_second", row_amount(kind, row, row_rate(view, row)));
	write_time(json, "first_seen", row->first_seen);
	write_time(json, "last_seen", row->last_seen);
	json_uint(json, "capture_count", row->capture_count);
	write_hosts(kind, row, json);
	json_begin_array(json, "services");
	VEC_FOREACH(service, &row->services)
		json_text(json, NULL, *service);
	json_end_array(json);
	json_end_object(json);
}

static void write_json(const struct ranking *ranking, struct json *json)
{
	const struct fleet_view *view = &ranking->view;
	_free_ char *finding = finding_of(view);

	json_begin_object(json, NULL);
	json_text(json, "report", view->kind->name);
	json_bool(json, "available", true);
	json_text(json, "finding", finding);
	write_notes(&ranking->notes, json);
	view_write(view, json);
	write_sum(json, view->kind->total_key, view->value);
	if (view->kind->figure_keys[TOTAL_EXTRA2] && view->kind->total_key) {
		write_sum(json, view->kind->figure_keys[TOTAL_COUNT], view->count);
		write_sum(json, view->kind->figure_keys[TOTAL_EXTRA2], view->extra2);
	}
	json_uint(json, "row_count", ranking->row_count);
	json_begin_array(json, "rows");
	VEC_FOREACH(row, &view->rows)
		write_row(view, row, json);
	json_end_array(json);
	json_end_object(json);
}

/* As a local report does when its capture cannot answer. */
static void say_no_answer(const struct question *question, const char *why)
{
	_free_ char *finding = xasprintf("No answer: %s.", why);
	struct json json = JSON_TO(console_out());

	if (!question->json) {
		print_line(console_out(), "%s", finding);
		return;
	}
	json_begin_object(&json, NULL);
	json_text(&json, "report", question->kind->name);
	json_bool(&json, "available", false);
	json_text(&json, "finding", finding);
	write_notes(&(word_list){0}, &json);
	json_uint(&json, "row_count", 0);
	json_raw(&json, "rows", bytes_of("[]"));
	json_end_object(&json);
}

static int option_hosts(const struct cli_option *option, const char *text, struct error *error)
{
	struct ranking *ranking = option->to;

	ranking->lists_hosts = true;
	return parse_uint(text, 1, FLEET_HOSTS_MAX, &ranking->view.hosts_shown, error);
}

int fleet_report(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(question_free) struct question question = {0};
	_cleanup_(ranking_free) struct ranking ranking = {
		.view = {.store = &question.store, .selection = &question.selection, .hosts_shown = DEFAULT_HOSTS}};
	const struct cli_option options[] = {
		{"hosts", 0, "N", "name up to N hosts for each row, and not only five that stand apart", option_hosts,
		 &ranking},
		{0},
	};
	struct command command = {
		.name = "fleet report",
		.usage = "KIND --store URL [OPTIONS]",
		.about = "Ranks what the pushed captures show, over hosts and time. Each row says when it was first "
			 "seen, "
			 "on how many hosts, which of them stand apart, and which capture to open.",
		.examples = "tracectl fleet report findings --store https://clickhouse:8443 --since 7d\n"
			    "tracectl fleet report cpu --service memcached --label region=eu",
	};
	struct error error;

	(void)global;
	if (!question_parse(&question, &command, options, argc, argv))
		return command.status;
	ranking.view.kind = question.kind;
	ranking.view.wants_counters = question.json || question.kind->unit == FLEET_GROWTH;
	int r = ask(&ranking, &question, &error);

	if (r < 0 && r != -ENODATA)
		return fleet_fail(command.name, r, &error);
	if (r == -ENODATA)
		say_no_answer(&question, error.text);
	else if (question.json)
		write_json(&ranking, &JSON_TO(console_out()));
	else
		print(&ranking, console_out());
	return EXIT_DONE;
}
