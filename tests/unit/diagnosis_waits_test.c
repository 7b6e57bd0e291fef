/* The summary's rules for locks, disks, peers and sleeps. Each is swept from harmless to harmful. */
#include "tests/unit/diagnosis_fixture.h"

static void each_kind_of_wait_is_a_finding_only_if_it_takes_much_time(void **state)
{
	static const struct {
		enum resource_kind kind;
		struct pause pause;
		const char *cause;
	} cases[] = {
		{RESOURCE_FILE, {.action = ACTION_SYNC, .syscall = FDATASYNC}, "disk"},
		{RESOURCE_MAPPING, {.action = ACTION_FAULT, .syscall = -1}, "paging"},
		{RESOURCE_FILE_LOCK, {.action = ACTION_LOCK, .waker = STRANGER}, "lock"},
		{RESOURCE_TCP, {.action = ACTION_READ, .flags = WAIT_FOR_REPLY, .waker = STRANGER}, "peer"},
		{RESOURCE_PIPE, {.action = ACTION_WRITE, .syscall = WRITE, .waker = STRANGER}, "peer"},
		{RESOURCE_TIMER, {.action = ACTION_SLEEP, .syscall = NANOSLEEP}, "sleep"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		for (uint64_t ns = MS(1); ns <= MS(27); ns *= 3) {
			SCENE(1);
			struct pause pause = cases[i].pause;

			pause.ns = ns;
			pause.stack = "step<serve<main";
			pause.resource = THING;
			name_thing(capture, cases[i].kind, 0, "thing");
			while (now_ns < LENGTH_NS) {
				AWAIT_REQUEST(MS(49) - ns);
				run(capture, "serve<main", MS(1));
				wait_in(capture, PID, pause);
			}
			EXPECT(summary, ns >= MS(9) ? cases[i].cause : NULL, "step");
			if (ns >= MS(9) && cases[i].kind != RESOURCE_TIMER)
				assert_text(summary, "rows.0.object", "thing");
			if (ns >= MS(9) && pause.waker)
				assert_number(summary, "rows.0.other_end.pid", STRANGER);
		}
	}
}

static void a_few_sampled_waits_make_no_finding(void **state)
{
	for (unsigned count = 4; count <= 64; count *= 4) {
		SCENE(1);

		name_thing(capture, RESOURCE_FILE, 0, "/srv/index");
		ADD(0, 0,
		    NAMED(ZONE_STATE, .zone = ZONE_SCHED, .state = ZONE_SAMPLED, .long_wait = MS(10),
			  .wait_rate = 4096 / count));
		for (unsigned i = 0; i < count; i++) {
			now_ns += LENGTH_NS / count;
			PAUSE(.ns = MS(1), .stack = "fetch<main", .resource = THING, .action = ACTION_READ,
			      .weight = 4096 / count);
		}
		ASK(summary, summary_report, WHOLE);
		assert_rows(summary, count >= 20);
		assert_int_equal(strstr(summary.text, "Too few samples to judge") != NULL, count < 20);
	}
}

static void one_long_sampled_wait_does_not_hide_the_many_short_ones(void **state)
{
	SCENE(1);

	name_thing(capture, RESOURCE_FILE, 0, "/srv/index");
	ADD(0, 0, NAMED(ZONE_STATE, .zone = ZONE_SCHED, .state = ZONE_SAMPLED, .long_wait = MS(10), .wait_rate = 256));
	for (unsigned i = 0; i < 60; i++) {
		now_ns += MS(50);
		PAUSE(.ns = i ? 100 * NS_PER_US : MS(4), .stack = "fetch<main", .resource = THING,
		      .action = ACTION_READ, .weight = 256);
	}
	EXPECT(summary, "disk", "fetch");
}

static void quick_replies_are_no_finding_however_many(void **state)
{
	SCENE(1);

	name_thing(capture, RESOURCE_TCP, RESOURCE_CONNECTED, "TCP to 10.0.0.7:6379");
	while (now_ns < MS(1000)) {
		run(capture, "query<main", 20 * NS_PER_US);
		PAUSE(.ns = 200 * NS_PER_US, .stack = "query<main", .resource = THING, .action = ACTION_READ,
		      .flags = WAIT_FOR_REPLY);
	}
	EXPECT(summary, NULL, NULL);
	assert_says(&summary, "had no time to spare, and spent 91% of it waiting for a peer.");
}

static void an_event_loop_has_its_slow_upstream_named(void **state)
{
	for (uint64_t reply_ns = MS(20); reply_ns <= MS(320); reply_ns *= 4) {
		SCENE(1);

		name_thing(capture, RESOURCE_TCP, RESOURCE_CONNECTED, "TCP to 10.0.0.7:80");
		for (uint64_t request = 1; now_ns < LENGTH_NS; request++) {
			run(capture, "forward<loop<main", MS(1));
			POLL(reply_ns);
			ADD(now_ns, PID,
			    NAMED(REPLY_WAIT, .request = request, .resource = THING, .state = REPLY_RECEIVED,
				  .age = reply_ns, .length = reply_ns, .stands_for = reply_ns));
		}
		EXPECT(summary, reply_ns > MS(20) ? "peer" : NULL, NULL);
		if (reply_ns > MS(20))
			assert_text(summary, "rows.0.object", "TCP to 10.0.0.7:80");
	}
}

static void a_thread_that_paces_itself_is_not_blamed_for_sleeping(void **state)
{
	static const struct {
		const char *stack, *cause;
	} cases[] = {{"work<main", NULL}, {"sleep_ms<work<main", NULL}, {"sleep_ms<upload<work<main", "sleep"}};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCENE(1);

		name_thing(capture, RESOURCE_PIPE, 0, "pipe:[7]");
		while (now_ns < LENGTH_NS) {
			PAUSE(.ns = MS(1), .stack = "take_job<work<main", .resource = THING, .action = ACTION_READ,
			      .waker = STRANGER);
			run(capture, "work<main", MS(1));
			PAUSE(.ns = MS(30), .stack = cases[i].stack, .syscall = NANOSLEEP);
		}
		EXPECT(summary, cases[i].cause, NULL);
	}
}

