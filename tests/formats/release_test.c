/* What worked with release 0.1.0 still works: its captures, its JSON keys and its flags. What needs a daemon is in
 * tests/live/release_test.c. */
#include "tests/harness/help.h"
#include "tests/harness/release.h"

#define UNKNOWN_FLAG "--no-such-flag"
#define RELEASE_FLAG_ROWS 162 /* in the help of all its verbs */

/* In the order of info.json. */
#define CAPTURES ARGV("contended", "every-zone", "import", "inversion", "race", "snapshot")

static const char *kept_capture(const char *name)
{
	return kept_path(fmt("captures/%s", name));
}

static const char *release_help(const char *const *words)
{
	return run_ok(argv_join(argv_join(ARGV(release_tracectl()), words), ARGV("--help")))->out;
}

static void its_captures_open_whole(void **state)
{
	json_t *then = kept_json("info.json");
	size_t index = 0;

	for (const char *const *name = CAPTURES; *name; name++) {
		json_t *old = json_array_get(then, index++);
		const char *text = tracectl_ok("info", kept_capture(*name), "--json")->out;
		json_t *new = json_array_get(parse_json_values(text), 0);

		assert_keys_kept(old, new, *name);
		assert_true(json_is_true(json_at(new, "complete")));
		for (const char *const *key = ARGV("name", "host", "events", "lost", "counts", "zones"); *key; key++)
			check(json_equal(json_at(old, *key), json_at(new, *key)), "%s has other %s:\n%s", *name, *key,
			      text);
		assert_int_equal(json_array_size(json_at(new, "warnings")), json_array_size(json_at(old, "warnings")));
	}
	assert_int_equal(index, json_array_size(then));
}

static void its_captures_still_show_their_planted_faults(void **state)
{
	struct process *deadlock = tracectl("report", "deadlock", kept_capture("snapshot"));

	assert_int_equal(deadlock->status, 3);
	assert_contains(deadlock->out, "first_lock");
	assert_string_equal(json_text_at(tracectl_json("report", "locks", kept_capture("contended")), "rows.0.name"),
			    "till_lock");
	assert_int_equal(json_int_at(tracectl_json("report", "heap", kept_capture("contended")), "rows.0.live_bytes"),
			 2 * 10 * 1000);
	assert_contains(tracectl_ok("report", "races", kept_capture("race"))->out, "balance");
}

static const char *last_thread(const char *capture)
{
	uint32_t tid = 0;

	ENTRY_FOREACH(entry, capture_open(capture))
		if (entry->type == EV_THREAD_START || entry->type == EV_SYNC_THREAD)
			tid = entry->tid;
	return fmt("%u", tid);
}

static void reports_print_every_key(void **state)
{
	const char *const *captures =
		ARGV(kept_capture("contended"), kept_capture("every-zone"), kept_capture("import"),
		     kept_capture("inversion"), kept_capture("race"), kept_capture("snapshot"),
		     kept_path("state/captures/stored"), source_path("tests/data/sample"));
	const char **kinds = words_of(release_help(ARGV("report")));

	assert_non_null(kinds[9]);
	for (; *kinds; kinds++) {
		size_t keys = 0;

		for (const char *const *capture = captures; *capture; capture++) {
			const char *const *thread =
				streq(*kinds, "critical-path") ? ARGV("--tid", last_thread(*capture)) : NULL;

			keys += assert_prints_the_releases_keys(argv_join(ARGV("report", *kinds, *capture), thread));
		}
		check(keys > 0, "no capture gives the report %s", *kinds);
	}
	assert_true(assert_prints_the_releases_keys(ARGV("report", "functions", kept_capture("every-zone"), "--tree")));
	assert_true(assert_prints_the_releases_keys(ARGV("report", "locks", kept_capture("contended"), "--idle")));
	assert_true(assert_prints_the_releases_keys(
		ARGV("report", "threads", source_path("tests/data/sample"), "--from", "100ms", "--to", "200ms")));
}

static void the_other_reading_verbs_print_every_key(void **state)
{
	const char **kinds = words_of(release_help(ARGV("diff")));

	assert_non_null(kinds[2]);
	for (; *kinds; kinds++)
		assert_true(assert_prints_the_releases_keys(
			ARGV("diff", *kinds, kept_capture("contended"), source_path("tests/data/sample"))));
	for (const char *const *name = CAPTURES; *name; name++)
		assert_true(assert_prints_the_releases_keys(ARGV("info", kept_capture(*name))));
	assert_true(assert_prints_the_releases_keys(ARGV("events")));
	for (const char *const *tracer = ARGV("maple", "celog", "rtems"); *tracer; tracer++)
		assert_true(assert_prints_the_releases_keys(ARGV("events", "--names", *tracer)));
}

