#include "tests/harness/viewers.h"

#include "tests/harness/synthetic.h"

const char *number(uint64_t value)
{
	return fmt("%llu", (unsigned long long)value);
}

struct synthetic *made_capture(void)
{
	struct synthetic *capture = synthetic_new_with(&(struct trace_info){.name = "made", .cpu_count = 2});

	at_test_end((void (*)(void *))synthetic_free, capture);
	synthetic_zones(capture, ZONE_BIT(ZONE_COUNT) - 1);
	return capture;
}

const char *growing_capture(void)
{
	struct synthetic *capture = made_capture();

	synthetic_process(capture, 0, 100, "app");
	for (uint64_t n = 1; n <= 10; n++) {
		uint64_t time_ns = n * 100 * NS_PER_US, bytes = n * 1000000;

		synthetic_add(capture, ENTRY(time_ns, 0,
					     NAMED(PROCESS_RESOURCES, .pid = 100, .anonymous = bytes, .file = 2 * bytes,
						   .shared = 3 * bytes, .swapped = 4 * bytes, .mappings = 10 * n,
						   .descriptors = 20 * n, .descriptor_limit = 250, .threads = 30 * n)));
		synthetic_add(capture, ENTRY(time_ns, 0, NAMED(PROCESS_COUNTERS, .pid = 100)));
	}
	return synthetic_finish(capture);
}

struct process *import_sample(const char *name)
{
	const char *path = source_path(fmt("../shared/data/%s", name));

	if (access(path, R_OK) < 0)
		live_skip("%s is absent", path);
	return tracectl_ok("import", path, "-o", "capture");
}

json_t *report_rows(const char *kind, const char *capture, const char *const *options)
{
	const char *const *command = ARGV(TRACECTL, "report", kind, capture, "--top", "0", "--json");

	return json_at(parse_json(run_ok(argv_join(command, options))->out), "rows");
}

uint64_t rows_sum(json_t *rows, const char *key)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < json_array_size(rows); i++)
		sum += json_integer_value(json_find(json_array_get(rows, i), key));
	return sum;
}

void perfetto_expect(const char *trace, const char *const *given)
{
	const char *ui = build_path("perfetto-ui");
	const char *const *pairs = argv_join(
		ARGV("select group_concat(name) from stats where severity != 'info' and value > 0", "NULL"), given);

	if (!in_full_run())
		live_skip("Debian has no Perfetto, so it runs only in make test-full");
	require_program("node");
	check(access(ui, F_OK) == 0, "%s is missing; run make build/perfetto-ui", ui);

	const char *const *command =
		argv_join(ARGV("node", source_path("tests/harness/viewers/perfetto-sql.js"), ui, trace), NULL);

	for (size_t i = 0; pairs[i]; i += 2)
		command = argv_join(command, ARGV(pairs[i]));

	char *answers = run_ok(command)->out;

	for (size_t i = 0; pairs[i]; i += 2) {
		const char *answer = strsep(&answers, "\n") ?: "nothing";

		check(streq(answer, pairs[i + 1]), "%s\ngives %s, not %s", pairs[i], answer, pairs[i + 1]);
	}
}

/* Perfetto gives the state that lasts to the end of the trace no length. It also has no unknown state: where a switch
 * is missing the last one goes on, and a slice says for how long. */
static const char *time_in(const char *states)
{
	return fmt("with states as (select utid, ts, iif(dur < 0, trace_end(), ts + dur) as until "
		   "from thread_state join thread using (utid) where tid != 0 and state in (%s)), "
		   "unknown as materialized (select utid, ts, ts + dur as until from slice s "
		   "join thread_track t on t.id = track_id where s.name = 'state unknown') "
		   "select (select ifnull(sum(until - ts), 0) from states) - "
		   "(select ifnull(sum(max(0, min(a.until, b.until) - max(a.ts, b.ts))), 0) "
		   "from unknown a join states b using (utid))",
		   states);
}

static const char *of_slices(const char *value, const char *category)
{
	return fmt("select ifnull(%s, 0) from slice where category = '%s'", value, category);
}

void assert_perfetto_agrees(const char *trace, const char *capture, const char *const *window)
{
	json_t *threads = report_rows("threads", capture, window), *locks = report_rows("locks", capture, window);
	json_t *syscalls = report_rows("syscalls", capture, window);

	check(rows_sum(threads, "running_ns") > 0 && rows_sum(syscalls, "count") > 0, "the reports are empty");
	/* clang-format off */
	assert_perfetto(trace,
		"select sum(dur) from sched join thread using (utid) where tid != 0", number(rows_sum(threads, "running_ns")),
		time_in("'Running'"), number(rows_sum(threads, "running_ns")),
		time_in("'R', 'R+'"), number(rows_sum(threads, "runnable_ns")),
		time_in("'S', 'D', 'T', 't'"), number(rows_sum(threads, "blocked_ns")),
		of_slices("sum(dur)", "blocked"), number(rows_sum(threads, "blocked_ns")),
		of_slices("count(*)", "syscall"), number(rows_sum(syscalls, "count")),
		of_slices("sum(dur)", "syscall"), number(rows_sum(syscalls, "total_ns")),
		of_slices("count(*)", "lock_wait"), number(rows_sum(locks, "count")),
		of_slices("sum(dur)", "lock_wait"), number(rows_sum(locks, "wait_ns")),
		of_slices("count(*)", "lock_hold"), number(rows_sum(locks, "hold_count")),
		of_slices("sum(dur)", "lock_hold"), number(rows_sum(locks, "hold_ns")),
		"select count(*) from slice where dur < 0", "0");
	/* clang-format on */
}

const char *pprof_run(const char *const *arguments)
{
	require_program("go");
	return run_ok(argv_join(ARGV("env", fmt("HOME=%s", scratch_path(".")), "go", "tool", "pprof"), arguments))->out;
}

uint64_t pprof_total(const char *profile, const char *unit, const char *focus)
{
	static const char before[] = "accounting for ";
	const char *top = pprof("-top", fmt("-unit=%s", unit), "-nodefraction=0", fmt("-focus=%s", focus), profile);

	assert_contains(top, before);
	return strtoull(strstr(top, before) + strlen(before), NULL, 10);
}

uint64_t folded_total(const char *path, const char *focus)
{
	uint64_t total = 0;

	for (char *rest = file_text(path), *line; (line = strsep(&rest, "\n")) && *line;) {
		char *amount = strrchr(line, ' '), *end;

		check(amount, "this line has no amount: %s", line);
		uint64_t value = strtoull(amount + 1, &end, 10);

		check(value > 0 && *end == '\0', "this line does not end in an amount: %s", line);
		total += strstr(line, focus) ? value : 0;
	}
	return total;
}

void export_profiles(const char *capture, const char *profile, const char *const *options)
{
	unlink("profile.pb.gz");
	unlink("profile.folded");
	run_ok(argv_join(ARGV(TRACECTL, "export", "pprof", capture, "--profile", profile, "-o", "profile.pb.gz"),
			 options));
	run_ok(argv_join(ARGV(TRACECTL, "export", "folded", capture, "--profile", profile, "-o", "profile.folded"),
			 options));
}

void assert_profiles_total(const char *unit, const char *focus, uint64_t expected)
{
	assert_true(expected > 0);
	assert_int_equal(folded_total("profile.folded", focus), expected);
	assert_int_equal(pprof_total("profile.pb.gz", unit, focus), expected);
}

const char *export_perfetto(const char *capture, const char *const *window)
{
	unlink("trace");
	run_ok(argv_join(ARGV(TRACECTL, "export", "perfetto", capture, "-o", "trace"), window));
	return "trace";
}
