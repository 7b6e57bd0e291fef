/* The CTF export, as babeltrace2 reads it and as Trace Compass needs it. */
#include "tests/harness/synthetic.h"
#include "tests/harness/viewers.h"

#define PID 100
#define OTHER 101

static void export(const char *capture, const char *const *window)
{
	shell_ok("rm -rf ctf");
	run_ok(argv_join(ARGV(TRACECTL, "export", "ctf", capture, "-o", "ctf"), window));
}

/* The first line that holds `part`. */
static const char *line_with(const char *text, const char *part)
{
	assert_contains(text, part);
	const char *at = strstr(text, part);

	while (at > text && at[-1] != '\n')
		at--;
	return fmt("%.*s", (int)strcspn(at, "\n"), at);
}

/* Each part comes after the one before. */
static void assert_in_order(const char *text, const char *const *parts)
{
	for (; *parts; parts++) {
		assert_contains(text, *parts);
		text = strstr(text, *parts) + 1;
	}
}

static void add_function(struct synthetic *capture, uint64_t time_ns, uint32_t type, const char *name, uint64_t frame)
{
	synthetic_add(capture, ENTRY(time_ns, PID, type, ARGS(frame), .location = synthetic_location(capture, name)));
}

static const char *a_little_of_everything(void)
{
	struct synthetic *capture = made_capture();

	synthetic_process(capture, 0, PID, "app");
	synthetic_add(capture,
		      ENTRY(0, PID, NAMED(IMAGE_LOAD, .image = capture->image, .low = 0x400000, .high = 0x480000)));
	synthetic_add(capture, ENTRY(0, OTHER,
				     NAMED(SYNC_THREAD, .parent = PID, .pid = PID, .ns_tid = OTHER, .start_time = 1,
					   .state = THREAD_SLEEPING),
				     TEXT("a\"b\xff"), .flags = ENTRY_RESYNC));
	synthetic_add(capture, ENTRY(10, PID, NAMED(PROCESS_EXEC, .pid = PID, .old_tid = PID, .generation = 1),
				     .data = {bytes_of("app"), bytes_of("/bin/app")}, .data_count = 2));
	synthetic_add(capture,
		      ENTRY(11, PID, NAMED(IMAGE_LOAD, .image = capture->image, .low = 0x500000, .high = 0x580000)));
	add_function(capture, 20, EV_FUNCTION_ENTRY, "outer", 0x900);
	add_function(capture, 30, EV_FUNCTION_ENTRY, "jumped_out_of", 0x800);
	synthetic_add(capture, ENTRY(40, PID, NAMED(AFTER_MALLOC, .size = 64, .result = 0x1000)));
	synthetic_add(capture,
		      ENTRY(100, OTHER,
			    NAMED(WAKEUP, .context = WAKE_TASK, .waker = PID, .waker_pid = PID, .target_cpu = 1)));
	synthetic_add(capture, ENTRY(110, OTHER, NAMED(MIGRATE, .to_cpu = 1)));
	synthetic_add(capture, ENTRY(120, OTHER, NAMED(SWITCH_IN, .priority = 120), .cpu = 1));
	synthetic_add(capture, ENTRY(130, OTHER, EV_SYSCALL_ENTRY, ARGS(0, 3), .cpu = 1));
	synthetic_add(capture,
		      ENTRY(140, OTHER, NAMED(SWITCH_OUT, .state = THREAD_UNINTERRUPTIBLE, .priority = 120), .cpu = 1));
	synthetic_add(capture, ENTRY(200, OTHER, NAMED(WAKEUP, .context = WAKE_TIMER)));
	synthetic_add(capture, ENTRY(210, PID, EV_IRQ_ENTRY, ARGS(9), TEXT("eth0")));
	synthetic_add(capture, ENTRY(220, PID, NAMED(IRQ_EXIT, .irq = 9, .handled = 1)));
	synthetic_add(capture, ENTRY(230, PID, EV_SOFTIRQ_ENTRY, ARGS(3), TEXT("NET_RX")));
	synthetic_add(capture, ENTRY(240, PID, EV_SOFTIRQ_EXIT, ARGS(3)));
	synthetic_add(capture,
		      ENTRY(250, PID, NAMED(PRIORITY_INHERIT, .priority = 90, .old_priority = 120, .donor = OTHER)));
	synthetic_add(capture, ENTRY(260, PID, EV_PAGE_FAULT, ARGS(0x7000, PAGE_ACCESS_WRITE)));
	synthetic_add(capture, ENTRY(270, PID, EV_USER_COUNTER, ARGS(-3), TEXT("queue")));
	synthetic_add(capture,
		      ENTRY(300, PID, NAMED(SWITCH_OUT, .state = THREAD_RUNNABLE, .next = OTHER, .priority = 120)));
	synthetic_add(capture, ENTRY(300, OTHER, NAMED(SWITCH_IN, .previous = PID, .priority = 120)));
	synthetic_add(capture, ENTRY(310, OTHER, NAMED(SYSCALL_EXIT, .number = 0, .result = -4)));
	synthetic_add(capture, ENTRY(320, OTHER, EV_THREAD_EXIT));
	synthetic_add(capture, ENTRY(330, PID, NAMED(SWITCH_IN, .previous = OTHER, .priority = 120)));
	add_function(capture, 400, EV_FUNCTION_EXIT, "outer", 0x900);
	synthetic_add(capture, ENTRY(500, 0, EV_DATA_LOSS, ARGS(1200, LOSS_RING_FULL, 550)));
	synthetic_process(capture, 600, 200, "second");
	synthetic_add(capture, ENTRY(610, 200, NAMED(AFTER_MALLOC, .size = 8, .result = 0x1000)));
	return synthetic_finish(capture);
}

