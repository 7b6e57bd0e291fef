/* What a store answers about captures made by hand. `make test-clickhouse` runs the same on a current engine. */
#include "tests/harness/fleet_captures.h"
#include "tests/harness/store.h"

#define PUSH(...) tracectl_json("fleet", "push", "--store", store->url, __VA_ARGS__)
#define REPORT(...) tracectl_json("fleet", "report", "--store", store->url, __VA_ARGS__)
#define DIFF(...) tracectl_json("fleet", "diff", "--store", store->url, __VA_ARGS__)
#define FLEET(action, ...) tracectl("fleet", action, "--store", store->url, __VA_ARGS__)
#define SERVE "serve<main"
#define PARSE "parse<" SERVE
#define SORT "sort<" SERVE

static void a_capture_counts_once(void **state)
{
	struct store *store = store_start();
	const char *capture = fleet_capture(.work = {{PARSE, 300}, {"parse<warm_up<main", 50}, {SORT, 100}});

	assert_contains(FLEET("report", "cpu")->out, "No answer: this version of tracectl has pushed nothing");
	assert_ptr_equal(json_at(PUSH(capture), "0.already_stored"), json_false());
	assert_ptr_equal(json_at(PUSH(capture), "0.already_stored"), json_true());
	shell_ok("cp -r '%s' copy", capture);
	PUSH("copy", "--service", "renamed", "--label", "stage=canary");

	json_t *cpu = REPORT("cpu");

	assert_int_equal(json_int_at(cpu, "capture_count"), 1);
	assert_string_equal(json_text_at(cpu, "service"), "renamed");
	assert_int_equal(json_int_at(cpu, "samples"), 450);
	assert_string_equal(json_text_at(cpu, "rows.0.name"), "parse");
	assert_int_equal(json_int_at(cpu, "rows.0.self_ns"), 350 * SAMPLE_NS);
	assert_string_equal(json_text_at(cpu, "rows.0.stack.1"), "serve");
	assert_string_equal(json_text_at(cpu, "rows.0.open.path"), at_test_end(free, realpath("copy", NULL)));
	assert_int_equal(json_int_at(find_row(cpu, "name", "serve"), "total_ns"), 400 * SAMPLE_NS);
	assert_contains(json_text_at(REPORT("cpu", "--service", "app"), "finding"), "of renamed");
	assert_ptr_equal(json_at(REPORT("cpu", "--label", "stage=other"), "available"), json_false());

	json_t *stacks = REPORT("cpu", "--by-stack", "--label", "stage=canary");

	assert_int_equal(json_int_at(stacks, "row_count"), 3);
	assert_int_equal(json_int_at(stacks, "rows.2.samples"), 50);
	assert_string_equal(json_text_at(stacks, "rows.2.stack.1"), "warm_up");
	assert_int_equal(json_int_at(REPORT("locks"), "row_count"), 0);
}

static void rows_have_hosts_a_history_and_a_capture(void **state)
{
	struct store *store = store_start();
	const char *worst = fleet_capture(.host = "web4", .age_s = DAY, .work = {{PARSE, 100}, {SORT, 800}});

	PUSH(fleet_capture(.host = "web1", .age_s = 9 * DAY, .work = {{PARSE, 100}}),
	     fleet_capture(.host = "web2", .age_s = DAY, .work = {{PARSE, 120}, {"rare<main", 3}}),
	     fleet_capture(.host = "web3", .age_s = DAY, .work = {{PARSE, 90}, {SORT, 10}}),
	     fleet_capture(.host = "web4", .age_s = 5 * DAY, .work = {{PARSE, 100}, {SORT, 400}}), worst,
	     fleet_capture(.host = "web5", .work = {{PARSE, 110}}),
	     fleet_capture(.host = "web6", .lacks_profile = true),
	     /* Another service is no yardstick for these, nor are they for it. */
	     fleet_capture(.host = "db1", .unit = "db@2.service", .work = {{"scan<main", 900}}));

	json_t *cpu = REPORT("cpu", "--service", "app"), *sort = json_at(cpu, "rows.0");

	assert_int_equal(json_int_at(cpu, "host_count"), 5);
	assert_int_equal(json_int_at(cpu, "captures_left_out"), 1);
	assert_contains(json_text_at(cpu, "notes.0"), "1 of 7 captures did not record this");
	assert_string_equal(json_text_at(sort, "name"), "sort");
	assert_int_equal(json_int_at(sort, "host_count"), 2);
	assert_int_equal(json_int_at(sort, "capture_count"), 3);
	assert_near(json_number_at(sort, "per_second"), 1210.0 * SAMPLE_NS / 60, "the rate");
	assert_int_equal(json_int_at(sort, "hosts_apart"), 1);
	assert_string_equal(json_text_at(sort, "hosts.0.host"), "web4");
	assert_near(json_number_at(sort, "hosts.0.rate"), 1200.0 * SAMPLE_NS / 20, "web4's rate");
	assert_string_equal(json_text_at(sort, "open.name"), json_text_at(tracectl_json("info", worst), "name"));
	assert_int_equal(json_int_at(find_row(cpu, "name", "parse"), "hosts_apart"), 0);
	assert_int_equal(json_int_at(find_row(cpu, "name", "rare"), "hosts_apart"), 0);
	assert_contains(FLEET("report", "cpu", "--service", "app")->out,
			"Hosts that stand apart:\n  1  web4 600 ms/s;");

	json_t *scan = find_row(REPORT("cpu"), "name", "scan");

	assert_string_equal(json_text_at(scan, "services.0"), "db");
	assert_int_equal(json_int_at(scan, "hosts_apart"), 0);

	/* --since narrows the figures, and does not make an old row look new. */
	json_t *lately = find_row(REPORT("cpu", "--service", "app", "--since", "2d"), "name", "sort");

	assert_int_equal(json_int_at(lately, "samples"), 810);
	assert_string_equal(json_text_at(lately, "first_seen"), json_text_at(sort, "first_seen"));
	assert_string_equal(json_text_at(REPORT("cpu", "--host", "web4", "--until", "2d"), "last_capture"),
			    json_text_at(sort, "first_seen"));
}

