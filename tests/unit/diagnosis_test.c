/* The summary's rules, on captures made by hand. Each is swept from harmless to harmful, to see it stay quiet too. */
#include "tests/unit/report_fixture.h"

#define READ 0
#define WRITE 1
#define FDATASYNC 75
#define EPOLL_WAIT 232
#define TICK_NS MS(10)
#define LENGTH_NS MS(5000)
#define SECOND (PID + 1)
#define STRANGER 900
#define DEFAULT_ZONES (USUAL_ZONES | ZONE_BIT(ZONE_PROFILE) | ZONE_BIT(ZONE_COUNTERS))

/* The process has `threads` threads, and the time moves on with what the first one does. */
#define SCENE(threads)                                                         \
	_cleanup_(synthetic_freep) struct synthetic *capture = stage(threads); \
	now_ns = 0

enum {
	THING = 1,
	CLIENT,
	CPU
};

struct pause {
	uint64_t ns;
	const char *stack;
	uint64_t syscall, resource, flags;
	enum wait_action action;
	uint32_t waker; /* a timer if there is none */
	uint32_t weight;
};

static uint64_t now_ns;

static struct synthetic *stage(unsigned threads)
{
	struct synthetic *capture = synthetic_new();

	synthetic_zones(capture, DEFAULT_ZONES);
	ADD(0, 0, NAMED(SYNC_PROCESS, .pid = PID), TEXT("app"));
	for (uint32_t tid = PID; tid < PID + threads; tid++)
		ADD(0, tid, NAMED(SYNC_THREAD, .pid = PID, .state = THREAD_RUNNING), TEXT("app"));
	ADD(0, 0, NAMED(RESOURCE, .resource = CLIENT, .kind = RESOURCE_TCP, .traits = RESOURCE_ACCEPTED),
	    TEXT("TCP from 10.0.0.9"));
	ADD(0, 0, NAMED(RESOURCE, .resource = CPU, .kind = RESOURCE_CPU), TEXT("a CPU"));
	return capture;
}

static void sample(struct synthetic *capture, uint32_t tid, uint32_t stack)
{
	ADD(now_ns, tid, NAMED(CPU_SAMPLE, .period = TICK_NS), .stack = stack);
}

/* It is sampled at each tick that falls into that time. */
static void run_in(struct synthetic *capture, uint32_t tid, uint32_t stack, uint64_t ns)
{
	uint64_t end_ns = now_ns + ns;

	for (now_ns = (now_ns / TICK_NS + 1) * TICK_NS; now_ns <= end_ns; now_ns += TICK_NS)
		sample(capture, tid, stack);
	now_ns = end_ns;
	capture->end_ns = now_ns;
}

static void run(struct synthetic *capture, const char *stack, uint64_t ns)
{
	run_in(capture, PID, synthetic_stack(capture, stack), ns);
}

static uint32_t under_kernel(struct synthetic *capture, const char *function, const char *stack)
{
	struct dictionary *dictionary = builder_dictionary(capture->builder);
	const struct stack *user = dictionary_stack(dictionary, synthetic_stack(capture, stack));
	uint32_t frames[STACK_MAX_FRAMES];

	frames[0] =
		dictionary_add_location(dictionary, &(struct location){.symbol = function, .kind = FRAME_KIND_KERNEL});
	memcpy(frames + 1, user->frames, user->depth * sizeof(*frames));
	return dictionary_add_stack(dictionary, &(struct stack){.frames = frames, .depth = user->depth + 1});
}

static void begin_pause(struct synthetic *capture, uint32_t tid, struct pause pause)
{
	ADD(now_ns, tid, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING, .syscall = pause.syscall), STACK(pause.stack));
	ADD(now_ns, tid, NAMED(WAIT_FOR, .resource = pause.resource, .action = pause.action, .flags = pause.flags));
}

static void end_pause(struct synthetic *capture, uint32_t tid, struct pause pause)
{
	ADD(now_ns, tid,
	    NAMED(WAKEUP, .context = pause.waker ? WAKE_TASK : WAKE_TIMER, .waker = pause.waker,
		  .waker_pid = pause.waker == STRANGER ? STRANGER : PID),
	    TEXT(pause.waker == STRANGER ? "stranger" : ""));
	ADD(now_ns, tid, NAMED(SWITCH_IN, .weight = pause.weight));
}

static void wait_in(struct synthetic *capture, uint32_t tid, struct pause pause)
{
	if (pause.ns == 0)
		return;
	begin_pause(capture, tid, pause);
	now_ns += pause.ns;
	end_pause(capture, tid, pause);
}