/* The names that Trace Compass's analyses look for, by its source. */
static void the_metadata_has_what_trace_compass_needs(void **state)
{
	static const struct {
		const char *trace, *event, *fields;
	} needs[] = {
		{"kernel", "sched_switch", "prev_comm prev_tid prev_prio prev_state next_comm next_tid next_prio"},
		{"kernel", "sched_waking", "comm tid prio target_cpu"},
		{"kernel", "sched_process_fork", "parent_tid child_tid child_comm child_pid"},
		{"kernel", "sched_process_exit", "tid"},
		{"kernel", "sched_process_free", "tid"},
		{"kernel", "sched_process_exec", "filename"},
		{"kernel", "sched_migrate_task", "tid dest_cpu"},
		{"kernel", "lttng_statedump_process_state", "tid pid ppid status name cpu"},
		{"kernel", "syscall_entry_read"},
		{"kernel", "syscall_exit_read", "ret"},
		{"kernel", "irq_handler_entry", "irq name"},
		{"kernel", "irq_handler_exit", "irq"},
		{"kernel", "irq_softirq_entry", "vec"},
		{"kernel", "irq_softirq_exit", "vec"},
		{"kernel", "sched_pi_setprio", "tid newprio"},
		{"kernel", "timer_hrtimer_expire_entry"},
		{"kernel", "timer_hrtimer_expire_exit"},
		{"ust", "lttng_ust_libc:malloc", "size ptr"},
		{"ust", "lttng_ust_libc:memalign", "size ptr"},
		{"ust", "lttng_ust_libc:calloc", "nmemb size ptr"},
		{"ust", "lttng_ust_libc:realloc", "in_ptr size ptr"},
		{"ust", "lttng_ust_libc:posix_memalign", "out_ptr size"},
		{"ust", "lttng_ust_libc:free", "ptr"},
		{"ust", "lttng_ust_cyg_profile_fast:func_entry", "addr"},
		{"ust", "lttng_ust_cyg_profile_fast:func_exit", "addr"},
		{"ust", "lttng_ust_statedump:bin_info", "baddr memsz path is_pic has_build_id has_debug_link"},
	};

	export(a_little_of_everything(), NULL);
	const char *kernel = file_text("ctf/kernel/metadata"), *user = file_text("ctf/ust/metadata");

	assert_true(starts_with(kernel, "/* CTF 1.8 */") && starts_with(user, "/* CTF 1.8 */"));
	assert_in_order(kernel, ARGV("domain = \"kernel\";", "tracer_name = \"lttng-modules\";", "tracer_major = 2;",
				     "tracer_minor = 11;", " events_discarded;", " cpu_id;"));
	assert_in_order(user,
			ARGV("domain = \"ust\";", "tracer_name = \"lttng-ust\";", "tracer_major = 2;",
			     "tracer_minor = 11;", "event.context", " _vtid;", " _vpid;", " _procname;", " _ip;"));
	assert_string_equal(line_with(kernel, "uuid = "), line_with(user, "uuid = "));
	assert_lacks(kernel, "sched_ttwu"); /* declaring it would turn Critical Path away from sched_waking */
	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		const char *metadata = streq(needs[i].trace, "ust") ? user : kernel,
			   *name = fmt("\"%s\";", needs[i].event);

		assert_contains(metadata, name);
		const char *fields = line_with(strstr(metadata, name), "fields := ");

		for (char *rest = needs[i].fields ? fmt("%s", needs[i].fields) : NULL; rest;) {
			const char *declared = fmt(" _%s;", strsep(&rest, " "));

			assert_contains(fields, declared);
		}
	}
}

