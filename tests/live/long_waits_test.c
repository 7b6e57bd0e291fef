/* While waits are sampled, every long one is kept whole, and the short ones add up. */
#include <sys/syscall.h>

#include "tests/harness/busy_loop.h"
#include "tests/harness/viewers.h"

#define PLANTED 20
#define WAIT_ZONES ARGV("--zones", "sched,lockwait,counters", "--max-overhead", "2%")
#define TIGHT_WAIT_ZONES ARGV("--zones", "sched,lockwait", "--max-overhead", "0.1%")

/* The waits of one thread under one function, of at least some length. */
struct found {
	unsigned begun, ended;
	unsigned with_waker, with_details; /* a holder and a releaser, or the time that a sleep asked for */
	uint64_t shortest_ns;
};

struct wanted {
	const char *function;
	const char *waker; /* NULL for the timer */
	uint64_t least_ns;
};

static struct process *record_sampled(const char *const *settings)
{
	struct process *loop = busy_loop_start();

	attach("capture", settings, loop->pid);
	workload_go(loop);
	await_zone("capture", "sched", "sampled");
	return loop;
}

static bool is_wanted_waker(const struct reader *reader, const struct entry *entry, const struct wanted *wanted)
{
	if (!wanted->waker)
		return entry->as.WAKEUP.context == WAKE_TIMER;
	return strstr(entry_stack(reader, entry), wanted->waker);
}

static struct found find_waits(const char *path, struct wanted wanted)
{
	struct reader *reader = capture_open(path);
	struct found found = {.shortest_ns = UINT64_MAX};
	uint64_t since_ns = 0;
	uint32_t waiter = 0, holder = 0;

	ENTRY_FOREACH(entry, reader) {
		if (entry->type == EV_SWITCH_OUT && entry->as.SWITCH_OUT.state == THREAD_SLEEPING &&
		    strstr(entry_stack(reader, entry), wanted.function)) {
			assert_int_equal(entry->as.SWITCH_OUT.syscall, wanted.waker ? SYS_futex : SYS_clock_nanosleep);
			found.begun++;
			waiter = entry->tid;
			since_ns = entry->time_ns;
		}
		if (!waiter || entry->tid != waiter)
			continue;
		assert_false(entry->flags & ENTRY_LATE);
		if (entry->type == EV_WAKEUP)
			found.with_waker += is_wanted_waker(reader, entry, &wanted);
		if (entry->type == EV_LOCK_WAIT_BEGIN)
			holder = entry->as.LOCK_WAIT_BEGIN.holder;
		if (entry->type == EV_LOCK_WAKE)
			found.with_details +=
				holder == entry->as.LOCK_WAKE.releaser && is_wanted_waker(reader, entry, &wanted);
		if (entry->type == EV_SLEEP)
			found.with_details += entry->as.SLEEP.requested == wanted.least_ns;
		if (entry->type != EV_SWITCH_IN)
			continue;
		assert_in_range(entry->as.SWITCH_IN.weight, 0, 1);
		/* An emulator can take milliseconds to get from the start of a first wait to its switch. */
		found.ended += entry->time_ns - since_ns >= wanted.least_ns / (in_guest() ? 2 : 1);
		found.shortest_ns = MIN(found.shortest_ns, entry->time_ns - since_ns);
		waiter = 0;
	}
	return found;
}

static void assert_all_there(struct wanted wanted, unsigned count)
{
	struct found found = find_waits("capture", wanted);

	assert_int_equal(found.begun, count);
	assert_int_equal(found.ended, count);
	/* Some kernels run no hook in a timer that interrupts certain tasks, whether or not waits are sampled. */
	assert_in_range(found.with_waker, wanted.waker ? count : count - 1, count);
	assert_int_equal(found.with_details, count);
}

static unsigned count_deferred_stacks(void)
{
	unsigned count = 0;

	ENTRY_FOREACH(entry, capture_open("capture"))
		count += entry->type == EV_SWITCH_OUT && (entry->flags & ENTRY_DEFERRED) && entry->stack;
	return count;
}

