/* The two passes over a selection's totals. The first ranks all keys and reads little. The second reads everything
 * about the keys that won. ClickHouse puts an alias in place of its name anywhere in a SELECT, so each level has new
 * names. */
#include "cli/fleet/query.h"

#define SERVICES_SHOWN 5

/* A host stands apart from the others of its service, of which there must be some, if its rate is several times the
 * median, and far above it: by a noticeable share of what a host has in all rows together, and by several times the
 * spread of the hosts. That is the distance from the lower quartile to the median, which high rates do not widen. */
#define APART_HOSTS 3
#define APART_FACTOR 3
#define APART_SHARE 0.05
#define APART_SPREADS 6

static const char *const figure_columns[TOTAL_FIGURES] = {
	[TOTAL_VALUE] = "value",   [TOTAL_VARIANCE] = "variance", [TOTAL_COUNT] = "count",
	[TOTAL_EXTRA1] = "extra1", [TOTAL_EXTRA2] = "extra2",     [TOTAL_PEAK] = "peak",
};

char *key_list_sql(const key_list *keys)
{
	struct out sql = OUT_TO_MEMORY;

	VEC_FOREACH(key, keys)
		out_printf(&sql, "%s%ju", key > keys->items ? ", " : "", (uintmax_t)*key);
	out_text(&sql, keys->count ? "" : "0");
	return out_take(&sql);
}

static char *ranks_sql(const struct fleet_view *view)
{
	_free_ char *totals = selection_of_totals(view->selection, view->kind->stored_as);

	return xasprintf("SELECT items.key AS row_key, %s AS rank1, %s AS rank2 FROM @.totals ARRAY JOIN items %s "
			 "GROUP BY row_key",
			 view->kind->rank[0], view->kind->rank[1], totals);
}

static char *rates_sql(const struct fleet_view *view, const char *sign)
{
	_free_ char *totals = selection_of_totals(view->selection, view->kind->stored_as);

	return xasprintf(
		"SELECT items.key AS row_key, %ssum(items.value) / %.17e AS rate FROM @.totals ARRAY JOIN items %s "
		"GROUP BY row_key",
		sign, view->recorded_ns, totals);
}

static char *changes_sql(const struct fleet_view *after, const struct fleet_view *before)
{
	_free_ char *added = rates_sql(after, ""), *taken = rates_sql(before, "-");

	return xasprintf("SELECT row_key, abs(sum(rate)) AS rank1, sum(rate) AS rank2 FROM (%s UNION ALL %s) AS sides "
			 "GROUP BY row_key HAVING rank1 > 1e-9 * sum(abs(rate))",
			 added, taken);
}

int fleet_rank(struct fleet_view *view, const struct fleet_view *before, uint64_t top, key_list *keys,
	       uint64_t *row_count, struct error *error)
{
	_free_ char *ranks = before ? changes_sql(view, before) : ranks_sql(view);
	_free_ char *sql =
		xasprintf("SELECT count(), arraySlice(arrayReverseSort((k, a, b) -> (a, b, k), "
			  "groupArray(row_key), groupArray(rank1), groupArray(rank2)), 1, %ju) FROM (%s) AS ranks",
			  (uintmax_t)top, ranks);
	int r = clickhouse_query(view->store, sql, &view->answer, error);

	if (r < 0)
		return r;
	*row_count = answer_uint(&view->answer);
	for (size_t left = answer_length(&view->answer); left > 0; left--)
		vec_push(keys, answer_uint(&view->answer));
	return clickhouse_answer_end(view->store, &view->answer, error);
}

/* Reading the columns is most of the work, so a figure that nothing shows is left 0. */
static bool needs_figure(const struct fleet_view *view, enum total_figure figure)
{
	if (figure == TOTAL_VARIANCE)
		return view->is_compared;
	return figure == TOTAL_VALUE || figure == TOTAL_COUNT ||
	       (view->kind->figure_keys[figure] && !view->is_compared);
}

/* One row for each wanted key of each capture. The arrays are cut down before ARRAY JOIN repeats the other columns. */
static char *by_capture_sql(const struct fleet_view *view, const char *totals, const char *keys)
{
	_cleanup_(out_free) struct out arrays = OUT_TO_MEMORY, items = OUT_TO_MEMORY;
	const char *columns[2 + TOTAL_FIGURES] = {"key", "name"};
	size_t count = 2;

	for (enum total_figure figure = 0; figure < TOTAL_FIGURES; figure++)
		if (needs_figure(view, figure))
			columns[count++] = figure_columns[figure];
	for (size_t i = 0; i < count; i++) {
		out_printf(&arrays, "arrayFilter((x, w) -> w, items.%1$s, wanted) AS all_%1$s, ", columns[i]);
		out_printf(&items, "%1$sall_%2$s AS c_%2$s", i ? ", " : "", columns[i]);
	}
	return xasprintf("(SELECT cityHash64(service, host) AS source, start, push, toFloat64(recorded_ns) AS ns, %s"
			 "arrayMap(k -> k IN (%s), items.key) AS wanted FROM @.totals %s) AS captured ARRAY JOIN %s",
			 out_string(&arrays), keys, totals, out_string(&items));
}

