/* What differs between C libraries and their versions. `make test-libc` runs the tests named glibc_* on other versions.
 */
#include <sys/syscall.h>

#include "tests/harness/answers.h"

static void glibc_idle_workers_are_no_contention(void **state)
{
	require_bpf();
	struct process *workload = workload_start(ARGV(WORKLOAD("libc_habits"), "pool"));
	uint64_t workers = truth(workload, "workers");

	/* A worker may still be waiting for the mutex, but not while all of them sleep. */
	WAIT_UNTIL(threads_in(workload->pid, SYS_futex) == (int)workers);
	attach("capture", ARGV("--zones", "lockwait"), workload->pid);
	detach("capture");
	assert_int_equal(count_with_arg("capture", SYNC_WAIT, kind, LOCK_CONDITION), workers);
	assert_int_equal(count_with_arg("capture", SYNC_WAIT, object, truth(workload, "condition")), workers);
	assert_contains(tracectl_ok("report", "locks", "capture")->out, "No thread waited for a lock.");
	assert_string_equal(warnings_of(summary_of("capture")), "");
}

static const char *const return_probe_choices[] = {"off", "on"};

static void glibc_first_free_of_a_thread_is_one_free(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(return_probe_choices); i++) {
		const char *capture = return_probe_choices[i];
		struct process *workload = record_launched(capture, ARGV("--zones", "heap", "--return-probes", capture),
							   ARGV(WORKLOAD("libc_habits"), "free"));
		struct reader *reader = capture_open(capture);
		uint64_t frees = 0;

		assert_lossless(capture);
		ENTRY_FOREACH(entry, reader) {
			const struct location *site = dictionary_location(reader_dictionary(reader), entry->location);

			frees += entry->type == EV_BEFORE_FREE && site && site->symbol &&
				 streq(site->symbol, "use_one_block");
		}
		assert_int_equal(frees, truth(workload, "blocks"));
		assert_int_equal(json_array_size(json_at(tracectl_json("report", "heap", capture), "double_frees")), 0);
	}
}

static void glibc_first_allocations_have_one_beginning_and_one_end(void **state)
{
	static const char *const modes[] = {"malloc", "realloc", "memalign"};
	static const enum event_type types[] = {EV_BEFORE_MALLOC, EV_BEFORE_REALLOC, EV_BEFORE_MEMALIGN};

	for (size_t mode = 0; mode < ARRAY_SIZE(modes); mode++)
		for (size_t i = 0; i < ARRAY_SIZE(return_probe_choices); i++) {
			const char *capture = fmt("%s-%s", modes[mode], return_probe_choices[i]);

			record_launched(capture, ARGV("--zones", "heap", "--return-probes", return_probe_choices[i]),
					ARGV(WORKLOAD("libc_habits"), "first", modes[mode]));
			const struct trace_summary *summary = assert_lossless(capture);
			uint64_t begun = summary->counts[types[mode]], ended = summary->counts[types[mode] + 1];

			check(begun == 1 && ended == 1, "%s: %ju began and %ju ended", capture, (uintmax_t)begun,
			      (uintmax_t)ended);
		}
}

static struct process *hang(const char *program, const char *mode)
{
	require_bpf();
	struct process *workload = spawn(ARGV(WORKLOAD(program), mode));

	process_expect(workload, "joined=");
	WAIT_UNTIL(threads_in(workload->pid, SYS_futex) == 2);
	return workload;
}

static void check_join_cycle(const char *program)
{
	struct process *workload = hang(program, "join");
	struct process *report = tracectl("report", "deadlock", "-p", fmt("%d", workload->pid));

	assert_contains(report->out, "Deadlock: 2 threads, 1 mutex.");
	assert_contains(report->out, fmt("holds registry_lock, joins %s", truth_text(workload, "joined")));
	assert_int_equal(report->status, 3);
}

/* The thread that takes the signal wakes the other, with its futex call still in its registers. That is no release. */
static void cycle_is_found_after_a_watchdog_has_killed_the_program(void **state)
{
	struct process *workload = hang("libc_habits", "join");

	attach("capture", ARGV("--zones", "lockwait"), workload->pid);
	process_end(workload, SIGALRM);
	detach("capture");
	assert_int_equal(tracectl("report", "deadlock", "capture")->status, 3);
}

static void glibc_cycle_goes_through_a_join(void **state)
{
	check_join_cycle("libc_habits");
	check_join_cycle("libc_habits-static");
}

