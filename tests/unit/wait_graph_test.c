/* The wait graph, through the reports that show it, on captures whose right answers are known to the nanosecond. */
#include "tests/unit/report_fixture.h"

#define READ 0
#define WRITE 1
#define WAIT4 61
#define FLOCK 73
#define FDATASYNC 75
#define EPOLL_WAIT 232
#define OTHER_PID 200
#define ONLY(tid) .filter = {.to_ns = UINT64_MAX, .tids = {(uint32_t[]){tid}, 1}}

struct sleep {
	uint32_t tid;
	uint64_t from_ns, to_ns;
	const char *stack;
	uint64_t syscall, resource, flags;
	enum wait_action action;
	uint32_t waker, waker_pid; /* a timer if there is none */
};

static void fall_asleep(struct synthetic *capture, struct sleep sleep)
{
	ADD(sleep.from_ns, sleep.tid, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING, .syscall = sleep.syscall),
	    STACK(sleep.stack));
	ADD(sleep.from_ns, sleep.tid,
	    NAMED(WAIT_FOR, .resource = sleep.resource, .action = sleep.action, .flags = sleep.flags));
}

static void awake(struct synthetic *capture, uint64_t ns, uint32_t tid, uint32_t waker, uint32_t waker_pid)
{
	ADD(ns, tid, NAMED(WAKEUP, .context = waker ? WAKE_TASK : WAKE_TIMER, .waker = waker, .waker_pid = waker_pid),
	    STACK("give<main"));
	ADD(ns, tid, EV_SWITCH_IN);
}

static void sleep_through(struct synthetic *capture, struct sleep sleep)
{
	fall_asleep(capture, sleep);
	awake(capture, sleep.to_ns, sleep.tid, sleep.waker, sleep.waker_pid ?: PID);
}

static void resource(struct synthetic *capture, uint64_t id, enum resource_kind kind, uint64_t traits, const char *name)
{
	ADD(0, 0, NAMED(RESOURCE, .resource = id, .kind = kind, .traits = traits), TEXT(name));
}

static void every_kind_of_wait_has_its_class(void **state)
{
	static const struct {
		enum resource_kind kind;
		uint32_t traits;
		struct sleep sleep;
		const char *class;
		bool counts;
	} cases[] = {
		{RESOURCE_FILE, 0, {.action = ACTION_SYNC, .syscall = FDATASYNC}, "disk", true},
		{RESOURCE_FILE, 0, {.action = ACTION_FAULT, .syscall = -1}, "paging", true},
		{RESOURCE_MEMORY, 0, {.action = ACTION_RECLAIM, .syscall = -1}, "paging", true},
		{RESOURCE_FILE_LOCK, 0, {.action = ACTION_LOCK, .syscall = FLOCK}, "lock", true},
		{RESOURCE_PIPE, RESOURCE_WRITE_END, {.action = ACTION_WRITE, .syscall = WRITE}, "peer", true},
		{RESOURCE_PIPE, 0, {.action = ACTION_READ}, "idle", false},
		{RESOURCE_TCP, RESOURCE_CONNECTED, {.action = ACTION_READ, .flags = WAIT_FOR_REPLY}, "peer", true},
		{RESOURCE_TCP, RESOURCE_ACCEPTED, {.action = ACTION_READ}, "idle", false},
		{RESOURCE_TCP, RESOURCE_LISTENING, {.action = ACTION_ACCEPT}, "idle", false},
		{RESOURCE_CHILD, 0, {.syscall = WAIT4}, "child", true},
		{RESOURCE_TIMER, 0, {.action = ACTION_SLEEP, .syscall = NANOSLEEP}, "sleep", false},
		{RESOURCE_POLL, 0, {.syscall = EPOLL_WAIT}, "idle", false},
		{RESOURCE_POLL, 0, {.syscall = EPOLL_WAIT, .stack = "WaitEventSetWait<secure_read"}, "idle", false},
		{RESOURCE_POLL, 0, {.syscall = EPOLL_WAIT, .stack = "WaitLatch<WalWriterMain"}, "idle", false},
		{RESOURCE_POLL, 0, {.syscall = EPOLL_WAIT, .stack = "WaitLatch<ProcSleep<main"}, "lock", true},
		{RESOURCE_POLL, 0, {.syscall = EPOLL_WAIT, .stack = "WaitLatch<pg_sleep<main"}, "sleep", false},
		{RESOURCE_FILE, 0, {.syscall = FDATASYNC, .stack = "sync<LWLockAcquire"}, "disk", true},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CAPTURE(USUAL_ZONES);
		struct sleep sleep = cases[i].sleep;

		resource(capture, 1, cases[i].kind, cases[i].traits, "thing");
		sleep.tid = 101;
		sleep.from_ns = MS(10);
		sleep.to_ns = MS(30);
		sleep.resource = 1;
		sleep.stack = sleep.stack ?: "take<main";
		sleep_through(capture, sleep);
		ASK(all, waits_report, WHOLE, .idle = true);
		ASK(counted, waits_report, WHOLE);
		assert_text(all, "rows.0.class", cases[i].class);
		assert_number(all, "rows.0.wait_ns", MS(20));
		assert_rows(counted, cases[i].counts);
		assert_number(counted, "idle_ns", cases[i].counts ? 0 : MS(20));
	}
}