static void a_lock_whose_holder_sleeps_or_runs_is_one_finding_with_both_stacks(void **state)
{
	for (int runs = 0; runs <= 1; runs++) {
		SCENE(2);

		ADD(0, PID, EV_OBJECT_NAME, ARGS(A), TEXT("lock_a"));
		while (now_ns < LENGTH_NS) {
			AWAIT_REQUEST(MS(1));
			block(capture, now_ns, SECOND, A, LOCK_MUTEX, PID);
			if (runs)
				run(capture, "flush<serve<main", MS(80));
			else
				PAUSE(.ns = MS(80), .stack = "flush<serve<main", .syscall = NANOSLEEP);
			unblock(capture, now_ns, SECOND, A, PID);
		}
		EXPECT(summary, "lock", "take");
		assert_text(summary, "rows.0.object", "lock_a");
		assert_number(summary, "rows.0.tid", SECOND);
		assert_number(summary, "rows.0.other_end.tid", PID);
		assert_text(summary, "rows.0.other_end.stack.0", "flush");
		assert_says(&summary, runs ? "running in flush" : "asleep in flush");
	}
}

static void a_wait_for_a_thread_of_the_same_process_goes_to_its_root(void **state)
{
	const struct pause call = {
		.stack = "call<main", .resource = THING, .action = ACTION_READ, .flags = WAIT_FOR_REPLY, .waker = PID};
	SCENE(2);

	name_thing(capture, RESOURCE_TCP, RESOURCE_CONNECTED, "TCP to 127.0.0.1:80");
	while (now_ns < LENGTH_NS) {
		begin_pause(capture, SECOND, call);
		PAUSE(.ns = MS(40), .stack = "answer<main", .syscall = NANOSLEEP);
		end_pause(capture, SECOND, call);
		run(capture, "answer<main", MS(1));
	}
	EXPECT(summary, "sleep", "answer");
	assert_says(&summary, "behind it  app/101");
}