static void glibc_stacks_have_their_size_whatever_their_mappings(void **state)
{
	struct process *workload =
		record_attached("capture", ARGV("--zones", "sched"), ARGV(WORKLOAD("libc_habits"), "stacks"));
	json_t *rows = json_at(tracectl_json("report", "threads", "capture", "--top", "0"), "rows"), *row;
	size_t i;

	assert_int_equal(json_array_size(rows), count_lines(workload->out));
	json_array_foreach(rows, i, row)
	{
		int64_t tid = json_int_at(row, "tid");

		if (tid != workload->pid)
			assert_int_equal(json_int_at(row, "stack_size_bytes"),
					 truth(workload, fmt("stack_of_%jd", (intmax_t)tid)));
	}
}

static void call_that_goes_back_to_its_entry_is_one_call(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(return_probe_choices); i++) {
		const char *capture = return_probe_choices[i];
		struct process *workload =
			record_launched(capture, ARGV("--zones", "heap,pthread", "--return-probes", capture),
					ARGV(WORKLOAD("planted_glibc"), "reenter"));
		uint64_t calls = truth(workload, "calls"), mutex = truth(workload, "mutex");

		assert_string_equal(warnings_of(assert_lossless(capture)), "");
		assert_in_range(truth(workload, "repeats"), calls / 2, calls - 1);
		assert_int_equal(count_with_arg(capture, BEFORE_FREE, pointer, truth(workload, "block")), calls);
		assert_int_equal(count_with_arg(capture, BEFORE_FREE, pointer, truth(workload, "sized_block")), calls);
		assert_int_equal(count_with_arg(capture, BEFORE_PTHREAD_MUTEX_TIMEDLOCK, mutex, mutex), calls);
		assert_int_equal(count_with_arg(capture, AFTER_PTHREAD_MUTEX_TIMEDLOCK, mutex, mutex), calls);
	}
}

static void join_on_a_state_word_has_its_holder(void **state)
{
	check_join_cycle("planted_glibc");
}

static void deep_wait_has_its_kind_without_stacks(void **state)
{
	require_bpf();
	struct process *workload = workload_start(ARGV(WORKLOAD("planted_glibc"), "deep"));

	attach("capture", ARGV("--zones", "lockwait", "--stacks", "none"), workload->pid);
	workload_go(workload);
	WAIT_UNTIL(summary_of("capture")->counts[EV_LOCK_WAIT_BEGIN] > 0);
	detach("capture");
	assert_int_equal(count_with_arg("capture", LOCK_WAIT_BEGIN, kind, LOCK_BARRIER), 1);
}

/* The threads are deadlocked, which cannot be seen and must not be denied. */
static void check_unknown_holders(const char *program, const char *reason)
{
	struct process *workload = hang(program, "bystander");
	const char *deadlock = tracectl_ok("report", "deadlock", "-p", fmt("%d", workload->pid))->out;

	assert_lacks(deadlock, "No deadlock");
	assert_contains(deadlock, "some holders are unknown");
	assert_contains(deadlock, reason);
	attach("capture", ARGV("--zones", "lockwait"), workload->pid);
	detach("capture");
	const char *locks = tracectl_ok("report", "locks", "capture")->out;

	assert_lacks(locks, "No thread waited for a lock.");
	assert_contains(locks, "lock holders are unknown");
	assert_contains(locks, reason);
}

static void holders_are_unknown_with_musl(void **state)
{
	check_unknown_holders("libc_habits-musl", "musl's ordinary mutexes");
}

static void holders_are_unknown_in_a_stripped_static_program(void **state)
{
	check_unknown_holders("libc_habits-stripped", "a static program without symbols");
}

static void holders_are_unknown_in_a_32_bit_program(void **state)
{
	require_bpf();
	struct process *workload = spawn(ARGV(WORKLOAD("libc_habits-32"), "join"));

	process_expect(workload, "joined=");
	attach("capture", ARGV("--zones", "lockwait"), workload->pid);
	WAIT_UNTIL(strstr(warnings_of(summary_of("capture")), "the locks of a 32-bit program are not read"));
	detach("capture");
}

LIVE_MAIN(LIVE_TEST(glibc_idle_workers_are_no_contention), LIVE_TEST(glibc_first_free_of_a_thread_is_one_free),
	  LIVE_TEST(glibc_first_allocations_have_one_beginning_and_one_end), LIVE_TEST(glibc_cycle_goes_through_a_join),
	  LIVE_TEST(cycle_is_found_after_a_watchdog_has_killed_the_program),
	  LIVE_TEST(glibc_stacks_have_their_size_whatever_their_mappings),
	  LIVE_TEST(call_that_goes_back_to_its_entry_is_one_call), LIVE_TEST(join_on_a_state_word_has_its_holder),
	  LIVE_TEST(deep_wait_has_its_kind_without_stacks), LIVE_TEST(holders_are_unknown_with_musl),
	  LIVE_TEST(holders_are_unknown_in_a_stripped_static_program),
	  LIVE_TEST(holders_are_unknown_in_a_32_bit_program))