#define PAUSE(...) wait_in(capture, PID, (struct pause){__VA_ARGS__})
#define AWAIT_REQUEST(length_ns)                                                                          \
	PAUSE(.ns = (length_ns), .stack = "next_request<serve<main", .syscall = READ, .resource = CLIENT, \
	      .action = ACTION_READ, .waker = STRANGER)
#define POLL(length_ns) \
	PAUSE(.ns = (length_ns), .stack = "poll_events<loop<main", .syscall = EPOLL_WAIT, .waker = STRANGER)

static void name_thing(struct synthetic *capture, enum resource_kind kind, uint64_t traits, const char *name)
{
	ADD(0, 0,
	    NAMED(RESOURCE, .resource = THING, .kind = kind, .traits = traits,
		  .amount = kind == RESOURCE_QUOTA ? MS(10) : 0, .period = MS(100)),
	    TEXT(name));
}

/* A NULL cause is no finding, and then the answer must still say where the time went. */
static struct answer expect(struct synthetic *capture, const char *cause, const char *function)
{
	struct answer answer = ask(capture, &summary_report, (struct report_options){WHOLE});
	json_t *rows = at(&answer, "rows");

	assert_says(&answer, "\nWhere the time went (");
	if (json_array_size(rows) != (cause ? 1 : 0))
		fail_msg("expected %s:\n%s", cause ?: "no finding", answer.text);
	if (!cause) {
		assert_says(&answer, "\nNo problem found");
		return answer;
	}
	assert_text(answer, "rows.0.cause", cause);
	if (function)
		assert_text(answer, "rows.0.function", function);
	return answer;
}

#define EXPECT(name, cause, function) _cleanup_(answer_free) struct answer name = expect(capture, cause, function)

static void one_hot_function_is_a_finding_and_even_work_is_not(void **state)
{
	static const char *const stages[] = {"parse<serve<main", "plan<serve<main", "join<serve<main",
					     "format<serve<main"};

	for (unsigned percent = 0; percent <= 100; percent += 20) {
		SCENE(1);

		for (unsigned i = 0; i < 500; i++)
			run(capture, i % 5 * 20 < percent ? "std::__sort<rank<serve<main" : stages[i % 4], TICK_NS);
		EXPECT(summary, percent >= 60 ? "cpu" : NULL, "rank");
		if (percent >= 60)
			assert_float_equal(json_number_value(at(&summary, "rows.0.share")), percent / 100.0, 0.01);
	}
}

static void a_function_is_hot_together_with_its_helper(void **state)
{
	static const char *const stacks[] = {"match<serve<main", "match_star<match<serve<main", "match<serve<main",
					     "match_star<match<serve<main", "parse<serve<main"};
	SCENE(1);

	for (unsigned i = 0; i < 500; i++)
		run(capture, stacks[i % ARRAY_SIZE(stacks)], TICK_NS);
	EXPECT(summary, "cpu", "match");
}

static void an_operation_far_below_the_loop_is_hot_and_the_dispatcher_is_not(void **state)
{
	static const char *const steps[] = {"fetch", "check", "unpack", "compare"};

	for (int deep = 0; deep <= 1; deep++) {
		SCENE(1);

		for (unsigned i = 0; i < 500; i++) {
			_free_ char *stack = xasprintf("%s<%shandle<serve<main", steps[i % 4],
						       deep ? "scan<count<execute<query<" : "");

			AWAIT_REQUEST(NS_PER_US);
			run(capture, stack, TICK_NS);
		}
		EXPECT(summary, deep ? "cpu" : NULL, "scan");
	}
}

static void sending_and_receiving_is_not_hot_code(void **state)
{
	for (int network = 0; network <= 1; network++) {
		SCENE(1);

		run_in(capture, PID, under_kernel(capture, network ? "tcp_sendmsg" : "vfs_statx", "reply<main"),
		       LENGTH_NS);
		EXPECT(summary, network ? NULL : "cpu", "reply");
	}
}

static void a_function_is_not_hot_in_an_idle_program_or_by_a_few_samples(void **state)
{
	for (int brief = 0; brief <= 1; brief++) {
		SCENE(1);

		while (now_ns < (brief ? MS(150) : LENGTH_NS)) {
			AWAIT_REQUEST(brief ? 0 : MS(37));
			run(capture, "rank<serve<main", TICK_NS);
		}
		EXPECT(summary, NULL, NULL);
	}
}