static void states_wakers_calls_and_losses_are_exact(void **state)
{
	const char *capture = a_little_of_everything();

	export(capture, NULL);
	assert_ctf_agrees("ctf", capture);
	struct process *kernel = babeltrace("ctf/kernel");

	assert_contains(line_with(kernel->out, "000100] "), "{ cpu_id = 0 }, { tid = 100, pid = 100 }");
	assert_contains(line_with(kernel->out, "000100] "), "comm = \"a\\\"b\\\\xff\", tid = 101");
	assert_contains(line_with(kernel->out, "000140] "), "prev_state = 2,");
	assert_contains(line_with(kernel->out, "000300] "), "prev_tid = 100, prev_prio = 120, prev_state = 0,");
	assert_in_order(kernel->out, ARGV("000200] ", "hrtimer_expire_entry", "sched_waking", "hrtimer_expire_exit",
					  "ret = -4", "sched_process_exit", "prev_state = 64,", "sched_process_free"));
	assert_contains(kernel->out, "{ address = 0x7000, access = \"write\" }");
	assert_contains(babeltrace("ctf/ust")->out, "{ value = -3, name = \"queue\" }");
	assert_contains(kernel->err, "discarded 1200 events");
	assert_contains(file_text("ctf/ust/metadata"), "lost 1200 events");

	/* The exit that longjmp skipped is supplied, and each process has a heap of its own. */
	assert_in_order(babeltrace("ctf/ust")->out,
			ARGV("baddr = 0x500000", "addr = 0x501010", "addr = 0x501110", "size = 64,", "func_exit",
			     "addr = 0x501110", "func_exit", "addr = 0x501010"));
	assert_lacks(babeltrace("ctf/ust")->out, "size = 8,");
	assert_contains(babeltrace("ctf/ust-200")->out, "size = 8,");
}

static void a_window_opens_with_what_holds_then(void **state)
{
	export(a_little_of_everything(), ARGV("--from", "125ns", "--to", "205ns"));
	const char *kernel = babeltrace("ctf/kernel")->out, *user = babeltrace("ctf/ust")->out;

	assert_true(starts_with(kernel, "[00000000000000000125] "));
	assert_int_equal(count_text(kernel, "lttng_statedump_process_state"), 2);
	assert_in_order(kernel, ARGV("next_tid = 101", "syscall_entry_read", "sched_waking"));
	assert_lacks(kernel, "irq_handler");
	assert_lacks(user, "malloc");
	assert_int_equal(count_text(user, "func_entry"), 2);
	assert_int_equal(count_text(user, "[00000000000000000205] "), 2);
}

LIVE_MAIN(LIVE_TEST(the_metadata_has_what_trace_compass_needs), LIVE_TEST(states_wakers_calls_and_losses_are_exact),
	  LIVE_TEST(a_window_opens_with_what_holds_then))
