/* The growth zone, read through the profiles that it gives. tests/workloads/hoarder.c has the truth. */
#include "tests/harness/live.h"

#define ROUNDS 20
#define PAGE 4096
#define ESTIMATED "[estimated from samples];"
#define GROWTH_ALONE ARGV("--zones", "growth")

static const char *profile_of(const char *capture, const char *profile)
{
	return tracectl_ok("export", "folded", capture, "--profile", profile, "-o", "-")->out;
}

/* The sum of the folded stacks that have this part. */
static uint64_t kept_by(const char *folded, const char *group, const char *function)
{
	uint64_t sum = 0;

	for (const char *line = folded; *line; line = strchr(line, '\n') + 1) {
		const char *text = fmt("%.*s", (int)strcspn(line, "\n"), line);

		if (starts_with(text, group) && strstr(text, fmt(";%s", function)))
			sum += strtoull(strrchr(text, ' '), NULL, 10);
	}
	return sum;
}

static void assert_kept(const char *folded, const char *group, const char *function, uint64_t expected)
{
	uint64_t kept = kept_by(folded, group, function);

	check(kept == expected, "%s kept %llu of \"%s\", and not %llu:\n%s", function, (unsigned long long)kept, group,
	      (unsigned long long)expected, folded);
}

static struct process *start_hoarder(const char *mode, const char *const *settings)
{
	struct process *hoarder = workload_start(ARGV(WORKLOAD("hoarder"), mode, fmt("%d", ROUNDS)));

	attach("capture", settings, hoarder->pid);
	workload_go(hoarder);
	return hoarder;
}

static struct process *record_hoarder(const char *mode, const char *const *settings)
{
	struct process *hoarder = start_hoarder(mode, settings);

	process_expect(hoarder, "done");
	tracectl_ok("stop", "capture");
	assert_lossless("capture");
	return hoarder;
}

static void assert_mappings_kept(const char *folded)
{
	assert_kept(folded, "anonymous", "keep_anonymous", ROUNDS * 3UL * PAGE);
	assert_kept(folded, "", "keep_file", ROUNDS * 2UL * PAGE);
	assert_kept(folded, "shared", "keep_shared", ROUNDS * 5UL * PAGE);
	assert_kept(folded, "anonymous", "keep_middle", ROUNDS * 4UL * PAGE);
	assert_kept(folded, "anonymous", "keep_at_hint", ROUNDS * 1UL * PAGE);
	assert_kept(folded, "break", "keep_break", ROUNDS * 6UL * PAGE);
	assert_kept(folded, "anonymous", "keep_by_resizing", ROUNDS * 9UL * PAGE);
	assert_kept(folded, "anonymous", "drop_", 0);
	assert_kept(folded, "file", "drop_", 0);
	assert_lacks(folded, "fail_");
}

static void mappings_less_unmappings(void **state)
{
	record_hoarder("mappings", GROWTH_ALONE);
	assert_mappings_kept(profile_of("capture", "mappings"));
	assert_int_equal(count_with_arg("capture", MAPPING_MADE, size, 4 * MIB), ROUNDS);
	ENTRY_FOREACH(entry, capture_open("capture"))
		if (entry->type == EV_MAPPING_MADE && strstr(entry_stack(reader_, entry), "keep_file"))
			assert_string_equal(entry_text(entry, 0), WORKLOAD("hoarder"));
}

/* It knows the break only from the first change on. */
static void the_vm_zone_has_mappings_too(void **state)
{
	record_hoarder("mappings", ARGV("--zones", "vm"));
	const char *folded = profile_of("capture", "mappings");

	assert_kept(folded, "anonymous", "keep_middle", ROUNDS * 4UL * PAGE);
	assert_kept(folded, "anonymous", "keep_by_resizing", ROUNDS * 9UL * PAGE);
	assert_kept(folded, "break", "keep_break", (ROUNDS - 1) * 6UL * PAGE);
	assert_lacks(folded, "drop_");
}

static void descriptors_less_closes(void **state)
{
	struct process *hoarder = record_hoarder("descriptors", GROWTH_ALONE);
	const char *folded = profile_of("capture", "descriptors"), *port = truth_text(hoarder, "port");

	assert_kept(folded, "/dev/null;", "keep_opened", ROUNDS);
	assert_kept(folded, WORKLOAD("hoarder"), "keep_copy", ROUNDS);
	assert_kept(folded, "eventfd;", "keep_eventfd", ROUNDS);
	assert_kept(folded, "pipe;", "keep_one_end", ROUNDS);
	assert_kept(folded, fmt("TCP to 127.0.0.1:%s;", port), "keep_connected", ROUNDS);
	assert_kept(folded, fmt("TCP from 127.0.0.1 to port %s;", port), "keep_accepted", ROUNDS);
	assert_kept(folded, WORKLOAD("hoarder"), "keep_received", ROUNDS);
	assert_lacks(folded, "drop_");
}

static void threads_that_stay_or_are_not_joined(void **state)
{
	record_hoarder("threads", GROWTH_ALONE);
	const char *folded = profile_of("capture", "threads");

	assert_kept(folded, "running", "keep_running", ROUNDS);
	assert_kept(folded, "unjoined", "keep_unjoined", ROUNDS);
	assert_lacks(folded, "drop_");
	assert_lacks(profile_of("capture", "mappings"), "drop_detached;start;pthread_create;mmap");
	assert_int_equal(summary_of("capture")->counts[EV_THREAD_MADE], 3 * ROUNDS + 3);
}

