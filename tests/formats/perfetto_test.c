/* The Perfetto export, as Perfetto's own trace processor reads it. */
#include "tests/harness/synthetic.h"
#include "tests/harness/viewers.h"

#define PID 100
#define OTHER 101
#define LOCK 0x4000

/* "name begin+length" of each slice that the condition picks, in order. */
static const char *slices(const char *condition)
{
	return fmt("select group_concat(name || ' ' || ts || '+' || dur, ', ') from "
		   "(select * from slice where %s order by ts, depth, name)",
		   condition);
}

static const char *states(unsigned tid)
{
	return fmt("select group_concat(state || ' ' || ts, ', ') from "
		   "(select * from thread_state join thread using (utid) where tid = %u and dur != 0 order by ts)",
		   tid);
}

static const char *argument(const char *slice, const char *name)
{
	return fmt("select extract_arg(arg_set_id, 'debug.%s') from slice where name = '%s'", name, slice);
}

/* OTHER is blocked when the capture begins, is woken by PID, preempts it, and waits for a lock that PID releases. */
static void states_wakers_and_arrows_are_exact(void **state)
{
	struct synthetic *capture = made_capture();
	uint32_t stack = synthetic_stack(capture, "enter<main");

	synthetic_process(capture, 0, PID, "app");
	synthetic_add(capture, ENTRY(0, OTHER,
				     NAMED(SYNC_THREAD, .parent = PID, .pid = PID, .ns_tid = OTHER, .start_time = 1,
					   .state = THREAD_UNINTERRUPTIBLE),
				     TEXT("other"), .flags = ENTRY_RESYNC));
	synthetic_add(capture, ENTRY(100, OTHER, NAMED(WAKEUP, .context = WAKE_TASK, .waker = PID, .waker_pid = PID)));
	synthetic_add(capture,
		      ENTRY(200, PID, NAMED(SWITCH_OUT, .state = THREAD_RUNNABLE, .next = OTHER, .priority = 120)));
	synthetic_add(capture, ENTRY(200, OTHER, NAMED(SWITCH_IN, .previous = PID, .priority = 120)));
	synthetic_add(capture, ENTRY(250, PID, NAMED(SWITCH_IN, .priority = 120), .cpu = 1));
	synthetic_add(capture, ENTRY(260, PID, EV_OBJECT_NAME, ARGS(LOCK), TEXT("gate")));
	synthetic_add(capture,
		      ENTRY(300, OTHER, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING, .priority = 120), .stack = stack));
	synthetic_add(capture,
		      ENTRY(300, OTHER, NAMED(LOCK_WAIT_BEGIN, .object = LOCK, .kind = LOCK_MUTEX, .holder = PID),
			    .stack = stack));
	synthetic_add(capture,
		      ENTRY(400, OTHER, NAMED(WAKEUP, .context = WAKE_TASK, .waker = PID, .waker_pid = PID), .cpu = 1));
	synthetic_add(capture, ENTRY(400, OTHER, NAMED(LOCK_WAKE, .object = LOCK, .releaser = PID), .cpu = 1));
	synthetic_add(capture, ENTRY(450, OTHER, NAMED(SWITCH_IN, .priority = 120)));
	synthetic_add(capture, ENTRY(450, OTHER, EV_LOCK_WAIT_END, ARGS(LOCK)));
	synthetic_add(capture, ENTRY(500, PID, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING, .priority = 120), .cpu = 1));
	synthetic_add(capture, ENTRY(550, OTHER, NAMED(SWITCH_OUT, .state = THREAD_STOPPED, .priority = 120)));
	synthetic_add(capture, ENTRY(600, PID, NAMED(WAKEUP, .context = WAKE_TIMER, .target_cpu = 1)));
	capture->end_ns = 700;

	/* clang-format off */
	assert_perfetto(export_perfetto(synthetic_finish(capture), NULL),
		states(PID), "Running 0, R+ 200, Running 250, S 500, R 600",
		states(OTHER), "D 0, R 100, Running 200, S 300, R 400, Running 450, T 550",
		"select group_concat(tid || '@' || cpu) from (select * from sched join thread using (utid) where tid and dur order by ts)",
		"100@0,101@0,100@1,101@0",
		"select tid from thread_state s join thread t on t.utid = s.waker_utid where ts = 400", "100",
		"select extract_arg(arg_set_id, 'debug.woken_by') from slice where ts = 500", "timer",
		slices("category = 'lock_wait'"), "gate 300+150",
		argument("gate", "stack"), "enter < main",
		slices("id in (select slice_out from flow union select slice_in from flow)"), "release 400+0, resume 450+0",
		"select trace_end()", "700");
	/* clang-format on */
}

