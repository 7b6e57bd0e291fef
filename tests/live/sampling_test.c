/* --level, --rate, --count and --log-frequency, from the start and through `tracectl set`. */
#include <sys/syscall.h>

#include "tests/harness/answers.h"
#include "tests/harness/puppet.h"

static struct process *record_puppet(const char *const *settings)
{
	struct process *puppet = puppet_start(NULL);

	attach("capture", settings, puppet->pid);
	return puppet;
}

static bool has_probes(void)
{
	return shell("grep -qs 'link_type:.\\(uprobe\\|uretprobe\\|perf\\)' /proc/%jd/fdinfo/*",
		     json_int_at(listed("capture"), "worker_pid"))
		       ->status == 0;
}

static void level_off_pauses_and_detaches(void **state)
{
	struct process *puppet = record_puppet(ARGV("--zones", "heap,syscall", "--level", "off"));

	assert_true(is_in_state("capture", "paused"));
	assert_false(has_probes());
	order(puppet, "malloc 1 7001");
	order(puppet, "getppid 1");
	tracectl_ok("set", "capture", "--level", "timestamps");
	assert_true(has_probes());
	order(puppet, "malloc 10 7001");
	order(puppet, "getppid 10");
	assert_contains(tracectl_ok("set", "capture", "--level", "off")->out, "paused capture");
	order(puppet, "malloc 100 7001");
	order(puppet, "getppid 100");
	WAIT_UNTIL(!has_probes());
	detach("capture");

	assert_int_equal(count_mallocs("capture", 7001), 10);
	assert_int_equal(count_syscalls("capture", SYS_getppid), 10);
	assert_contains(warnings_of(assert_lossless("capture")), "off");
}

static void short_pause_doubles_no_call(void **state)
{
	struct process *puppet = record_puppet(ARGV("--zones", "heap,pthread"));

	for (int round = 0; round < 3; round++) {
		tracectl_ok("set", "capture", "--level", "off");
		tracectl_ok("set", "capture", "--level", "timestamps");
		order(puppet, "malloc 100 7001");
		order(puppet, "free");
	}
	detach("capture");
	assert_int_equal(count_mallocs("capture", 7001), 300);
	assert_int_equal(assert_lossless("capture")->counts[EV_BEFORE_FREE], 300);
}

static void syscall_that_ends_in_a_pause_lends_its_name_to_no_other(void **state)
{
	require_bpf();
	struct process *shell =
		spawn(ARGV("sh", "-c", "echo one; read x; echo two; read x; echo three; exec sleep 999"));

	process_expect(shell, "one");
	attach("capture", ARGV("--zones", "syscall"), shell->pid);
	process_send(shell, "\n");
	process_expect(shell, "two");
	WAIT_UNTIL(threads_in(shell->pid, SYS_read) == 1);
	tracectl_ok("set", "capture", "--level", "off");
	process_send(shell, "\n");
	WAIT_UNTIL(threads_in(shell->pid, SYS_clock_nanosleep) == 1);
	tracectl_ok("set", "capture", "--level", "timestamps");
	process_end(shell, SIGTERM);
	await_end("capture", "complete");
	assert_int_equal(count_with_arg("capture", SYSCALL_EXIT, number, SYS_clock_nanosleep), 1);
}

static size_t payloads_with(const char *text)
{
	size_t count = 0;

	ENTRY_FOREACH(entry, capture_open("capture")) {
		assert_in_range(entry->payload.size, 0, 512);
		count += entry->payload.size >= strlen(text) && memcmp(entry->payload.data, text, strlen(text)) == 0;
	}
	return count;
}

static void payloads_appear_only_at_level_data(void **state)
{
	struct process *puppet = record_puppet(ARGV("--zones", "syscall"));

	order(puppet, "pipe secret");
	tracectl_ok("set", "capture", "--level", "tensors");
	order(puppet, "pipe written");
	order(puppet, "socket sent%900s", "far");
	tracectl_ok("set", "capture", "--level", "timestamps");
	order(puppet, "socket secret");
	detach("capture");

	assert_int_equal(payloads_with("written"), 2);
	assert_int_equal(payloads_with("sent"), 2);
	assert_int_equal(shell("zstd -dc capture/slice-* | grep -ac secret")->status, 1);
}

static void rate_samples_whole_calls_and_every_sampled_free(void **state)
{
	struct process *puppet = record_puppet(ARGV("--zones", "heap,syscall", "--rate", "10"));
	VEC(uint64_t) live = {0};

	order(puppet, "malloc 4000 7001");
	order(puppet, "free");
	order(puppet, "getppid 4000");
	detach("capture");

	assert_in_range(count_mallocs("capture", 7001), 300, 500);
	assert_int_equal(count_with_arg("capture", BEFORE_MALLOC, size, 7001), count_mallocs("capture", 7001));
	assert_in_range(count_syscalls("capture", SYS_getppid), 300, 500);
	assert_int_equal(count_with_arg("capture", SYSCALL_EXIT, number, SYS_getppid),
			 count_syscalls("capture", SYS_getppid));
	/* It frees them last first. */
	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type == EV_AFTER_MALLOC)
			vec_push(&live, entry->as.AFTER_MALLOC.result);
		if (entry->type == EV_BEFORE_FREE && live.count &&
		    live.items[live.count - 1] == entry->as.BEFORE_FREE.pointer)
			live.count--;
	}
	assert_int_equal(live.count, 0);
	vec_free(&live);

	assert_int_equal(assert_lossless("capture")->rate, 10);
	assert_contains(tracectl_ok("report", "syscalls", "capture")->out, "in 10");
	json_t *rows = json_at(tracectl_json("report", "syscalls", "capture"), "rows");
	int64_t scaled = 0;

	for (size_t i = 0; i < json_array_size(rows); i++)
		if (streq(json_text_at(rows, fmt("%zu.name", i)), "getppid"))
			scaled = json_int_at(rows, fmt("%zu.count", i));
	assert_int_equal(scaled, 10 * count_syscalls("capture", SYS_getppid));
}