static void sleep_counts_only_while_a_request_is_served(void **state)
{
	(void)state;
	for (uint32_t client = 0; client <= 999; client += 999) {
		CAPTURE(USUAL_ZONES);

		sleep_through(capture, (struct sleep){.tid = 101,
						      .from_ns = MS(1),
						      .to_ns = MS(10),
						      .stack = "loop",
						      .syscall = EPOLL_WAIT,
						      .waker = client,
						      .waker_pid = client});
		nap(capture, MS(11), MS(31), 101);
		ASK(waits, waits_report, WHOLE);
		assert_number(waits, "wait_ns", client ? MS(20) : 0);
	}
}

/* 102 waits for a lock, whose holder 101 waits on a condition, which 103 signals after a sleep and some computing. */
static void wait_is_followed_to_its_root_and_makes_idle_time_count(void **state)
{
	CAPTURE(USUAL_ZONES | ZONE_BIT(ZONE_PROFILE));

	(void)state;
	block(capture, 0, 101, C, LOCK_CONDITION, 0);
	fall_asleep(capture, (struct sleep){.tid = 103, .stack = "nap<main", .syscall = NANOSLEEP});
	block(capture, MS(40), 102, A, LOCK_MUTEX, 101);
	awake(capture, MS(70), 103, 0, 0);
	for (uint64_t ms = 72; ms < 90; ms += 5)
		ADD(MS(ms), 103, EV_CPU_SAMPLE, ARGS(MS(5)), STACK(ms < 85 ? "crunch<main" : "tidy<main"));
	unblock(capture, MS(90), 101, C, 103);
	unblock(capture, MS(90), 102, A, 101);
	ASK(waits, waits_report, WHOLE);
	json_t *rows = at(&waits, "rows");
	const char *lock = streq(json_string_value(at(&waits, "rows.0.class")), "lock") ? "rows.0" : "rows.1";
	struct answer row = {.json = at(&waits, lock), .text = waits.text};

	assert_int_equal(json_array_size(rows), 3);
	assert_number(row, "other_ends.0.tid", 101);
	assert_text(row, "other_activity.0.class", "idle");
	assert_number(row, "roots.0.tid", 103);
	assert_text(row, "roots.0.class", "sleep");
	assert_number(row, "roots.0.wait_ns", MS(30));
	assert_text(row, "roots.1.stack.0", "crunch");
	assert_number(row, "roots.1.wait_ns", MS(15));
	assert_number(row, "roots.2.wait_ns", MS(5));
	assert_number(waits, "rows.2.wait_ns", MS(30));
	assert_number(waits, "idle_ns", MS(80));
}

