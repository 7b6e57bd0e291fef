/* Every lock, unlock, malloc and free of a busy program is recorded once, rightly and in order. */
#include <inttypes.h>

#include "tests/harness/live.h"
#include "tests/workloads/churn.h"

#define ZONES ARGV("--zones", "sched,lockwait,syscall,pthread,heap")

static const enum event_type round_types[] = {
	EV_BEFORE_PTHREAD_MUTEX_LOCK,
	EV_AFTER_PTHREAD_MUTEX_LOCK,
	EV_BEFORE_PTHREAD_MUTEX_UNLOCK,
	EV_AFTER_PTHREAD_MUTEX_UNLOCK,
	EV_BEFORE_MALLOC,
	EV_AFTER_MALLOC,
	EV_BEFORE_FREE,
	EV_AFTER_FREE,
};

struct thread_check {
	uint32_t tid;
	uint64_t seen, time_ns, block, digest;
};

struct churn_check {
	uint64_t pid, mutex, rounds, thread_count;
	struct thread_check threads[CHURN_MAX_THREADS];
};

/* Slow guests run fewer rounds. */
static const char *rounds(unsigned count)
{
	return fmt("%u", count / time_scale());
}

static bool is_mutex_entry(const struct entry *entry)
{
	return entry->type >= EV_BEFORE_PTHREAD_MUTEX_LOCK && entry->type <= EV_AFTER_PTHREAD_MUTEX_UNLOCK;
}

/* Allocators take locks of their own, and libc allocates before a thread's first round and after its last. */
static bool belongs_to_a_round(const struct churn_check *churn, const struct thread_check *thread,
			       const struct entry *entry)
{
	if (is_mutex_entry(entry))
		return entry->as.BEFORE_PTHREAD_MUTEX_LOCK.mutex == churn->mutex;
	return entry->type >= EV_BEFORE_MALLOC && entry->type <= EV_AFTER_VALLOC && thread->seen > 0 &&
	       thread->seen < churn->rounds * ARRAY_SIZE(round_types);
}

static void check_entry(const struct churn_check *churn, struct thread_check *thread, const struct entry *entry)
{
	uint64_t round = thread->seen / ARRAY_SIZE(round_types);
	enum event_type expected = round_types[thread->seen++ % ARRAY_SIZE(round_types)];

	check(entry->type == expected, "thread %u, round %" PRIu64 ": type %u in place of %u", entry->tid, round,
	      entry->type, expected);
	assert_int_equal(entry->pid, churn->pid);
	assert_true(entry->time_ns >= thread->time_ns);
	thread->time_ns = entry->time_ns;

	if (is_mutex_entry(entry)) {
		if (expected == EV_AFTER_PTHREAD_MUTEX_LOCK || expected == EV_AFTER_PTHREAD_MUTEX_UNLOCK)
			assert_int_equal(entry->as.AFTER_PTHREAD_MUTEX_LOCK.result, 0);
	} else if (expected == EV_BEFORE_FREE || expected == EV_AFTER_FREE) {
		assert_int_equal(entry->as.BEFORE_FREE.pointer, thread->block);
	} else {
		assert_int_equal(entry->as.BEFORE_MALLOC.size, churn_size(round));
	}
	if (expected == EV_AFTER_MALLOC) {
		thread->block = entry->as.AFTER_MALLOC.result;
		thread->digest = churn_digest(thread->digest, thread->block);
	}
}

static const struct trace_summary *check_churn(const char *capture, const struct process *workload)
{
	const struct trace_summary *summary = assert_lossless(capture);
	struct churn_check churn = {
		.pid = truth(workload, "pid"),
		.mutex = truth(workload, "mutex"),
		.rounds = truth(workload, "rounds"),
		.thread_count = truth(workload, "threads"),
	};

	for (unsigned i = 0; i < churn.thread_count; i++)
		churn.threads[i].tid = truth(workload, fmt("tid%u", i));
	ENTRY_FOREACH(entry, capture_open(capture)) {
		for (struct thread_check *thread = churn.threads; thread < churn.threads + churn.thread_count; thread++)
			if (entry->tid == thread->tid && belongs_to_a_round(&churn, thread, entry))
				check_entry(&churn, thread, entry);
	}
	for (unsigned i = 0; i < churn.thread_count; i++) {
		check(churn.threads[i].seen == churn.rounds * ARRAY_SIZE(round_types),
		      "thread %u has %" PRIu64 " entries for %" PRIu64 " rounds\n%s", i, churn.threads[i].seen,
		      churn.rounds, warnings_of(summary));
		assert_int_equal(churn.threads[i].digest, truth(workload, fmt("digest%u", i)));
	}
	return summary;
}

