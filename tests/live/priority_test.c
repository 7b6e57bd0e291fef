/* What the scheduler's hooks tell beside switches: priorities, sleeps, waits on several futexes, stops and stack use.
 */
#include <sched.h>
#include <time.h>

#include "tests/harness/live.h"

#define ZONES ARGV("--zones", "sched,lockwait")
#define NICE_0 120
#define FIFO_10 89

static struct process *record_mode(const char *mode)
{
	struct process *workload = record_attached("capture", ZONES, ARGV(WORKLOAD("priorities"), mode));

	assert_lossless("capture");
	return workload;
}

/* The arguments of the thread's entries of that type, in order, as "1 2 3; 4 5 6; ". */
static const char *arguments_of(enum event_type type, uint64_t tid)
{
	const char *text = "";

	ENTRY_FOREACH(entry, capture_open("capture"))
		for (unsigned i = 0; entry->type == type && entry->tid == tid && i < entry->arg_count; i++)
			text = fmt("%s%lld%s", text, (long long)entry->arg[i], i + 1 < entry->arg_count ? " " : "; ");
	return text;
}

static int priority_of(const struct process *workload, const char *key)
{
	return NICE_0 + (int)strtol(truth_text(workload, key), NULL, 10);
}

static void changes_of_priority_policy_and_quantum(void **state)
{
	struct process *workload = record_mode("change");
	int old = priority_of(workload, "old_nice"), new = priority_of(workload, "nice");

	assert_string_equal(arguments_of(EV_PRIORITY_CHANGE, workload->pid),
			    fmt("%d %d %d 0; %d %d %d %s; ", new, old, SCHED_OTHER, new, new, SCHED_BATCH,
				truth_text(workload, "quantum")));
}

static void a_holder_inherits_its_waiters_priority(void **state)
{
	struct process *workload = record_mode("inherit");
	int own = priority_of(workload, "nice");

	if (!truth(workload, "realtime"))
		live_skip("it needs leave to use SCHED_FIFO");
	assert_string_equal(arguments_of(EV_PRIORITY_INHERIT, workload->pid),
			    fmt("%d %d %s; %d %d 0; ", FIFO_10, own, truth_text(workload, "other"), own, FIFO_10));
	assert_string_equal(arguments_of(EV_PRIORITY_CHANGE, workload->pid), "");
	assert_string_equal(arguments_of(EV_PRIORITY_CHANGE, truth(workload, "other")),
			    fmt("%d %d %d 0; ", FIFO_10, own, SCHED_FIFO));
}

static void a_sleep_has_the_time_asked_for(void **state)
{
	struct process *workload = record_mode("sleep");

	assert_string_equal(arguments_of(EV_SLEEP, workload->pid), fmt("12345678 %d 0; %s %d 1; ", CLOCK_MONOTONIC,
								       truth_text(workload, "until"), CLOCK_BOOTTIME));
}

static void a_wait_on_several_futexes_lists_them(void **state)
{
	struct process *workload = record_mode("waitv");
	unsigned long long waiter = truth(workload, "other"), vector = truth(workload, "vector"),
			   words = truth(workload, "words");

	assert_string_equal(arguments_of(EV_LOCK_WAIT_BEGIN, waiter), fmt("%llu %d 0 0; ", vector, LOCK_FUTEX));
	assert_string_equal(arguments_of(EV_WAIT_MULTI, waiter),
			    fmt("%llu 3 %llu %llu %llu; ", vector, words, words + 4, words + 8));
	assert_string_equal(arguments_of(EV_LOCK_WAKE, waiter), fmt("%llu %d; ", vector, workload->pid));
	assert_string_equal(arguments_of(EV_LOCK_WAIT_END, waiter), fmt("%llu; ", vector));
}

static void a_stopped_thread_is_resumed_by_its_signaller(void **state)
{
	struct process *workload = workload_start(ARGV(WORKLOAD("priorities")));
	unsigned stops = 0, resumes = 0;

	attach("capture", ZONES, workload->pid);
	kill(workload->pid, SIGSTOP);
	WAIT_UNTIL(strstr(file_text(fmt("/proc/%d/status", workload->pid)), "(stopped)"));
	/* Reading this file waits until the thread has left its CPU. */
	file_text(fmt("/proc/%d/syscall", workload->pid));
	kill(workload->pid, SIGCONT);
	process_wait_ok(workload);
	detach("capture");
	ENTRY_FOREACH(entry, capture_open("capture")) {
		stops += entry->type == EV_SWITCH_OUT && entry->as.SWITCH_OUT.state == THREAD_STOPPED;
		if (entry->type == EV_WAKEUP && resumes < stops) {
			assert_int_equal(entry->as.WAKEUP.waker, getpid());
			resumes++;
		}
	}
	assert_int_equal(stops, 1);
	assert_int_equal(resumes, 1);
}

static void the_deepest_stack_is_reported_against_its_size(void **state)
{
	struct process *workload = record_mode("deep");
	json_t *rows = json_at(tracectl_json("report", "threads", "capture"), "rows");
	uint64_t used = truth(workload, "used_bytes");

	assert_int_equal(json_array_size(rows), 2);
	size_t deep = json_int_at(rows, "0.tid") == workload->pid;

	assert_in_range(json_int_at(json_array_get(rows, deep), "stack_used_bytes"), used, used + KIB);
	assert_int_equal(json_int_at(json_array_get(rows, deep), "stack_size_bytes"), truth(workload, "stack_bytes"));
	assert_in_range(json_int_at(json_array_get(rows, !deep), "stack_used_bytes"), 1, used / 4);
}

LIVE_MAIN(LIVE_TEST(changes_of_priority_policy_and_quantum), LIVE_TEST(a_holder_inherits_its_waiters_priority),
	  LIVE_TEST(a_sleep_has_the_time_asked_for), LIVE_TEST(a_wait_on_several_futexes_lists_them),
	  LIVE_TEST(a_stopped_thread_is_resumed_by_its_signaller),
	  LIVE_TEST(the_deepest_stack_is_reported_against_its_size))