/* Entry by entry, since types share the names of their arguments. */
static void dump_prints_every_key_of_every_entry(void **state)
{
	for (const char *const *name = CAPTURES; *name; name++) {
		const char *const *arguments = ARGV("dump", kept_capture(*name), "--json");
		json_t *old = parse_json_values(run_ok(argv_join(ARGV(release_tracectl()), arguments))->out);
		json_t *new = parse_json_values(run_ok(argv_join(ARGV(TRACECTL), arguments))->out);

		assert_true(json_array_size(old) > 0);
		assert_int_equal(json_array_size(new), json_array_size(old));
		for (size_t i = 0; i < json_array_size(old); i++)
			assert_keys_kept(json_array_get(old, i), json_array_get(new, i),
					 fmt("entry %zu of %s", i, *name));
	}
}

static void its_captures_export_in_every_format(void **state)
{
	const char **formats = words_of(release_help(ARGV("export")));

	assert_non_null(formats[6]);
	for (; *formats; formats++) {
		bool is_profile = streq(*formats, "pprof") || streq(*formats, "folded");

		run_ok(argv_join(ARGV(TRACECTL, "export", *formats, kept_capture("every-zone"), "-o", *formats),
				 is_profile ? ARGV("--profile", "cpu") : NULL));
		shell_ok("test -s %s", *formats);
	}
}

/* A value for the word by which --help describes one. A word in lower case is a value itself. */
static const char *value_for(const char *word)
{
	static const struct {
		const char *start, *value;
	} values[] = {
		{.start = "DURATION", .value = "1s"},      {.start = "TIME", .value = "1s"},
		{.start = "SIZE", .value = "16M"},         {.start = "PERCENT", .value = "5%"},
		{.start = "LIST", .value = "heap"},        {.start = "ZONE", .value = "heap"},
		{.start = "TYPE", .value = "MARK"},        {.start = "CONDITION", .value = "exit"},
		{.start = "WHEN", .value = "02:00"},       {.start = "PROFILE", .value = "heap"},
		{.start = "TRACER", .value = "maple"},     {.start = "NAME", .value = "name"},
		{.start = "ADDRESS", .value = "0x1000:8"}, {.start = "DIR", .value = "."},
		{.start = "PATH", .value = "/absent"},
	};

	if (*word >= 'a' && *word <= 'z')
		return word;
	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		if (starts_with(word, values[i].start))
			return values[i].value;
	return "1";
}

/* An unknown flag comes last, so nothing is ever done. Whoever complains of that one has accepted those before it. */
static void assert_accepted(const char *const *verb, const char *flag, const char *value)
{
	const char *const *arguments = argv_join(argv_join(verb, ARGV(flag, value)), ARGV(UNKNOWN_FLAG));

	for (const char *const *program = ARGV(release_tracectl(), TRACECTL); *program; program++) {
		struct process *process = run(argv_join(ARGV(*program), arguments));

		check(process->status != 0 && strstr(process->err, UNKNOWN_FLAG), "%s:\n%s", process->command,
		      process->err);
	}
}

/* Each row such as "-n, --top N" or "--level off|timestamps|data", in every spelling. Returns how many there are. */
static size_t assert_flags_accepted(const char *const *verb)
{
	const char **rows = matches(release_help(verb), "^  ((-[a-z], )?--[a-z-]+( [^ \n]+)?)");
	size_t count = 0;

	for (; rows[count]; count++) {
		const char *words = matches(rows[count], "--[a-z-]+ (.+)")[0];

		for (const char **flag = matches(fmt(" %s", rows[count]), " (--?[a-z-]+)"); *flag; flag++) {
			if (!words) {
				assert_accepted(verb, *flag, NULL);
				continue;
			}
			for (const char **word = matches(words, "([^|]+)"); *word; word++)
				assert_accepted(verb, *flag, value_for(*word));
		}
	}
	return count;
}

static void every_flag_is_accepted(void **state)
{
	size_t flags = assert_flags_accepted(ARGV("schedule", "add"));

	for (const char **verb = matches(release_help(NULL), "^  ([a-z]+)   "); *verb; verb++)
		flags += assert_flags_accepted(ARGV(*verb));
	assert_int_equal(flags, RELEASE_FLAG_ROWS);

	for (const char *const *program = ARGV(TRACECTL, TRACERD); *program; program++)
		for (const char *const *flag = ARGV("-h", "--help", "--version"); *flag; flag++)
			run_ok(ARGV(*program, "--socket", "absent", *flag));
	run_ok(ARGV(TRACERD, "--state-dir", ".", "--config-dir", ".", "--check"));
}

LIVE_MAIN(LIVE_TEST(its_captures_open_whole), LIVE_TEST(its_captures_still_show_their_planted_faults),
	  LIVE_TEST(reports_print_every_key), LIVE_TEST(the_other_reading_verbs_print_every_key),
	  LIVE_TEST(dump_prints_every_key_of_every_entry), LIVE_TEST(its_captures_export_in_every_format),
	  LIVE_TEST(every_flag_is_accepted))