static const struct trace_summary *launch_and_check(const char *const *command)
{
	return check_churn("capture", record_launched("capture", NULL, command));
}

static void launched(void **state)
{
	const struct trace_summary *summary = launch_and_check(ARGV(WORKLOAD("churn"), "4", rounds(50000)));

	assert_contains(summary->allocator, "glibc");
	assert_int_equal(summary->zones_with_gaps, 0);
}

static void child_of_a_shell(void **state)
{
	/* With a second command the shell has to fork. */
	launch_and_check(ARGV("sh", "-c", "\"$@\"; exit $?", "sh", WORKLOAD("churn"), "4", rounds(50000)));
}

static void attached(void **state)
{
	check_churn("capture", record_attached("capture", ZONES, ARGV(WORKLOAD("churn"), "4", rounds(50000))));
}

static void attached_with_no_daemon(void **state)
{
	struct process *workload, *recorder;

	require_bpf();
	workload = workload_start(ARGV(WORKLOAD("churn"), "2", rounds(2000)));
	recorder = spawn(argv_join(ARGV(TRACECTL, "record", "-o", "capture", "-p", fmt("%d", workload->pid)), ZONES));
	process_expect(recorder, "recording");
	process_wait_ok(workload);
	process_wait_ok(recorder);
	check_churn("capture", workload);
}

static void captures_at_once_see_nothing_of_each_other(void **state)
{
	const char *const *command = ARGV(WORKLOAD("churn"), "2", rounds(2000));
	struct process *first = workload_start(command), *second = workload_start(command);

	attach("first", ZONES, first->pid);
	attach("again", ZONES, first->pid);
	attach("second", ZONES, second->pid);
	workload_go(first);
	process_wait_ok(second);
	process_wait_ok(first);
	detach("first");
	detach("again");
	detach("second");
	check_churn("first", first);
	check_churn("again", first);
	check_churn("second", second);
	ENTRY_FOREACH(entry, capture_open("second")) {
		assert_int_not_equal(entry->pid, first->pid);
	}
}

static void musl(void **state)
{
	assert_contains(launch_and_check(ARGV(WORKLOAD("churn-musl"), "4", rounds(2000)))->allocator, "musl");
}

static void jemalloc_linked(void **state)
{
	assert_contains(launch_and_check(ARGV(WORKLOAD("churn-jemalloc"), "4", rounds(2000)))->allocator, "jemalloc");
}

static void jemalloc_preloaded_and_attached(void **state)
{
	const char *const *command = ARGV("env", "LD_PRELOAD=libjemalloc.so.2", WORKLOAD("churn"), "4", rounds(2000));

	assert_contains(check_churn("capture", record_attached("capture", ZONES, command))->allocator, "jemalloc");
}

static void static_executable(void **state)
{
	launch_and_check(ARGV(WORKLOAD("churn-static"), "4", rounds(2000)));
}

/* The workload prints the ids of that namespace, and the capture must have the same. */
static void tracer_in_its_own_pid_namespace(void **state)
{
	require_bpf();
	check_churn("capture", run_ok(ARGV("unshare", "--pid", "--fork", "--mount-proc", TRACECTL, "record", "-o",
					   "capture", "--", WORKLOAD("churn"), "2", rounds(2000))));
}

static void tracer_attaches_in_its_own_pid_namespace(void **state)
{
	const char *script = "exec 3<&0; \"$1\" 2 \"$2\" <&3 & read -r _ <gate; exec \"$0\" record -o capture --zones "
			     "pthread,heap -p $!";
	struct process *both;

	require_bpf();
	shell_ok("mkfifo gate");
	both = workload_start(ARGV("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, TRACECTL,
				   WORKLOAD("churn"), rounds(2000)));
	shell_ok("echo >gate");
	process_expect(both, "recording");
	check_churn("capture", process_wait_ok(both));
}

LIVE_MAIN(LIVE_TEST(launched), LIVE_TEST(child_of_a_shell), LIVE_TEST(attached), LIVE_TEST(attached_with_no_daemon),
	  LIVE_TEST(captures_at_once_see_nothing_of_each_other), LIVE_TEST(musl), LIVE_TEST(jemalloc_linked),
	  LIVE_TEST(jemalloc_preloaded_and_attached), LIVE_TEST(static_executable),
	  LIVE_TEST(tracer_in_its_own_pid_namespace), LIVE_TEST(tracer_attaches_in_its_own_pid_namespace))