static void lock_that_only_its_stack_shows_has_its_releaser_for_a_holder(void **state)
{
	static const char *const stacks[][2] = {
		{"std::sys::sync::mutex::futex::Mutex::lock_contended<lookup", "lock_a"},
		{"std::sys::sync::rwlock::futex::RwLock::read_contended<lookup", "lock_a"},
		{"sem_wait<PGSemaphoreLock<LWLockAcquireOrWait<XLogFlush<main", "LWLock in XLogFlush"},
		{"syscall<futex_wait<cache_lock<lookup", "lock_a"},
		{"syscall<futex_wait<await_block<lookup", NULL},
		{"syscall<futex_wait<park<next_job<run_under_lock", NULL},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(stacks); i++) {
		CAPTURE(USUAL_ZONES);

		ADD(MS(10), 102, EV_SWITCH_OUT, ARGS(THREAD_SLEEPING), STACK(stacks[i][0]));
		ADD(MS(10), 102, NAMED(LOCK_WAIT_BEGIN, .object = A, .kind = LOCK_FUTEX), STACK(stacks[i][0]));
		nap(capture, MS(10), MS(40), 101);
		unblock(capture, MS(40), 102, A, 101);
		ASK(locks, locks_report, WHOLE);
		assert_rows(locks, stacks[i][1] != NULL);
		if (!stacks[i][1])
			continue;
		assert_text(locks, "rows.0.name", stacks[i][1]);
		assert_number(locks, "rows.0.holders.0.tid", 101);
		assert_text(locks, "rows.0.holder_activity.0.reason", "nanosleep");
		assert_number(locks, "rows.0.holder_activity.0.wait_ns", MS(30));
	}
}

static void semaphore_is_a_lock_if_its_waiters_post_it(void **state)
{
	(void)state;
	for (int takes_turns = 0; takes_turns < 2; takes_turns++) {
		CAPTURE(USUAL_ZONES);

		for (uint64_t turn = 0; turn < 10; turn++) {
			uint32_t waiter = 101 + turn % 2;

			block(capture, MS(10 * turn), waiter, A, LOCK_SEMAPHORE, 0);
			unblock(capture, MS(10 * turn + 10), waiter, A, takes_turns ? 203 - waiter : 103);
		}
		ASK(locks, locks_report, WHOLE);
		assert_number(locks, "wait_ns", takes_turns ? MS(90) : 0);
	}
}

/* The holder is seen in one of every eight of its syncs, each of which is 75% of a turn. The rest of its time is
 * unknown, and CPU samples account for that. */
static void sampled_waits_of_a_holder_count_for_those_they_stand_for(void **state)
{
	CAPTURE(USUAL_ZONES | ZONE_BIT(ZONE_PROFILE));

	(void)state;
	resource(capture, 1, RESOURCE_FILE, 0, "journal");
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		if (zone == ZONE_SCHED || zone == ZONE_LOCKWAIT)
			ADD(0, 0,
			    NAMED(ZONE_STATE, .zone = zone, .state = ZONE_SAMPLED, .long_wait = MS(10),
				  .wait_rate = 8));
	block(capture, MS(1), 102, A, LOCK_MUTEX, 101);
	for (uint64_t ms = 1; ms < 801; ms += 32) {
		fall_asleep(capture, (struct sleep){.tid = 101,
						    .from_ns = MS(ms),
						    .stack = "flush",
						    .syscall = FDATASYNC,
						    .resource = 1,
						    .action = ACTION_SYNC});
		ADD(MS(ms + 3), 101, EV_WAKEUP, ARGS(WAKE_HARDIRQ));
		ADD(MS(ms + 3), 101, NAMED(SWITCH_IN, .weight = 8));
		ADD(MS(ms + 9), 101, EV_CPU_SAMPLE, ARGS(MS(8)), STACK("crunch"));
	}
	unblock(capture, MS(801), 102, A, 101);
	ASK(waits, waits_report, WHOLE);
	assert_text(waits, "rows.0.roots.0.object", "journal");
	assert_number(waits, "rows.0.roots.0.wait_ns", MS(600));
	assert_text(waits, "rows.0.roots.1.stack.0", "crunch");
	assert_number(waits, "rows.0.roots.1.wait_ns", MS(200));
	assert_number(waits, "rows.1.wait_ns", MS(600));
	assert_number(waits, "rows.1.count", 200);
	assert_true(json_number_value(at(&waits, "rows.1.wait_ns_interval.0")) < MS(600));
	assert_says(&waits, "Waits under 10 ms were sampled");
}