static json_t *row_named(json_t *rows, const char *key, const char *name)
{
	for (size_t i = 0; i < json_array_size(rows); i++)
		if (streq(json_text_at(json_array_get(rows, i), key), name))
			return json_array_get(rows, i);
	live_fail("no row has %s as its %s", name, key);
}

static void twenty_planted_waits_of_each_kind_are_all_there(void **state)
{
	/* An emulated kernel is so slow that recording every wait can fit the usual limit. */
	struct process *loop = record_sampled(in_guest() ? ARGV("--max-overhead", "0.2%") : NULL);

	for (int i = 0; i < PLANTED; i++) {
		pass_time(40);
		order(loop, "lock 20");
		pass_time(40);
		order(loop, "sleep 20");
	}
	detach("capture");
	assert_lossless("capture");
	assert_all_there((struct wanted){.function = "wait_for_lock", .waker = "hold_lock", .least_ns = 20 * NS_PER_MS},
			 PLANTED);
	assert_all_there((struct wanted){.function = "sleep_in_request", .least_ns = 20 * NS_PER_MS}, PLANTED);

	assert_true(count_deferred_stacks() > 0);
	json_t *lock = row_named(report_rows("locks", "capture", NULL), "name", "planted_lock");

	assert_int_equal(json_int_at(lock, "count"), PLANTED);
	assert_true(json_int_at(lock, "wait_ns") >= (int64_t)(PLANTED * 20 * NS_PER_MS));
}

static uint64_t latest_threshold_ns(void)
{
	uint64_t threshold_ns = 0;

	ENTRY_FOREACH(entry, capture_open("capture"))
		if (entry->type == EV_ZONE_STATE && entry->as.ZONE_STATE.zone == ZONE_SCHED)
			threshold_ns = entry->as.ZONE_STATE.long_wait;
	return threshold_ns;
}

/* At that threshold they are timed by the scheduler's clock. */
static void waits_just_over_the_highest_threshold_keep_their_length(void **state)
{
	struct process *loop = record_sampled(TIGHT_WAIT_ZONES);
	struct wanted sleeps = {.function = "sleep_in_request", .least_ns = 11 * NS_PER_MS};

	WAIT_UNTIL((order(loop, "lock 6"), latest_threshold_ns() == 10 * NS_PER_MS));
	for (int i = 0; i < PLANTED; i++) {
		pass_time(20);
		order(loop, "sleep 11");
	}
	detach("capture");
	assert_int_equal(latest_threshold_ns(), 10 * NS_PER_MS);
	assert_all_there(sleeps, PLANTED);
	assert_in_range(find_waits("capture", sleeps).shortest_ns, 10 * NS_PER_MS, 12 * NS_PER_MS * time_scale());
}

/* Of the first wait in that syscall, other than the main thread's. */
static void assert_wait_in(uint64_t syscall, enum thread_state expected, bool is_on_futex)
{
	uint32_t waiter = 0;
	bool has_lock_wait = false;

	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (!waiter && entry->type == EV_SWITCH_OUT && entry->as.SWITCH_OUT.syscall == syscall &&
		    entry->tid != entry->pid) {
			assert_int_equal(entry->as.SWITCH_OUT.state, expected);
			waiter = entry->tid;
		}
		if (!waiter || entry->tid != waiter)
			continue;
		has_lock_wait |= entry->type == EV_LOCK_WAIT_BEGIN;
		if (entry->type == EV_SWITCH_IN)
			break;
	}
	check(waiter, "no wait is in syscall %d", (int)syscall);
	assert_int_equal(has_lock_wait, is_on_futex);
}

static void a_hidden_wait_keeps_its_state_and_syscall(void **state)
{
	struct process *loop = record_sampled(TIGHT_WAIT_ZONES);

	/* The gate takes a thread's waits again once it has made some short ones. */
	for (int i = 0; i < 3; i++) {
		pass_time(50 * time_scale());
		order(loop, "vary 30");
	}
	pass_time(50 * time_scale());
	kill(loop->pid, SIGSTOP);
	pass_time(50 * time_scale());
	kill(loop->pid, SIGCONT);
	detach("capture");
	assert_wait_in(SYS_poll, THREAD_SLEEPING, false);
	assert_wait_in(SYS_futex_waitv, THREAD_SLEEPING, true);
	assert_wait_in(SYS_clone, THREAD_UNINTERRUPTIBLE, false);
	assert_int_equal(count_with_arg("capture", SWITCH_OUT, state, THREAD_STOPPED), 3);
}

