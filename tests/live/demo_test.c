/* `make demo`: what it finds, and how it ends where it cannot record. */
#include "tests/harness/live.h"

#define DEMO source_path("scripts/demo.sh")

static void names_the_lock_holder_and_the_leak(void **state)
{
	require_bpf();
	require_program("pigz");
	const char *out = run_ok(ARGV(DEMO, build_path(".")))->out;

	assert_lacks(out, "SAMPLE");
	const char *locks = strstr(out, "$ tracectl report locks"), *heap = strstr(out, "$ tracectl report heap");
	check(locks && heap, "a report is missing from:\n%s", out);

	const char *holder = strstr(locks, "\n  holder ");
	check(holder && holder < heap, "no holder is named in:\n%s", locks);
	assert_contains(locks, "ledger_lock accounts for");
	assert_contains(fmt("%.*s", (int)strcspn(holder + 1, "\n"), holder + 1), "released in audit_ledger < auditor");
	assert_contains(heap, "The heap keeps growing in print_receipt < post_transfer < teller: 1.2 MB in 600 blocks");
}

static void assert_shows_the_sample(const char *const *prefix, const char *demo, const char *build)
{
	const char *out = run_ok(argv_join(prefix, ARGV(demo, build)))->out;

	assert_contains(out, "ledger_lock accounts for");
	assert_contains(out, "That was the SAMPLE capture");
}

static void shows_the_sample_without_root(void **state)
{
	require_program("setpriv");
	/* A copy, since another user may not reach the checkout. */
	shell_ok("mkdir -p scripts build tests/data && cp '%s' scripts && cp '%s' '%s' build && cp -r '%s' tests/data "
		 "&& "
		 "chmod -R a+rX .",
		 DEMO, TRACECTL, TRACERD, source_path("tests/data/sample"));
	assert_shows_the_sample(geteuid() == 0 ? ARGV("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
						      "env", "TMPDIR=/tmp")
					       : ARGV("env"),
				"scripts/demo.sh", "build");
}

static void shows_the_sample_to_root_without_bpf(void **state)
{
	require_bpf();
	require_program("setpriv");
	assert_shows_the_sample(ARGV("setpriv", "--bounding-set=-bpf,-sys_admin,-perfmon"), DEMO, build_path("."));
}

static void fails_if_root_has_bpf_and_cannot_record(void **state)
{
	require_bpf();
	shell_ok("mkdir broken && cp '%s' broken", TRACECTL);
	struct process *demo = run(ARGV(DEMO, "broken"));

	assert_int_equal(demo->status, 1);
	assert_contains(demo->out, "there is no tracerd");
	assert_contains(demo->err, "still cannot record");
	assert_lacks(demo->out, "SAMPLE");
}

LIVE_MAIN(LIVE_TEST(names_the_lock_holder_and_the_leak), LIVE_TEST(shows_the_sample_without_root),
	  LIVE_TEST(shows_the_sample_to_root_without_bpf), LIVE_TEST(fails_if_root_has_bpf_and_cannot_record))