static void critical_path_crosses_processes(void **state)
{
	CAPTURE(USUAL_ZONES);

	(void)state;
	synthetic_process(capture, 0, OTHER_PID, "child");
	resource(capture, 1, RESOURCE_CHILD, 0, "child");
	resource(capture, 2, RESOURCE_TCP, RESOURCE_CONNECTED, "TCP to 127.0.0.1:5432");
	ADD(0, 0, NAMED(OTHER_END, .resource = 1, .count = 1, .pid = OTHER_PID), TEXT("child"));
	ADD(0, 0, NAMED(OTHER_END, .resource = 2, .count = 1, .pid = 300), TEXT("database"));
	fall_asleep(capture, (struct sleep){.tid = 101, .stack = "run<main", .syscall = WAIT4, .resource = 1});
	fall_asleep(capture, (struct sleep){.tid = OTHER_PID,
					    .from_ns = MS(10),
					    .stack = "query<main",
					    .syscall = READ,
					    .resource = 2,
					    .action = ACTION_READ,
					    .flags = WAIT_FOR_REPLY});
	capture->end_ns = MS(100);
	ASK(path, critical_path_report, ONLY(101));
	assert_number(path, "rows.0.pid", OTHER_PID);
	assert_number(path, "rows.0.time_ns", MS(90));
	assert_text(path, "rows.0.object", "TCP to 127.0.0.1:5432");
	assert_says(&path, "in query < main, waiting for database/300");
}

/* The holder first sleeps for a second, and then makes far more switches than its history has room for. */
static void long_wait_keeps_its_shares_when_steps_are_folded(void **state)
{
	CAPTURE(USUAL_ZONES);
	const uint64_t turns = 30000, turn_ns = 10 * NS_PER_US;

	(void)state;
	block(capture, MS(1), 102, A, LOCK_MUTEX, 101);
	nap(capture, MS(1), MS(1001), 101);
	for (uint64_t turn = 0; turn < turns; turn++)
		sleep_through(capture, (struct sleep){.tid = 101,
						      .from_ns = MS(1001) + turn * turn_ns,
						      .to_ns = MS(1001) + turn * turn_ns + turn_ns / 2,
						      .stack = "put",
						      .syscall = WRITE});
	unblock(capture, MS(1001) + turns * turn_ns, 102, A, 101);
	ASK(path, critical_path_report, ONLY(102));
	assert_in_range(json_number_value(at(&path, "total_ns")), MS(1300), MS(1301));
	assert_in_range(json_number_value(at(&path, "rows.0.time_ns")), MS(995), MS(1005));
	assert_in_range(json_number_value(at(&path, "rows.1.time_ns")), MS(148), MS(153));
}

enum twist {
	NO_TWIST,
	KILLED,
	OUTSIDER_READS,
	ENDS_CUT_SHORT,
	READER_HAS_A_THREAD,
	POLLED,
	TIMED,
	FIFO,
	READ_AFTER_THE_WINDOW,
	TWIST_COUNT,
};