/* A look finds the first of each kind in progress, and later looks pass over it. */
static void a_wait_that_outlasts_the_looks_is_recorded_once(void **state)
{
	struct process *loop = record_sampled(WAIT_ZONES);

	for (int i = 0; i < 3; i++) {
		await_zone("capture", "sched", "sampled");
		order(loop, "lock 400");
		await_zone("capture", "sched", "sampled");
		order(loop, "sleep 400");
	}
	detach("capture");
	assert_all_there(
		(struct wanted){.function = "wait_for_lock", .waker = "hold_lock", .least_ns = 400 * NS_PER_MS}, 3);
	assert_all_there((struct wanted){.function = "sleep_in_request", .least_ns = 400 * NS_PER_MS}, 3);
}

static void a_deadlock_at_the_very_end_is_there(void **state)
{
	struct process *loop = record_sampled(WAIT_ZONES);

	order(loop, "deadlock 1");
	pass_time(20 * time_scale());
	detach("capture");
	assert_lacks(warnings_of(summary_of("capture")), "no stack");
	struct found found = find_waits("capture", (struct wanted){.function = "wait_for_lock", .waker = "nobody"});

	assert_int_equal(found.begun, 1);
	assert_int_equal(found.ended, 0);
	assert_int_equal(count_with_arg("capture", LOCK_WAIT_BEGIN, object, truth(loop, "lock")), 1);
}

static void changes_of_mode_lose_and_double_nothing(void **state)
{
	struct process *loop = record_sampled(WAIT_ZONES);
	unsigned count = 0;

	/* The limit goes, and comes back, at all stages of a wait. */
	for (unsigned delay_ms = 0; delay_ms <= 150; delay_ms += 30) {
		for (const char *const *limit = ARGV("none", "2%"); *limit; limit++) {
			process_send(loop, "lock 200\n");
			pass_time(delay_ms);
			tracectl_ok("set", "capture", "--max-overhead", *limit);
			process_expect(loop, fmt("done=%u\n", ++count));
		}
		await_zone("capture", "sched", "sampled");
	}
	detach("capture");
	assert_all_there(
		(struct wanted){.function = "wait_for_lock", .waker = "hold_lock", .least_ns = 200 * NS_PER_MS}, count);
}

static void assert_near(const char *what, double found, double truth, double margin)
{
	check(found >= truth - margin && found <= truth + margin, "%s is %.0f, and in truth %.0f, give or take %.0f",
	      what, found, truth, margin);
}

struct weighted_sum {
	double total, variance;
};

static void add_weighted(struct weighted_sum *sum, double value, const struct entry *switch_in)
{
	double weight = (double)MAX(switch_in->as.SWITCH_IN.weight, 1);

	sum->total += weight * value;
	sum->variance += weight * (weight - 1) * value * value;
}

/* By chance alone, a sum is not this far out in a million runs. */
static double margin_of(const struct weighted_sum *sum)
{
	assert_true(sum->variance > 0);
	return 5 * __builtin_sqrt(sum->variance);
}

static void weighted_count_and_thread_times_agree_with_the_truth(void **state)
{
	struct process *loop = record_sampled(WAIT_ZONES);
	struct weighted_sum waits = {0};

	pass_time(3000);
	process_wait_ok(loop);
	detach("capture");
	uint64_t server = truth(loop, "server");

	ENTRY_FOREACH(entry, capture_open("capture"))
		if (entry->type == EV_SWITCH_IN && entry->tid == server)
			add_weighted(&waits, 1, entry);
	assert_near("the count of waits", waits.total, (double)truth(loop, "waits"), margin_of(&waits));

	json_t *row = row_named(report_rows("threads", "capture", NULL), "name", "server");
	double off_cpu_ns = (double)truth(loop, "off_cpu_ns");
	double running_ns = (double)json_int_at(row, "lifetime_ns") - off_cpu_ns;

	assert_near("the time off the CPU", (double)(json_int_at(row, "blocked_ns") + json_int_at(row, "runnable_ns")),
		    off_cpu_ns, 0.15 * off_cpu_ns);
	assert_near("the running time", (double)json_int_at(row, "running_ns"), running_ns, 0.15 * running_ns);
	assert_contains(tracectl_ok("report", "threads", "capture")->out, "Waits were sampled: all of ");
}