static void a_missing_switch_is_shown_as_unknown(void **state)
{
	struct synthetic *capture = made_capture();

	synthetic_process(capture, 0, PID, "app");
	synthetic_add(capture, ENTRY(50, PID, EV_SYSCALL_ENTRY, ARGS(0)));
	synthetic_add(capture, ENTRY(100, PID, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING, .priority = 120)));
	synthetic_add(capture, ENTRY(200, PID, EV_WAKEUP, ARGS(WAKE_TIMER)));
	synthetic_add(capture, ENTRY(300, PID, NAMED(SWITCH_OUT, .state = THREAD_RUNNABLE, .priority = 120)));
	synthetic_add(capture, ENTRY(400, PID, NAMED(SWITCH_IN, .priority = 120)));
	synthetic_add(capture, ENTRY(500, PID, NAMED(SWITCH_OUT, .state = THREAD_RUNNABLE, .priority = 120)));
	synthetic_add(capture, ENTRY(600, PID, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING, .priority = 120)));
	synthetic_add(capture, ENTRY(700, PID, EV_WAKEUP, ARGS(WAKE_TIMER)));
	synthetic_add(capture, ENTRY(800, PID, NAMED(SWITCH_IN, .priority = 120)));
	synthetic_add(capture, ENTRY(900, PID, NAMED(SYSCALL_EXIT, .number = 0, .result = 0)));

	assert_perfetto_agrees(export_perfetto(synthetic_finish(capture), NULL), capture->path, NULL);
	assert_perfetto("trace", slices("name = 'state unknown'"), "state unknown 200+100, state unknown 500+100");
}

static void add_function(struct synthetic *capture, uint64_t time_ns, uint32_t type, const char *name, uint64_t frame)
{
	synthetic_add(capture, ENTRY(time_ns, PID, type, ARGS(frame), .location = synthetic_location(capture, name)));
}

static void spans_nest_or_overlap_as_they_did(void **state)
{
	struct synthetic *capture = made_capture();

	synthetic_process(capture, 0, PID, "app");
	add_function(capture, 10, EV_FUNCTION_ENTRY, "outer", 0x900);
	add_function(capture, 20, EV_FUNCTION_ENTRY, "inner", 0x800);
	for (uint64_t i = 0; i < 4; i++) /* hand over hand */
		synthetic_add(capture, ENTRY(110 + 10 * i, PID,
					     i < 2 ? EV_AFTER_PTHREAD_MUTEX_LOCK : EV_BEFORE_PTHREAD_MUTEX_UNLOCK,
					     ARGS(LOCK + i % 2, 0)));
	add_function(capture, 200, EV_FUNCTION_EXIT, "inner", 0x800);
	add_function(capture, 300, EV_FUNCTION_EXIT, "outer", 0x900);

	assert_perfetto(export_perfetto(synthetic_finish(capture), ARGV("--from", "100ns", "--to", "250ns")),
			slices("category = 'function'"), "outer 100+150, inner 100+100",
			slices("category = 'lock_hold'"), "0x4000 110+20, 0x4001 120+20", argument("inner", "inexact"),
			"cut to --from and --to", "select trace_start() || '-' || trace_end()", "100-250");
}

static void losses_marks_samples_and_other_events_show(void **state)
{
	struct synthetic *capture = made_capture();

	synthetic_process(capture, 0, PID, "app");
	synthetic_add(capture, ENTRY(10, 0, EV_MARK, ARGS(0), TEXT("deploy")));
	synthetic_add(capture, ENTRY(20, PID, NAMED(BEFORE_MEM_READ, .address = 0x10, .size = 8)));
	synthetic_add(capture,
		      ENTRY(30, PID, EV_CPU_SAMPLE, ARGS(1000), .stack = synthetic_stack(capture, "hot<main")));
	synthetic_add(capture, ENTRY(40, PID, EV_IRQ_ENTRY, ARGS(9), TEXT("eth0")));
	synthetic_add(capture, ENTRY(45, PID, NAMED(IRQ_EXIT, .irq = 9, .handled = 1)));
	synthetic_add(capture, ENTRY(50, PID, EV_SYSCALL_ENTRY, ARGS(2, 0), TEXT("/etc/\xff")));
	synthetic_add(capture, ENTRY(100, 0, EV_DATA_LOSS, ARGS(1200, LOSS_RING_FULL, 150)));
	synthetic_add(capture,
		      ENTRY(200, 0, NAMED(ZONE_STATE, .zone = ZONE_HEAP, .state = ZONE_SHED), TEXT("too costly")));
	synthetic_add(capture, ENTRY(260, 0, NAMED(COVERAGE_GAP, .zone = ZONE_PTHREAD, .pid = PID, .since = 220),
				     TEXT("probed late")));
	synthetic_add(capture, ENTRY(270, PID, NAMED(PROGRAM_EXIT, .pid = PID)));
	synthetic_process(capture, 280, PID, "successor");
	synthetic_add(capture, ENTRY(290, PID, NAMED(SIGNAL_RECEIVED, .signal = 10)));
	capture->end_ns = 300;

	/* clang-format off */
	assert_perfetto(export_perfetto(synthetic_finish(capture), NULL),
		slices("category = 'gap'"),
		"lost 1,200 events (ring-full) 100+50, zone heap is shed 200+100, zone pthread misses pid 100: probed late 220+40",
		"select count(*) > 0 from slice where category = 'warning' and name glob '*1*200*'", "1",
		slices("name in ('deploy', 'eth0', 'open')"), "deploy 10+0, eth0 40+5, open 50+50",
		argument("open", "inexact"), "its end was lost",
		argument("open", "path"), "/etc/\\xff",
		argument("BEFORE_MEM_READ", "size"), "8",
		("select f.name from perf_sample join stack_profile_callsite c on c.id = callsite_id "
		"join stack_profile_frame f on f.id = c.frame_id where c.depth = 1"), "hot",
		"select group_concat(name) from thread where tid = 100", "app,successor");
	/* clang-format on */
}