static void rate_finds_what_happens_at_the_same_rate(void **state)
{
	struct process *workload =
		record_attached("capture", ARGV("--zones", "heap", "--rate", "10"), ARGV(WORKLOAD("planted_leak")));
	uint64_t leaked = truth(workload, "leaked_blocks");

	assert_in_range(json_int_at(tracectl_json("report", "heap", "capture"), "rows.0.live_blocks"), leaked / 2,
			leaked * 3 / 2);
}

static void count_ends_the_capture_after_that_many_sampled_calls(void **state)
{
	struct process *puppet = record_puppet(ARGV("--zones", "heap", "--rate", "2", "--count", "25"));

	order(puppet, "malloc 1000 7001");
	assert_contains(json_text_at(await_end("capture", "complete"), "end_reason"), "--count");
	assert_int_equal(assert_lossless("capture")->counts[EV_BEFORE_MALLOC], 25);
	assert_int_equal(count_mallocs("capture", 7001), 25);
}

static void count_can_be_lifted_and_set_anew(void **state)
{
	struct process *puppet = record_puppet(ARGV("--zones", "heap", "--count", "20"));

	order(puppet, "malloc 10 7001");
	tracectl_ok("set", "capture", "--count", "20");
	order(puppet, "malloc 15 7001");
	tracectl_ok("set", "capture", "--count", "-1");
	order(puppet, "malloc 100 7001");
	tracectl_ok("set", "capture", "--count", "5");
	order(puppet, "malloc 100 7001");
	await_end("capture", "complete");
	assert_int_equal(count_mallocs("capture", 7001), 130);
}

static void log_frequency_begins_a_slice_after_that_many_calls(void **state)
{
	struct process *puppet = record_puppet(ARGV("--zones", "heap", "--log-frequency", "40"));

	order(puppet, "malloc 100 7001");
	detach("capture");
	assert_int_equal(assert_lossless("capture")->slices, 3);
	for (int i = 1; i <= 3; i++) {
		const struct trace_summary *slice = summary_of(fmt("capture/slice-%06d.pb.zst", i));

		assert_int_equal(slice->counts[EV_BEFORE_MALLOC], i < 3 ? 40 : 20);
		assert_int_equal(slice->counts[EV_AFTER_MALLOC], i < 3 ? 40 : 20);
	}
}

static void set_changes_what_is_given_and_records_it(void **state)
{
	struct process *puppet = record_puppet(ARGV("--zones", "syscall,pthread", "--level", "data"));
	unsigned changes = 0;

	order(puppet, "malloc 1 7001");
	order(puppet, "getppid 1");
	assert_refused(tracectl("set", "capture", "--zones", "heap", "--rate", "0"), 2, "--rate");
	assert_refused(tracectl("set", "capture", "--rate", "7", "--zones", "memory"), 1, "--memory");
	assert_refused(tracectl("set", "capture", "--for", "1s"), 2, "cannot change");
	order(puppet, "getppid 10");
	tracectl_ok("set", "capture", "--zones", "heap");
	order(puppet, "malloc 100 7001");
	order(puppet, "getppid 100");
	detach("capture");

	assert_int_equal(count_syscalls("capture", SYS_getppid), 11);
	assert_int_equal(count_mallocs("capture", 7001), 100);
	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type != EV_SETTINGS)
			continue;
		assert_int_equal(entry->as.SETTINGS.level, LEVEL_DATA);
		assert_int_equal(entry->as.SETTINGS.rate, 1);
		changes += strstr(entry_text(entry, 0), "--zones heap") != NULL;
	}
	assert_int_equal(changes, 1);
}

static void first_uprobe_zone_is_added_or_refused_with_the_reason(void **state)
{
	struct process *puppet = record_puppet(ARGV("--zones", "syscall"));
	struct process *set = tracectl("set", "capture", "--zones", "heap");
	bool needs_admin = set->status != 0; /* on a kernel without uprobe_multi */

	if (needs_admin)
		assert_refused(set, 1, "CAP_SYS_ADMIN");
	order(puppet, "malloc 10 7001");
	order(puppet, "getppid 10");
	detach("capture");
	assert_int_equal(count_mallocs("capture", 7001), needs_admin ? 0 : 10);
	assert_int_equal(count_syscalls("capture", SYS_getppid), needs_admin ? 10 : 0);
}

LIVE_MAIN(LIVE_TEST(first_uprobe_zone_is_added_or_refused_with_the_reason), LIVE_TEST(level_off_pauses_and_detaches),
	  LIVE_TEST(short_pause_doubles_no_call), LIVE_TEST(syscall_that_ends_in_a_pause_lends_its_name_to_no_other),
	  LIVE_TEST(payloads_appear_only_at_level_data), LIVE_TEST(rate_samples_whole_calls_and_every_sampled_free),
	  LIVE_TEST(rate_finds_what_happens_at_the_same_rate),
	  LIVE_TEST(count_ends_the_capture_after_that_many_sampled_calls), LIVE_TEST(count_can_be_lifted_and_set_anew),
	  LIVE_TEST(log_frequency_begins_a_slice_after_that_many_calls),
	  LIVE_TEST(set_changes_what_is_given_and_records_it))
