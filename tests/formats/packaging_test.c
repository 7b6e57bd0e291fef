/* make install, the manual pages and the completion, against the programs' own --help. */
#include "lib/settings/values.h"
#include "tests/harness/help.h"

/* The page's source, indented, and without the backslash before each hyphen. */
static const char *page(const char *name)
{
	return shell_ok("sed 's/\\\\-/-/g; s/^/ /' '%s'", source_path(fmt("docs/man/%s", name)))->out;
}

static void assert_covers(const char *manual, const char *help)
{
	const char **lists[] = {matches(help, "(--[a-z][a-z-]*)"), words_of(help)};

	assert_non_null(lists[0][0]);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		for (const char **word = lists[i]; *word; word++)
			check(matches(manual, fmt("[^a-z-](%s)([^a-z-]|$)", *word))[0], "the manual lacks %s, of:\n%s",
			      *word, help);
}

static void manual_has_every_verb_and_flag(void **state)
{
	const char *manual = page("tracectl.1"), *help = tracectl_ok("--help")->out;

	assert_non_null(words_of(help)[10]);
	assert_covers(manual, help);
	for (const char **verb = words_of(help); *verb; verb++)
		assert_covers(manual, tracectl_ok(*verb, "--help")->out);
	assert_covers(manual, tracectl_ok("schedule", "add", "--help")->out);
	for (const char **action = words_of(tracectl_ok("fleet", "--help")->out); *action; action++)
		assert_covers(manual, tracectl_ok("fleet", *action, "--help")->out);
	assert_contains(manual, fmt("The default is %s;", zones_to_text(ZONES_DEFAULT, ",").text));
	assert_contains(manual, fmt("The default is %s.", zones_to_text(ZONES_DEFAULT_STACKS, ",").text));
	assert_covers(page("tracerd.8"), run_ok(ARGV(TRACERD, "--help"))->out);
}

static void installed_programs_find_each_other_and_keep_the_configuration(void **state)
{
	const char *install = fmt("cd '%s' && packaging/install.sh '%s' '%s' /opt/t", source_path("."), build_path("."),
				  scratch_path("root"));

	shell_ok("%s", install);
	assert_contains(file_text("root/opt/t/lib/systemd/system/tracerd.service"), "ExecStart=/opt/t/sbin/tracerd\n");
	assert_contains(run(ARGV("root/opt/t/bin/tracectl", "doctor"))->out, "ptrace");

	/* The examples are good once they are switched on. */
	shell_ok("cd root/etc/tracerd && sed -i -E 's/^#([a-z])/\\1/' tracerd.conf captures.d/* && "
		 "mv captures.d/nightly.conf.example captures.d/nightly.conf");
	shell_ok("%s", install);
	assert_contains(file_text("root/etc/tracerd/tracerd.conf"), "\nmin-free = 256M\n");
	assert_contains(run_ok(ARGV(TRACERD, "--check", "--config-dir", "root/etc/tracerd"))->out,
			"schedules in it: 1");
}

static void lintian_finds_no_error_in_the_package(void **state)
{
	require_program("lintian");
	shell_ok("cd '%s' && DEBFULLNAME='Build & Release' DEBEMAIL=builds@shop.example packaging/deb.sh "
		 "'%s' " TRACERD_VERSION " '%s'",
		 source_path("."), build_path("."), scratch_path("tracerd.deb"));
	struct process *lintian = run_slow(ARGV("lintian", "--allow-root", "--fail-on", "error", "tracerd.deb"));

	check(lintian->status == 0, "lintian says:\n%s%s", lintian->out, lintian->err);
	assert_string_equal(shell_ok("dpkg-deb --field tracerd.deb Maintainer")->out,
			    "Build & Release <builds@shop.example>\n");
}

static const char *completions(const char *const *words)
{
	const char *script =
		". \"$0\"; COMP_WORDS=(\"$@\"); COMP_CWORD=$(($# - 1)); _tracectl; echo \"${COMPREPLY[*]}\"";

	return run_ok(argv_join(ARGV("bash", "-c", script, source_path("packaging/tracectl.bash"), TRACECTL), words))
		->out;
}

static void completion_offers_verbs_flags_and_values(void **state)
{
	assert_string_equal(completions(ARGV("sta")), "start status\n");
	assert_string_equal(completions(ARGV("--socket", "x", "rec")), "record\n");
	assert_string_equal(completions(ARGV("record", "--max-")), "--max-size --max-overhead --max-disk\n");
	assert_string_equal(completions(ARGV("record", "--zones", "heap,sy")), "heap,syscall\n");
	assert_string_equal(completions(ARGV("report", "dead")), "deadlock\n");
	assert_string_equal(completions(ARGV("export", "perf")), "perfetto\n");
	assert_string_equal(completions(ARGV("schedule", "add", "--jit")), "--jitter\n");
	assert_string_equal(completions(ARGV("fleet", "pu")), "push\n");
	assert_string_equal(completions(ARGV("fleet", "diff", "gr")), "growth\n");
	assert_string_equal(completions(ARGV("fleet", "report", "cpu", "--sin")), "--since\n");
	shell_ok("mkdir 'a $(b)'");
	assert_string_equal(completions(ARGV("info", "a")), "a\\ \\$\\(b\\)\n");
}

LIVE_MAIN(LIVE_TEST(manual_has_every_verb_and_flag),
	  LIVE_TEST(installed_programs_find_each_other_and_keep_the_configuration),
	  LIVE_TEST(lintian_finds_no_error_in_the_package), LIVE_TEST(completion_offers_verbs_flags_and_values))