static void the_programs_own_events_have_their_names(void **state)
{
	struct synthetic *capture = made_capture();

	synthetic_process(capture, 0, PID, "app");
	synthetic_add(capture, ENTRY(1, PID, EV_USER_SPAN_BEGIN, TEXT("run")));
	synthetic_add(capture, ENTRY(10, PID, EV_USER_SPAN_BEGIN, TEXT("read")));
	synthetic_add(capture, ENTRY(20, PID, EV_USER_SPAN_BEGIN, TEXT("parse")));
	synthetic_add(capture, ENTRY(30, PID, EV_USER_SPAN_END, TEXT("read")));
	synthetic_add(capture, ENTRY(40, PID, EV_USER_SPAN_END, TEXT("parse")));
	synthetic_add(capture, ENTRY(45, PID, EV_USER_SPAN_END, TEXT("stray")));
	synthetic_add(capture, ENTRY(50, PID, EV_USER_COUNTER, ARGS(7), TEXT("queue")));
	synthetic_add(capture, ENTRY(55, PID, EV_USER_COUNTER, ARGS(-2), TEXT("queue")));
	synthetic_add(capture, ENTRY(60, PID, EV_USER_MARK, TEXT("ready")));
	synthetic_add(capture, ENTRY(65, PID, EV_USDT_PROBE, ARGS(5), TEXT("python:gc")));
	synthetic_add(capture, ENTRY(66, PID, NAMED(USER_DATA, .id = 1, .element = ELEMENT_CHAR, .count = 2),
				     .payload = bytes_of("hi")));
	synthetic_add(capture, ENTRY(70, PID, EV_SOFTIRQ_ENTRY, ARGS(3), TEXT("NET_RX")));
	synthetic_add(capture, ENTRY(75, PID, EV_SOFTIRQ_EXIT, ARGS(3)));
	synthetic_add(capture, ENTRY(80, PID, NAMED(VM_MAP, .address = 0x7000, .size = 8192), TEXT("/data")));

	/* clang-format off */
	assert_perfetto(export_perfetto(synthetic_finish(capture), ARGV("--from", "5ns")),
		slices("category in ('user', 'irq', 'vm')"),
		"run 5+75, read 10+20, parse 20+20, stray 45+0, ready 60+0, python:gc 65+0, USER_DATA 66+0, NET_RX 70+5, VM_MAP 80+0",
		argument("stray", "inexact"), "its beginning was not seen",
		argument("USER_DATA", "payload"), "hi",
		"select group_concat(t.name || '=' || value) from counter join process_counter_track t on t.id = track_id",
		"queue=7.0,queue=-2.0");
	/* clang-format on */
}

static void levels_have_counter_tracks(void **state)
{
	assert_perfetto(
		export_perfetto(growing_capture(), NULL),
		"select group_concat(name || '=' || most, ', ') from (select t.name, cast(max(value) as int) as most "
		"from counter join process_counter_track t on t.id = track_id where value > 0 group by 1 order by 1)",
		"Anonymous memory=10000000, Descriptors=200, Mappings=100, Resident files=20000000, "
		"Resident memory=60000000, Resident shared memory=30000000, Swap=40000000, Threads=300");
}

LIVE_MAIN(LIVE_TEST(levels_have_counter_tracks), LIVE_TEST(a_missing_switch_is_shown_as_unknown),
	  LIVE_TEST(the_programs_own_events_have_their_names), LIVE_TEST(states_wakers_and_arrows_are_exact),
	  LIVE_TEST(spans_nest_or_overlap_as_they_did), LIVE_TEST(losses_marks_samples_and_other_events_show))