static void hosts_that_only_scatter_do_not_stand_apart(void **state)
{
	static const unsigned samples[] = {20, 30, 40, 50, 100, 150, 200, 350};
	struct store *store = store_start();
	const char *const *push = ARGV(TRACECTL, "fleet", "push", "--store", store->url);

	for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
		push = argv_join(push, ARGV(fleet_capture(.host = fmt("web%zu", i),
							  .work = {{PARSE, samples[i]}, {SORT, i < 3 ? 350 : 100}})));
	run_ok(push);

	json_t *cpu = REPORT("cpu");

	/* In both rows, the highest is three and a half times the median. */
	assert_int_equal(json_int_at(find_row(cpu, "name", "parse"), "hosts_apart"), 0);
	assert_int_equal(json_int_at(find_row(cpu, "name", "sort"), "hosts_apart"), 3);
}

static void diff_compares_rates(void **state)
{
	struct store *store = store_start();
	const char *const *const questions[] = {
		ARGV("--before", "v=1", "--after", "v=2"),
		ARGV("--before", "build:6F6C64", "--after", "build:6e6577"),
		ARGV("--before", "4d..2d", "--after", "2d.."),
		ARGV("--at", "2d"),
	};

	/* `parse` has the same rate in all five, which differ in length and in how much of that was recorded. */
	PUSH("--label", "v=1", fleet_capture(.build_id = "old", .age_s = 3 * DAY, .work = {{PARSE, 200}, {SORT, 50}}),
	     fleet_capture(.build_id = "old", .age_s = 3 * DAY, .work = {{PARSE, 200}, {SORT, 50}, {"noise<main", 2}}),
	     fleet_capture(.build_id = "old", .age_s = 3 * DAY, .seconds = 40, .work = {{PARSE, 800}, {SORT, 200}}));
	PUSH("--label", "v=2",
	     fleet_capture(.build_id = "new", .seconds = 60, .profiled_seconds = 5,
			   .work = {{PARSE, 100}, {SORT, 250}}),
	     fleet_capture(.build_id = "new", .host = "web2", .work = {{PARSE, 200}, {SORT, 500}}));

	for (size_t i = 0; i < ARRAY_SIZE(questions); i++) {
		json_t *diff = parse_json(
			run_ok(argv_join(ARGV(TRACECTL, "fleet", "diff", "cpu", "--json", "--store", store->url),
					 questions[i]))
				->out);

		assert_string_equal(json_text_at(diff, "rows.0.name"), "sort");
		assert_near(json_number_at(diff, "rows.0.before_per_second.self_ns"), 50 * NS_PER_MS, "before");
		assert_near(json_number_at(diff, "rows.0.after_per_second.self_ns"), 500 * NS_PER_MS, "after");
		assert_string_equal(json_text_at(diff, "rows.0.significant.0"), "self_ns");
		assert_int_equal(json_int_at(diff, "rows.0.after.host_count"), 2);
		assert_int_equal(json_int_at(diff, "after.captures_partial"), 1);
		assert_null(find_row(diff, "name", "parse"));
		assert_int_equal(json_array_size(json_at(find_row(diff, "name", "noise"), "significant")), 0);
	}
	assert_contains(json_text_at(DIFF("cpu", "--before", "v=2", "--after", "v=1"), "finding"),
			"in sort < serve < main, from 500 ms/s to 50 ms/s");
	assert_string_equal(json_text_at(REPORT("cpu"), "builds.0.build_id"), "6e6577");
	assert_refused(FLEET("diff", "cpu", "--before", "v=1", "--after", "v=3"), 1, "after: no capture is selected");
	assert_refused(FLEET("diff", "cpu", "--before", "v=1", "--after", "host:web1"), 1, "both sides select 3");
}

