/* What a push costs, and how a store of 1,000 hosts for 30 nights answers. All of them run one service, which is the
 * hardest case for a report over one service. The server makes their captures from a real one of redis-server. */
#include <time.h>

#include "tests/bench/bench.h"
#include "tests/harness/store.h"

#define HOSTS 1000
#define NIGHTS 30
#define CAPTURE_MS 30000
#define VARIANTS "20"

/* A row that a capture saw only once or twice is one of 20 on each host, as the rare stacks of real captures are. Each
 * figure is from half to one and a half times the real one. */
static const char *varied_items(void)
{
	const char *sql = "";

	for (const char *const *id = ARGV("key", "name"); *id; id++)
		sql = fmt("%s, arrayMap((x, k, c, p) -> x + if(c < 3, cityHash64(k, p) %% " VARIANTS ", 0), "
			  "items.%s, items.key, items.count, pushes)",
			  sql, *id);
	for (const char *const *figure = ARGV("value", "variance", "count", "extra1", "extra2", "peak"); *figure;
	     figure++)
		sql = fmt("%s, arrayMap((x, k, p) -> round(x * (0.5 + cityHash64(p, k) %% 1000 / 1000)), "
			  "items.%s, items.key, pushes)",
			  sql, *figure);
	return sql + strlen(", ");
}

static void add_night(const struct store *store, unsigned night, unsigned hosts)
{
	const char *when = fmt("day - %u, start - %u * 86400", night, night);
	const char *each_host = fmt("ARRAY JOIN range(%u) AS n WHERE service = 'real'", hosts);
	const char *push = fmt("cityHash64(n, %u)", night), *host = "'redis', concat('host', toString(n))";
	const char *items = varied_items();

	store_sql(store,
		  fmt("INSERT INTO tracerd.names SELECT day - %u, id + n, kind, name, object, sentence, other, place, "
		      "arrayPushBack(frames, toString(id + n)), arrayPushBack(frame_kinds, 0), other_frames, "
		      "other_frame_kinds FROM real.names ARRAY JOIN range(" VARIANTS ") AS n",
		      night));
	store_sql(
		store,
		fmt("INSERT INTO tracerd.totals SELECT %s, number, %s, kind, recorded_ns, partial, lossy, sampled, "
		    "value, count, extra2, %s FROM (SELECT day, start, n, kind, recorded_ns, partial, lossy, sampled, "
		    "value, count, extra2, items.key, items.name, items.value, items.variance, items.count, "
		    "items.extra1, items.extra2, items.peak, %s AS number, "
		    "arrayResize(emptyArrayUInt64(), length(items.key), number) AS pushes FROM real.totals %s)",
		    when, host, items, push, each_host));
	store_sql(
		store,
		fmt("INSERT INTO tracerd.captures SELECT %s, hex(sipHash128(toString(%s))), %s, cityHash64(%s), %s, "
		    "name, path, "
		    "target, kernel, program, build, duration_ns, lost, cost_ppm, complete, labels.key, labels.value, "
		    "images.path, images.build, zones.name, zones.state, zones.coverage, counters.name, counters.value "
		    "FROM real.captures %s",
		    when, push, push, push, host, each_host));
}

static void measure_push(const struct store *store)
{
	struct loaded redis = loaded_redis();
	struct samples seconds = {0};
	json_t *pushed = NULL;

	attach("capture", NULL, redis.server->process->pid);
	pass_time(scaled_ms(CAPTURE_MS));
	detach("capture");
	loaded_stop(&redis);
	tracectl_ok("fleet", "push", "capture", "--service", "real", "--store", fmt("%s/real", store->url));
	/* With another label, everything is sent again. */
	for (unsigned round = 0; round < scaled_rounds(3); round++) {
		uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);

		pushed = tracectl_json("fleet", "push", "capture", "--service", "real", "--label",
				       fmt("round=%u", round), "--store", store->url);
		sample_add(&seconds, seconds_since(began_ns));
	}
	goal_at_most("fleet: pushing a default capture of 30 s", median(&seconds), 1, "s");
	goal_at_most("fleet: what that sends", (double)json_int_at(pushed, "0.sent_bytes") / 1000, 200, "KB");
}

/* Returns the client's peak memory, in MB. */
static double measure_report(const struct store *store, const char *kind, unsigned captures)
{
	const char *const *command =
		ARGV(TRACECTL, "fleet", "report", kind, "--service", "redis", "--store", store->url);
	struct samples text = {0}, json = {0};
	struct process *report = run_ok(argv_join(command, ARGV("--json")));

	for (unsigned round = 0; round < scaled_rounds(3); round++) {
		uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);

		run_ok(command);
		sample_add(&text, seconds_since(began_ns));
		began_ns = clock_ns(CLOCK_MONOTONIC);
		run_ok(argv_join(command, ARGV("--json")));
		sample_add(&json, seconds_since(began_ns));
	}
	assert_int_equal(json_int_at(parse_json(report->out), "capture_count"), captures);
	goal_at_most(fmt("fleet: report %s", kind), median(&text), 2, "s");
	goal_at_most(fmt("fleet: report %s, 100 rows of JSON", kind), median(&json), 2, "s");
	return (double)report->peak_rss_bytes / 1e6;
}

void bench_fleet(void **state)
{
	struct store *store = store_start();
	unsigned hosts = setting("BENCH_HOSTS", HOSTS, 100 * HOSTS);
	double most_mb = 0;

	measure_push(store);
	double one_mb =
		(double)tracectl_ok("fleet", "report", "cpu", "--json", "--store", store->url)->peak_rss_bytes / 1e6;

	for (unsigned night = 1; night <= NIGHTS; night++)
		add_night(store, night, hosts);
	printf("  %u hosts for %u nights; rows in a capture:\n%s", hosts, NIGHTS,
	       store_sql(store, "SELECT '', kind, length(items.key) FROM real.totals ORDER BY kind"));
	printf("  storage for each host and day: %.1f KB\n",
	       strtod(store_sql(store,
				"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = 'tracerd'"),
		      NULL) /
		       1000 / hosts / NIGHTS);
	for (const char *const *kind = ARGV("findings", "cpu", "locks", "waits", "growth"); *kind; kind++) {
		double mb = measure_report(store, *kind, hosts * NIGHTS);

		most_mb = MAX(most_mb, mb);
	}
	printf("  the client's memory: %.1f MB over one capture, and at most %.1f MB over the fleet\n", one_mb,
	       most_mb);
	goal_at_most("fleet: the client's memory, more than over one capture", most_mb - one_mb, 1, "MB");
}
