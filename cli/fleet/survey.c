/* What a selection of captures covers: how many there are, how far to trust them, their builds and their counters. */
#include "cli/client/show.h"
#include "cli/fleet/query.h"

#define BUILDS_SHOWN 5

static int ask_totals(struct fleet_view *view, struct error *error)
{
	struct answer *answer = &view->answer;
	_free_ char *totals = selection_of_totals(view->selection, view->kind->stored_as);
	_free_ char *sql = xasprintf(
		"SELECT count(), countIf(has_it), uniqExactIf(host, has_it), uniqExactIf(service, has_it), "
		"countIf(has_it AND partial), countIf(has_it AND lossy), countIf(has_it AND sampled), "
		"toUInt64(minIf(start, has_it)), toUInt64(maxIf(start, has_it)), anyIf(service, has_it), "
		"sum(ns), sum(ns * ns), sum(value), sum(count), sum(extra2) "
		"FROM (SELECT recorded_ns > 0 AS has_it, toFloat64(recorded_ns) AS ns, host, service, partial, lossy, "
		"sampled, start, value, count, extra2 FROM @.totals %s) AS selected",
		totals);
	int r = clickhouse_query(view->store, sql, answer, error);

	if (r < 0)
		return r;
	view->selected_count = answer_uint(answer);
	view->capture_count = answer_uint(answer);
	view->host_count = answer_uint(answer);
	view->service_count = answer_uint(answer);
	view->partial_count = answer_uint(answer);
	view->lossy_count = answer_uint(answer);
	view->sampled_count = answer_uint(answer);
	view->first_start = answer_uint(answer);
	view->last_start = answer_uint(answer);
	view->service = answer_text(answer);
	view->recorded_ns = answer_double(answer);
	view->recorded_squares = answer_double(answer);
	view->value = answer_double(answer);
	view->count = answer_double(answer);
	view->extra2 = answer_double(answer);
	return clickhouse_answer_end(view->store, answer, error);
}

static int ask_builds(struct fleet_view *view, const char *captures, struct error *error)
{
	struct answer *answer = &view->answer;
	_free_ char *sql =
		xasprintf("SELECT program, build, uniqExact(host), count(), toUInt64(min(start)) AS first_seen, "
			  "toUInt64(max(start)) FROM @.captures FINAL WHERE %s AND build != '' "
			  "GROUP BY program, build ORDER BY first_seen DESC, build LIMIT %d",
			  captures, BUILDS_SHOWN + 1);
	int r = clickhouse_query(view->store, sql, answer, error);

	if (r < 0)
		return r;
	while (answer_has_row(answer)) {
		struct fleet_build build = {.program = answer_text(answer)};

		build.id = answer_text(answer);
		build.host_count = answer_uint(answer);
		build.capture_count = answer_uint(answer);
		build.first_seen = answer_uint(answer);
		build.last_seen = answer_uint(answer);
		if (view->builds.count < BUILDS_SHOWN)
			vec_push(&view->builds, build);
		else
			view->has_older_builds = true;
	}
	return clickhouse_answer_end(view->store, answer, error);
}

static int ask_counters(struct fleet_view *view, const char *captures, struct error *error)
{
	struct answer *answer = &view->answer;
	_free_ char *sql = xasprintf("SELECT counter, avg(reading) FROM @.captures FINAL "
				     "ARRAY JOIN counters.name AS counter, counters.value AS reading WHERE %s "
				     "GROUP BY counter ORDER BY counter LIMIT 100",
				     captures);
	int r = clickhouse_query(view->store, sql, answer, error);

	if (r < 0)
		return r;
	while (answer_has_row(answer)) {
		struct fleet_counter counter = {.name = answer_text(answer)};

		counter.mean = answer_double(answer);
		vec_push(&view->counters, counter);
	}
	return clickhouse_answer_end(view->store, answer, error);
}

/* A mistyped service is the likeliest reason for an empty selection. */
static int explain_nothing(struct fleet_view *view, struct error *error)
{
	struct answer *answer = &view->answer;
	_cleanup_(out_free) struct out services = OUT_TO_MEMORY;
	int r = clickhouse_query(view->store,
				 "SELECT count(), toUInt64(min(start)), toUInt64(max(start)), uniqExact(service), "
				 "arraySlice(arraySort(groupUniqArray(service)), 1, 10) FROM @.captures FINAL",
				 answer, error);

	if (r < 0)
		return r;
	uint64_t count = answer_uint(answer), first = answer_uint(answer), last = answer_uint(answer);
	uint64_t service_count = answer_uint(answer);
	size_t listed = answer_length(answer);

	for (size_t i = 0; i < listed; i++)
		out_printf(&services, "%s%s", i ? ", " : "", answer_text(answer));
	if (count == 0)
		return error_set(error, ENODATA, "the store has no captures");
	return error_set(error, ENODATA, "no capture is selected; the store has %s, from %s to %s, of %s%s",
			 format_count(count).text, format_local_time(first * NS_PER_SEC, FORMAT_MINUTE).text,
			 format_local_time(last * NS_PER_SEC, FORMAT_MINUTE).text, out_string(&services),
			 service_count > listed ? " and other services" : "");
}

int fleet_survey(struct fleet_view *view, struct error *error)
{
	_free_ char *captures = selection_of_captures(view->selection);
	int r = ask_totals(view, error);

	if (r < 0)
		return r;
	if (view->selected_count == 0)
		return explain_nothing(view, error);
	if (view->capture_count == 0)
		return error_set(error, ENODATA, "%s selected, and none recorded the %s zone, which %s needs",
				 view->selected_count == 1 ? "one capture is" : "captures are",
				 zone_name(__builtin_ctz(view->kind->zones)), view->kind->name);
	r = ask_builds(view, captures, error);
	if (r < 0)
		return r;
	return view->wants_counters ? ask_counters(view, captures, error) : 0;
}

int fleet_overlap(struct fleet_view *view, const struct fleet_view *other, uint64_t *count, struct error *error)
{
	_free_ char *here = selection_of_captures(view->selection), *there = selection_of_captures(other->selection);
	_free_ char *sql = xasprintf("SELECT count() FROM @.captures FINAL WHERE %s AND %s", here, there);
	int r = clickhouse_query(view->store, sql, &view->answer, error);

	if (r < 0)
		return r;
	*count = answer_uint(&view->answer);
	return clickhouse_answer_end(view->store, &view->answer, error);
}

static void stack_free(struct fleet_stack *stack)
{
	vec_free(&stack->frames);
	vec_free(&stack->kinds);
}

void fleet_view_free(struct fleet_view *view)
{
	VEC_FOREACH(row, &view->rows) {
		vec_free(&row->services);
		vec_free(&row->hosts);
		stack_free(&row->stack);
		stack_free(&row->other_stack);
	}
	vec_free(&view->rows);
	vec_free(&view->builds);
	vec_free(&view->counters);
	answer_close(&view->answer);
}