static char *by_host_sql(const struct fleet_view *view, const char *totals, const char *keys)
{
	_free_ char *by_capture = by_capture_sql(view, totals, keys);
	_cleanup_(out_free) struct out figures = OUT_TO_MEMORY;

	for (enum total_figure figure = 0; figure < TOTAL_FIGURES; figure++)
		if (needs_figure(view, figure))
			out_printf(&figures, "%1$s(c_%2$s) AS h_%2$s, ", figure == TOTAL_PEAK ? "max" : "sum",
				   figure_columns[figure]);
		else
			out_printf(&figures, "toFloat64(0) AS h_%s, ", figure_columns[figure]);
	return xasprintf("SELECT c_key AS row_key, source, %scount() AS h_captures, min(start) AS h_first, "
			 "max(start) AS h_last, sum(ns) AS h_ns, sum(c_value * c_value) AS h_squares, "
			 "sum(c_value * ns) AS h_value_ns, max(c_value / ns) AS h_best, "
			 "argMax(push, c_value / ns) AS h_push, argMax(c_name, c_value / ns) AS h_name "
			 "FROM %s GROUP BY row_key, source",
			 out_string(&figures), by_capture);
}

/* Each host of each service, with its recorded time, and what it is compared with. */
static char *hosts_sql(const char *totals)
{
	return xasprintf(
		"SELECT cityHash64(service, one_host) AS source, service, one_host, one_ns, peers, usual_rate FROM ("
		"SELECT service, count() AS peers, sum(host_value) / sum(host_ns) AS usual_rate, "
		"groupArray(host) AS all_hosts, groupArray(host_ns) AS all_ns FROM ("
		"SELECT service, host, sum(value) AS host_value, toFloat64(sum(recorded_ns)) AS host_ns "
		"FROM @.totals %s WHERE recorded_ns > 0 GROUP BY service, host) AS hosts GROUP BY service) AS services "
		"ARRAY JOIN all_hosts AS one_host, all_ns AS one_ns",
		totals);
}

/* Which of a service's hosts stand apart in a row. One that lacks the row has a rate of 0, which is also what an index
 * past an array's end gives. The limit is handed to the lambda as an array, because 18.16 loses a column that only the
 * body of a lambda uses. */
static char *apart_sql(const struct fleet_kind *kind)
{
	return xasprintf(
		"arrayReverseSort(s_rates) AS s_sorted, s_sorted[intDiv(any(peers) + 1, 2)] AS s_median, "
		"s_median - s_sorted[intDiv(3 * any(peers), 4)] AS s_spread, "
		"greatest(greatest(%f * any(usual_rate), %e), %d * s_spread) AS s_distance, "
		"if(any(peers) >= %d, greatest(%d * s_median, s_median + s_distance), inf) AS s_limit, "
		"arrayMap((r, c, limit_rate) -> r > 0 AND r >= limit_rate AND c >= %f, s_rates, groupArray(h_count), "
		"arrayResize(emptyArrayFloat64(), length(s_rates), s_limit)) AS s_apart",
		APART_SHARE, kind->least_apart / NS_PER_SEC, APART_SPREADS, APART_HOSTS, APART_FACTOR,
		kind->least_count);
}

static char *by_service_sql(const struct fleet_view *view, const char *keys)
{
	_free_ char *totals = selection_of_totals(view->selection, view->kind->stored_as);
	_free_ char *by_host = by_host_sql(view, totals, keys), *hosts = hosts_sql(totals);
	_free_ char *apart = apart_sql(view->kind);

	return xasprintf("SELECT row_key, service, sum(h_value) AS s_value, sum(h_variance) AS s_variance, "
			 "sum(h_count) AS s_count, sum(h_extra1) AS s_extra1, sum(h_extra2) AS s_extra2, "
			 "max(h_peak) AS s_peak, sum(h_captures) AS s_captures, min(h_first) AS s_first, "
			 "max(h_last) AS s_last, sum(h_ns) AS s_ns, sum(h_squares) AS s_squares, "
			 "sum(h_value_ns) AS s_value_ns, max(h_best) AS s_best, argMax(h_push, h_best) AS s_push, "
			 "argMax(h_name, h_best) AS s_name, groupArray(one_host) AS s_hosts, "
			 "groupArray(h_value / one_ns) AS s_rates, %s FROM (%s) AS by_host "
			 "ALL INNER JOIN (%s) AS known_hosts USING source GROUP BY row_key, service",
			 apart, by_host, hosts);
}