/* Two processes, each of which writes to a full pipe that the other reads. */
static void cross_pipes(struct synthetic *capture, enum twist twist)
{
	for (uint32_t i = 0; i < 2; i++) {
		bool extra = i == 0 && (twist == OUTSIDER_READS || twist == ENDS_CUT_SHORT);

		synthetic_process(capture, 0, OTHER_PID + i, "filter");
		resource(capture, 1 + i, RESOURCE_PIPE, RESOURCE_WRITE_END, twist == FIFO ? "/run/fifo" : "pipe:[7]");
		ADD(0, 0, NAMED(OTHER_END, .resource = 1 + i, .count = 1 + extra, .pid = OTHER_PID + !i),
		    TEXT("filter"));
		if (extra && twist == OUTSIDER_READS)
			ADD(0, 0, NAMED(OTHER_END, .resource = 1, .index = 1, .count = 2, .pid = 300), TEXT("cat"));
	}
	if (twist == READER_HAS_A_THREAD)
		synthetic_thread(capture, 0, OTHER_PID, OTHER_PID + 5, "helper");
	for (uint32_t i = 0; i < 2; i++)
		fall_asleep(capture, (struct sleep){.tid = OTHER_PID + i,
						    .from_ns = MS(1),
						    .stack = "put",
						    .syscall = WRITE,
						    .resource = 1 + i,
						    .action = ACTION_WRITE,
						    .flags = twist == POLLED  ? WAIT_POLLED
							     : twist == TIMED ? WAIT_TIMED
									      : 0});
	for (uint32_t i = 0; i < 2 && (twist == KILLED || twist == READ_AFTER_THE_WINDOW); i++) {
		awake(capture, MS(400 + i), OTHER_PID + i, 999, 999);
		if (twist == KILLED)
			ADD(MS(400 + i), OTHER_PID + i, NAMED(PROGRAM_EXIT, .pid = OTHER_PID + i, .signal = 2));
	}
	capture->end_ns = MS(500);
}

static void cycle_through_pipes_is_proved_only_if_nobody_else_can_read(void **state)
{
	(void)state;
	for (enum twist twist = 0; twist < TWIST_COUNT; twist++) {
		CAPTURE(USUAL_ZONES);

		cross_pipes(capture, twist);
		ASK(answer, deadlock_report, .filter.to_ns = twist == READ_AFTER_THE_WINDOW ? MS(300) : UINT64_MAX);
		assert_int_equal(answer.deadlocked, twist == NO_TWIST || twist == KILLED);
		assert_says(&answer, answer.deadlocked ? "2 processes, 2 pipes." : "No cycle was proved. 2 of ");
	}
}

static void untraced_holder_is_never_taken_for_a_traced_thread(void **state)
{
	(void)state;
	for (uint32_t stranger = 1; stranger < 8; stranger++) {
		CAPTURE(USUAL_ZONES);

		block(capture, MS(1), 103, C, LOCK_MUTEX, stranger);
		block(capture, MS(2), 101, A, LOCK_MUTEX, 102);
		block(capture, MS(2), 102, B, LOCK_MUTEX, 101);
		capture->end_ns = MS(500);
		ASK(answer, deadlock_report, WHOLE);
		assert_true(answer.deadlocked);
		assert_number(answer, "still_waiting.0.holder.tid", stranger);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_kind_of_wait_has_its_class),
		cmocka_unit_test(sleep_counts_only_while_a_request_is_served),
		cmocka_unit_test(wait_is_followed_to_its_root_and_makes_idle_time_count),
		cmocka_unit_test(lock_that_only_its_stack_shows_has_its_releaser_for_a_holder),
		cmocka_unit_test(semaphore_is_a_lock_if_its_waiters_post_it),
		cmocka_unit_test(sampled_waits_of_a_holder_count_for_those_they_stand_for),
		cmocka_unit_test(cycle_through_pipes_is_proved_only_if_nobody_else_can_read),
		cmocka_unit_test(critical_path_crosses_processes),
		cmocka_unit_test(long_wait_keeps_its_shares_when_steps_are_folded),
		cmocka_unit_test(untraced_holder_is_never_taken_for_a_traced_thread),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