static void a_semaphore_counts_within_a_request_and_not_between_two(void **state)
{
	for (int is_dispatcher = 0; is_dispatcher <= 1; is_dispatcher++) {
		SCENE(2);

		/* A wait of which nothing is known makes no dispatcher. */
		wait_in(capture, SECOND, (struct pause){.ns = MS(1), .stack = "main", .syscall = UINT64_MAX});
		while (now_ns < LENGTH_NS) {
			AWAIT_REQUEST(MS(1));
			block(capture, now_ns, PID, A, LOCK_SEMAPHORE, 0);
			wait_in(capture, SECOND,
				(struct pause){.ns = MS(30), .stack = "throttle<main", .syscall = NANOSLEEP});
			wait_in(capture, SECOND,
				(struct pause){.ns = is_dispatcher, .stack = "main", .syscall = EPOLL_WAIT});
			unblock(capture, now_ns, PID, A, SECOND);
			run(capture, "serve<main", MS(1));
		}
		ASK(summary, summary_report, WHOLE);
		assert_int_equal(strstr(summary.text, "behind it  app/100, blocked on semaphore") != NULL,
				 !is_dispatcher);
	}
}

static void a_pipe_is_waited_for_only_if_its_writer_cannot_go_faster(void **state)
{
	const struct pause input = {.stack = "load<main", .resource = THING, .action = ACTION_READ, .waker = STRANGER};

	for (uint64_t rest_ns = 0; rest_ns <= MS(40); rest_ns += MS(40)) {
		SCENE(1);

		name_thing(capture, RESOURCE_PIPE, 0, "pipe:[7]");
		ADD(0, 0, NAMED(SYNC_PROCESS, .pid = STRANGER, .peer_of = PID), TEXT("stranger"));
		ADD(0, STRANGER, NAMED(SYNC_THREAD, .pid = STRANGER, .state = THREAD_RUNNING), TEXT("stranger"));
		while (now_ns < LENGTH_NS) {
			begin_pause(capture, PID, input);
			wait_in(capture, STRANGER,
				(struct pause){.ns = rest_ns, .stack = "main", .syscall = NANOSLEEP});
			run_in(capture, STRANGER, synthetic_stack(capture, "unpack<main"), MS(20));
			end_pause(capture, PID, input);
			run(capture, "load<main", 100 * NS_PER_US);
		}
		EXPECT(summary, rest_ns ? NULL : "peer", "load");
		if (!rest_ns)
			assert_text(summary, "rows.0.other_end.stack.0", "unpack");
	}
}

static void an_upstream_that_never_answers_is_mentioned(void **state)
{
	for (int is_stream = 0; is_stream <= 1; is_stream++) {
		SCENE(1);

		name_thing(capture, RESOURCE_TCP, RESOURCE_CONNECTED, "TCP to 10.0.0.7:80");
		run(capture, "forward<loop<main", MS(1));
		POLL(LENGTH_NS);
		ADD(now_ns, PID,
		    NAMED(REPLY_WAIT, .request = 1, .resource = THING, .state = REPLY_PENDING,
			  .flags = is_stream ? WAIT_SENT_AGAIN : 0, .age = MS(30000), .length = MS(30000),
			  .stands_for = LENGTH_NS));
		EXPECT(summary, NULL, NULL);
		assert_int_equal(strstr(summary.text, "on TCP to 10.0.0.7:80 had no reply for 30 s") != NULL,
				 !is_stream);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_kind_of_wait_is_a_finding_only_if_it_takes_much_time),
		cmocka_unit_test(a_few_sampled_waits_make_no_finding),
		cmocka_unit_test(one_long_sampled_wait_does_not_hide_the_many_short_ones),
		cmocka_unit_test(quick_replies_are_no_finding_however_many),
		cmocka_unit_test(an_event_loop_has_its_slow_upstream_named),
		cmocka_unit_test(a_thread_that_paces_itself_is_not_blamed_for_sleeping),
		cmocka_unit_test(a_lock_whose_holder_sleeps_or_runs_is_one_finding_with_both_stacks),
		cmocka_unit_test(a_wait_for_a_thread_of_the_same_process_goes_to_its_root),
		cmocka_unit_test(a_semaphore_counts_within_a_request_and_not_between_two),
		cmocka_unit_test(a_pipe_is_waited_for_only_if_its_writer_cannot_go_faster),
		cmocka_unit_test(an_upstream_that_never_answers_is_mentioned),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