static char *by_key_sql(const struct fleet_view *view, const char *keys)
{
	_free_ char *by_service = by_service_sql(view, keys);

	return xasprintf("SELECT row_key, sum(s_value), sum(s_variance), sum(s_count), sum(s_extra1), sum(s_extra2), "
			 "max(s_peak), sum(s_captures), uniqExactArray(s_hosts), "
			 "toUInt64(arraySum(groupArrayArray(s_apart) AS apart)), toUInt64(min(s_first)), "
			 "toUInt64(max(s_last)), sum(s_ns), sum(s_squares), sum(s_value_ns), max(s_median), "
			 "argMax(s_push, s_best), argMax(s_name, s_best), "
			 "arraySlice(arrayReverseSort((s, v) -> v, groupArray(service), groupArray(s_value)), 1, %d), "
			 "arraySlice(arraySort(arrayMap((a, r, h) -> (toUInt64(NOT a), -r, h), apart, "
			 "groupArrayArray(s_rates), groupArrayArray(s_hosts))), 1, %ju) "
			 "FROM (%s) AS by_service GROUP BY row_key",
			 SERVICES_SHOWN, (uintmax_t)view->hosts_shown, by_service);
}

static void read_row(struct answer *answer, struct fleet_row *row)
{
	for (enum total_figure figure = 0; figure < TOTAL_FIGURES; figure++)
		row->figures[figure] = answer_double(answer);
	row->capture_count = answer_uint(answer);
	row->host_count = answer_uint(answer);
	row->apart_count = answer_uint(answer);
	row->first_seen = answer_uint(answer);
	row->last_seen = answer_uint(answer);
	row->recorded_ns = answer_double(answer);
	row->value_squares = answer_double(answer);
	row->value_ns = answer_double(answer);
	row->median_rate = answer_double(answer);
	row->push = answer_uint(answer);
	row->name_id = answer_uint(answer);
	for (size_t left = answer_length(answer); left > 0; left--)
		vec_push(&row->services, answer_text(answer));
	for (size_t left = answer_length(answer); left > 0; left--) {
		struct fleet_host host = {.stands_apart = answer_uint(answer) == 0};

		host.rate = 0 - answer_double(answer);
		host.name = answer_text(answer);
		vec_push(&row->hosts, host);
	}
}

/* The row of the key that comes next in the answer, or NULL. */
static struct fleet_row *next_row(struct fleet_view *view)
{
	if (!answer_has_row(&view->answer))
		return NULL;
	uint64_t key = answer_uint(&view->answer);

	VEC_FOREACH(row, &view->rows)
		if (row->key == key)
			return row;
	return NULL;
}

int fleet_add_up(struct fleet_view *view, const key_list *keys, struct error *error)
{
	_free_ char *list = key_list_sql(keys), *sql = by_key_sql(view, list);

	VEC_FOREACH(key, keys)
		vec_push(&view->rows, (struct fleet_row){.key = *key});
	int r = clickhouse_query(view->store, sql, &view->answer, error);

	if (r < 0)
		return r;
	for (struct fleet_row *row; (row = next_row(view));)
		read_row(&view->answer, row);
	return clickhouse_answer_end(view->store, &view->answer, error);
}

int fleet_look_back(struct fleet_view *view, const key_list *keys, struct error *error)
{
	struct selection earlier = *view->selection;

	if (!earlier.since)
		return 0;
	earlier.until = TAKE(earlier.since, 0);
	_free_ char *list = key_list_sql(keys), *totals = selection_of_totals(&earlier, view->kind->stored_as);
	_free_ char *sql =
		xasprintf("SELECT row_key, toUInt64(min(start)) FROM @.totals ARRAY JOIN items.key AS row_key %s "
			  "WHERE row_key IN (%s) GROUP BY row_key",
			  totals, list);
	int r = clickhouse_query(view->store, sql, &view->answer, error);

	if (r < 0)
		return r;
	for (struct fleet_row *row; (row = next_row(view));)
		row->first_seen = answer_uint(&view->answer);
	return clickhouse_answer_end(view->store, &view->answer, error);
}