static void a_spin_has_many_empty_calls_for_each_useful_one(void **state)
{
	for (unsigned empty = 1; empty <= 64; empty *= 4) {
		SCENE(1);
		uint32_t stack = under_kernel(capture, "sock_read_iter", "drain<main");

		for (unsigned i = 0; now_ns < MS(400); i++) {
			ADD(now_ns, PID,
			    NAMED(SYSCALL_EXIT, .number = READ, .result = i % (empty + 1) ? -EAGAIN : 100));
			run_in(capture, PID, stack, 50 * NS_PER_US);
		}
		EXPECT(summary, empty >= 10 ? "spin" : NULL, "drain");
		if (empty >= 10)
			assert_says(&summary, "mostly read failing with EAGAIN");
	}
}

static void polling_between_pieces_of_work_is_no_spin(void **state)
{
	SCENE(1);

	while (now_ns < MS(400)) {
		ADD(now_ns, PID, NAMED(SYSCALL_EXIT, .number = EPOLL_WAIT, .result = 0));
		run(capture, "simulate<main", 50 * NS_PER_US);
	}
	EXPECT(summary, "cpu", "simulate");
}

static void a_stall_is_found_whether_or_not_the_loop_blocks(void **state)
{
	static const char *const stages[] = {"parse<loop<main", "look_up<loop<main", "reply<loop<main"};

	for (uint64_t stall_ns = MS(20); stall_ns <= MS(320); stall_ns *= 4) {
		for (int blocks = 0; blocks <= 1; blocks++) {
			SCENE(1);

			/* The capture begins in a stall. */
			for (unsigned i = 0; i < 500; i++) {
				if (i % 100 == 0)
					run(capture, "next_entry<sweep<loop<main", stall_ns);
				run(capture, stages[i % 3], blocks ? MS(1) : TICK_NS);
				POLL(blocks ? MS(6) : 0);
			}
			EXPECT(summary, stall_ns >= MS(50) ? "stall" : NULL, "next_entry");
			if (stall_ns >= MS(50))
				assert_says(&summary, "running in  next_entry < sweep < loop < main\n");
			if (stall_ns >= MS(50) && blocks)
				assert_says(&summary, "the event loop of app/100 stalled 5 times");
		}
	}
}

static void the_phases_of_a_batch_job_are_no_stalls(void **state)
{
	static const char *const phases[] = {"load<main", "clean<main", "sort<main", "merge<main", "save<main"};

	for (unsigned rounds = 1; rounds <= 3; rounds++) {
		SCENE(1);

		for (unsigned i = 0; i < rounds * ARRAY_SIZE(phases); i++)
			run(capture, phases[i % ARRAY_SIZE(phases)], MS(900) / rounds);
		EXPECT(summary, NULL, NULL);
	}
}

static void an_event_loop_that_blocks_now_and_then_stalls(void **state)
{
	SCENE(1);

	name_thing(capture, RESOURCE_FILE, 0, "/srv/state");
	for (unsigned i = 1; i <= 1000; i++) {
		POLL(MS(4));
		run(capture, "serve<loop<main", 100 * NS_PER_US);
		PAUSE(.ns = i % 400 ? 0 : MS(150), .stack = "save<loop<main", .syscall = FDATASYNC, .resource = THING,
		      .action = ACTION_SYNC);
	}
	EXPECT(summary, "stall", "save");
	assert_text(summary, "rows.0.object", "/srv/state");
}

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

static void waiting_for_a_cpu_names_the_taker_or_the_quota(void **state)
{
	static const char *const stages[] = {"parse<main", "plan<main", "join<main"};

	for (uint64_t wait_ns = MS(1); wait_ns <= MS(100); wait_ns *= 10) {
		for (int throttled = 0; throttled <= 1; throttled++) {
			SCENE(1);

			name_thing(capture, RESOURCE_QUOTA, 0, "/shop");
			for (unsigned i = 0; now_ns < LENGTH_NS; i++) {
				run(capture, stages[i % 3], TICK_NS);
				ADD(now_ns, PID, NAMED(SWITCH_OUT, .state = THREAD_RUNNABLE));
				ADD(now_ns, PID,
				    NAMED(WAIT_FOR, .resource = throttled ? THING : CPU, .action = ACTION_RUN,
					  .holder_pid = throttled ? 0 : STRANGER),
				    TEXT("stranger"));
				now_ns += wait_ns;
				ADD(now_ns, PID, EV_SWITCH_IN);
			}
			EXPECT(summary, wait_ns < MS(10) ? NULL : throttled ? "throttled" : "no-cpu", NULL);
			if (wait_ns >= MS(10))
				assert_says(&summary, throttled ? "the CPU quota of /shop (10 ms in each 100 ms)"
								: "stranger/900 (100%)");
		}
	}
}

