/* All SQL here and in the queries must suit both ClickHouse 18.16, which is Debian 12's, and current versions.
 *
 * A push gets a random number, writes `names` and `totals`, and writes its one row of `captures` last. Readers take
 * only the totals of the pushes that `captures` names, and that table keeps one row for a capture. So an unfinished
 * push is not seen, a repeated one counts once, and the large table is read in parallel, without FINAL. */
#include "cli/fleet/schema.h"

#include <time.h>

#define SCHEMA_VERSION 1

/* A store at an older version runs the steps after its own, in order. Many hosts may do so at once, and any of them may
 * be cut short, so a step must be safe to repeat. cli/fleet/push.c writes the columns in this order. */
static const struct {
	uint64_t version;
	const char *sql;
} steps[] = {
	{.version = 1,
	 .sql = "CREATE TABLE IF NOT EXISTS @.settings (name String, value UInt64) "
		"ENGINE = ReplacingMergeTree ORDER BY name"},
	{.version = 1,
	 .sql = "CREATE TABLE IF NOT EXISTS @.captures (day Date, start DateTime, capture String, push UInt64, "
		"digest UInt64, service String, host String, name String, path String, target String, kernel String, "
		"program String, build String, duration_ns UInt64, lost UInt64, cost_ppm UInt64, complete UInt8, "
		"labels Nested(key String, value String), images Nested(path String, build String), "
		"zones Nested(name String, state String, coverage Float64), counters Nested(name String, value "
		"Float64)) "
		"ENGINE = ReplacingMergeTree PARTITION BY day ORDER BY (start, capture)"},
	{.version = 1,
	 .sql = "CREATE TABLE IF NOT EXISTS @.totals (day Date, start DateTime, push UInt64, service String, "
		"host String, kind String, recorded_ns UInt64, partial UInt8, lossy UInt8, sampled UInt8, "
		"value Float64, count Float64, extra2 Float64, "
		"items Nested(key UInt64, name UInt64, value Float64, variance Float64, count Float64, extra1 Float64, "
		"extra2 Float64, peak Float64)) "
		"ENGINE = MergeTree PARTITION BY day ORDER BY (kind, service, start) SETTINGS index_granularity = 64"},
	{.version = 1,
	 .sql = "CREATE TABLE IF NOT EXISTS @.names (day Date, id UInt64, kind String, name String, object String, "
		"sentence String, other String, place String, frames Array(String), frame_kinds Array(UInt8), "
		"other_frames Array(String), other_frame_kinds Array(UInt8)) "
		"ENGINE = ReplacingMergeTree PARTITION BY day ORDER BY id SETTINGS index_granularity = 128"},
};

/* A day's captures go first, so that no reader sees one without its totals. */
static const char *const daily_tables[] = {"captures", "totals", "names"};

struct stored_settings {
	uint64_t version, expire_days, today;
};

/* -ENOENT if there are no tables yet. */
static int read_settings(struct clickhouse *store, struct stored_settings *settings, struct error *error)
{
	_cleanup_(answer_close) struct answer answer = {0};
	int r = clickhouse_query(store,
				 "SELECT maxIf(value, name = 'version'), maxIf(value, name = 'expire_days'), "
				 "toUInt64(toUInt32(now())) FROM @.settings FINAL",
				 &answer, error);

	if (r < 0)
		return r;
	settings->version = answer_uint(&answer);
	settings->expire_days = answer_uint(&answer) ?: EXPIRE_DEFAULT_DAYS;
	settings->today = answer_uint(&answer) / SECONDS_PER_DAY;
	r = clickhouse_answer_end(store, &answer, error);
	if (r < 0)
		return r;
	if (settings->version > SCHEMA_VERSION)
		return error_set(error, EPROTONOSUPPORT,
				 "the tables in %s/%s are of version %ju, and this tracectl knows only version %d; "
				 "upgrade it",
				 store->url.server, store->url.database, (uintmax_t)settings->version, SCHEMA_VERSION);
	return 0;
}

int schema_check(struct clickhouse *store, struct error *error)
{
	struct stored_settings settings = {0};
	int r = read_settings(store, &settings, error);

	if (r < 0 && r != -ENOENT)
		return r;
	if (settings.version < SCHEMA_VERSION)
		return error_set(error, ENODATA,
				 "this version of tracectl has pushed nothing to the database %s of %s yet; "
				 "tracectl fleet push makes its tables",
				 store->url.database, store->url.server);
	return 0;
}

static int write_setting(struct clickhouse *store, const char *name, uint64_t value, struct error *error)
{
	_free_ char *sql = xasprintf("INSERT INTO @.settings VALUES ('%s', %ju)", name, (uintmax_t)value);

	return clickhouse_execute(store, sql, error);
}

static int migrate(struct clickhouse *store, uint64_t version, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		int r = steps[i].version > version ? clickhouse_execute(store, steps[i].sql, error) : 0;

		/* Only then, since a user may be allowed to make tables, and not databases. */
		if (r == -ENOENT) {
			r = clickhouse_execute(store, "CREATE DATABASE IF NOT EXISTS @", error);
			if (r < 0)
				return r;
			r = clickhouse_execute(store, steps[i].sql, error);
		}
		if (r < 0)
			return r;
	}
	return write_setting(store, "version", SCHEMA_VERSION, error);
}

int schema_prepare(struct clickhouse *store, uint64_t expire_days, struct schema *schema, struct error *error)
{
	struct stored_settings settings = {0};
	int r = read_settings(store, &settings, error);

	if (r < 0 && r != -ENOENT)
		return r;
	if (settings.version < SCHEMA_VERSION) {
		r = migrate(store, settings.version, error);
		if (r < 0)
			return r;
		r = read_settings(store, &settings, error);
		if (r < 0)
			return r;
	}
	if (expire_days && expire_days != settings.expire_days) {
		r = write_setting(store, "expire_days", expire_days, error);
		if (r < 0)
			return r;
	}
	schema->expire_days = expire_days ?: settings.expire_days;
	/* Either clock may be far ahead, and what has expired is deleted. */
	uint64_t today = MIN(settings.today, (uint64_t)time(NULL) / SECONDS_PER_DAY);

	schema->first_day = today - MIN(today, schema->expire_days);
	return 0;
}

static int expire_table(struct clickhouse *store, const char *table, uint64_t first_day, struct error *error)
{
	_cleanup_(answer_close) struct answer answer = {0};
	_free_ char *query = xasprintf("SELECT DISTINCT toUInt64(toUInt16(day)) FROM @.%s WHERE day < toDate(%ju)",
				       table, (uintmax_t)first_day);
	int r = clickhouse_query(store, query, &answer, error);

	if (r < 0)
		return r;
	while (answer_has_row(&answer)) {
		time_t midnight = (time_t)(uint16_t)answer_uint(&answer) * SECONDS_PER_DAY;
		char day[sizeof("2000-01-01")];

		if (answer.at.failed)
			break;
		strftime(day, sizeof(day), "%Y-%m-%d", gmtime_r(&midnight, &(struct tm){0}));
		_free_ char *drop = xasprintf("ALTER TABLE @.%s DROP PARTITION '%s'", table, day);

		r = clickhouse_execute(store, drop, error);
		if (r < 0)
			return r;
	}
	return clickhouse_answer_end(store, &answer, error);
}

/* 18.16 has no TTL. */
int schema_expire(struct clickhouse *store, const struct schema *schema, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(daily_tables); i++) {
		int r = expire_table(store, daily_tables[i], schema->first_day, error);

		if (r < 0)
			return r;
	}
	return 0;
}