static void pages_less_those_given_back(void **state)
{
	struct process *hoarder = record_hoarder("pages", GROWTH_ALONE);
	const char *folded = profile_of("capture", "pages");
	uint64_t pool = truth(hoarder, "pool"), touches = 0;
	/* Pages of files come in batches, so one that the program's own code happens to complete is an estimate. */
	const char *anonymous = kept_by(folded, ESTIMATED "file;", "") ? ESTIMATED "anonymous" : "anonymous";

	assert_kept(folded, anonymous, "keep_touched", ROUNDS * 8UL * PAGE);
	assert_kept(folded, anonymous, "keep_read_into", ROUNDS * 2UL * PAGE);
	assert_kept(folded, anonymous, "keep_mapped", ROUNDS * 3UL * PAGE);
	assert_kept(folded, anonymous, "drop_", 0);
	ENTRY_FOREACH(entry, capture_open("capture"))
		if (entry->type == EV_PAGES_MADE && entry->as.PAGES_MADE.kind == MEMORY_ANONYMOUS &&
		    strstr(entry_stack(reader_, entry), "keep_touched")) {
			assert_int_equal(entry->as.PAGES_MADE.address,
					 pool + (touches / 8 * 15 + touches % 8) * PAGE + 100);
			touches++;
		}
	assert_int_equal(touches, ROUNDS * 8);
}

static void a_launched_command_keeps_what_it_had_at_its_exit(void **state)
{
	record_launched("capture", GROWTH_ALONE, ARGV(WORKLOAD("hoarder"), "all", fmt("%d", ROUNDS)));
	assert_mappings_kept(profile_of("capture", "mappings"));
	assert_kept(profile_of("capture", "descriptors"), "", "keep_", 7UL * ROUNDS);
	tracectl_ok("export", "pprof", "capture", "--profile", "descriptors", "-o", "descriptors.pb.gz");
	assert_int_equal(shell("zcat descriptors.pb.gz | grep -q keep_accepted")->status, 0);
}

static void a_snapshot_has_the_stacks(void **state)
{
	struct process *hoarder = start_hoarder("all", ARGV("--zones", "growth", "--ring", "60s"));

	process_expect(hoarder, "done");
	tracectl_ok("snapshot", "capture", "-o", "snapshot");
	assert_mappings_kept(profile_of("snapshot", "mappings"));
	assert_kept(profile_of("snapshot", "descriptors"), "", "keep_", 7UL * ROUNDS);
}

static const char *next_snapshot(void)
{
	static unsigned count;
	const char *path = fmt("snapshot-%u", count++);

	pass_time(200);
	tracectl_ok("snapshot", "capture", "-o", path);
	return path;
}

/* The entries so far that say this of descriptors. */
static uint64_t watches_in_snapshot(enum watch_state wanted)
{
	return count_with_arg(next_snapshot(), GROWTH_WATCH, descriptors, wanted);
}

#define PARTLY_WATCHED "[watched for only a part of the time];"
#define LIMITED ARGV("--zones", "growth,counters", "--max-overhead", "2%", "--ring", "600s")

static void a_level_flood_is_not_watched(void **state)
{
	struct process *hoarder = start_hoarder("churn", LIMITED);

	WAIT_UNTIL(watches_in_snapshot(WATCH_OFF) > 0);
	workload_go(hoarder);
	process_expect(hoarder, "done");
	tracectl_ok("snapshot", "capture", "-o", "snapshot");
	assert_lacks(profile_of("snapshot", "descriptors"), "drop_");
	assert_lacks(profile_of("snapshot", "mappings"), "drop_");
}

/* Most closes fall between the windows, and none of them may leave a descriptor behind. */
static void a_leak_in_a_flood_is_sampled(void **state)
{
	struct process *hoarder = start_hoarder("leaky-churn", LIMITED);

	WAIT_UNTIL(watches_in_snapshot(WATCH_INTERMITTENT) >= 12);
	/* Far more than can have been made before the first window. */
	WAIT_UNTIL(kept_by(profile_of(next_snapshot(), "descriptors"), PARTLY_WATCHED "eventfd;", "keep_eventfd") >=
		   200);
	workload_go(hoarder);
	process_expect(hoarder, "done");
	tracectl_ok("snapshot", "capture", "-o", "snapshot");
	assert_lacks(profile_of("snapshot", "descriptors"), "drop_");
	assert_lacks(profile_of("snapshot", "mappings"), "drop_");
}

LIVE_MAIN(LIVE_TEST(mappings_less_unmappings), LIVE_TEST(the_vm_zone_has_mappings_too),
	  LIVE_TEST(descriptors_less_closes), LIVE_TEST(threads_that_stay_or_are_not_joined),
	  LIVE_TEST(pages_less_those_given_back), LIVE_TEST(a_launched_command_keeps_what_it_had_at_its_exit),
	  LIVE_TEST(a_snapshot_has_the_stacks), LIVE_TEST(a_level_flood_is_not_watched),
	  LIVE_TEST(a_leak_in_a_flood_is_sampled))