static void a_peer_is_no_part_of_the_target(void **state)
{
	SCENE(1);

	ADD(0, 0, NAMED(SYNC_PROCESS, .pid = STRANGER, .peer_of = PID), TEXT("stranger"));
	ADD(0, STRANGER, NAMED(SYNC_THREAD, .pid = STRANGER, .state = THREAD_RUNNING), TEXT("stranger"));
	run(capture, "serve<main", MS(1));
	begin_pause(capture, PID, (struct pause){.stack = "loop<main", .syscall = EPOLL_WAIT});
	run_in(capture, STRANGER, synthetic_stack(capture, "crunch<main"), LENGTH_NS);
	EXPECT(summary, NULL, NULL);
	assert_number(summary, "time.useful_ns", MS(1));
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

static void only_steady_growth_is_a_finding(void **state)
{
	static const struct {
		uint64_t step_bytes, period;
		const char *cause, *levels;
	} cases[] = {
		{0, 100, NULL, "\nMemory, descriptors and threads are level.\n"},
		{MIB, 7, NULL, "\nMemory rose from"},
		{MIB, 100, "memory", "\nMemory rose from 52 MB to 72 MB. Descriptors and threads are level.\n"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCENE(1);

		for (uint64_t reading = 0; reading < 20; reading++) {
			ADD(now_ns, 0,
			    NAMED(PROCESS_RESOURCES, .pid = PID, .descriptors = 9, .threads = 1,
				  .anonymous = 50 * MIB + reading % cases[i].period * cases[i].step_bytes));
			ADD(now_ns, 0, NAMED(PROCESS_COUNTERS, .pid = PID));
			run(capture, "serve<main", MS(1));
			AWAIT_REQUEST(MS(249));
		}
		EXPECT(summary, cases[i].cause, NULL);
		assert_says(&summary, cases[i].levels);
	}
}

static void a_deadlock_is_the_one_finding_and_sets_the_status(void **state)
{
	SCENE(2);

	block(capture, MS(1), PID, A, LOCK_MUTEX, SECOND);
	block(capture, MS(1), SECOND, B, LOCK_MUTEX, PID);
	capture->end_ns = LENGTH_NS;
	EXPECT(summary, "deadlock", NULL);
	assert_true(summary.deadlocked);
}

static void a_peer_has_findings_of_its_own_only_if_it_is_asked_about(void **state)
{
	for (int hangs = 0; hangs <= 1; hangs++) {
		SCENE(1);

		name_thing(capture, RESOURCE_FILE_LOCK, 0, "/run/other.lock");
		ADD(0, 0, NAMED(SYNC_PROCESS, .pid = STRANGER, .peer_of = PID), TEXT("stranger"));
		ADD(0, STRANGER, NAMED(SYNC_THREAD, .pid = STRANGER, .state = THREAD_RUNNING), TEXT("stranger"));
		run(capture, "serve<main", MS(1));
		begin_pause(capture, PID, (struct pause){.stack = "loop<main", .syscall = EPOLL_WAIT});
		if (hangs)
			begin_pause(capture, STRANGER,
				    (struct pause){.stack = "take<main", .resource = THING, .action = ACTION_LOCK});
		else
			run_in(capture, STRANGER, synthetic_stack(capture, "crunch<main"), LENGTH_NS);
		capture->end_ns = LENGTH_NS + MS(1);
		EXPECT(summary, NULL, NULL);
		ASK(of_peer, summary_report, .filter = {.to_ns = UINT64_MAX, .pids = {(uint32_t[]){STRANGER}, 1}});
		assert_text(of_peer, "rows.0.cause", hangs ? "hang" : "cpu");
	}
}

static void a_hang_on_a_unix_socket_says_that_the_request_is_inferred(void **state)
{
	SCENE(1);

	name_thing(capture, RESOURCE_UNIX, RESOURCE_CONNECTED, "Unix socket to /run/bus");
	run(capture, "main", MS(1));
	begin_pause(capture, PID,
		    (struct pause){.stack = "listen<main",
				   .resource = THING,
				   .action = ACTION_READ,
				   .flags = WAIT_FOR_REPLY | WAIT_INFERRED});
	capture->end_ns = LENGTH_NS;
	EXPECT(summary, "hang", "listen");
	assert_says(&summary, "a wait for events or jobs looks the same");
}

static void the_summary_says_when_no_thread_is_left_to_bring_work(void **state)
{
	for (int is_polling = 0; is_polling <= 1; is_polling++) {
		SCENE(2);

		run(capture, "main", MS(1));
		block(capture, now_ns, SECOND, A, LOCK_SEMAPHORE, 0);
		if (is_polling)
			begin_pause(capture, PID, (struct pause){.stack = "loop<main", .syscall = EPOLL_WAIT});
		else
			block(capture, now_ns, PID, B, LOCK_CONDITION, 0);
		capture->end_ns = LENGTH_NS;
		EXPECT(summary, NULL, NULL);
		assert_int_equal(strstr(summary.text, "every thread was in a long wait") != NULL, !is_polling);
	}
}

static void being_stopped_again_and_again_is_a_finding(void **state)
{
	static const char *const stages[] = {"parse<main", "plan<main", "join<main"};

	for (uint64_t stop_ns = MS(1); stop_ns <= MS(100); stop_ns *= 10) {
		SCENE(1);

		for (unsigned i = 0; now_ns < LENGTH_NS; i++) {
			run(capture, stages[i % 3], TICK_NS);
			ADD(now_ns, PID, NAMED(SWITCH_OUT, .state = THREAD_STOPPED), STACK(stages[i % 3]));
			now_ns += stop_ns;
			end_pause(capture, PID, (struct pause){.waker = STRANGER});
		}
		EXPECT(summary, stop_ns >= MS(10) ? "no-cpu" : NULL, NULL);
		if (stop_ns >= MS(10))
			assert_says(&summary, "stopped by a signal");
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
		cmocka_unit_test(one_hot_function_is_a_finding_and_even_work_is_not),
		cmocka_unit_test(a_function_is_hot_together_with_its_helper),
		cmocka_unit_test(an_operation_far_below_the_loop_is_hot_and_the_dispatcher_is_not),
		cmocka_unit_test(a_semaphore_counts_within_a_request_and_not_between_two),
		cmocka_unit_test(sending_and_receiving_is_not_hot_code),
		cmocka_unit_test(a_function_is_not_hot_in_an_idle_program_or_by_a_few_samples),
		cmocka_unit_test(a_spin_has_many_empty_calls_for_each_useful_one),
		cmocka_unit_test(polling_between_pieces_of_work_is_no_spin),
		cmocka_unit_test(a_stall_is_found_whether_or_not_the_loop_blocks),
		cmocka_unit_test(the_phases_of_a_batch_job_are_no_stalls),
		cmocka_unit_test(an_event_loop_that_blocks_now_and_then_stalls),
		cmocka_unit_test(each_kind_of_wait_is_a_finding_only_if_it_takes_much_time),
		cmocka_unit_test(a_few_sampled_waits_make_no_finding),
		cmocka_unit_test(one_long_sampled_wait_does_not_hide_the_many_short_ones),
		cmocka_unit_test(quick_replies_are_no_finding_however_many),
		cmocka_unit_test(an_event_loop_has_its_slow_upstream_named),
		cmocka_unit_test(a_thread_that_paces_itself_is_not_blamed_for_sleeping),
		cmocka_unit_test(a_lock_whose_holder_sleeps_or_runs_is_one_finding_with_both_stacks),
		cmocka_unit_test(a_wait_for_a_thread_of_the_same_process_goes_to_its_root),
		cmocka_unit_test(waiting_for_a_cpu_names_the_taker_or_the_quota),
		cmocka_unit_test(a_peer_is_no_part_of_the_target),
		cmocka_unit_test(a_pipe_is_waited_for_only_if_its_writer_cannot_go_faster),
		cmocka_unit_test(only_steady_growth_is_a_finding),
		cmocka_unit_test(a_deadlock_is_the_one_finding_and_sets_the_status),
		cmocka_unit_test(a_peer_has_findings_of_its_own_only_if_it_is_asked_about),
		cmocka_unit_test(a_hang_on_a_unix_socket_says_that_the_request_is_inferred),
		cmocka_unit_test(the_summary_says_when_no_thread_is_left_to_bring_work),
		cmocka_unit_test(being_stopped_again_and_again_is_a_finding),
		cmocka_unit_test(an_upstream_that_never_answers_is_mentioned),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