static void weighted_time_of_short_waits_agrees_with_the_truth(void **state)
{
	struct process *loop = record_sampled(WAIT_ZONES);
	struct weighted_sum time = {0};
	uint64_t since_ns = 0;
	uint32_t sleeper = 0;

	order(loop, "pace 200");
	pass_time(3000);
	process_wait_ok(loop);
	detach("capture");
	uint64_t limit_ns = truth(loop, "short_pause_limit_ns");
	double truth_ns = (double)truth(loop, "short_pauses_ns");

	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type == EV_SWITCH_OUT && entry->as.SWITCH_OUT.syscall == SYS_clock_nanosleep) {
			sleeper = entry->tid;
			since_ns = entry->time_ns;
		} else if (entry->type == EV_SWITCH_IN && entry->tid == sleeper) {
			add_weighted(&time,
				     entry->time_ns - since_ns < limit_ns ? (double)(entry->time_ns - since_ns) : 0,
				     entry);
			sleeper = 0;
		}
	}
	/* The workload's clock takes in the way into the kernel and back too. */
	assert_near("the time of the pauses", time.total, 0.95 * truth_ns, margin_of(&time) + 0.05 * truth_ns);
}

static void exports_claim_no_cpu_between_sampled_waits(void **state)
{
	struct process *loop = record_sampled(WAIT_ZONES);
	uint64_t from_ns = 0, to_ns = 0;

	pass_time(200);
	order(loop, "lock 20");
	pass_time(200);
	detach("capture");
	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type == EV_ZONE_STATE && entry->as.ZONE_STATE.zone == ZONE_SCHED)
			from_ns = entry->as.ZONE_STATE.state != ZONE_SAMPLED ? 0 : from_ns ?: entry->time_ns + 1;
		to_ns = entry->time_ns;
	}
	assert_in_range(from_ns, 1, to_ns);
	const char *const *window = ARGV("--from", fmt("%juns", from_ns));

	tracectl_ok("export", "ctf", "capture", "-o", "ctf");
	assert_ctf_agrees("ctf", "capture");
	run_ok(argv_join(ARGV(TRACECTL, "export", "ctf", "capture", "-o", "sampled"), window));
	const char *events = babeltrace("sampled/kernel")->out;

	/* Each thread that gets a CPU gives it up with no time between. */
	for (const char *line = events, *next; (next = strchr(line, '\n')); line = next + 1) {
		const char *next_tid = memmem(line, next - line, " next_tid = ", strlen(" next_tid = "));

		if (next_tid && atoi(next_tid + strlen(" next_tid = ")))
			check(strncmp(line, next + 1, strcspn(line, " ")) == 0, "a thread keeps its CPU: %.300s", line);
	}
	if (in_full_run())
		assert_perfetto(export_perfetto("capture", window),
				"select count(*) from sched join thread using (utid) where tid != 0 and dur != 0", "0",
				"select count(*) from slice where name = 'mutex planted_lock' and dur >= 20e6", "1");
}

LIVE_MAIN(LIVE_TEST(twenty_planted_waits_of_each_kind_are_all_there),
	  LIVE_TEST(a_wait_that_outlasts_the_looks_is_recorded_once), LIVE_TEST(a_deadlock_at_the_very_end_is_there),
	  LIVE_TEST(waits_just_over_the_highest_threshold_keep_their_length),
	  LIVE_TEST(a_hidden_wait_keeps_its_state_and_syscall), LIVE_TEST(changes_of_mode_lose_and_double_nothing),
	  LIVE_TEST(weighted_count_and_thread_times_agree_with_the_truth),
	  LIVE_TEST(weighted_time_of_short_waits_agrees_with_the_truth),
	  LIVE_TEST(exports_claim_no_cpu_between_sampled_waits))