static void hostile_names_stay_text(void **state)
{
	struct store *store = store_start();
	char *every_byte = fmt("%255s", "");

	for (int i = 0; i < 255; i++)
		every_byte[i] = (char)(i + 1);
	const char *names[] = {
		"x'); DROP TABLE tracerd.captures; --", "' OR 1 OR '", "a\\", "\\x27 @ {a:String} %s %n ` \"",
		"\033[2J\n\t\xff\xe2\x80\xae",          every_byte};

	PUSH(fleet_capture(.work = {{PARSE, 1}}));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *name = names[i], *function = fmt("%.*s", (int)strcspn(name, "<"), name);
		const char *label = fmt("%.*s=%s", (int)strcspn(name, "="), name, name);
		const char *capture = fleet_capture(.work = {{function, 100 + i}});

		PUSH(capture, "--service", name, "--host", name, "--label", label, "--path", name);
		json_t *cpu = REPORT("cpu", "--service", name, "--host", name, "--label", label);

		assert_int_equal(json_int_at(cpu, "samples"), 100 + i);
		assert_string_equal(json_text_at(cpu, "rows.0.name"),
				    json_text_at(tracectl_json("report", "cpu", capture), "rows.0.name"));
		assert_string_equal(json_text_at(cpu, "service"), json_text_at(cpu, "rows.0.open.host"));
		if (i > 0)
			continue;
		assert_string_equal(json_text_at(cpu, "service"), name);
		assert_string_equal(
			shell_ok("tracectl() { printf %%s \"$3\"; }; %s", json_text_at(cpu, "rows.0.command"))->out,
			name);
	}
	const char *text = tracectl_ok("fleet", "report", "cpu", "--store", store->url, "--hosts", "9")->out;

	assert_contains(text, "7 captures of 7 hosts");
	assert_null(strpbrk(text, "\033\t\r\xff"));
}

static void old_days_expire(void **state)
{
	struct store *store = store_start();
	const char *old = fleet_capture(.age_s = 20 * DAY, .work = {{SORT, 10}}),
		   *new = fleet_capture(.work = {{PARSE, 10}});

	/* The others are still pushed. */
	assert_refused(FLEET("push", fleet_capture(.age_s = 100 * DAY), old), 65, "older than the 90 days");
	PUSH(new);
	assert_int_equal(json_int_at(REPORT("cpu"), "capture_count"), 2);
	PUSH(new, "--expire", "7d");
	assert_null(find_row(REPORT("cpu"), "name", "sort"));
	for (const char *const *table = ARGV("captures", "totals", "names"); *table; table++)
		assert_string_equal(store_sql(store, fmt("SELECT uniqExact(day) FROM tracerd.%s", *table)), "1\n");
	assert_refused(FLEET("push", old), 65, "older than the 7 days");
}

static void tables_have_a_version(void **state)
{
	struct store *store = store_start();
	const char *capture = fleet_capture(.work = {{PARSE, 10}}), *url = fmt("%s/select", store->url);
	struct process *pushes[4];

	/* Many hosts meet an empty store at once. */
	for (size_t i = 0; i < ARRAY_SIZE(pushes); i++)
		pushes[i] = spawn(ARGV(TRACECTL, "fleet", "push", capture, "--store", url));
	for (size_t i = 0; i < ARRAY_SIZE(pushes); i++)
		process_wait_ok(pushes[i]);
	assert_int_equal(json_int_at(tracectl_json("fleet", "report", "cpu", "--store", url), "samples"), 10);

	/* A migration that was cut short is finished. */
	store_sql(store, "DROP TABLE `select`.names");
	store_sql(store, "INSERT INTO `select`.settings VALUES ('version', 0)");
	tracectl_ok("fleet", "push", fleet_capture(.work = {{PARSE, 20}}), "--store", url);
	assert_int_equal(json_int_at(tracectl_json("fleet", "report", "cpu", "--store", url), "samples"), 30);

	store_sql(store, "INSERT INTO `select`.settings VALUES ('version', 99)");
	assert_refused(tracectl("fleet", "push", capture, "--store", url), 1, "of version 99");
	assert_refused(tracectl("fleet", "report", "cpu", "--store", url), 1, "upgrade it");
}

LIVE_MAIN(LIVE_TEST(a_capture_counts_once), LIVE_TEST(rows_have_hosts_a_history_and_a_capture),
	  LIVE_TEST(hosts_that_only_scatter_do_not_stand_apart), LIVE_TEST(diff_compares_rates),
	  LIVE_TEST(hostile_names_stay_text), LIVE_TEST(old_days_expire), LIVE_TEST(tables_have_a_version))
